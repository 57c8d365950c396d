//! What the agent and the gate share: restoring the state machine, and executing its actions on a ResourceManager.

mod label_store;
mod machine;
#[cfg(test)]
pub mod mock_node;
mod session;

pub use label_store::{LabelStoreFaultCache, find_label_store_problem};
pub use machine::{NodeStateMachine, resolve_facts, restore_machine};
pub use session::LabelSession;
