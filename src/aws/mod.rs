//! AWS: the sources of an instance's facts (instance metadata, EMR's info files and the EC2 API), S3 and CloudWatch.

mod api;
mod emr_info;
mod fact_resolver;
mod job_flow;
mod metadata;
mod protocol;
mod s3_uri;
#[cfg(feature = "sdk")]
pub mod sdk;

pub use api::{ApiError, describe_instances, download_object, publish_metrics, upload_object};
pub use emr_info::EmrInfo;
pub use fact_resolver::FactResolver;
pub use job_flow::{SpotGroup, read_spot_groups};
pub use metadata::{INSTANCE_ID_PATH, MetadataClient, get_metadata_path, read_metadata_endpoint};
pub use protocol::{CLOUDWATCH_NAMESPACE, CLUSTER_DIMENSION, Ec2Instance, InstanceFilter, MetricDatum};
pub use s3_uri::S3Uri;
