//! Caches each ApplicationMaster's container size, which the application list omits.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;

use crate::yarn::{Application, ApplicationId, ResourceManagerClient, Resources};

/// Per snapshot. Each size is fetched once.
const MAX_LOOKUPS: usize = 32;

#[derive(Default)]
pub struct ApplicationMasterSizes(HashMap<ApplicationId, Resources>);

impl ApplicationMasterSizes {
    pub fn get(&self, application: &Application) -> Option<Resources> {
        self.0.get(&application.id).copied()
    }

    pub async fn update(&mut self, client: &ResourceManagerClient, applications: &[Application]) {
        let ids: HashSet<ApplicationId> = applications.iter().map(|application| application.id).collect();
        self.0.retain(|id, _| ids.contains(id));
        let mut unknown_sizes = Vec::new();
        for application in applications.iter().filter(|application| !application.is_unmanaged) {
            // A pending ApplicationMaster's size is not rounded up to the minimum allocation, so the allocation replaces it.
            match infer_size(application) {
                Some(size) => _ = self.0.insert(application.id, size),
                None if self.get(application).is_none() && application.get_application_master_host().is_some() => {
                    unknown_sizes.push(application)
                }
                None => {}
            }
        }
        // Only the oldest pending ApplicationMaster is certain to matter.
        let oldest = applications
            .iter()
            .filter(|application| application.is_application_master_pending())
            .min_by_key(|application| application.id);
        let oldest = oldest.filter(|application| self.get(application).is_none() && client.is_using_rest());
        let lookups = oldest.into_iter().chain(unknown_sizes).take(MAX_LOOKUPS);
        let sizes =
            join_all(lookups.map(async |application| Some((application.id, fetch_size(client, application).await?))));
        self.0.extend(sizes.await.into_iter().flatten());
    }
}

fn infer_size(application: &Application) -> Option<Resources> {
    match application.get_container_count()? {
        _ if application.is_application_master_pending() => application.get_application_master_size(),
        1 => Some(Resources { memory_mb: application.get_memory_mb()?, vcores: application.get_vcores()?, gpus: 0 }),
        _ => None,
    }
}

async fn fetch_size(client: &ResourceManagerClient, application: &Application) -> Option<Resources> {
    if application.is_application_master_pending() {
        return client.get_application(application.id).await.ok()??.get_application_master_size();
    }
    Some(client.get_attempt_containers(application.id).await.ok()??.application_master.get_size())
}
