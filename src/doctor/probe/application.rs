//! One probe application: submitted, polled until its ApplicationMaster has a node, and killed.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ProbeProgress, plan::ProbeRequest};
use crate::{
    policy::Label,
    util::text,
    yarn::{
        Application, ApplicationId, ApplicationSubmission, ApplicationSubmitter, Error, Node, ResourceManagerClient,
    },
};

const APPLICATION_NAME: &str = "emr-labeler probe";
/// Ends the application even if this process is killed first.
const LIFETIME_TIMEOUT: Duration = Duration::from_secs(60);
/// A new ResourceManager that recovers applications places nothing for ten seconds.
const PLACEMENT_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// Rejections that are unrelated to labels: the queue denies this user or is full, or the ApplicationMaster failed on
/// its node. Hadoop distinguishes them only by their text.
const UNRELATED_REJECTIONS: [&str; 7] = [
    "cannot submit applications",
    "permission to submit",
    "is STOPPED",
    "already has",
    "non-leaf",
    "not a leaf",
    "AM Container for",
];

pub struct ProbeApplication {
    pub request: ProbeRequest,
    /// `None` if it was never submitted.
    pub id: Option<ApplicationId>,
    pub outcome: ProbeOutcome,
    /// If set, the application may still be running.
    pub kill_error: Option<Error>,
}

pub enum ProbeOutcome {
    /// `web_address` is the NodeManager's.
    Placed {
        web_address: String,
        label: Option<Label>,
    },
    /// `requested_label` includes YARN's defaults.
    Waiting {
        requested_label: Option<Label>,
        diagnostics: String,
    },
    Rejected(String),
    /// The result says nothing about labels, for this reason.
    Inconclusive(String),
}

impl ProbeOutcome {
    fn from_rejection(cause: &str) -> Self {
        let is_unrelated = UNRELATED_REJECTIONS.iter().any(|pattern| cause.contains(pattern));
        if is_unrelated {
            Self::Inconclusive(text::format_excerpt(cause))
        } else {
            Self::Rejected(text::format_excerpt(cause))
        }
    }
}

impl ProbeApplication {
    /// Not cancel safe: dropping the future would leave the application running.
    pub(super) async fn run(
        request: ProbeRequest,
        rm: &ResourceManagerClient,
        submitter: &ApplicationSubmitter<'_>,
        progress: &ProbeProgress<'_>,
    ) -> Self {
        if !progress.can_start_work() {
            return Self::new_unsubmitted(request, "the probe ended before this application was submitted".to_owned());
        }
        let id = match submitter.create_application_id().await {
            Ok(id) => id,
            Err(error) => return Self::new_unsubmitted(request, error.to_string()),
        };
        let submission = ApplicationSubmission {
            name: APPLICATION_NAME,
            queue: &request.queue_name,
            label: request.label.as_ref(),
            lifetime: LIFETIME_TIMEOUT,
        };
        let outcome = match submitter.submit_application(id, &submission).await {
            Ok(()) => wait_for_placement(id, &request, rm, submitter, progress).await,
            Err(Error::InvalidResponse { cause, .. }) => ProbeOutcome::from_rejection(&cause),
            Err(error) => ProbeOutcome::Inconclusive(error.to_string()),
        };
        // A submission whose response was lost may have been accepted.
        let kill_error = kill_application(id, rm, submitter).await.err();
        Self { request, id: Some(id), outcome, kill_error }
    }

    fn new_unsubmitted(request: ProbeRequest, reason: String) -> Self {
        Self { request, id: None, outcome: ProbeOutcome::Inconclusive(reason), kill_error: None }
    }

    /// Completes the outcome from the running nodes `before` and `after` the probe. A lease may have begun or ended
    /// between the two lists.
    pub(super) fn resolve_outcome(&mut self, before: &[Node], after: &[Node]) {
        let expected = &self.request.expected_label;
        let inconclusive_reason = match &mut self.outcome {
            ProbeOutcome::Placed { web_address, label } => {
                let nodes = before.iter().chain(after).filter(|node| node.web_address == *web_address);
                *label = nodes.map(Node::label).max_by_key(|label| *label == expected).cloned();
                label.is_none().then(|| format!("the driver landed on {web_address}, which has left"))
            }
            ProbeOutcome::Waiting { requested_label: Some(label), .. }
                if label != expected && !expected.is_default_partition() =>
            {
                None
            }
            ProbeOutcome::Waiting { requested_label, diagnostics } => {
                let label = requested_label.as_ref().unwrap_or(expected);
                if [before, after].iter().any(|nodes| !nodes.iter().any(|node| node.label() == label)) {
                    Some(format!("no running node has label {label}"))
                } else {
                    let is_in_use = |node: &Node| node.label() == label && node.used().memory_mb > 0;
                    let is_busy = before.iter().chain(after).any(is_in_use) || diagnostics.contains("limit exceeded");
                    is_busy.then(|| format!("label {label} is busy"))
                }
            }
            ProbeOutcome::Rejected(_) | ProbeOutcome::Inconclusive(_) => None,
        };
        if let Some(reason) = inconclusive_reason {
            self.outcome = ProbeOutcome::Inconclusive(reason);
        }
    }

