//! The policy that chooses between REST and RPC for each request to a ResourceManager.
//!
//! 1. A request uses REST, which reports more.
//! 2. If REST fails in a way that RPC may not, the request is repeated over RPC. After a timeout, that depends on
//!    the caller's [`RpcFallbackPolicy`]. `RestAttempt` makes this decision for probes, reads and writes alike.
//! 3. Once a probe or a read has fallen back, all requests use RPC. REST is retried with backoff, and for reads
//!    whose result RPC cannot give in full.
//! 4. A long list is read over RPC even while REST works, because it costs the ResourceManager less.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{
    Error,
    rest::{PROBE_TIMEOUT, RestClient},
    rpc::{RpcClient, RpcSession},
};
use crate::util::retry::Backoff;

/// If a REST probe takes longer, the web port may be hung, so an RPC probe starts concurrently.
const RPC_HEDGE_DELAY: Duration = Duration::from_secs(1);
const INITIAL_REST_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_REST_RETRY_DELAY: Duration = Duration::from_secs(60);
/// For a shorter list, a Kerberos handshake costs more than RPC saves.
const MIN_KERBEROS_RPC_LIST_LENGTH: usize = 200;
/// While REST works, a firewall that drops RPC packets delays a list by at most this long.
const OPTIONAL_RPC_CONNECT_TIMEOUT: Duration = Duration::from_millis(100);

/// When a REST request that timed out is repeated over RPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RpcFallbackPolicy {
    OnFirstTimeout,
    /// Only if the previous request of the same kind timed out too. Agents use this, so that a ResourceManager that
    /// is only busy with thousands of them does not receive their RPC calls as well.
    OnSecondTimeout,
}

/// Timeouts are tracked for each kind, so that one that succeeds does not hide another that always times out.
#[derive(Clone, Copy)]
pub enum RequestKind {
    Probe,
    ReadLabels,
    ReadNodeLabel,
    ReadNode,
    /// Any read that an agent's reconciliation does not make.
    OtherRead,
    Write,
}

const REQUEST_KIND_COUNT: usize = RequestKind::Write as usize + 1;

/// The clients of one ResourceManager. They outlive each `ProtocolRouter`, and so does the record of timeouts.
pub struct ProtocolClients {
    rest: RestClient,
    rpc: Option<RpcClient>,
    /// By `RequestKind`: whether the last REST request timed out.
    last_timed_out: [AtomicBool; REQUEST_KIND_COUNT],
}

impl ProtocolClients {
    pub fn new(rest: RestClient, rpc: Option<RpcClient>) -> Self {
        Self { rest, rpc, last_timed_out: Default::default() }
    }

    fn begin_rest_attempt(&self, kind: RequestKind, policy: RpcFallbackPolicy) -> RestAttempt<'_> {
        let last_timed_out = &self.last_timed_out[kind as usize];
        // Decided before the request is sent, so that concurrent requests in one stall count as one timeout.
        let falls_back_on_timeout = policy == RpcFallbackPolicy::OnFirstTimeout || last_timed_out.load(Relaxed);
        RestAttempt { rpc: self.rpc.as_ref(), last_timed_out, falls_back_on_timeout }
    }
}

/// One REST request, and the decision whether to repeat it over RPC.
struct RestAttempt<'a> {
    rpc: Option<&'a RpcClient>,
    last_timed_out: &'a AtomicBool,
    falls_back_on_timeout: bool,
}

enum RestOutcome<'a, T> {
    Final(Result<T, Error>),
    RetryOverRpc { rpc: &'a RpcClient, rest_error: Error },
}

impl<'a> RestAttempt<'a> {
    fn finish<T>(self, result: Result<T, Error>) -> RestOutcome<'a, T> {
        let timed_out = result.as_ref().is_err_and(Error::is_timeout);
        self.last_timed_out.store(timed_out, Relaxed);
        match (result, self.rpc.filter(|_| self.falls_back_on_timeout || !timed_out)) {
            (Err(rest_error), Some(rpc)) if rest_error.is_protocol_specific() => {
                RestOutcome::RetryOverRpc { rpc, rest_error }
            }
            (result, _) => RestOutcome::Final(result),
        }
    }
}

/// Routes requests to a ResourceManager that was active when it was probed.
pub struct ProtocolRouter {
    clients: Arc<ProtocolClients>,
    policy: RpcFallbackPolicy,
    fallback: Mutex<Option<RpcFallback>>,
    /// RPC failed to return a list while REST worked, so rule 4 is off.
    has_rpc_list_failed: AtomicBool,
}

