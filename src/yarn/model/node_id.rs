//! The id of a node.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The limit of DNS.
const MAX_HOST_LENGTH: usize = 255;

/// A NodeManager's id. Port 0 is the wildcard for all NodeManagers of the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct NodeId {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a node id: expected HOST:PORT")]
pub struct ParseNodeIdError(String);

impl NodeId {
    /// Accepts only host names and IP addresses, because ids go into URLs, and into commands that `doctor` prints.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let is_valid_host = host.len() <= MAX_HOST_LENGTH
            && host.starts_with(|character: char| character.is_ascii_alphanumeric() || character == '[')
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
        // A host that was in the exclude list when the ResourceManager started is listed with port -1.
        let port = if port == "-1" { 0 } else { port.parse().ok()? };
        is_valid_host.then(|| Self { host: host.to_owned(), port })
    }

    pub fn with_wildcard_port(&self) -> Self {
        Self { host: self.host.clone(), port: 0 }
    }
}

impl FromStr for NodeId {
    type Err = ParseNodeIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| ParseNodeIdError(text.to_owned()))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_accepts_an_ec2_host_name() {
        assert_eq!(NodeId::parse("ip-10-0-0-1.ec2.internal:8041").unwrap().port, 8041);
    }

    #[test]
    fn parsing_rejects_text_that_is_unsafe_in_a_url_or_command() {
        for text in ["-x:1", "a b:1", "a/../b:1", "a=CORE:1", "a", ":1"] {
            assert_eq!(NodeId::parse(text), None, "{text}");
        }
    }
}