    /// The host on which the ApplicationMaster was placed.
    pub fn get_host(&self) -> Option<&str> {
        if let ProbeOutcome::Placed { web_address, .. } = &self.outcome { Some(strip_port(web_address)) } else { None }
    }

    pub fn describe_outcome(&self) -> String {
        match &self.outcome {
            ProbeOutcome::Placed { web_address, label } => {
                let label = label.clone().unwrap_or_default();
                format!("the driver landed on {}, with label {label}", strip_port(web_address))
            }
            ProbeOutcome::Waiting { requested_label: Some(label), .. } if *label != self.request.expected_label => {
                match label.is_default_partition() {
                    true => "YARN gave the driver no default label, and it did not start".to_owned(),
                    false => format!("the driver waited for label {label}"),
                }
            }
            ProbeOutcome::Waiting { diagnostics, .. } => {
                let diagnostics = text::format_excerpt(diagnostics);
                format!("the driver did not start beside idle nodes, and the scheduler says: {diagnostics}")
            }
            ProbeOutcome::Rejected(cause) => format!("the application was rejected: {cause}"),
            ProbeOutcome::Inconclusive(reason) => reason.clone(),
        }
    }

    /// `None` if the outcome is inconclusive.
    pub fn has_passed(&self) -> Option<bool> {
        let expected = &self.request.expected_label;
        match &self.outcome {
            ProbeOutcome::Placed { label, .. } => {
                Some(expected.is_default_partition() || label.as_ref() == Some(expected))
            }
            ProbeOutcome::Waiting { .. } | ProbeOutcome::Rejected(_) => Some(false),
            ProbeOutcome::Inconclusive(_) => None,
        }
    }
}

async fn wait_for_placement(
    id: ApplicationId,
    request: &ProbeRequest,
    rm: &ResourceManagerClient,
    submitter: &ApplicationSubmitter<'_>,
    progress: &ProbeProgress<'_>,
) -> ProbeOutcome {
    let started_at = Instant::now();
    loop {
        let has_timed_out = started_at.elapsed() >= PLACEMENT_TIMEOUT;
        let mut application = match submitter.get_application(id).await {
            Ok(Some(application)) => application,
            Ok(None) => return ProbeOutcome::Inconclusive(format!("the ResourceManager has lost {id}")),
            Err(error) => return ProbeOutcome::Inconclusive(error.to_string()),
        };
        // After a failed launch, as when the NodeManager bans this user, only REST still reports the node.
        if application.has_ended() {
            application = rm.get_application(id).await.ok().flatten().unwrap_or(application);
        }
        match application.application_master_web_address.clone() {
            Some(_) if is_remapped(&application, request) => {
                return ProbeOutcome::Inconclusive(format!(
                    "a queue mapping moved the application to queue {}",
                    application.queue
                ));
            }
            Some(web_address) => return ProbeOutcome::Placed { web_address, label: None },
            None if application.has_ended() => return ProbeOutcome::from_rejection(&application.diagnostics),
            None if progress.is_interrupted.get() => {
                return ProbeOutcome::Inconclusive("the probe was interrupted".to_owned());
            }
            None if has_timed_out => {
                let requested_label = application.get_application_master_label();
                return ProbeOutcome::Waiting { requested_label, diagnostics: application.diagnostics };
            }
            None => sleep(POLL_INTERVAL).await,
        }
    }
}

fn strip_port(web_address: &str) -> &str {
    web_address.rsplit_once(':').map_or(web_address, |(host, _)| host)
}

/// Whether a queue mapping invalidated the result. A request for a label is valid in any queue.
fn is_remapped(application: &Application, request: &ProbeRequest) -> bool {
    request.label.is_none() && application.queue != request.queue && application.queue != request.queue_name
}

async fn kill_application(
    id: ApplicationId,
    rm: &ResourceManagerClient,
    submitter: &ApplicationSubmitter<'_>,
) -> Result<(), Error> {
    let deadline = Instant::now() + KILL_TIMEOUT;
    loop {
        match submitter.kill_application(id).await {
            Ok(true) => return Ok(()),
            result if Instant::now() >= deadline => {
                return Err(result.err().unwrap_or_else(|| rm.build_timeout_error()));
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::fixtures::{NodeSpec, memory};

    #[test]
    fn wait_on_busy_nodes_of_any_size_is_inconclusive() {
        let node = NodeSpec { total: memory(i64::MAX), used: memory(i64::MAX), ..NodeSpec::default() }.build();
        let nodes = vec![node; 2];
        let request = ProbeRequest {
            queue: "q".into(),
            queue_name: "q".into(),
            label: None,
            expected_label: Label::DEFAULT_PARTITION,
        };
        let outcome = ProbeOutcome::Waiting { requested_label: None, diagnostics: String::new() };
        let mut application = ProbeApplication { request, id: None, outcome, kill_error: None };
        application.resolve_outcome(&nodes, &nodes);
        assert_eq!((application.has_passed(), application.describe_outcome().as_str()), (None, "label (none) is busy"));
    }
}
