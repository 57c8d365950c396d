//! The description of an EC2 instance, including facts that no rule needs.

use crate::{
    aws::{self, EmrInfo, MetadataClient},
    policy::{Fact, FactSource, Facts},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceDescription {
    pub facts: Facts,
    pub id: Option<String>,
    /// When the instance got its address, in seconds since the Unix epoch.
    pub started_at: Option<u64>,
}

impl InstanceDescription {
    pub fn market(&self) -> Option<&str> {
        self.facts.get(Fact::Market)
    }

    /// Fills the missing fields from `other`, unless it describes a different instance.
    pub fn merge(&mut self, other: Self) {
        if self.id.is_none() || other.id.is_none() || self.id == other.id {
            self.facts.merge_facts(other.facts);
            self.id = self.id.take().or(other.id);
            self.started_at = self.started_at.or(other.started_at);
        }
    }

    /// Fills the missing fields from this machine's sources. Returns false if the metadata lookups should be retried.
    pub async fn fetch_missing_facts(&mut self, metadata: &mut MetadataClient, emr: &EmrInfo) -> bool {
        let mut is_complete = true;
        let mut fetch = async |path| match metadata.get(path).await {
            Ok(value) => value,
            Err(error) => {
                is_complete &= !error.is_transient();
                String::new()
            }
        };
        for fact in [Fact::Market, Fact::InstanceType, Fact::Zone] {
            if self.facts.get(fact).is_none() {
                self.facts.record_value(fact, &fetch(aws::get_metadata_path(fact)).await, FactSource::Metadata);
            }
        }
        if self.id.is_none() {
            self.id = Some(fetch(aws::INSTANCE_ID_PATH).await).filter(|id| id.starts_with("i-"));
        }
        for (fact, value) in [(Fact::Market, &emr.market), (Fact::Role, &emr.role), (Fact::Group, &emr.group_id)] {
            self.facts.record_value(fact, value.as_deref().unwrap_or_default(), FactSource::EmrInfo);
        }
        self.started_at = self.started_at.or_else(|| procfs::boot_time_secs().ok());
        is_complete && self.market().is_some()
    }
}
