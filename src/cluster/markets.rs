//! Resolves each node's market from its agent, or else from EC2.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::{
    AgentDirectory,
    instances::{InstanceLookupError, describe_hosts},
};
use crate::{
    config::Locations,
    local_node::InstanceDescription,
    policy::Label,
    util::text,
    yarn::{Application, Node},
};

/// The market is one column of many, so an unreachable EC2 API must not delay the rest for long.
const EC2_TIMEOUT: Duration = Duration::from_secs(3);
const EC2_CACHE_TTL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct ApplicationMasterLocation {
    /// Its node's label. `None` once the application has ended.
    pub label: Option<Label>,
    pub market: Option<String>,
}

struct CachedLookup {
    completed_at: Instant,
    result: Result<InstanceDescription, InstanceLookupError>,
}

pub struct MarketResolver<'a> {
    locations: &'a Locations,
    queries_ec2: bool,
    /// By host.
    cache: RefCell<HashMap<String, CachedLookup>>,
}

impl<'a> MarketResolver<'a> {
    pub fn new(locations: &'a Locations, queries_ec2: bool) -> Self {
        Self { locations, queries_ec2, cache: RefCell::default() }
    }

    /// Returns a location for each of `applications`, and a note if the market of a running one is unknown.
    pub async fn locate_application_masters<'n>(
        &self,
        applications: &[Application],
        nodes: impl IntoIterator<Item = &'n Node>,
        agents: &mut AgentDirectory,
    ) -> (Vec<ApplicationMasterLocation>, Option<String>) {
        let hosts: BTreeSet<&str> = applications.iter().filter_map(Application::get_application_master_host).collect();
        let nodes: Vec<&Node> = nodes.into_iter().filter(|node| hosts.contains(node.id.host.as_str())).collect();
        let registered_nodes = nodes.iter().filter(|node| node.is_registered());
        let labels: HashMap<&str, &Label> =
            registered_nodes.map(|node| (node.web_address.as_str(), node.label())).collect();
        agents.probe_missing(nodes.iter().copied()).await;
        let (instances, error) = self.find_instances(nodes.iter().copied(), agents).await;
        let to_location = |application: &Application| {
            let instance = application.get_application_master_host().and_then(|host| instances.get(host));
            // Addresses are reused, so an ended application ran on this instance only if the instance is older.
            let is_same_instance = |instance: &&InstanceDescription| {
                !application.has_ended()
                    || instance.started_at.is_some_and(|started_at| started_at <= application.get_launch_time_seconds())
            };
            let address = application.application_master_web_address.as_deref().filter(|_| !application.has_ended());
            ApplicationMasterLocation {
                label: address.and_then(|address| labels.get(address).copied().cloned()),
                market: instance.filter(is_same_instance).and_then(InstanceDescription::market).map(str::to_owned),
            }
        };
        let locations: Vec<_> = applications.iter().map(to_location).collect();
        let unknown_count =
            locations.iter().filter(|location| location.label.is_some() && location.market.is_none()).count();
        let note = error.filter(|_| unknown_count > 0).map(|error| {
            let count = text::format_count(unknown_count, "driver");
            format!("no agent gives the market of {count}, nor does the EC2 API: {error}")
        });
        (locations, note)
    }

    /// Returns the instance of each node's host, and one of the errors if an EC2 lookup failed.
    pub async fn find_instances<'n>(
        &self,
        nodes: impl Iterator<Item = &'n Node>,
        agents: &AgentDirectory,
    ) -> (HashMap<&'n str, InstanceDescription>, Option<InstanceLookupError>) {
        let mut instances: HashMap<&str, InstanceDescription> =
            nodes.map(|node| (node.id.host.as_str(), agents.get_instance(node))).collect();
        let unresolved = instances.iter().filter(|(_, instance)| self.queries_ec2 && instance.market().is_none());
        let unresolved_hosts: Vec<&str> = unresolved.map(|(host, _)| *host).collect();
        self.refresh_cache(&unresolved_hosts).await;
        let (cache, mut last_error) = (self.cache.borrow(), None);
        for host in unresolved_hosts {
            match &cache[host].result {
                Ok(instance) => instances.entry(host).or_default().merge(instance.clone()),
                Err(error) => last_error = Some(error.clone()),
            }
        }
        (instances, last_error)
    }

    /// Ensures that the cache has an entry for each of `hosts`.
    async fn refresh_cache(&self, hosts: &[&str]) {
        self.cache.borrow_mut().retain(|_, lookup| lookup.completed_at.elapsed() < EC2_CACHE_TTL);
        let uncached_hosts: Vec<&str> =
            hosts.iter().copied().filter(|host| !self.cache.borrow().contains_key(*host)).collect();
        let mut response = timeout(EC2_TIMEOUT, describe_hosts(self.locations, &uncached_hosts))
            .await
            .unwrap_or(Err(InstanceLookupError::Timeout(EC2_TIMEOUT)));
        for host in uncached_hosts {
            let result = match &mut response {
                Ok(instances) => {
                    instances.remove(host).ok_or_else(|| InstanceLookupError::NoUniqueInstance { host: host.into() })
                }
                Err(error) => Err(error.clone()),
            };
            self.cache.borrow_mut().insert(host.to_owned(), CachedLookup { completed_at: Instant::now(), result });
        }
    }
}
