//! Computing new capacities: for `emr-config` in `allocation`, and for `doctor`'s fixes in `remediation`.

mod allocation;
mod remediation;

pub use allocation::{ChildAllocation, LabelAllocation};
