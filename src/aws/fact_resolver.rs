//! Queries each source, in order, for only the facts that the rules need.

use std::{path::PathBuf, time::Duration};

use super::{
    ApiError, EmrInfo, INSTANCE_ID_PATH, InstanceFilter, MetadataClient, describe_instances, get_metadata_path,
    metadata::MetadataError,
};
use crate::{
    config::Locations,
    policy::{Fact, FactSource, Facts, LabelPolicy},
    util::{retry::Cooldown, text},
};

/// The EC2 API's rate limit is shared by the whole account, so a node retries a failed call rarely.
const EC2_INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);
const EC2_MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The facts that the rules need and no source provides.
#[derive(Debug, thiserror::Error)]
#[error("{}", text::join(.0, "; "))]
pub struct MissingFactsError(Vec<FactError>);

#[derive(Debug, thiserror::Error)]
#[error("cannot determine the {fact} ({})", text::join(causes.iter().map(|(source, cause)| format!("{source}: {cause}")), "; "))]
struct FactError {
    fact: Fact,
    causes: Vec<(FactSource, SourceError)>,
}

#[derive(Clone, Debug, thiserror::Error)]
enum SourceError {
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0}")]
    UnreadableInfoFile(String),
    #[error("the {fact} is missing from {}", directory.display())]
    MissingInfoField { fact: Fact, directory: PathBuf },
    #[error("no instance id: {0}")]
    MissingInstanceId(MetadataError),
    #[error("the metadata service returned an invalid instance id")]
    InvalidInstanceId,
    #[error("DescribeInstances does not list {0} yet")]
    InstanceNotListed(String),
    /// The value is omitted: an error page may differ on each attempt, and each new message would be logged.
    #[error("the value is not a valid {0}")]
    InvalidValue(Fact),
}

pub struct FactResolver<'a> {
    locations: &'a Locations,
    ec2_cooldown: Cooldown<SourceError>,
}

impl<'a> FactResolver<'a> {
    pub fn new(locations: &'a Locations) -> Self {
        Self { locations, ec2_cooldown: Cooldown::new(EC2_INITIAL_RETRY_DELAY, EC2_MAX_RETRY_DELAY) }
    }

    /// Adds to `facts` until `policy` decides a label, or every fact that it needs has failed.
    pub async fn resolve_facts(&mut self, policy: &LabelPolicy, facts: &mut Facts) -> Result<(), MissingFactsError> {
        let mut metadata = MetadataClient::new(self.locations.metadata_endpoint.clone());
        let mut errors: Vec<FactError> = Vec::new();
        loop {
            let evaluation = policy.evaluate_rules(facts);
            let missing_facts = evaluation.missing();
            match missing_facts.iter().find(|fact| errors.iter().all(|error| error.fact != **fact)) {
                Some(&fact) => errors.extend(self.resolve_fact(fact, facts, &mut metadata).await.err()),
                None if missing_facts.is_empty() => return Ok(()),
                None => {
                    errors.retain(|error| missing_facts.contains(&error.fact));
                    return Err(MissingFactsError(errors));
                }
            }
        }
    }

    /// Adds the market to `facts` if a source has it, for a caller whose rules may not need it.
    pub async fn resolve_market(&mut self, facts: &mut Facts) {
        // The default rules need the market and nothing else.
        _ = self.resolve_facts(&LabelPolicy::default(), facts).await;
    }

    async fn resolve_fact(
        &mut self,
        fact: Fact,
        facts: &mut Facts,
        metadata: &mut MetadataClient,
    ) -> Result<(), FactError> {
        let sources: &[FactSource] = match fact {
            Fact::Market => &[FactSource::Metadata, FactSource::EmrInfo, FactSource::Ec2],
            Fact::InstanceType | Fact::Zone => &[FactSource::Metadata],
            Fact::Role | Fact::Group => &[FactSource::EmrInfo],
            Fact::Tags => &[FactSource::Ec2],
        };
        let mut causes = Vec::new();
        for &source in sources {
            let result = match source {
                FactSource::Metadata => query_metadata(fact, facts, metadata).await,
                FactSource::EmrInfo => self.read_emr_info(fact, facts),
                _ => self.query_ec2(fact, facts, metadata).await,
            };
            match result {
                Ok(()) => return Ok(()),
                Err(cause) => causes.push((source, cause)),
            }
        }
        Err(FactError { fact, causes })
    }

    fn read_emr_info(&self, fact: Fact, facts: &mut Facts) -> Result<(), SourceError> {
        let directory = &self.locations.emr_info_dir;
        let info = EmrInfo::read(directory);
        let value = match fact {
            Fact::Market => info.market,
            Fact::Role => info.role,
            _ => info.group_id,
        };
        match (value, info.read_errors.into_iter().next()) {
            (Some(value), _) => record_fact(facts, fact, &value, FactSource::EmrInfo),
            (None, Some(cause)) => Err(SourceError::UnreadableInfoFile(cause)),
            (None, None) => Err(SourceError::MissingInfoField { fact, directory: directory.clone() }),
        }
    }

    async fn query_ec2(
        &mut self,
        fact: Fact,
        facts: &mut Facts,
        metadata: &mut MetadataClient,
    ) -> Result<(), SourceError> {
        let id = metadata.get(INSTANCE_ID_PATH).await.map_err(SourceError::MissingInstanceId)?;
        if !id.strip_prefix("i-").is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            return Err(SourceError::InvalidInstanceId);
        }
        self.ec2_cooldown.check_elapsed()?;
        self.describe_instance(id, fact, facts).await.inspect_err(|error| self.ec2_cooldown.record_failure(error))
    }

    async fn describe_instance(&self, id: String, fact: Fact, facts: &mut Facts) -> Result<(), SourceError> {
        let instances = describe_instances(self.locations, InstanceFilter::Id(id.clone())).await?;
        let instance = instances.into_iter().find(|instance| instance.id == id);
        let instance_facts = instance.ok_or(SourceError::InstanceNotListed(id))?.facts;
        match (fact, instance_facts.tags()) {
            (Fact::Tags, Some(tags)) => facts.record_tags(tags.value.clone(), FactSource::Ec2),
            _ => record_fact(facts, fact, instance_facts.get(fact).unwrap_or_default(), FactSource::Ec2)?,
        }
        Ok(())
    }
}

async fn query_metadata(fact: Fact, facts: &mut Facts, metadata: &mut MetadataClient) -> Result<(), SourceError> {
    record_fact(facts, fact, &metadata.get(get_metadata_path(fact)).await?, FactSource::Metadata)
}

fn record_fact(facts: &mut Facts, fact: Fact, raw_value: &str, source: FactSource) -> Result<(), SourceError> {
    facts.record_value(fact, raw_value, source).ok_or(SourceError::InvalidValue(fact))
}
