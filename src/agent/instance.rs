//! Describes this instance in the agent's status, and watches for a Spot notice.

use std::{future::pending, time::Duration};

use tokio::time::{sleep, timeout};
use tracing::warn;

use super::context::AgentContext;
use crate::{
    aws::{EmrInfo, MetadataClient},
    local_node::{InstanceDescription, SpotNotice},
    policy::is_reclaimable,
    util::retry::{self, Backoff},
};

const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const NOTICE_POLL_INTERVAL: Duration = Duration::from_secs(3);

pub async fn monitor_instance(context: &AgentContext<'_>) -> ! {
    tokio::select! {
        never = describe_instance(context) => never,
        never = watch_for_notice(context) => never,
    }
}

async fn describe_instance(context: &AgentContext<'_>) -> ! {
    let (mut instance, mut config) = (InstanceDescription::default(), context.events.config.subscribe());
    let mut backoff = Backoff::new(INITIAL_RETRY_DELAY);
    // The rules query first, so that no fact is requested twice.
    _ = config.changed().await;
    loop {
        instance.facts.merge_facts(context.machine.borrow().facts().clone());
        let (mut metadata, emr) = (
            MetadataClient::new(context.locations.metadata_endpoint.clone()),
            EmrInfo::read(&context.locations.emr_info_dir),
        );
        let is_complete = instance.fetch_missing_facts(&mut metadata, &emr).await;
        drop(metadata);
        context.events.status.send_modify(|status| status.set_instance(&instance));
        _ = timeout(if is_complete { Duration::MAX } else { backoff.next_delay(MAX_RETRY_DELAY) }, config.changed())
            .await;
    }
}

async fn watch_for_notice(context: &AgentContext<'_>) -> ! {
    _ = context.events.status.subscribe().wait_for(|status| status.market.as_deref().is_some_and(is_reclaimable)).await;
    let mut metadata = MetadataClient::new(context.locations.metadata_endpoint.clone());
    let notice = loop {
        sleep(retry::add_jitter(NOTICE_POLL_INTERVAL)).await;
        if let Some(notice) = SpotNotice::fetch(&mut metadata).await {
            break notice;
        }
    };
    warn!(action = &*notice.action, time = &*notice.time, "EC2 will interrupt this instance");
    context.events.status.send_modify(|status| status.spot_notice = Some(notice));
    pending().await
}
