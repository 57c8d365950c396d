//! The errors of requests to YARN.

use std::io;

use crate::util::{net::http, text};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no ResourceManager is known: {0}")]
    Unconfigured(String),
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: NetworkError },
    #[error("{server} is not active: it is {state}")]
    NotActive { server: String, state: String },
    #[error("no ResourceManager is active: {}", text::join(.0, "; "))]
    NoneActive(Vec<Error>),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("authentication failed: {0}")]
    Authentication(String),
    #[error("the ResourceManager refuses the request: {0}")]
    AccessDenied(String),
    #[error("node labels are disabled on the ResourceManager")]
    LabelsDisabled,
    #[error("the ResourceManager takes node labels only from NodeManagers")]
    NotCentralized,
    #[error("this needs the ResourceManager's web port, but only its RPC port works: {0}")]
    RestUnavailable(Box<Error>),
    #[error("not found: {0}")]
    NotFound(String),
    #[error("{server} returned an invalid response: {cause}")]
    InvalidResponse { server: String, cause: String },
}

/// Why a server is unreachable. Unlike `io::Error`, it can be cloned and compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetworkError {
    #[error("{}", http::TIMEOUT_MESSAGE)]
    Timeout,
    #[error("{message}")]
    Io { kind: io::ErrorKind, message: String },
}

impl Error {
    pub(super) fn from_invalid_response(server: &str, cause: impl ToString) -> Self {
        Self::InvalidResponse { server: server.to_owned(), cause: text::format_excerpt(&cause.to_string()) }
    }

    pub(super) fn from_io(server: &str, error: &io::Error) -> Self {
        let cause = NetworkError::Io { kind: error.kind(), message: error.to_string() };
        Self::Unreachable { server: server.to_owned(), cause }
    }

    pub fn from_timeout(server: &str) -> Self {
        Self::Unreachable { server: server.to_owned(), cause: NetworkError::Timeout }
    }

    /// Recognizes the errors that Hadoop distinguishes only by their message, over both REST and RPC.
    pub(super) fn from_exception_message(message: &str) -> Option<Self> {
        let message = message.to_ascii_lowercase();
        if message.contains("node-label-based scheduling is disabled") {
            Some(Self::LabelsDisabled)
        } else {
            message.contains("centralized node label configuration is not enabled").then_some(Self::NotCentralized)
        }
    }

    pub(super) fn is_timeout(&self) -> bool {
        matches!(self, Self::Unreachable { cause: NetworkError::Timeout, .. })
    }

    pub(super) fn is_connection_refused(&self) -> bool {
        matches!(self, Self::Unreachable { cause: NetworkError::Io { kind: io::ErrorKind::ConnectionRefused, .. }, .. })
    }

    /// Whether the same request could succeed over the other protocol.
    pub(super) fn is_protocol_specific(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Tls(_)
                | Self::Authentication(_)
                | Self::AccessDenied(_)
                | Self::InvalidResponse { .. }
        )
    }

    /// Chooses the more actionable error after a request has failed over both protocols.
    pub(super) fn merge_protocol_errors(rest_error: Self, rpc_error: Self) -> Self {
        let append_rpc_error = |message: &str| format!("{message}; and over RPC, {rpc_error}");
        match (&rest_error, &rpc_error) {
            _ if !rpc_error.is_protocol_specific() => rpc_error,
            // Under Kerberos without SPNEGO, REST denies every write, and the missing ticket is the real cause.
            (Self::AccessDenied(_), Self::Authentication(_)) => rpc_error,
            (Self::AccessDenied(message), _) => Self::AccessDenied(append_rpc_error(message)),
            (Self::Tls(message), _) => Self::Tls(append_rpc_error(message)),
            (Self::Authentication(message), _) => Self::Authentication(append_rpc_error(message)),
            _ if rpc_error.is_outage() => rest_error,
            _ => rpc_error,
        }
    }

    /// Whether the error may clear without an operator's action.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::NotActive { .. }
                | Self::NoneActive(_)
                | Self::NotFound(_)
                | Self::InvalidResponse { .. }
        )
    }

    /// The action that an operator should take.
    pub fn get_fix(&self) -> &'static str {
        match self {
            Self::Unconfigured(_) => "point --hadoop-conf-dir at the cluster's configuration, or pass --rm URL",
            Self::Tls(_) => {
                "put the ResourceManager's certificate or its CA in the truststore that ssl-client.xml names"
            }
            Self::Authentication(_) => "run as an account that can read the yarn keytab, or get a ticket with kinit",
            Self::AccessDenied(_) => {
                "add yarn to yarn.admin.acl, and let this node reach yarn.resourcemanager.admin.address"
            }
            Self::RestUnavailable(cause) => cause.get_fix(),
            Self::LabelsDisabled => "set yarn.node-labels.enabled=true in yarn-site and restart the ResourceManager",
            Self::NotCentralized => "make `emr-labeler partition` the NodeManager's label provider",
            _ => "check that a ResourceManager is running and active at that address",
        }
    }
}

/// Maps `Error::NotFound` to `None`.
pub(super) fn ignore_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn build_connection_error(server: &str) -> Error {
        Error::from_io(server, &io::ErrorKind::ConnectionRefused.into())
    }

    fn build_authentication_error(message: &str) -> Error {
        Error::Authentication(message.to_owned())
    }

    #[test]
    fn two_outages_merge_to_the_rest_error() {
        let merged = Error::merge_protocol_errors(build_connection_error("web"), build_connection_error("rpc"));
        assert_eq!(merged, build_connection_error("web"));
    }

    #[test]
    fn a_missing_ticket_takes_precedence_over_a_rest_outage_or_denial() {
        for rest_error in [build_connection_error("web"), Error::AccessDenied("static user".to_owned())] {
            let merged = Error::merge_protocol_errors(rest_error, build_authentication_error("ticket"));
            assert_eq!(merged, build_authentication_error("ticket"));
        }
    }

    #[test]
    fn an_rpc_error_that_applies_to_both_protocols_takes_precedence() {
        let standby = Error::NotActive { server: "rpc".to_owned(), state: "a standby".to_owned() };
        assert_eq!(Error::merge_protocol_errors(build_authentication_error("401"), standby.clone()), standby);
        let merged = Error::merge_protocol_errors(Error::AccessDenied(String::new()), Error::NotCentralized);
        assert_eq!(merged, Error::NotCentralized);
    }

    #[test]
    fn a_rest_authentication_error_includes_the_rpc_error() {
        let merged = Error::merge_protocol_errors(build_authentication_error("401"), build_connection_error("rpc"));
        assert_matches!(merged, Error::Authentication(message) if message.contains("reach rpc"));
    }

    #[test]
    fn a_tls_error_takes_precedence_over_a_missing_ticket() {
        let tls_error = Error::Tls("expired".to_owned());
        assert_matches!(Error::merge_protocol_errors(tls_error, build_authentication_error("ticket")), Error::Tls(_));
    }
}
