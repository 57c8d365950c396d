//! Discovery of the ResourceManagers of the cluster that this machine belongs to.

use std::{
    fmt::Display,
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
};

use reqwest::Url;

use crate::{
    aws::EmrInfo,
    config::Locations,
    hadoop::{Endpoint, ResourceManagerAddresses, RpcAddresses, YarnConfiguration, keys},
    util::net::dns,
    yarn::{self, YarnCluster},
};

/// Hadoop's configuration directory parses, but has no ResourceManager address.
#[derive(Debug, thiserror::Error)]
#[error("{} names none", .0.join("yarn-site.xml").display())]
pub(super) struct NoResourceManagerError(pub PathBuf);

/// The ResourceManagers of `--rm`, else of Hadoop's configuration, else of EMR's `masterHost`.
fn select_addresses(
    explicit_urls: &[Url],
    site: Option<&YarnConfiguration>,
    emr: &EmrInfo,
) -> Vec<ResourceManagerAddresses> {
    let configured = site.map_or_default(YarnConfiguration::get_resource_manager_addresses);
    if !explicit_urls.is_empty() {
        return explicit_urls
            .iter()
            .map(|web| ResourceManagerAddresses { web: web.clone(), rpc: find_rpc_addresses(web, &configured) })
            .collect();
    }
    let from_emr = || {
        let web = Endpoint::parse(emr.master_host.as_ref()?, keys::DEFAULT_RM_WEB_PORT)?;
        Some(ResourceManagerAddresses {
            web: web.to_url(false)?,
            rpc: Some(RpcAddresses::with_default_ports(&web.host)),
        })
    };
    if configured.is_empty() { from_emr().into_iter().collect() } else { configured }
}

/// The RPC addresses configured for the host of `web`. An unknown host may be a tunnel, so it gets none.
fn find_rpc_addresses(web: &Url, configured: &[ResourceManagerAddresses]) -> Option<RpcAddresses> {
    let is_web_host = |host: &str| web.host_str().is_some_and(|web_host| web_host.eq_ignore_ascii_case(host));
    let on_web_host = configured.iter().filter(|resource_manager| {
        resource_manager.web.host_str().is_some_and(is_web_host)
            || resource_manager.rpc.as_ref().is_some_and(|rpc| is_web_host(&rpc.client.host))
    });
    on_web_host.min_by_key(|resource_manager| resource_manager.web.port() != web.port())?.rpc.clone()
}

/// `site` is this machine's Hadoop configuration, or the error from loading it.
pub fn discover_cluster(
    locations: &Locations,
    site: Result<&YarnConfiguration, impl Display>,
    emr: &EmrInfo,
) -> Result<YarnCluster, yarn::Error> {
    let loaded_site = site.as_ref().ok().copied();
    let addresses = select_addresses(&locations.resource_manager_urls, loaded_site, emr);
    if addresses.is_empty() {
        let cause = match site {
            Ok(_) => NoResourceManagerError(locations.hadoop_conf_dir.clone()).to_string(),
            Err(error) => error.to_string(),
        };
        return Err(yarn::Error::Unconfigured(cause));
    }
    Ok(YarnCluster::new(addresses, loaded_site))
}

/// The ResourceManagers on this machine, each with its address. A NodeManager would use `node_address`.
///
/// A primary node may have further addresses, so there any address that can be bound counts, if none is `node_address`.
pub(super) async fn find_local_resource_managers(
    node_address: Option<IpAddr>,
    locations: &Locations,
    site: Option<&YarnConfiguration>,
    emr: &EmrInfo,
) -> Vec<(ResourceManagerAddresses, IpAddr)> {
    let mut local = Vec::new();
    for resource_manager in select_addresses(&locations.resource_manager_urls, site, emr) {
        let resolved = dns::resolve_addresses(resource_manager.web.host_str().unwrap_or_default()).await.into_iter();
        local.extend(
            resolved
                .filter(|address| dns::is_local(*address))
                .min_by_key(IpAddr::is_ipv6)
                .map(|address| (resource_manager, address)),
        );
    }
    let is_node_address =
        |(_, address): &(_, IpAddr)| Some(*address) == node_address || *address == Ipv4Addr::LOCALHOST;
    if local.iter().any(is_node_address) || !emr.is_primary() {
        local.retain(is_node_address);
    }
    local
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hadoop::Configuration;

    fn list_rpc_addresses(explicit_urls: &[&str], properties: &[(&str, &str)]) -> Vec<String> {
        let properties =
            properties.iter().map(|(key, value)| (format!("yarn.resourcemanager.{key}"), value.to_string()));
        let site = YarnConfiguration {
            directory: "conf".into(),
            properties: Configuration::from_properties("yarn-site.xml", properties),
        };
        let emr = EmrInfo { master_host: Some("primary".to_owned()), ..EmrInfo::default() };
        let explicit_urls: Vec<Url> = explicit_urls.iter().map(|url| url.parse().unwrap()).collect();
        let format_addresses = |resource_manager: ResourceManagerAddresses| {
            resource_manager.rpc.map_or("none".to_owned(), |rpc| format!("{} {}", rpc.client, rpc.admin))
        };
        select_addresses(&explicit_urls, Some(&site), &emr).into_iter().map(format_addresses).collect()
    }

    #[test]
    fn rpc_addresses_are_derived_only_for_a_configured_host() {
        let ha = [("ha.enabled", "true"), ("ha.rm-ids", "a,b"), ("hostname.a", "one"), ("address.b", "two:1")];
        assert_eq!(list_rpc_addresses(&[], &ha), ["one:8032 one:8033", "two:1 two:8033"]);
        assert_eq!(list_rpc_addresses(&["http://two:18088", "http://localhost:8088"], &ha), ["two:1 two:8033", "none"]);
        assert_eq!(list_rpc_addresses(&[], &[("hostname", "rm"), ("admin.address", "0.0.0.0:2")]), ["rm:8032 rm:2"]);
        assert_eq!(list_rpc_addresses(&[], &[]), ["primary:8032 primary:8033"]);
        assert_eq!(list_rpc_addresses(&["http://primary:8088"], &[]), ["none"]);
    }
}
