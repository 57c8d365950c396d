//! Polls the coordinator for this node's lease, and ends the lease when it expires.

use std::{
    future::pending,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::{debug, info};

use super::{context::AgentContext, reconciler::NodeConnection};
use crate::{
    cluster::StatusClient,
    policy::{HANDOVER_TIMEOUT, LEASE_TTL, Label, LabelEvent, Lease, LeaseGrant, LeaseOffer, LeaseUpdate, TASK_ROLE},
    util::{clock, net::dns, retry},
    yarn::{self, Node},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Bounds on the interval that the coordinator requests.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(20);
/// The interval while the coordinator does not respond.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Between checks for a new application master while the label changes. A slow check lengthens it by this factor of its duration.
const HANDOVER_INTERVAL: Duration = Duration::from_millis(100);
const HANDOVER_DELAY_FACTOR: u32 = 10;

pub async fn maintain_lease(context: &AgentContext<'_>) -> ! {
    let renewed = Notify::new();
    // Separate loops, so that a lease expires on time while a request hangs.
    tokio::select! {
        never = poll_coordinator(context, &renewed) => never,
        never = expire_lease(context, &renewed) => never,
    }
}

async fn expire_lease(context: &AgentContext<'_>, renewed: &Notify) -> ! {
    loop {
        let now = clock::read_uptime();
        context.handle_event(LabelEvent::Tick(now));
        let expires_at = context.machine.borrow().assignment().lease().map(|lease| lease.expires_at);
        _ = timeout(expires_at.map_or(Duration::MAX, |time| time.saturating_sub(now)), renewed.notified()).await;
    }
}

async fn poll_coordinator(context: &AgentContext<'_>, renewed: &Notify) -> ! {
    let mut connections = context.events.connection.subscribe();
    let mut client = None;
    // The coordinator's address is resolved again only after a failure or a failover.
    let mut coordinator = None;
    loop {
        let is_needed = |connection: &Option<NodeConnection>| {
            connection
                .as_ref()
                .is_some_and(|connection| may_take_lease(context, connection) || needs_label_hints(connection))
        };
        let connection = connections.wait_for(is_needed).await.ok().and_then(|connection| connection.clone());
        let Some(connection) = connection else { pending().await };
        let (rm_host, status_port) = (connection.client.get_host(), context.with_config(|config| config.status_port));
        let requested_at = clock::read_uptime();
        let request = async {
            let address = match coordinator.take().filter(|(host, _)| host == rm_host) {
                Some((_, address)) => address,
                None => dns::resolve_address(rm_host).await?,
            };
            let client = client.get_or_insert_with(|| StatusClient::new(REQUEST_TIMEOUT));
            let view = client.get_node((address, status_port).into(), &connection.node_id.host).await.ok()?;
            coordinator = Some((rm_host.to_owned(), address));
            Some(view)
        };
        let Some(view) = (if status_port == 0 { None } else { request.await }) else {
            sleep(retry::add_jitter(RETRY_INTERVAL)).await;
            continue;
        };
        let snapshot_taken_at = requested_at.saturating_sub(view.snapshot_age);
        if needs_label_hints(&connection)
            && snapshot_taken_at > connection.checked_at
            && view.observed_label.as_ref().is_some_and(|label| *label != connection.observed_label)
        {
            connection.client.clear_cache();
            context.events.request_check();
        }
        if may_take_lease(context, &connection) {
            apply_offer(context, &connection, view.offer, snapshot_taken_at, renewed).await;
        }
        sleep(retry::add_jitter(view.poll_interval.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL))).await;
    }
}

fn may_take_lease(context: &AgentContext<'_>, connection: &NodeConnection) -> bool {
    connection.can_deliver_lease
        && context.machine.borrow().get_lease_label().is_some()
        && (connection.is_registered
            || context.events.status.borrow().role.as_deref().is_none_or(|role| role == TASK_ROLE))
}

/// RPC can only list all nodes, so the reconciler reads this node's label rarely in a large cluster.
fn needs_label_hints(connection: &NodeConnection) -> bool {
    connection.is_registered && !connection.client.is_using_rest()
}

async fn apply_offer(
    context: &AgentContext<'_>,
    connection: &NodeConnection,
    offer: LeaseOffer,
    snapshot_taken_at: Duration,
    renewed: &Notify,
) {
    let update = {
        let status = context.events.status.borrow();
        let is_joining_task_node = !connection.is_registered && status.role.as_deref() == Some(TASK_ROLE);
        offer.resolve_update(status.instance_id.as_deref(), is_joining_task_node)
    };
    let grant = match update {
        LeaseUpdate::Grant(grant) => grant,
        LeaseUpdate::End => return context.handle_event(LabelEvent::LeaseEnded),
        LeaseUpdate::Keep => return,
    };
    // An application master may have started here since the coordinator's snapshot, and may still start until the label has changed.
    let needs_guard = !has_lease(context) && !grant.allows_master;
    if needs_guard && !has_no_application_master(connection).await {
        return debug!("not taking the lease, since this node may run an application master");
    }
    let label = grant.label.clone();
    context.handle_event(LabelEvent::Tick(clock::read_uptime()));
    context.handle_event(LabelEvent::LeaseGranted(build_lease(grant, snapshot_taken_at)));
    context.save_state();
    renewed.notify_one();
    if needs_guard && connection.is_registered && !confirm_handover(context, connection.clone(), &label).await {
        info!("ending the lease, since a driver may have just started on this node");
        context.handle_event(LabelEvent::LeaseEnded);
    }
}

fn build_lease(grant: LeaseGrant, snapshot_taken_at: Duration) -> Lease {
    let started_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Lease { grant, started_at, expires_at: snapshot_taken_at + LEASE_TTL }
}

/// Also checked while the NodeManager is down, since containers survive its restart.
async fn has_no_application_master(connection: &NodeConnection) -> bool {
    observe_node(connection)
        .await
        .is_ok_and(|node| node.map_or(!connection.is_registered, |(_, has_application_master)| !has_application_master))
}

/// Returns false if an application master starts on the node, or if it still has another label than `label` after `HANDOVER_TIMEOUT`.
///
/// Through an outage or a failover, the check continues for as long as the lease does.
async fn confirm_handover(context: &AgentContext<'_>, mut connection: NodeConnection, label: &Label) -> bool {
    let (deadline, mut delay) = (clock::read_uptime() + HANDOVER_TIMEOUT, HANDOVER_INTERVAL);
    while has_lease(context) {
        sleep(delay.min(HANDOVER_TIMEOUT)).await;
        connection = context.events.connection.borrow().clone().unwrap_or(connection);
        let started_at = clock::read_uptime();
        match observe_node(&connection).await {
            Ok(Some((_, true))) => return false,
            Ok(Some((node, false))) if node.label() == label => return true,
            Ok(Some(_)) if started_at >= deadline => return false,
            _ => delay = HANDOVER_INTERVAL.max((clock::read_uptime() - started_at) * HANDOVER_DELAY_FACTOR),
        }
    }
    true
}

fn has_lease(context: &AgentContext<'_>) -> bool {
    context.machine.borrow().has_lease()
}

/// The node as the ResourceManager shows it now, and whether it may run an application master.
async fn observe_node(connection: &NodeConnection) -> Result<Option<(Node, bool)>, yarn::Error> {
    connection.client.clear_cache();
    let Some(node) = connection.client.get_registered_node(&connection.node_id).await? else { return Ok(None) };
    let has_application_master = node.used().memory_mb > 0
        && connection.client.list_allocated_applications().await?.iter().any(|application| {
            application.is_hidden() || application.application_master_web_address.as_ref() == Some(&node.web_address)
        });
    Ok(Some((node, has_application_master)))
}
