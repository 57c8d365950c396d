//! Lists the executors that leases placed on on-demand nodes, and signals those that `plan_evictions` chooses.

use futures_util::{StreamExt, stream};
use tracing::{info, warn};

use super::SharedCoordinator;
use crate::{
    policy::{EvictionCandidate, EvictionState, Resources},
    yarn::{Application, Container, ResourceManagerClient},
};

const MAX_CONCURRENT_REQUESTS: usize = 8;

/// An application whose ApplicationMaster container is unknown has no candidates.
pub async fn list_candidates(
    client: &ResourceManagerClient,
    applications: &[Application],
    shared: &SharedCoordinator,
) -> Vec<EvictionCandidate> {
    let list_executors = async |application: &Application| {
        let containers = client.get_attempt_containers(application.id).await.ok().flatten();
        let agents = shared.lock_agents();
        let to_candidate = |container: Container| {
            // A container's report has no GPUs, so each executor of an application with GPUs is taken to need one.
            let size = Resources { gpus: application.get_gpus().unwrap_or_default().min(1), ..container.get_size() };
            let (host, age) = (container.node?.host, container.age?);
            agents.was_leased(&host, age).then_some(EvictionCandidate {
                id: container.id,
                application_id: application.id,
                host,
                size,
                age,
            })
        };
        stream::iter(
            containers
                .map_or_default(|containers| containers.executors)
                .into_iter()
                .filter_map(to_candidate)
                .collect::<Vec<_>>(),
        )
    };
    let with_executors = applications.iter().filter(|application| application.get_container_count() > Some(1));
    stream::iter(with_executors).map(list_executors).buffer_unordered(MAX_CONCURRENT_REQUESTS).flatten().collect().await
}

pub async fn evict_executors(
    client: &ResourceManagerClient,
    executors: &[EvictionCandidate],
    state: &mut EvictionState,
) {
    for EvictionCandidate { id: container, application_id, host, .. } in executors {
        match client.stop_container(container).await {
            Ok(()) => {
                info!(container, host, "evicted an executor, since a driver waits for its memory and Spot is back")
            }
            Err(error) => {
                warn!(container, host, "cannot evict an executor: {error}");
                state.clear_cooldown(*application_id);
            }
        }
    }
}
