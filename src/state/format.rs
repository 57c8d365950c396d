//! Format 1 of the state, which older and newer releases read across an upgrade.
//!
//! A missing field loads as its default, so every stored name is explicit. `CheckReport`, `Problem`, `Facts` and the types
//! that the status port also sends declare their own. The golden files in `tests/` pin all of them.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_with::{DefaultOnError, serde_as};

use super::{AgentState, CheckReport};
use crate::{
    policy::{Fact, Facts, Label, LabelAssignment, Lease, LeaseGrant, LeasePeriods, PersistentState, RuleEvaluation},
    util::process::ProcessHandle,
};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
    #[error("unsupported state format {0}, from a newer release; expected {FORMAT_VERSION}")]
    UnsupportedFormat(u32),
}

pub fn encode_state(state: &AgentState, boot_id: String) -> Vec<u8> {
    let envelope = StateEnvelope { format: FORMAT_VERSION, boot_id, state: state.clone().into() };
    serde_json::to_vec(&envelope).expect("the state has only string keys and UTF-8 paths")
}

/// Returns `None` if the state was written in another boot than `boot_id`.
pub fn decode_state(bytes: &[u8], boot_id: &str) -> Result<Option<AgentState>, DecodeError> {
    let envelope: StateEnvelope = serde_json::from_slice(bytes)?;
    if envelope.format != FORMAT_VERSION {
        return Err(DecodeError::UnsupportedFormat(envelope.format));
    }
    Ok((envelope.boot_id == boot_id).then(|| envelope.state.into()))
}

#[derive(Serialize, Deserialize)]
struct StateEnvelope {
    #[serde(rename = "format")]
    format: u32,
    #[serde(rename = "boot_id")]
    boot_id: String,
    #[serde(rename = "state")]
    state: StoredState,
}

/// Release 0.1.1 wrote no `version`, `config_path` or `memory`.
#[serde_as]
#[derive(Serialize, Deserialize)]
struct StoredState {
    #[serde(rename = "agent")]
    agent: ProcessHandle,
    #[serde(rename = "version")]
    version: Option<String>,
    #[serde(rename = "config")]
    config_text: String,
    #[serde(rename = "config_path")]
    config_path: Option<PathBuf>,
    #[serde(rename = "facts")]
    facts: Facts,
    #[serde(rename = "verdict")]
    evaluation: Option<StoredEvaluation>,
    #[serde(rename = "memory")]
    persistent: Option<StoredPersistentState>,
    /// The next check rewrites it, so one that does not parse is dropped.
    #[serde_as(as = "DefaultOnError")]
    #[serde(rename = "report", default)]
    report: CheckReport,
}