/// The state while requests use RPC because REST has failed.
struct RpcFallback {
    session: Arc<RpcSession>,
    rest_error: Error,
    rest_backoff: Backoff,
    retry_rest_at: Instant,
}

impl RpcFallback {
    fn new(session: Arc<RpcSession>, rest_error: Error) -> Self {
        let rest_backoff = Backoff::new(INITIAL_REST_RETRY_DELAY);
        Self { session, rest_error, rest_backoff, retry_rest_at: Instant::now() + INITIAL_REST_RETRY_DELAY }
    }
}

impl ProtocolRouter {
    /// Fails unless the ResourceManager is active. Also returns its version, which only REST reports.
    pub async fn connect(
        clients: &Arc<ProtocolClients>,
        policy: RpcFallbackPolicy,
    ) -> Result<(Self, Option<String>), Error> {
        let build_router = |fallback| Self {
            clients: clients.clone(),
            policy,
            fallback: Mutex::new(fallback),
            has_rpc_list_failed: AtomicBool::new(false),
        };
        let mut rest_probe = pin!(clients.rest.probe());
        let Some(rpc) = &clients.rpc else { return Ok((build_router(None), Some(rest_probe.await?))) };

        let attempt = clients.begin_rest_attempt(RequestKind::Probe, policy);
        let started_at = Instant::now();
        let early_result = tokio::time::timeout(RPC_HEDGE_DELAY, &mut rest_probe).await;
        // If the RPC probe is hedged, both probes end within `PROBE_TIMEOUT`.
        let mut rpc_probe = pin!(rpc.probe(PROBE_TIMEOUT.saturating_sub(started_at.elapsed().min(RPC_HEDGE_DELAY))));
        let (rest_result, rpc_result) = match early_result {
            Ok(result) => (result, None),
            Err(_) if !attempt.falls_back_on_timeout => (rest_probe.await, None),
            Err(_) => tokio::select! {
                result = &mut rest_probe => (result, None),
                result = &mut rpc_probe => (rest_probe.await, Some(result)),
            },
        };

        match attempt.finish(rest_result) {
            RestOutcome::Final(version) => {
                rpc.release_session();
                Ok((build_router(None), Some(version?)))
            }
            RestOutcome::RetryOverRpc { rest_error, .. } => {
                match if let Some(result) = rpc_result { result } else { rpc_probe.await } {
                    Ok(session) => Ok((build_router(Some(RpcFallback::new(session, rest_error))), None)),
                    Err(rpc_error) => Err(Error::merge_protocol_errors(rest_error, rpc_error)),
                }
            }
        }
    }

    pub fn rest(&self) -> &RestClient {
        &self.clients.rest
    }

    /// `None` if only the web address is known.
    pub fn rpc(&self) -> Option<&RpcClient> {
        self.clients.rpc.as_ref()
    }

    /// The session that requests use, if REST has failed.
    pub fn get_fallback_session(&self) -> Option<Arc<RpcSession>> {
        self.lock_fallback().as_ref().map(|fallback| fallback.session.clone())
    }

    /// For a request that RPC does not offer.
    pub fn require_rest(&self) -> Result<&RestClient, Error> {
        match &*self.lock_fallback() {
            Some(fallback) => Err(Error::RestUnavailable(Box::new(fallback.rest_error.clone()))),
            None => Ok(self.rest()),
        }
    }

    /// Reads over REST until a read falls back, and over RPC from then on.
    pub async fn read<T, F: Future<Output = Result<T, Error>>>(
        &self,
        kind: RequestKind,
        over_rest: impl Future<Output = Result<T, Error>>,
        over_rpc: impl FnOnce(Arc<RpcSession>) -> F,
    ) -> Result<T, Error> {
        if let Some(session) = self.get_fallback_session() {
            return over_rpc(session).await;
        }
        let (rpc, rest_error) = match self.send_over_rest(kind, over_rest).await {
            RestOutcome::Final(result) => return result,
            RestOutcome::RetryOverRpc { rpc, rest_error } => (rpc, rest_error),
        };
        let retry = async {
            let session = rpc.get_session(PROBE_TIMEOUT).await?;
            let value = over_rpc(session.clone()).await?;
            *self.lock_fallback() = Some(RpcFallback::new(session, rest_error.clone()));
            Ok(value)
        };
        let result = retry.await;
        result.map_err(|rpc_error| Error::merge_protocol_errors(rest_error, rpc_error))
    }

