//! Serves this agent's status, and on the coordinator its results.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::{StatusCode, body::Bytes};
use serde::Serialize;
use tokio::{sync::watch, time::timeout};

use super::context::AgentContext;
use crate::{
    cluster::{AgentStatus, CLUSTER_PATH, NODE_PATH, STATUS_PATH},
    coordinator::SharedCoordinator,
    labelling::find_label_store_problem,
    local_node::{NodeConfigCache, NodeIdResolver},
    state::{Problem, ProblemKind},
    util::{clock, net::http_server::HttpServer},
};

/// How often Hadoop's configuration is polled, a failed bind is retried, and the label store is checked.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub async fn serve_status(context: &AgentContext<'_>) -> ! {
    let (status, coordinator) = (context.events.status.subscribe(), context.coordinator.clone());
    let mut server = HttpServer::new("application/json", move |path| handle_request(path, &status, &coordinator));
    let (mut files, mut identity) = (NodeConfigCache::load(context.locations), NodeIdResolver::new(context.locations));
    let mut config = context.events.config.subscribe();
    // The port and the version of Hadoop's configuration for which every address is bound.
    let mut bound_inputs = None;
    loop {
        let port = config.borrow_and_update().status_port;
        let inputs = Some((port, files.read_file_stamp()));
        if bound_inputs != inputs {
            files.reload();
            let local_address = identity.find_private_address(files.site()).await;
            let rm_addresses = files.find_local_resource_manager_addresses(&mut identity).await;
            if let Some(site) = files.site().filter(|_| !rm_addresses.is_empty()) {
                context.coordinator.lock_label_store().configure(&site.properties);
            }
            let lacks_rm_address = files.emr_info.is_primary() && files.site().is_some() && rm_addresses.is_empty();
            let addresses = local_address.into_iter().chain(rm_addresses).filter(|_| port != 0);
            let addresses: Vec<SocketAddr> = addresses.map(|address| (address, port).into()).collect();
            let result = server.listen_on(&addresses).await;
            let is_complete = (files.site().is_some() || files.read_file_stamp().is_none()) && !lacks_rm_address;
            bound_inputs = inputs.filter(|_| result.is_ok() && local_address.is_some() && is_complete);
            let fix =
                "stop the process that has the port, or set another status_port on every node; labelling continues";
            let to_problem = |error| {
                Problem::new(ProblemKind::StatusPort, format!("cannot serve this node's status on {error}"), fix)
            };
            context.set_problem(ProblemKind::StatusPort, result.err().map(to_problem));
            context.events.is_serving.send_replace(true);
        }
        let label_store = context.coordinator.lock_label_store().check_status();
        context.set_problem(ProblemKind::LabelStore, label_store.as_ref().and_then(find_label_store_problem));
        _ = timeout(CHECK_INTERVAL, config.changed()).await;
    }
}

fn handle_request(
    path: &str,
    status: &watch::Receiver<AgentStatus>,
    coordinator: &Arc<SharedCoordinator>,
) -> Result<Bytes, StatusCode> {
    let body = match path {
        STATUS_PATH => {
            let mut status = status.borrow().clone();
            status.uptime = (!status.lease_periods.is_empty()).then(clock::read_uptime);
            status.label_store = coordinator.lock_label_store().check_status().map(Box::new);
            Some(encode_json(&status))
        }
        CLUSTER_PATH => coordinator.encode_cluster(),
        _ => {
            let host = path.strip_prefix(NODE_PATH).ok_or(StatusCode::NOT_FOUND)?;
            coordinator.get_node_view(host).as_ref().map(encode_json)
        }
    };
    body.ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

fn encode_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("every key is a string").into()
}
