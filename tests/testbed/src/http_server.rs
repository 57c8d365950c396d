//! A small HTTP server that records its requests and can inject faults.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: String,
    /// The path with its query.
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl HttpRequest {
    pub fn get_path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

pub enum HttpResponse {
    Status(u16, String),
    WithHeader(u16, String, String),
    /// Keeps the connection open and sends nothing.
    Hang,
    /// Closes the connection and sends nothing.
    Close,
    /// Sends a body that never ends.
    Endless,
    /// Sends the start of a response, and never the rest.
    Stall,
}

impl HttpResponse {
    pub fn ok(body: impl ToString) -> Self {
        Self::Status(200, body.to_string())
    }
}

#[derive(Default)]
struct ServerState {
    requests: Mutex<Vec<HttpRequest>>,
    stopped: AtomicBool,
}

pub struct MockServer {
    pub address: SocketAddr,
    state: Arc<ServerState>,
}

impl MockServer {
    pub fn start(address: &str, handler: impl Fn(&HttpRequest) -> HttpResponse + Send + Sync + 'static) -> Self {
        Self::try_start(address, handler).unwrap_or_else(|| panic!("cannot bind {address}"))
    }

    /// `None` if the address is in use, as it is for a moment after an earlier server was dropped.
    pub fn try_start(
        address: &str,
        handler: impl Fn(&HttpRequest) -> HttpResponse + Send + Sync + 'static,
    ) -> Option<Self> {
        let listener = TcpListener::bind(address).ok()?;
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        assert!(server.address.ip().is_loopback());
        let (state, handler) = (server.state.clone(), Arc::new(handler));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(Ordering::SeqCst)) {
                let (state, handler) = (state.clone(), handler.clone());
                thread::spawn(move || serve_connection(stream, &state, &*handler));
            }
        });
        Some(server)
    }

    pub fn get_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<HttpRequest> {
        std::mem::take(&mut self.state.requests.lock().unwrap())
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve_connection(
    mut stream: TcpStream,
    state: &ServerState,
    handler: &dyn Fn(&HttpRequest) -> HttpResponse,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    while let Some(request) = read_request(&mut reader).filter(|_| !state.stopped.load(Ordering::SeqCst)) {
        state.requests.lock().unwrap().push(request.clone());
        let (status, header, body) = match handler(&request) {
            HttpResponse::Status(status, body) => (status, String::new(), body),
            HttpResponse::WithHeader(status, header, body) => (status, header + "\r\n", body),
            HttpResponse::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            HttpResponse::Close => break,
            HttpResponse::Stall => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n{")?;
                return io::copy(&mut reader, &mut io::sink()).map(drop);
            }
            HttpResponse::Endless => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                return io::copy(&mut io::repeat(b' '), &mut stream).map(drop);
            }
        };
        let response = format!("HTTP/1.1 {status} -\r\n{header}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(response.as_bytes())?;
    }
    Ok(())
}

fn read_request(reader: &mut BufReader<TcpStream>) -> Option<HttpRequest> {
    let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut request_line = head.first()?.split(' ').map(str::to_owned);
    let pairs = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = Vec::new();
    let length = headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?;
    reader.take(length).read_to_end(&mut body).ok()?;
    let body = String::from_utf8_lossy_owned(body);
    Some(HttpRequest { method: request_line.next()?, target: request_line.next()?, headers, body })
}
