//! EC2's notice that it will interrupt this instance in about two minutes.

use serde::{Deserialize, Serialize};

use crate::{aws::MetadataClient, util::text::SafeIdentifier};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpotNotice {
    /// `terminate`, `stop` or `hibernate`.
    #[serde(rename = "action")]
    pub action: SafeIdentifier,
    /// In RFC 3339.
    #[serde(rename = "time")]
    pub time: SafeIdentifier,
}

impl SpotNotice {
    /// `None` until there is a notice, and while the metadata service fails.
    pub async fn fetch(metadata: &mut MetadataClient) -> Option<Self> {
        metadata.clear_cached_error();
        serde_json::from_str(&metadata.get("spot/instance-action").await.ok()?).ok()
    }
}