    /// Writes over RPC if reads do, or if REST fails. A write that falls back leaves later requests on REST.
    pub async fn write<'a, F: Future<Output = Result<(), Error>>>(
        &'a self,
        over_rest: impl Future<Output = Result<(), Error>>,
        over_rpc: impl FnOnce(&'a RpcClient) -> F,
    ) -> Result<(), Error> {
        // Invalidate before the write, in case it is cancelled, and after it, in case a read has refilled the cache.
        self.invalidate_cache();
        let result = match self.rpc().filter(|_| self.get_fallback_session().is_some()) {
            Some(rpc) => over_rpc(rpc).await,
            None => match self.send_over_rest(RequestKind::Write, over_rest).await {
                RestOutcome::Final(result) => result,
                RestOutcome::RetryOverRpc { rpc, rest_error } => {
                    over_rpc(rpc).await.map_err(|rpc_error| Error::merge_protocol_errors(rest_error, rpc_error))
                }
            },
        };
        self.invalidate_cache();
        result
    }

    /// Evaluates a condition over the current protocol, and never switches.
    ///
    /// Returns false on any error, and once REST has recovered, so that the caller reconnects.
    pub async fn poll_condition<F: Future<Output = Result<bool, Error>>>(
        &self,
        kind: RequestKind,
        over_rest: impl Future<Output = Result<bool, Error>>,
        over_rpc: impl FnOnce(Arc<RpcSession>) -> F,
    ) -> bool {
        let rest_read = self.send_over_rest(kind, over_rest);
        let Some(session) = self.get_fallback_session() else {
            return matches!(rest_read.await, RestOutcome::Final(Ok(true)));
        };
        over_rpc(session).await == Ok(true)
            && !(self.claim_rest_retry() && matches!(rest_read.await, RestOutcome::Final(Ok(_))))
    }

    /// While requests use RPC, tries a read that REST reports in more detail. On `None`, the caller uses `read`.
    pub async fn try_read_over_rest<T>(&self, over_rest: impl Future<Output = Result<T, Error>>) -> Option<T> {
        self.get_fallback_session()?;
        self.rest().probe().await.ok()?;
        over_rest.await.ok()
    }

    /// While requests use REST, reads a list over RPC if that is cheaper. On `None`, the caller uses `read`.
    pub async fn try_list_over_rpc<T, F: Future<Output = Result<T, Error>>>(
        &self,
        expected_length: usize,
        over_rpc: impl FnOnce(Arc<RpcSession>) -> F,
    ) -> Option<T> {
        if self.get_fallback_session().is_some() || self.has_rpc_list_failed.load(Relaxed) {
            return None;
        }
        let rpc = self.rpc().filter(|rpc| !rpc.uses_kerberos() || expected_length >= MIN_KERBEROS_RPC_LIST_LENGTH)?;
        let result = async { over_rpc(rpc.get_session(OPTIONAL_RPC_CONNECT_TIMEOUT).await?).await }.await;
        result.inspect_err(|_| self.has_rpc_list_failed.store(true, Relaxed)).ok()
    }

    pub fn invalidate_cache(&self) {
        self.rpc().inspect(|rpc| rpc.invalidate_cache());
    }

    async fn send_over_rest<T>(
        &self,
        kind: RequestKind,
        request: impl Future<Output = Result<T, Error>>,
    ) -> RestOutcome<'_, T> {
        let attempt = self.clients.begin_rest_attempt(kind, self.policy);
        attempt.finish(request.await)
    }

    /// While requests use RPC, returns true once after each backoff delay.
    fn claim_rest_retry(&self) -> bool {
        let mut fallback = self.lock_fallback();
        let Some(fallback) = fallback.as_mut().filter(|fallback| fallback.retry_rest_at <= Instant::now()) else {
            return false;
        };
        fallback.retry_rest_at = Instant::now() + fallback.rest_backoff.next_delay(MAX_REST_RETRY_DELAY);
        true
    }

    fn lock_fallback(&self) -> MutexGuard<'_, Option<RpcFallback>> {
        self.fallback.lock().expect("never poisoned")
    }
}

#[cfg(test)]
mod tests;
