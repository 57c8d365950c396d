//! A cache of Hadoop's and EMR's files, which appear late, change, and may be read while partially written.

use std::{fs, net::IpAddr, time::SystemTime};

use super::{
    NodeIdResolver, discover_cluster,
    discovery::{NoResourceManagerError, find_local_resource_managers},
};
use crate::{
    aws::EmrInfo,
    config::Locations,
    hadoop::{self, LabelProvider, ResourceManagerAddresses, YarnConfiguration},
    yarn::{self, YarnCluster},
};

#[derive(Debug, thiserror::Error)]
enum SiteError {
    #[error(transparent)]
    Load(#[from] hadoop::Error),
    #[error(transparent)]
    NoResourceManager(#[from] NoResourceManagerError),
}

pub struct NodeConfigCache<'a> {
    locations: &'a Locations,
    /// The last configuration that parsed and named a ResourceManager, or the latest error if none has.
    site: Result<YarnConfiguration, SiteError>,
    pub emr_info: EmrInfo,
    cached_cluster: Option<YarnCluster>,
}

impl<'a> NodeConfigCache<'a> {
    pub fn load(locations: &'a Locations) -> Self {
        Self {
            locations,
            site: load_site(locations),
            emr_info: EmrInfo::read(&locations.emr_info_dir),
            cached_cluster: None,
        }
    }

    /// Returns whether anything has changed. A partially written file is ignored.
    pub fn reload(&mut self) -> bool {
        let mut has_changed = self.reload_site();
        let emr = EmrInfo::read(&self.locations.emr_info_dir);
        if emr != self.emr_info && emr.read_errors.len() <= self.emr_info.read_errors.len() {
            (self.emr_info, has_changed) = (emr, true);
        }
        if has_changed {
            self.reset_connections();
        }
        has_changed
    }

    fn reload_site(&mut self) -> bool {
        let site = load_site(self.locations);
        let has_changed = site.as_ref().is_ok_and(|site| Some(site) != self.site());
        if site.is_ok() || self.site.is_err() {
            self.site = site;
        }
        has_changed
    }

    pub fn site(&self) -> Option<&YarnConfiguration> {
        self.site.as_ref().ok()
    }

    /// Whether the NodeManager's provider is `emr-labeler partition`.
    pub fn has_gate(&self) -> bool {
        matches!(self.site().map(YarnConfiguration::detect_label_provider), Some(LabelProvider::Gate(_)))
    }

    pub fn get_cluster(&mut self) -> Result<YarnCluster, yarn::Error> {
        let cluster = match self.cached_cluster.take() {
            Some(cluster) => cluster,
            None => discover_cluster(self.locations, self.site.as_ref(), &self.emr_info)?,
        };
        Ok(self.cached_cluster.insert(cluster).clone())
    }

    /// The ResourceManager that runs on this machine, if any.
    pub async fn find_local_cluster(&self, identity: &mut NodeIdResolver) -> Option<YarnCluster> {
        let addresses: Vec<ResourceManagerAddresses> =
            self.find_local_resource_managers(identity).await.into_iter().map(|(addresses, _)| addresses).collect();
        (!addresses.is_empty()).then(|| YarnCluster::new(addresses, self.site()))
    }

    pub async fn find_local_resource_manager_addresses(&self, identity: &mut NodeIdResolver) -> Vec<IpAddr> {
        self.find_local_resource_managers(identity).await.into_iter().map(|(_, address)| address).collect()
    }

    /// Core and task nodes skip the DNS lookups.
    async fn find_local_resource_managers(
        &self,
        identity: &mut NodeIdResolver,
    ) -> Vec<(ResourceManagerAddresses, IpAddr)> {
        if self.emr_info.is_worker() {
            return Vec::new();
        }
        find_local_resource_managers(
            identity.find_private_address(self.site()).await,
            self.locations,
            self.site(),
            &self.emr_info,
        )
        .await
    }

    /// Makes the next request read the truststore again, in case it has been replaced.
    pub fn reset_connections(&mut self) {
        self.cached_cluster = None;
    }

    /// Changes when Hadoop's configuration is written, at the cost of one `stat`.
    pub fn read_file_stamp(&self) -> Option<(SystemTime, u64)> {
        let file = fs::metadata(self.locations.hadoop_conf_dir.join("yarn-site.xml")).ok()?;
        Some((file.modified().ok()?, file.len()))
    }
}

fn load_site(locations: &Locations) -> Result<YarnConfiguration, SiteError> {
    let site = YarnConfiguration::load(&locations.hadoop_conf_dir)?;
    if locations.resource_manager_urls.is_empty() && site.get_resource_manager_urls().is_empty() {
        return Err(NoResourceManagerError(locations.hadoop_conf_dir.clone()).into());
    }
    Ok(site)
}