#[derive(Serialize, Deserialize)]
enum StoredEvaluation {
    #[serde(rename = "decided")]
    Decided {
        #[serde(rename = "label")]
        label: Label,
        #[serde(rename = "rule")]
        rule: String,
    },
    #[serde(rename = "undecided")]
    Undecided {
        #[serde(rename = "missing")]
        missing: Vec<Fact>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct StoredPersistentState {
    #[serde(rename = "assignment")]
    assignment: StoredAssignment,
    #[serde(rename = "answer")]
    provider_label: Option<Label>,
    #[serde(rename = "must_keep_a_label")]
    must_keep_label: bool,
    #[serde(rename = "is_unlabelling")]
    is_removing_label: bool,
    #[serde(rename = "lease_periods")]
    lease_periods: LeasePeriods,
}

#[derive(Serialize, Deserialize)]
enum StoredAssignment {
    #[serde(rename = "pending")]
    Pending {
        #[serde(rename = "node_manager")]
        run_id: Option<u64>,
    },
    #[serde(rename = "held")]
    Held(Option<Label>),
    #[serde(rename = "decided")]
    Decided(Label),
    #[serde(rename = "lent")]
    Leased {
        #[serde(rename = "own")]
        decided_label: Label,
        #[serde(rename = "loan")]
        lease: StoredLease,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredLease {
    #[serde(flatten)]
    grant: LeaseGrant,
    #[serde(rename = "since")]
    started_at: Duration,
    #[serde(rename = "until")]
    expires_at: Duration,
}

impl From<AgentState> for StoredState {
    fn from(state: AgentState) -> Self {
        Self {
            agent: state.agent,
            version: state.version,
            config_text: state.config_text,
            config_path: state.config_path,
            facts: state.facts,
            evaluation: state.evaluation.map(Into::into),
            persistent: Some(state.persistent.into()),
            report: state.report,
        }
    }
}

impl From<StoredState> for AgentState {
    fn from(stored: StoredState) -> Self {
        let evaluation = stored.evaluation.map(RuleEvaluation::from);
        let migrate = || infer_assignment(evaluation.as_ref(), &stored.report).into();
        Self {
            persistent: stored.persistent.map_or_else(migrate, Into::into),
            agent: stored.agent,
            version: stored.version,
            config_text: stored.config_text,
            config_path: stored.config_path,
            facts: stored.facts,
            evaluation,
            report: stored.report,
        }
    }
}

/// Release 0.1.1 stored no assignment, and recorded a held label only in its report.
fn infer_assignment(evaluation: Option<&RuleEvaluation>, report: &CheckReport) -> LabelAssignment {
    match (evaluation.and_then(RuleEvaluation::label), &report.desired_label) {
        (Some(label), _) => LabelAssignment::Decided(label.clone()),
        (None, Some(label)) if !label.is_pending() => LabelAssignment::Held(Some(label.clone())),
        (None, _) => LabelAssignment::default(),
    }
}

impl From<RuleEvaluation> for StoredEvaluation {
    fn from(evaluation: RuleEvaluation) -> Self {
        match evaluation {
            RuleEvaluation::Decided { label, rule } => Self::Decided { label, rule },
            RuleEvaluation::Undecided { missing } => Self::Undecided { missing },
        }
    }
}

impl From<StoredEvaluation> for RuleEvaluation {
    fn from(stored: StoredEvaluation) -> Self {
        match stored {
            StoredEvaluation::Decided { label, rule } => Self::Decided { label, rule },
            StoredEvaluation::Undecided { missing } => Self::Undecided { missing },
        }
    }
}

impl Default for StoredPersistentState {
    fn default() -> Self {
        PersistentState::default().into()
    }
}

impl From<PersistentState> for StoredPersistentState {
    fn from(state: PersistentState) -> Self {
        let PersistentState { assignment, provider_label, must_keep_label, is_removing_label, lease_periods } = state;
        Self { assignment: assignment.into(), provider_label, must_keep_label, is_removing_label, lease_periods }
    }
}

impl From<StoredPersistentState> for PersistentState {
    fn from(stored: StoredPersistentState) -> Self {
        let StoredPersistentState { assignment, provider_label, must_keep_label, is_removing_label, lease_periods } =
            stored;
        Self { assignment: assignment.into(), provider_label, must_keep_label, is_removing_label, lease_periods }
    }
}

impl From<LabelAssignment> for StoredAssignment {
    fn from(assignment: LabelAssignment) -> Self {
        match assignment {
            LabelAssignment::Pending { run_id } => Self::Pending { run_id },
            LabelAssignment::Held(label) => Self::Held(label),
            LabelAssignment::Decided(label) => Self::Decided(label),
            LabelAssignment::Leased { decided_label, lease } => Self::Leased { decided_label, lease: lease.into() },
        }
    }
}

impl From<StoredAssignment> for LabelAssignment {
    fn from(stored: StoredAssignment) -> Self {
        match stored {
            StoredAssignment::Pending { run_id } => Self::Pending { run_id },
            StoredAssignment::Held(label) => Self::Held(label),
            StoredAssignment::Decided(label) => Self::Decided(label),
            StoredAssignment::Leased { decided_label, lease } => Self::Leased { decided_label, lease: lease.into() },
        }
    }
}

impl From<Lease> for StoredLease {
    fn from(Lease { grant, started_at, expires_at }: Lease) -> Self {
        Self { grant, started_at, expires_at }
    }
}

impl From<StoredLease> for Lease {
    fn from(StoredLease { grant, started_at, expires_at }: StoredLease) -> Self {
        Self { grant, started_at, expires_at }
    }
}
