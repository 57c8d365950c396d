//! A loopback proxy between the RPC library and the server.
//!
//! `hadoop-native` 0.2 takes only an address and opens the socket itself. The relay supplies what that rules out:
//! - A size limit. The library buffers any frame of up to 2 GiB, even an unsolicited one.
//! - A socket whose peer is verified before any credential is sent. A separate check would race with the connection.
//! - Knowing whether the server has responded, which distinguishes its timeout from the KDC's.

use std::{
    future::pending,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::{
    io::{AsyncReadExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::AbortHandle,
};

const BUFFER_BYTES: usize = 32 * 1024;

#[derive(Default)]
struct RelayState {
    /// How many more bytes the server may send.
    remaining_bytes: AtomicUsize,
    is_limit_exceeded: AtomicBool,
    has_received_data: AtomicBool,
    is_closed: AtomicBool,
    dropped: Notify,
}

/// Dropping it closes both sockets.
pub struct Relay {
    state: Arc<RelayState>,
    task: AbortHandle,
}

impl Relay {
    /// Sets `received_frame` after each complete frame from the server.
    ///
    /// Keep the listener until the library has connected. Otherwise a local user could bind the port, and receive
    /// the credentials.
    pub async fn start(server: TcpStream, received_frame: Arc<AtomicBool>) -> io::Result<(Self, Arc<TcpListener>)> {
        let listener = Arc::new(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
        let state = Arc::<RelayState>::default();
        let task =
            tokio::spawn(forward_traffic(listener.clone(), server, state.clone(), received_frame)).abort_handle();
        Ok((Self { state, task }, listener))
    }

    /// Lets the server send at least `bytes` more.
    pub fn raise_limit(&self, bytes: usize) {
        self.state.remaining_bytes.fetch_max(bytes, Relaxed);
    }

    pub fn is_limit_exceeded(&self) -> bool {
        self.state.is_limit_exceeded.load(Relaxed)
    }

    /// Whether the connection to the server is open.
    pub fn is_open(&self) -> bool {
        !self.state.is_closed.load(Relaxed)
    }

    /// Completes only if the relay is dropped before the server has sent anything.
    pub fn wait_until_abandoned(&self) -> impl Future<Output = ()> + use<> {
        let state = self.state.clone();
        async move {
            state.dropped.notified().await;
            if state.has_received_data.load(Relaxed) {
                pending::<()>().await;
            }
        }
    }

    pub fn close(&self) {
        self.state.is_closed.store(true, Relaxed);
        self.task.abort();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close();
        self.state.dropped.notify_one();
    }
}

async fn forward_traffic(
    listener: Arc<TcpListener>,
    mut server: TcpStream,
    state: Arc<RelayState>,
    received_frame: Arc<AtomicBool>,
) -> io::Result<()> {
    let (mut library, _) = listener.accept().await?;
    drop(listener);
    library.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_library, mut to_library), (from_server, mut to_server)) = (library.split(), server.split());
    let forward_requests = async {
        // A server that disconnects has often sent the reason first, so keep forwarding its responses.
        let _ = tokio::io::copy(&mut from_library, &mut to_server).await;
        pending().await
    };
    let forward_responses = async {
        let mut from_server = BufReader::with_capacity(BUFFER_BYTES, from_server);
        // Every frame starts with its length, under SASL too. So an oversized one is rejected before it is read.
        loop {
            let length = from_server.read_u32().await?;
            state.has_received_data.store(true, Relaxed);
            let prefix = length.to_be_bytes();
            let subtract_frame = |remaining: usize| remaining.checked_sub(prefix.len())?.checked_sub(length as usize);
            if state.remaining_bytes.try_update(Relaxed, Relaxed, subtract_frame).is_err() {
                state.is_limit_exceeded.store(true, Relaxed);
                return Ok(());
            }
            let mut frame = prefix.as_slice().chain((&mut from_server).take(length.into()));
            tokio::io::copy_buf(&mut frame, &mut to_library).await?;
            received_frame.store(true, Relaxed);
        }
    };
    let result = tokio::select! {
        result = forward_requests => result,
        result = forward_responses => result,
    };
    state.is_closed.store(true, Relaxed);
    result
}
