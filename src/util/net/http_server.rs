//! A read-only HTTP server whose addresses can change while it runs.

use std::{collections::BTreeMap, convert::Infallible, future::ready, io, net::SocketAddr, sync::Arc};

use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinSet};

use super::accept;

/// The smallest that hyper allows.
const MAX_REQUEST_HEAD_BYTES: usize = 8192;

/// Maps a request path to a response body or an error status.
type RequestHandler = dyn Fn(&str) -> Result<Bytes, StatusCode> + Send + Sync;

pub struct HttpServer {
    content_type: &'static str,
    handler: Arc<RequestHandler>,
    /// Each task stops when it is dropped.
    listeners: BTreeMap<SocketAddr, JoinSet<!>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{address}: {cause}")]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
}

impl HttpServer {
    pub fn new(
        content_type: &'static str,
        handler: impl Fn(&str) -> Result<Bytes, StatusCode> + Send + Sync + 'static,
    ) -> Self {
        Self { content_type, handler: Arc::new(handler), listeners: BTreeMap::new() }
    }

    /// Listens on exactly those of `addresses` that can be bound.
    pub async fn listen_on(&mut self, addresses: &[SocketAddr]) -> Result<(), BindError> {
        for (_, mut task) in self.listeners.extract_if(.., |address, _| !addresses.contains(address)) {
            task.shutdown().await;
        }
        let mut result = Ok(());
        for &address in addresses {
            if self.listeners.contains_key(&address) {
                continue;
            }
            match TcpListener::bind(address).await {
                Ok(listener) => {
                    let connections = accept_connections(listener, self.content_type, self.handler.clone());
                    self.listeners.entry(address).or_default().spawn(connections);
                }
                Err(cause) => result = Err(BindError { address, cause }),
            }
        }
        result
    }
}

async fn accept_connections(listener: TcpListener, content_type: &'static str, handler: Arc<RequestHandler>) -> ! {
    let listener = Arc::new(listener);
    let accept_next = move || {
        let (listener, handler) = (listener.clone(), handler.clone());
        async move {
            let (stream, _) = listener.accept().await?;
            let respond = move |request| ready(Ok::<_, Infallible>(build_response(&request, content_type, &*handler)));
            let mut builder = http1::Builder::new();
            builder.keep_alive(false).max_buf_size(MAX_REQUEST_HEAD_BYTES);
            Ok(builder.serve_connection(TokioIo::new(stream), service_fn(respond)))
        }
    };
    accept::serve_connections(accept_next).await
}

fn build_response(
    request: &Request<Incoming>,
    content_type: &'static str,
    handler: &RequestHandler,
) -> Response<Full<Bytes>> {
    let mut response = Response::default();
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    match is_read.ok_or(StatusCode::METHOD_NOT_ALLOWED).and_then(|()| handler(request.uri().path())) {
        Ok(body) => {
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            *response.body_mut() = Full::new(body);
        }
        Err(status) => *response.status_mut() = status,
    }
    response
}
