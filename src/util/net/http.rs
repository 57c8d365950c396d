//! HTTP for servers inside the cluster: no proxy, no redirects, and a size limit on every response.

use std::{
    error::Error as StdError,
    io::{self, BufReader, Cursor, Read},
    sync::Arc,
    time::Duration,
};

use hyper::body::Bytes;
use reqwest::{Client, ClientBuilder, Response, redirect};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use tokio::runtime::Handle;

use crate::util::fs::MIB;

pub const TIMEOUT_MESSAGE: &str = "timed out";

pub fn create_tls_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default TLS versions")
}

/// Without `tls` the client has no trusted roots, and so needs no certificates on the machine.
pub fn build_client(tls: Option<ClientConfig>) -> Client {
    build_client_with(tls, |builder| builder)
}

pub fn build_client_with(tls: Option<ClientConfig>, configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Client {
    let build_empty_trust =
        || create_tls_builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    configure(Client::builder())
        .no_proxy()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("emr-labeler/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.unwrap_or_else(build_empty_trust))
        .build()
        .expect("a client with preconfigured TLS reads nothing from the system")
}

/// The response body, or `None` if it is longer than `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

pub fn format_size_error(max_bytes: usize) -> String {
    format!("the response is longer than the limit of {} MiB", max_bytes / MIB)
}

/// Streams the response body to a parser on a blocking thread. `read_timeout` applies to each chunk.
pub fn into_blocking_reader(
    response: Response,
    max_bytes: usize,
    read_timeout: Duration,
) -> BufReader<BlockingBodyReader> {
    BufReader::new(BlockingBodyReader {
        response,
        runtime: Handle::current(),
        chunk: Cursor::default(),
        received_bytes: 0,
        max_bytes,
        read_timeout,
    })
}

pub struct BlockingBodyReader {
    response: Response,
    runtime: Handle,
    chunk: Cursor<Bytes>,
    received_bytes: usize,
    max_bytes: usize,
    read_timeout: Duration,
}

impl Read for BlockingBodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let chunk =
                self.runtime.block_on(async { tokio::time::timeout(self.read_timeout, self.response.chunk()).await });
            let chunk = chunk.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, TIMEOUT_MESSAGE))?;
            let chunk = chunk.map_err(|error| io::Error::other(describe_error(&error)))?;
            let Some(chunk) = chunk else { break };
            self.received_bytes += chunk.len();
            if self.received_bytes > self.max_bytes {
                return Err(io::Error::other(format_size_error(self.max_bytes)));
            }
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}

/// The innermost cause, which is the most specific.
pub fn find_root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    // `io::Error::source` skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    match (wrapped, error.source()) {
        (Some(inner), _) => find_root_cause(inner),
        (None, Some(source)) => find_root_cause(source),
        (None, None) => error,
    }
}

pub fn describe_error(error: &reqwest::Error) -> String {
    if error.is_timeout() { TIMEOUT_MESSAGE.to_owned() } else { find_root_cause(error).to_string() }
}
