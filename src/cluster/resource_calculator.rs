//! Detects whether the scheduler counts only memory. The ResourceManager does not report its resource calculator.

use crate::{
    hadoop::{Configuration, YarnConfiguration, keys},
    queues::{QueueConfig, RESOURCE_CALCULATOR},
    yarn::{Application, Node},
};

/// Reads this machine's `capacity-scheduler.xml`.
pub fn is_default_calculator_configured(site: &YarnConfiguration) -> bool {
    QueueConfig::load(&site.directory, site.properties.clone())
        .is_ok_and(|queues| has_default_calculator(&queues.properties))
}

/// `conf` must include `capacity-scheduler.xml`.
pub fn has_default_calculator(conf: &Configuration) -> bool {
    conf.get(keys::SCHEDULER).is_none_or(|class| class.ends_with("CapacityScheduler"))
        && conf.get(RESOURCE_CALCULATOR).is_none_or(|class| class.ends_with("DefaultResourceCalculator"))
}

/// Allocations override the file: a container with several vcores gives false, and an overcommitted node gives true.
pub fn counts_only_memory(has_default_calculator: bool, applications: &[Application], nodes: &[Node]) -> bool {
    let is_overcommitted = || nodes.iter().any(|node| node.used().vcores > node.total().vcores);
    applications.iter().all(|application| application.get_vcores() == application.get_container_count())
        && (has_default_calculator || is_overcommitted())
}
