//! Whether a new configuration would stall the cluster. With `--follow`, it would reach every node within a minute.

use serde::Serialize;

use super::{ClusterSnapshot, NodeReport, NodeRow, SnapshotOptions};
use crate::{
    config::{Config, Locations},
    hadoop::{ApplicationMasterLabels, YarnConfiguration, spark},
    policy::{Fact, FactSource, Facts, Label, LabelPolicy, ON_DEMAND},
    queues::{QueueConfig, QueueTree},
    yarn::{self, NodeState, ResourceManagerClient},
};

/// One way in which a new configuration would stall the cluster.
#[derive(Clone, Debug, Serialize)]
pub struct Hazard {
    #[serde(rename = "message")]
    pub message: String,
    #[serde(rename = "fix")]
    pub fix: String,
}

/// The current state that a new policy is evaluated against.
pub struct DryRun<'a> {
    pub snapshot: &'a ClusterSnapshot,
    /// The label that Hadoop's and Spark's settings give ApplicationMasters. A new preset does not change it.
    pub application_master_label: Option<Label>,
    /// The queues in this machine's `capacity-scheduler.xml`.
    pub file_queues: Option<&'a QueueTree>,
}

impl DryRun<'_> {
    /// `report` must have been built with `policy`.
    pub fn find_hazards(self, policy: &LabelPolicy, report: &NodeReport) -> Vec<Hazard> {
        let label = self.application_master_label.unwrap_or_else(|| policy.preset.get_application_master_label());
        let mut hazards = Vec::from_iter(check_application_master_label(&label, policy, &report.nodes));
        let live_queues = match self.snapshot.get_scheduler().map(|scheduler| scheduler.queues.as_ref()) {
            // Only the CapacityScheduler has capacities by label.
            Some(None) => return hazards,
            queues => queues.flatten(),
        };
        for label in policy.get_required_labels().keys() {
            // The running scheduler reports no capacity for a label that does not exist yet.
            let exists = self.snapshot.get_labels().contains_key(label);
            hazards.extend(check_label_capacity(label, live_queues.filter(|_| exists).or(self.file_queues)));
        }
        hazards
    }
}

/// Reads the cluster, and evaluates its nodes and queues under the policy of `config`.
pub async fn dry_run_policy(
    rm: &ResourceManagerClient,
    locations: &Locations,
    site: Option<&YarnConfiguration>,
    config: &Config,
    queries_ec2: bool,
) -> Result<(NodeReport, Vec<Hazard>), yarn::Error> {
    let options = SnapshotOptions {
        reads_scheduler: true,
        setting_keys: &ApplicationMasterLabels::DEFAULT_KEYS,
        ..NodeReport::get_snapshot_options(config.status_port)
    };
    let snapshot = ClusterSnapshot::read(rm, options).await?;
    let report = NodeReport::build(&snapshot, locations, Some(&config.policy), queries_ec2).await;
    let mut conf = site.map_or_default(|site| site.properties.clone());
    snapshot.settings.merge_into(&mut conf);
    let file_queues = site.and_then(|site| QueueConfig::load(&site.directory, site.properties.clone()).ok());
    let dry_run = DryRun {
        snapshot: &snapshot,
        application_master_label: ApplicationMasterLabels::read(Some(&conf), &spark::load_defaults())
            .get_effective_label(),
        file_queues: file_queues.as_ref().map(|config| &config.tree),
    };
    let hazards = dry_run.find_hazards(&config.policy, &report);
    Ok((report, hazards))
}

/// Checks that some running node would have `label`.
fn check_application_master_label(label: &Label, policy: &LabelPolicy, nodes: &[NodeRow]) -> Option<Hazard> {
    let running_nodes = || nodes.iter().filter(|node| node.state == NodeState::Running);
    running_nodes().next()?;
    if running_nodes().any(|node| node.expected_label.as_ref() == Some(label)) {
        return None;
    }
    // A node with unknown facts that has this label now is most likely on-demand.
    let mut on_demand_facts = Facts::default();
    on_demand_facts.record_value(Fact::Market, ON_DEMAND, FactSource::CommandLine);
    let has_undecided_node = running_nodes().any(|node| node.expected_label.is_none() && node.label == *label);
    match policy.evaluate_rules(&on_demand_facts).label() {
        Some(on_demand_label) if has_undecided_node && on_demand_label == label => None,
        None if has_undecided_node => Some(Hazard {
            message: format!("whether any node would keep label {label} cannot be determined without the nodes' facts"),
            fix: "run this with the permission ec2:DescribeInstances, or give `emr-labeler explain` the new file and \
                  the facts of an on-demand node"
                .to_owned(),
        }),
        _ => Some(Hazard {
            message: format!("no node would have label {label}, which drivers ask for, so no job could start"),
            fix: format!("change the rules or the preset, so that on-demand nodes keep {label}"),
        }),
    }
}

/// Checks that some leaf queue has capacity on `label`.
fn check_label_capacity(label: &Label, queues: Option<&QueueTree>) -> Option<Hazard> {
    let Some(queues) = queues else {
        return Some(Hazard {
            message: format!("whether any queue has capacity on label {label} cannot be determined from this machine"),
            fix: "run this on the primary node, which has capacity-scheduler.xml".to_owned(),
        });
    };
    (!queues.leaf_paths().any(|leaf| queues.has_capacity(leaf, label))).then(|| Hazard {
        message: format!("no queue has capacity on label {label}, so work that asks for it would wait for ever"),
        fix: "first reconfigure the capacity-scheduler classification with what `emr-labeler emr-config` prints for \
              the new file, with your classifications in --merge"
            .to_owned(),
    })
}
