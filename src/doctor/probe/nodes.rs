//! What the probe reads about each node.

use std::{path::PathBuf, time::Duration};

use futures_util::{StreamExt, future::try_join_all, stream};
use tokio::time::timeout;

use super::ProbeProgress;
use crate::{
    cluster::{ClusterSnapshot, NodeReport},
    config::Locations,
    hadoop::{Configuration, LabelProvider, YarnConfiguration, keys},
    policy::LabelPolicy,
    yarn::{Error, Node, NodeId, ResourceManagerClient},
};

const MAX_CONCURRENT_NODES: usize = 64;
/// In a private subnet the EC2 API may never respond.
const EC2_TIMEOUT: Duration = Duration::from_secs(8);

/// Reads each NodeManager's configuration, since an instance group's classification can differ from this machine's.
pub async fn fetch_providers(
    rm: &ResourceManagerClient,
    nodes: &[Node],
    progress: &ProbeProgress<'_>,
) -> Vec<(NodeId, Result<LabelProvider, Error>)> {
    let requests = stream::iter(nodes).map(async |node| {
        (
            node.id.clone(),
            if progress.can_start_work() { fetch_provider(rm, node).await } else { Err(rm.build_timeout_error()) },
        )
    });
    let mut providers: Vec<_> = requests.buffer_unordered(MAX_CONCURRENT_NODES).collect().await;
    providers.sort_by(|(left, _), (right, _)| left.cmp(right));
    providers
}

async fn fetch_provider(rm: &ResourceManagerClient, node: &Node) -> Result<LabelProvider, Error> {
    // The first key has a default, so a NodeManager that lacks it does not serve its configuration.
    let setting_keys = [keys::NM_HOSTNAME, keys::PROVIDER, keys::PROVIDER_PATH, keys::PROVIDER_OPTIONS];
    let values = try_join_all(setting_keys.map(|key| rm.get_node_manager_property(&node.web_address, key))).await?;
    values[0].as_ref().ok_or_else(|| Error::NotFound(format!("http://{}/conf", node.web_address)))?;
    let properties = setting_keys.into_iter().zip(values).filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Ok(YarnConfiguration {
        directory: PathBuf::new(),
        properties: Configuration::from_properties("a NodeManager", properties),
    }
    .detect_label_provider())
}

pub async fn read_node_report(
    rm: &ResourceManagerClient,
    locations: &Locations,
    status_port: u16,
    policy: Option<&LabelPolicy>,
) -> Result<NodeReport, Error> {
    let snapshot = ClusterSnapshot::read(rm, NodeReport::get_snapshot_options(status_port)).await?;
    match timeout(EC2_TIMEOUT, NodeReport::build(&snapshot, locations, policy, true)).await {
        Ok(report) => Ok(report),
        Err(_) => Ok(NodeReport::build(&snapshot, locations, policy, false).await),
    }
}
