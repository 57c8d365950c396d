//! The options of `emr-config`: their validation, and their requirements on the cluster.

use std::time::Duration;

use super::{EmrRelease, releases::UnsupportedScalingError};
use crate::policy::{Label, LabelMode, LabelPolicy, Preset};

/// Where executors may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExecutorPlacement {
    /// On the Spot label, which on-demand nodes take during a fallback
    #[default]
    #[value(name = "spot")]
    Spot,
    /// On every non-exclusive node, where they can crowd out drivers
    #[value(name = "any")]
    Any,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(
        "EMR creates {0} as non-exclusive, and the launch fails if it is exclusive: remove `exclusive` from \
         [labels.{0}]; --confine-queues keeps other work off those nodes"
    )]
    ExclusiveEmrLabel(Label),
    #[error(
        "with --executors any, nothing would run on the exclusive {0}: remove `exclusive` from [labels.{0}], or use \
         --executors spot"
    )]
    UnusedExclusiveLabel(Label),
    #[error(
        "--confine-queues needs a label for executors, and they have none with --executors any or \
         preset = \"masters-only\": leave one of them out"
    )]
    MissingExecutorLabel,
    #[error(transparent)]
    UnsupportedScaling(#[from] UnsupportedScalingError),
}

pub struct LabelPlan<'a> {
    pub policy: &'a LabelPolicy,
    pub gate_timeout: Duration,
    /// `None` is the definition's mode, or else the default.
    pub mode: Option<LabelMode>,
    pub executors: ExecutorPlacement,
    /// EMR applications, in addition to those in the definition.
    pub applications: &'a [String],
    pub managed_scaling: Option<&'a EmrRelease>,
    pub confine_queues: bool,
    pub measure: bool,
    pub overwrite: bool,
}

impl LabelPlan<'_> {
    pub(super) fn get_executor_label(&self) -> Label {
        if self.executors == ExecutorPlacement::Any {
            Label::DEFAULT_PARTITION
        } else {
            self.policy.preset.get_executor_label()
        }
    }

    /// Whether executors can never run on the ApplicationMasters' nodes.
    pub(super) fn is_strict_split(&self) -> bool {
        self.policy.fallback_after.is_none() && !self.get_executor_label().is_default_partition()
    }

    fn is_exclusive(&self, label: &Label) -> bool {
        self.policy.declared_labels.get(label) == Some(&true)
    }

    pub(super) fn validate(&self) -> Result<(), PlanError> {
        let has_on_demand_label = self.managed_scaling.is_some_and(EmrRelease::has_on_demand_label);
        let emr_labels = [
            Some(Preset::CoreTask.get_application_master_label()),
            has_on_demand_label.then(|| Preset::Market.get_application_master_label()),
        ];
        if let Some(label) = emr_labels.into_iter().flatten().find(|label| self.is_exclusive(label)) {
            return Err(PlanError::ExclusiveEmrLabel(label));
        }
        let spot_label = self.policy.preset.get_executor_label();
        if self.executors == ExecutorPlacement::Any && self.is_exclusive(&spot_label) {
            return Err(PlanError::UnusedExclusiveLabel(spot_label));
        }
        if self.confine_queues && self.get_executor_label().is_default_partition() {
            return Err(PlanError::MissingExecutorLabel);
        }
        if let Some(release) = self.managed_scaling {
            release.check_scaling(self.policy.get_required_labels().keys())?;
        }
        Ok(())
    }

    /// What the cluster must have for this plan to work.
    pub fn list_requirements(&self) -> Vec<String> {
        let (preset, executor_label) = (self.policy.preset, self.get_executor_label());
        let (stable_node, reclaimable_node) = match preset {
            Preset::Role => ("a core node", "task node"),
            _ => ("an on-demand worker", "Spot worker"),
        };
        let mut requirements = vec![format!(
            "The cluster needs {stable_node} ({}), or no application starts.",
            preset.get_application_master_label()
        )];
        requirements.push(match self.policy.fallback_after {
            _ if executor_label.is_default_partition() => {
                "Executors may use every non-exclusive node, where they can crowd out drivers.".to_owned()
            }
            Some(delay) => format!(
                "With no {reclaimable_node} ({executor_label}), executors wait {} and then fall back to on-demand nodes.",
                humantime::format_duration(delay)
            ),
            None => format!("The cluster needs a {reclaimable_node} ({executor_label}), or executors wait: fallback_after is \"never\"."),
        });
        if self.confine_queues {
            requirements.push(format!(
                "On EMR, --confine-queues might send a Tez or Flink driver to Spot: check with `emr-labeler apps` \
                 that it runs on {}.",
                preset.get_application_master_label()
            ));
        }
        if self.is_exclusive(&Preset::Market.get_application_master_label()) {
            requirements.push(
                "EMR 7 creates ON_DEMAND itself, so the launch is likely to fail with an exclusive one.".to_owned(),
            );
        }
        requirements.extend(
            self.managed_scaling.into_iter().flat_map(|release| release.list_scaling_caveats(preset, &executor_label)),
        );
        requirements
    }
}
