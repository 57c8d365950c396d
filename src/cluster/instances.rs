//! Looks up nodes' instances in EC2, for the facts that no agent reports.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    time::Duration,
};

use futures_util::{StreamExt, stream};

use crate::{
    aws::{self, Ec2Instance, EmrInfo, InstanceFilter},
    config::Locations,
    local_node::InstanceDescription,
    util::net::dns,
};

const MAX_CONCURRENT_DNS_LOOKUPS: usize = 32;

#[derive(Clone, Debug, thiserror::Error)]
pub enum InstanceLookupError {
    #[error(transparent)]
    Request(#[from] aws::ApiError),
    #[error("DescribeInstances timed out after {0:?}")]
    Timeout(Duration),
    #[error("DescribeInstances lists no single running instance for {host}")]
    NoUniqueInstance { host: String },
}

/// Returns each host's instance. Private addresses repeat across VPCs, so instances of other clusters are excluded.
pub async fn describe_hosts(
    locations: &Locations,
    hosts: &[&str],
) -> Result<HashMap<String, InstanceDescription>, InstanceLookupError> {
    if hosts.is_empty() {
        return Ok(HashMap::new());
    }
    let lookups = stream::iter(hosts).map(async |host| Some((resolve_host(host).await?, (*host).to_owned())));
    let resolved: Vec<_> = lookups.buffer_unordered(MAX_CONCURRENT_DNS_LOOKUPS).collect().await;
    // Sorted, so that the same cluster always produces the same requests.
    let hosts_by_address: BTreeMap<IpAddr, String> = resolved.into_iter().flatten().collect();
    let filter = InstanceFilter::Addresses(hosts_by_address.keys().copied().collect());
    let mut instances = aws::describe_instances(locations, filter).await?;
    let cluster = EmrInfo::read(&locations.emr_info_dir).cluster_id;
    instances.retain(|instance| cluster.is_none() || instance.cluster_id.is_none() || instance.cluster_id == cluster);
    retain_largest_vpc(&mut instances);
    let to_entry = |Ec2Instance { id, address, launch_time, facts, .. }| {
        let host = hosts_by_address.get(&address?)?.clone();
        Some((host, InstanceDescription { facts, id: Some(id), started_at: launch_time }))
    };
    Ok(instances.into_iter().filter_map(to_entry).collect())
}

/// The cluster's VPC is the one that has the most of its addresses. A tie removes every instance.
fn retain_largest_vpc(instances: &mut Vec<Ec2Instance>) {
    let mut counts = HashMap::<Option<String>, usize>::new();
    instances.iter().for_each(|instance| *counts.entry(instance.vpc_id.clone()).or_default() += 1);
    let max_count = counts.values().copied().max();
    counts.retain(|_, count| Some(*count) == max_count);
    instances.retain(|instance| counts.len() == 1 && counts.contains_key(&instance.vpc_id));
}

/// EC2's private DNS names contain the address, which helps outside the VPC, where they do not resolve.
async fn resolve_host(host: &str) -> Option<IpAddr> {
    let embedded = host.strip_prefix("ip-").and_then(|rest| rest.split('.').next()?.replace('-', ".").parse().ok());
    if embedded.is_some() { embedded } else { dns::resolve_address(host).await }
}
