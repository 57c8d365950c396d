//! Detects stopped queues, which reject new applications.

use super::{CheckResult, find_selected_application, scheduler_fixes::build_unapplied_properties_fix, skip_unless};
use crate::{
    doctor::{CheckContext, Findings, Severity},
    queues::{STATE, format_key},
    util::text,
    yarn::Application,
};

pub fn check_stopped_queues(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let queues = context.get_queues()?;
    let mut stopped_leaves: Vec<&str> =
        queues.leaf_paths().filter(|leaf| queues.find_stopped_ancestors(leaf).next().is_some()).collect();
    let mut is_critical =
        stopped_leaves.len() == queues.leaves().count() || stopped_leaves.iter().any(|leaf| leaf.ends_with(".default"));
    if context.scope.application_id.is_some() {
        // A stopped queue rejects only new applications, so it explains only one that never started.
        let rejected_application = find_selected_application(context)?.filter(|application| {
            Application::has_failed(application) && application.get_application_master_host().is_none()
        });
        let application_queue = rejected_application
            .and_then(|application| queues.index_leaf_paths().get(application.queue.as_str()).copied());
        skip_unless(application_queue.is_some())?;
        stopped_leaves.retain(|leaf| Some(*leaf) == application_queue);
        is_critical = true;
    }
    if let Some(topmost_stopped) = stopped_leaves.first().and_then(|leaf| queues.find_stopped_ancestors(leaf).last()) {
        let message = format!(
            "new applications are rejected by {}, such as {}, since {} is STOPPED",
            text::format_count(stopped_leaves.len(), "stopped queue"),
            stopped_leaves[0],
            format_key(topmost_stopped, STATE)
        );
        // A queue that inherited the state keeps it when its parent starts.
        let running_states = stopped_leaves
            .iter()
            .flat_map(|leaf| queues.find_stopped_ancestors(leaf))
            .map(|queue| (format_key(queue, STATE), "RUNNING".to_owned()));
        findings.add(
            Severity::error_if(is_critical),
            message,
            build_unapplied_properties_fix(context, running_states.collect()),
        );
    }
    Ok(())
}
