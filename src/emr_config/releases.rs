//! EMR releases, and the labels that managed scaling supports in each.

use std::str::FromStr;

use crate::{
    policy::{Label, Preset},
    util::text,
};

const MIN_LABEL_SCALING_VERSION: (u32, u32) = (7, 2);
const MIN_ON_DEMAND_LABEL_VERSION: (u32, u32) = (7, 0);

#[derive(Clone, Debug)]
pub struct EmrRelease {
    name: String,
    version: (u32, u32),
}

#[derive(Debug, thiserror::Error)]
#[error("expected an EMR release such as emr-7.2.0")]
pub struct InvalidReleaseError;

/// Managed scaling would ignore the demand on some of the cluster's labels.
#[derive(Debug, thiserror::Error)]
#[error("{cause}: {alternative}")]
pub struct UnsupportedScalingError {
    pub cause: String,
    pub alternative: &'static str,
}

impl FromStr for EmrRelease {
    type Err = InvalidReleaseError;

    /// Not every release is named `emr-N.N.N`, so the version is the first part that starts with a number.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let version = name.trim().split('-').find_map(text::parse_major_minor).ok_or(InvalidReleaseError)?;
        Ok(Self { name: name.trim().to_owned(), version })
    }
}

impl EmrRelease {
    pub fn supports_label_scaling(&self) -> bool {
        self.version >= MIN_LABEL_SCALING_VERSION
    }

    /// Whether EMR itself creates the label ON_DEMAND.
    pub(super) fn has_on_demand_label(&self) -> bool {
        self.version >= MIN_ON_DEMAND_LABEL_VERSION
    }

    /// The caveats of a configuration that `check_scaling` accepts.
    pub(super) fn list_scaling_caveats(&self, preset: Preset, executor_label: &Label) -> Vec<String> {
        let mut caveats = vec![
            "Managed scaling adds on-demand task nodes unless its on-demand limit is below its maximum: set \
             MaximumOnDemandCapacityUnits."
                .to_owned(),
        ];
        if !executor_label.is_default_partition() {
            caveats.push(format!(
                "AWS does not say that managed scaling grows for executors that wait on {executor_label}; its own \
                 recipe gives them no label, as --executors any does."
            ));
        }
        if self.supports_label_scaling() {
            if matches!(preset, Preset::CoreTask | Preset::MastersOnly) {
                caveats.push(
                    "Managed scaling meets demand for CORE by adding core nodes; if those can be Spot, use \
                     preset = \"market\"."
                        .to_owned(),
                );
            }
            caveats.push("Labels switch Advanced Scaling off.".to_owned());
        }
        caveats
    }

    /// Checks that this release can scale a cluster whose nodes have `labels`.
    pub fn check_scaling<'a>(
        &self,
        labels: impl Iterator<Item = &'a Label> + Clone,
    ) -> Result<(), UnsupportedScalingError> {
        let is_subset_of = |supported: &[&str]| labels.clone().all(|label| supported.contains(&label.as_str()));
        let (limitation, alternative) = match self.supports_label_scaling() {
            true if is_subset_of(&["CORE", "TASK"]) || is_subset_of(&["ON_DEMAND", "SPOT"]) => return Ok(()),
            true => (
                "knows only CORE with TASK, or ON_DEMAND with SPOT",
                "use preset = \"market\" or \"core-task\", with no other label",
            ),
            false if is_subset_of(&["CORE"]) => return Ok(()),
            false => {
                ("sees only unlabelled nodes", "use preset = \"masters-only\" with no other label, or EMR 7.2 or later")
            }
        };
        let label_list = text::join(labels, ", ");
        let cause = format!("managed scaling on {} {limitation}, and would not grow for {label_list}", self.name);
        Err(UnsupportedScalingError { cause, alternative })
    }
}
