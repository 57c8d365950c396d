//! The pure core: which label a node should have, and the next action towards it.
//!
//! Nothing here reads a clock, a file or a socket.

mod application_id;
mod assignment;
mod braces;
mod digest;
mod facts;
mod fallback;
pub mod gate;
mod glob;
mod inputs;
mod label;
mod lease;
mod machine;
mod pattern;
mod reconcile;
mod resources;
mod rules;
#[cfg(test)]
mod simulation;

pub use application_id::ApplicationId;
pub use assignment::{LabelAssignment, PersistentState, StateOrigin};
pub use facts::{Fact, FactSource, Facts, ON_DEMAND, PRIMARY_ROLE, TASK_ROLE};
pub use fallback::{
    ApplicationMaster, EvictionCandidate, EvictionState, FallbackApplication, FallbackNode, FallbackPlan,
    FallbackSettings, FallbackSnapshot, FallbackState, LeaseHolder, UnsafeSetting, plan_evictions, plan_fallback,
};
pub use gate::ProviderOutput;
pub use label::{Label, LabelSet};
pub use lease::{
    HANDOVER_TIMEOUT, LEASE_TTL, Lease, LeaseGrant, LeaseOffer, LeasePeriods, LeaseReason, LeaseUpdate,
    MAX_FETCH_INTERVAL, Shortage,
};
pub use machine::LabelStateMachine;
pub use pattern::GlobPattern;
pub use reconcile::{
    LabelAction, LabelEvent, LabelMode, LabelWrite, NodeManagerState, ObservedState, ReadOptions, find_missing_labels,
};
pub use resources::Resources;
pub use rules::{LabelPolicy, LabelRule, Preset, RuleEvaluation};

/// Whether AWS can reclaim an instance of this market.
pub fn is_reclaimable(market: &str) -> bool {
    market != ON_DEMAND
}
