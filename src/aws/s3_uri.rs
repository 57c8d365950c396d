//! The URI of an S3 object.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// `s3://BUCKET/KEY`. As in the AWS CLI, the key is literal, with no percent-decoding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct S3Uri {
    #[serde(rename = "bucket")]
    pub(super) bucket: String,
    #[serde(rename = "key")]
    pub(super) key: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected the URI of one object, such as s3://my-bucket/emr-labeler/config.toml")]
pub struct InvalidS3UriError;

impl S3Uri {
    /// The URI with `suffix` appended to the key.
    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        Self { bucket: self.bucket.clone(), key: format!("{}{suffix}", self.key) }
    }
}

impl FromStr for S3Uri {
    type Err = InvalidS3UriError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (bucket, key) =
            text.strip_prefix("s3://").and_then(|rest| rest.split_once('/')).ok_or(InvalidS3UriError)?;
        let is_valid_bucket =
            !bucket.is_empty() && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let is_valid = is_valid_bucket && !key.is_empty() && !key.ends_with('/');
        is_valid.then(|| Self { bucket: bucket.to_owned(), key: key.to_owned() }).ok_or(InvalidS3UriError)
    }
}

impl fmt::Display for S3Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_not_percent_decoded() {
        assert_eq!("s3://b/a b/%20?.toml".parse::<S3Uri>().unwrap().key, "a b/%20?.toml");
    }

    #[test]
    fn a_uri_that_names_no_single_object_is_rejected() {
        for invalid in ["b/k", "s3://b", "s3://b/", "s3:///k", "s3://b/prefix/", "s3://b@c/k", "https://b/k"] {
            assert!(invalid.parse::<S3Uri>().is_err(), "{invalid}");
        }
    }
}
