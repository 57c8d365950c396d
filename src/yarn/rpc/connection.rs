//! Calls on one open connection, each with a timeout and a response size limit.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use hadoop_native::{HadoopError, rpc::RpcConnection};
use prost::Message;

use super::{decode::decode_response, relay::Relay};
use crate::{
    util::{fs::MIB, net::http, text},
    yarn::Error,
};

/// The exceptions for a missing entity. Others, such as `FileNotFoundException`, are server failures.
const NOT_FOUND_EXCEPTIONS: [&str; 3] =
    ["ApplicationNotFoundException", "ApplicationAttemptNotFoundException", "ContainerNotFoundException"];

#[derive(Clone, Copy)]
pub struct CallLimits {
    pub timeout: Duration,
    pub max_response_bytes: usize,
}

impl CallLimits {
    pub const READ: Self = Self { timeout: Duration::from_secs(5), max_response_bytes: 8 * MIB };
    /// Writes queue behind one lock and an edit log.
    pub const WRITE: Self = Self { timeout: Duration::from_secs(15), max_response_bytes: MIB };

    /// Hadoop's client has the same size limit. 20,000 nodes are 4 MiB.
    pub fn for_list(timeout: Duration) -> Self {
        Self { timeout, max_response_bytes: 128 * MIB }
    }
}

pub struct Connection {
    pub server: String,
    inner: RpcConnection<()>,
    relay: Relay,
    has_timed_out: AtomicBool,
}

impl Connection {
    pub fn new(server: String, inner: RpcConnection<()>, relay: Relay) -> Self {
        Self { server, inner, relay, has_timed_out: AtomicBool::new(false) }
    }

    pub fn is_open(&self) -> bool {
        self.inner.is_alive() && !self.has_timed_out.load(Relaxed)
    }

    pub async fn call<T: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        limits: CallLimits,
    ) -> Result<T, Error> {
        Ok(self.call_with_size(method, request, limits).await?.0)
    }

    /// Also returns the size of the response in bytes.
    pub async fn call_with_size<T: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        limits: CallLimits,
    ) -> Result<(T, usize), Error> {
        self.relay.raise_limit(limits.max_response_bytes);
        let call = self.inner.call(method, &request.encode_length_delimited_to_vec());
        match tokio::time::timeout(limits.timeout, call).await {
            Ok(Ok(response)) => {
                Ok((decode_response(&response).map_err(|error| self.build_response_error(error))?, response.len()))
            }
            Ok(Err(_)) if self.relay.is_limit_exceeded() => {
                Err(self.build_response_error(http::format_size_error(limits.max_response_bytes)))
            }
            Ok(Err(_)) if self.has_timed_out.load(Relaxed) => Err(Error::from_timeout(&self.server)),
            Ok(Err(error)) => Err(match error.into_error() {
                // The library disconnects on a frame that it cannot parse, and reports no cause.
                HadoopError::IOError(cause)
                    if cause.kind() == io::ErrorKind::ConnectionAborted && self.relay.is_open() =>
                {
                    self.build_response_error("the response is not valid Hadoop RPC")
                }
                error => convert_error(&self.server, error),
            }),
            Err(_) => {
                // The server may have died without closing the connection, so the next call needs a new one.
                self.has_timed_out.store(true, Relaxed);
                self.relay.close();
                Err(Error::from_timeout(&self.server))
            }
        }
    }

    pub fn build_response_error(&self, cause: impl ToString) -> Error {
        Error::from_invalid_response(&self.server, cause)
    }
}

/// Classifies the library's errors, and the server's Java exceptions.
pub fn convert_error(server: &str, error: HadoopError) -> Error {
    let server = server.to_owned();
    let build_authentication_error =
        |cause: &str| Error::Authentication(format!("{server}: {}", text::format_excerpt(cause)));
    match &error {
        HadoopError::IOError(cause) => Error::from_io(&server, cause),
        HadoopError::RPCError(class, stack_trace) | HadoopError::FatalRPCError(class, stack_trace) => {
            let message = text::format_excerpt(stack_trace.lines().next().unwrap_or(class));
            // YARN wraps most exceptions in a `YarnException`, whose message starts with the class of the cause.
            let cause = message.split(':').next().unwrap_or_default();
            let has_class = |name: &str| class.ends_with(name) || cause.ends_with(name);
            let is_fatal = matches!(error, HadoopError::FatalRPCError(..));
            match Error::from_exception_message(&message) {
                Some(error) => error,
                None if has_class("StandbyException") => build_not_active_error(server),
                None if NOT_FOUND_EXCEPTIONS.into_iter().any(has_class) => Error::NotFound(message),
                None if is_fatal && (has_class("AccessControlException") || has_class("SaslException")) => {
                    build_authentication_error(&message)
                }
                None if has_class("AccessControlException") || has_class("AuthorizationException") => {
                    Error::AccessDenied(message)
                }
                None => Error::InvalidResponse { server, cause: message },
            }
        }
        HadoopError::NoSASLMechanism => build_authentication_error("no Kerberos ticket is available"),
        HadoopError::GSSAPIError(_, _, cause) | HadoopError::SASLError(cause) => build_authentication_error(cause),
        // A setting that the library rejects, such as an unknown `hadoop.rpc.protection`.
        HadoopError::InvalidArgument(cause) => build_authentication_error(cause),
        other => Error::from_invalid_response(&server, other),
    }
}

/// Over RPC, a standby is indistinguishable from a ResourceManager that is starting.
pub fn build_not_active_error(server: String) -> Error {
    Error::NotActive { server, state: "a standby, or still starting".to_owned() }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn convert_exception(class: &str, message: &str) -> Error {
        convert_error("rm", HadoopError::RPCError(class.to_owned(), format!("{message}\n\tat Server.java")))
    }

    #[test]
    fn only_yarn_exceptions_map_to_not_found() {
        for name in NOT_FOUND_EXCEPTIONS {
            assert_matches!(
                convert_exception(&format!("org.apache.hadoop.yarn.exceptions.{name}"), "gone"),
                Error::NotFound(_)
            );
        }
        assert_matches!(convert_exception("java.lang.ClassNotFoundException", "Plugin"), Error::InvalidResponse { .. });
        assert_matches!(
            convert_exception("YarnException", "java.io.FileNotFoundException: /labels"),
            Error::InvalidResponse { .. }
        );
    }

    #[test]
    fn a_wrapped_exception_is_classified_by_its_cause() {
        let denied = convert_exception("YarnException", "org.apache.hadoop.security.AccessControlException: User yarn");
        assert_matches!(denied, Error::AccessDenied(_));
    }

    #[test]
    fn a_standby_exception_maps_to_not_active() {
        assert_matches!(convert_exception("org.apache.hadoop.ipc.StandbyException", "rm1"), Error::NotActive { .. });
    }

    #[test]
    fn an_invalid_security_setting_is_an_authentication_error() {
        let error = convert_error("rm", HadoopError::InvalidArgument("unknown hadoop.rpc.protection".to_owned()));
        assert_matches!(error, Error::Authentication(_));
    }
}
