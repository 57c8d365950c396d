//! An accept loop for short connections from unauthenticated clients.

use std::{collections::VecDeque, io, time::Duration};

use tokio::task::JoinSet;

use crate::util::retry::Backoff;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONCURRENT_CONNECTIONS: usize = 64;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// Spawns the handler that `accept` returns for each connection. Above `MAX_CONCURRENT_CONNECTIONS` the oldest is
/// closed, so that idle connections cannot starve new ones.
pub async fn serve_connections<A, F>(mut accept: impl FnMut() -> A) -> !
where
    A: Future<Output = io::Result<F>>,
    F: Future<Output: Send> + Send + 'static,
{
    let (mut tasks, mut oldest_first) = (JoinSet::new(), VecDeque::new());
    let mut backoff = Backoff::new(INITIAL_RETRY_DELAY);
    loop {
        let Ok(connection) = accept().await else {
            backoff.wait(MAX_RETRY_DELAY).await;
            continue;
        };
        backoff.reset();
        oldest_first.push_back(tasks.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection)));
        // Serves a request that has already arrived before newer connections can evict it.
        tokio::task::yield_now().await;
        while tasks.try_join_next().is_some() {}
        oldest_first.retain(|task| !task.is_finished());
        if oldest_first.len() > MAX_CONCURRENT_CONNECTIONS {
            oldest_first.pop_front().inspect(|oldest| oldest.abort());
        }
    }
}
