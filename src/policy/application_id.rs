//! The id of an application.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Ordered by submission, as in Hadoop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ApplicationId {
    /// When the ResourceManager that issued the id started, in milliseconds since the Unix epoch.
    pub cluster_timestamp: u64,
    pub sequence_number: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected an application id such as application_1700000000000_0001, got {0:?}")]
pub struct ParseApplicationIdError(String);

impl ApplicationId {
    pub const fn new(cluster_timestamp: u64, sequence_number: u32) -> Self {
        Self { cluster_timestamp, sequence_number }
    }
}

impl FromStr for ApplicationId {
    type Err = ParseApplicationIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (cluster_timestamp, sequence_number) = text.trim().strip_prefix("application_")?.split_once('_')?;
            Some(Self::new(cluster_timestamp.parse().ok()?, sequence_number.parse().ok()?))
        };
        parse().ok_or_else(|| ParseApplicationIdError(text.to_owned()))
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "application_{}_{:04}", self.cluster_timestamp, self.sequence_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_pads_the_sequence_number_to_four_digits() {
        assert_eq!(ApplicationId::new(17, 42).to_string(), "application_17_0042");
        assert_eq!(ApplicationId::new(17, 12_345).to_string(), "application_17_12345");
    }

    #[test]
    fn a_five_digit_sequence_number_sorts_after_a_four_digit_one() {
        assert!(ApplicationId::new(17, 9_999) < ApplicationId::new(17, 10_000));
        assert!(ApplicationId::new(17, 10_000) < ApplicationId::new(18, 1));
    }

    #[test]
    fn parsing_ignores_surrounding_whitespace() {
        assert_eq!(" application_17_0042\n".parse(), Ok(ApplicationId::new(17, 42)));
    }

    #[test]
    fn parsing_rejects_malformed_ids() {
        for text in ["", "application_17", "application_17_x", "application_17_-1", "application_1_2/..", "job_1_2"] {
            assert!(text.parse::<ApplicationId>().is_err(), "{text}");
        }
    }
}
