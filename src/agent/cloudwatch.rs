//! Sends the cluster's metrics to CloudWatch each minute. A separate task, so that AWS never delays a poll.

use std::time::Duration;

use tokio::time::Instant;

use super::context::AgentContext;
use crate::{
    aws::{self, EmrInfo, MetricDatum},
    config::Locations,
    coordinator::PUBLISHING_INTERVAL,
    emr_config::scaling_policy,
    state::{Problem, ProblemKind},
};

/// Polls differ in duration, so the result that is due may arrive this much early.
const SCHEDULE_TOLERANCE: Duration = Duration::from_secs(5);

pub async fn publish_periodically(context: &AgentContext<'_>) -> ! {
    let (mut views, mut reloads) = (context.events.cluster_metrics.subscribe(), context.events.config.subscribe());
    let mut due_at = Instant::now();
    loop {
        _ = views.changed().await;
        let data = context.with_config(|config| {
            let build_data = |metrics| scaling_policy::build_metric_data(metrics, &config.policy);
            views.borrow_and_update().metrics.as_ref().filter(|_| config.is_cloudwatch_enabled).map(build_data)
        });
        match data {
            None => context.set_problem(ProblemKind::CloudWatch, None),
            // After a reload the data is sent at once, so that a correction can be tested.
            Some(data) if due_at <= Instant::now() || reloads.has_changed().unwrap_or_default() => {
                reloads.mark_unchanged();
                due_at = Instant::now() + PUBLISHING_INTERVAL - SCHEDULE_TOLERANCE;
                context.set_problem(ProblemKind::CloudWatch, publish_data(context.locations, data).await.err());
            }
            Some(_) => {}
        }
    }
}

async fn publish_data(locations: &Locations, data: Vec<MetricDatum>) -> Result<(), Problem> {
    let build_problem = |cause: &str, fix: &str| {
        let fix = format!("{fix}, or set cloudwatch = false; labelling continues");
        Problem::new(ProblemKind::CloudWatch, format!("cannot publish to CloudWatch: {cause}"), fix)
    };
    let Some(cluster) = EmrInfo::read(&locations.emr_info_dir).cluster_id else {
        return Err(build_problem("EMR's info files do not give the cluster's id", "run on EMR"));
    };
    if data.is_empty() {
        let fix = "use the CapacityScheduler, and let the agent read the ResourceManager's web port";
        return Err(build_problem("the ResourceManager does not show the demand by label", fix));
    }
    let result = aws::publish_metrics(locations, cluster, data).await;
    result.map_err(|cause| {
        build_problem(
            &cause.to_string(),
            "give the instance role cloudwatch:PutMetricData and a network route to CloudWatch",
        )
    })
}
