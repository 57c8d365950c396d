//! Converts the cause of a stall into a finding's severity, message and fix.

use super::{resize::build_resize_fix, scheduler_fixes::SchedulerFixBuilder};
use crate::{
    config::DEFAULT_CONFIG_PATH,
    doctor::{
        CheckContext,
        Severity::{self, Error, Warning},
        checks::{
            agents::{NO_COORDINATOR_MESSAGE, build_coordinator_fix},
            nodes::{build_add_node_fix, build_repair_or_add_node_fix, find_repairable_node},
            placement::{build_default_label_fix, select_application_master_label},
        },
        fix::{Fix, quote_shell_word},
        scheduler_model::{
            BindingLimit, BorrowedCapacity, ContainerRequest, FallbackPrediction, LimitSetting, ResourceShortage,
            ResourceType, SchedulerModel, Stall, StallCause,
        },
    },
    hadoop::keys,
    policy::{Label, UnsafeSetting},
    queues::{
        MAXIMUM_AM_RESOURCE_PERCENT, MINIMUM_USER_LIMIT_PERCENT, USER_LIMIT_FACTOR, format_capacity_key, format_key,
        format_maximum_capacity_key,
    },
    util::text,
};

type Explanation = (Severity, String, Fix);

const MAX_LISTED_APPLICATIONS: usize = 3;
const ADD_ON_DEMAND_NODE: &str = "add an on-demand task node, which joins with its lease, or another core node";

pub fn explain_stall(context: &CheckContext, model: &SchedulerModel, stall: &Stall) -> Explanation {
    let (severity, cause, fix) = StallExplainer { context, model, stall, request: &stall.request }.explain_cause();
    (severity, format!("{}: {cause}", format_subject(stall)), fix)
}

/// Formats a message's subject, such as "application_1_0001 waits for 2 containers on label TASK, of up to 1536 MB".
fn format_subject(Stall { applications, container_count, request, .. }: &Stall) -> String {
    let listed_ids =
        text::join(applications.iter().take(MAX_LISTED_APPLICATIONS).map(|application| application.id), ", ");
    let subject = match applications.len() {
        1 => format!("{listed_ids} waits"),
        ..=MAX_LISTED_APPLICATIONS => format!("{listed_ids} wait"),
        count => format!("{listed_ids} and {} more wait", count - MAX_LISTED_APPLICATIONS),
    };
    let container_description = text::format_count(
        *container_count as usize,
        if request.is_application_master { "driver" } else { "container" },
    );
    let location = if request.label.is_default_partition() {
        "with no label".to_owned()
    } else {
        format!("on label {}", request.label)
    };
    if request.is_application_master
        && applications.iter().all(|application| application.get_application_master_size().is_none())
    {
        return format!("{subject} for {container_description} {location}");
    }
    let display_thresholds =
        [(ResourceType::Memory, 0), (ResourceType::Vcores, 1), (ResourceType::Gpus, 0)].into_iter();
    let size = display_thresholds
        .filter(|(resource, threshold)| resource.get_amount(request.size) > *threshold)
        .map(|(resource, _)| resource.format_amount(resource.get_amount(request.size)));
    format!(
        "{subject} for {container_description} {location}, of {}{}",
        if *container_count > 1 { "up to " } else { "" },
        text::join(size, " and ")
    )
}

struct StallExplainer<'a> {
    context: &'a CheckContext,
    model: &'a SchedulerModel<'a>,
    stall: &'a Stall<'a>,
    request: &'a ContainerRequest<'a>,
}

impl StallExplainer<'_> {
    fn explain_cause(&self) -> Explanation {
        let (context, ContainerRequest { label, queue, .. }) = (self.context, self.request);
        let fix_builder = SchedulerFixBuilder { context, model: self.model, stall: self.stall };
        match &self.stall.cause {
            StallCause::NoCapacity(bottleneck) => {
                let key = format_capacity_key(bottleneck, label);
                (
                    Error,
                    format!("queue {queue} has no capacity on label {label}, as {key} is 0"),
                    fix_builder.build_label_capacity_fix(),
                )
            }
            StallCause::NoDefaultLabel => {
                let cause = "a driver that asks for no label needs an unlabelled node, and each node has a label; once that is fixed, submit it again";
                (Error, cause.to_owned(), build_default_label_fix(context, &select_application_master_label(context)))
            }
            StallCause::NoNode => (Error, self.format_missing_node(), build_repair_or_add_node_fix(context, label)),
            StallCause::NoNodeYet => {
                let cause = format!(
                    "{}, but a node that is leased or in PENDING may be about to get it",
                    self.format_missing_node()
                );
                (Warning, cause, build_repair_or_add_node_fix(context, label))
            }
            StallCause::NoSpot(fallback) => {
                let (severity, fallback_status, fix) = self.explain_fallback(fallback);
                let fix = if find_repairable_node(context, label).is_some() {
                    build_repair_or_add_node_fix(context, label)
                } else {
                    fix
                };
                (severity, format!("{}, and {fallback_status}", self.format_missing_node()), fix)
            }
            StallCause::SpotShortage(shortage, fallback) => {
                let (spot_severity, spot_cause, spot_fix) = self.explain_shortage(shortage, label);
                let (severity, fallback_status, fix) = self.explain_fallback(fallback);
                // The stall is an error only if both causes are. A smaller request then helps on Spot as well.
                let fix = if matches!(fallback, FallbackPrediction::InsufficientResources(_)) { spot_fix } else { fix };
                (spot_severity.max(severity), format!("{spot_cause}; Spot is short, and {fallback_status}"), fix)
            }
            StallCause::TaskNodeLease(node) => {
                let cause = format!(
                    "none of the label's nodes has enough free resources, and fallback is about to lease {}",
                    node.id.host
                );
                (Warning, cause, Fix::from_text("none is needed: an on-demand task node takes a lease within a minute"))
            }
            StallCause::InsufficientResources(shortage) => self.explain_shortage(shortage, label),
            StallCause::CapacityBorrowed(BorrowedCapacity { borrower, resource, used, guaranteed }) => {
                let cause = format!(
                    "queue {borrower} has borrowed the resources that queue {queue} is guaranteed: it holds {}, and its own capacity is {}",
                    resource.format_amount(*used),
                    resource.format_amount(*guaranteed)
                );
                (Warning, cause, fix_builder.build_preemption_fix(borrower))
            }
            StallCause::LimitReached(limits) => {
                let binding_limits = text::join(limits.iter().map(|limit| self.format_limit(limit)), ", and ");
                let severity = Severity::error_if(limits.iter().any(|limit| limit.is_persistent));
                (
                    severity,
                    format!("{binding_limits}, while {}", self.format_usage()),
                    fix_builder.build_limits_fix(limits),
                )
            }
            StallCause::Reserved(reserved) => {
                let cause = format!(
                    "{}, but a node that is reserved takes nothing else, and YARN has reserved {} MB for containers that do not fit yet",
                    self.format_usage(),
                    reserved.memory_mb
                );
                (Warning, cause, build_repair_or_add_node_fix(context, label))
            }
            StallCause::HeadOfLineBlocked(blocking_stall) => {
                let (severity, cause, fix) = explain_stall(context, self.model, blocking_stall);
                (
                    severity,
                    format!("queue {queue} serves nothing there after an older request that cannot start. {cause}"),
                    fix,
                )
            }
            StallCause::Unblocked => {
                let diagnostics = Some(text::format_excerpt(&self.stall.applications[0].diagnostics))
                    .filter(|excerpt| !excerpt.is_empty());
                let diagnostics_note =
                    diagnostics.map_or_default(|diagnostics| format!("; the scheduler says: {diagnostics}"));
                let fix = "none is needed if it starts within seconds; otherwise see the ResourceManager's log";
                (
                    Warning,
                    format!("a node has enough free resources, and no known limit applies{diagnostics_note}"),
                    Fix::from_text(fix),
                )
            }
        }
    }

    fn format_usage(&self) -> String {
        let partition = self.model.get_partition(&self.request.label);
        format!("the label has {} of {} MB in use", partition.used.memory_mb, partition.total.memory_mb)
    }

    fn format_missing_node(&self) -> String {
        let unavailable_node = find_repairable_node(self.context, &self.request.label);
        let unavailable_node =
            unavailable_node.map(|node| format!(" ({} is {})", node.id.host, node.state.as_str().to_lowercase()));
        format!("the label has no running node{}", unavailable_node.unwrap_or_default())
    }

    fn explain_fallback(&self, fallback: &FallbackPrediction) -> Explanation {
        match fallback {
            FallbackPrediction::WillLease { node, delay } => {
                let timing = match delay {
                    Some(delay) => format!("once they have waited {}", humantime::format_duration(*delay)),
                    None => "after fallback_after, if the agent runs there".to_owned(),
                };
                let fix = format!(
                    "# None is needed. This shows the lease, or why there is none:\nssh {} emr-labeler status",
                    quote_shell_word(&node.id.host)
                );
                (Warning, format!("fallback is about to lease {} {timing}", node.id.host), Fix::from_text(fix))
            }
            FallbackPrediction::Disabled(node) => {
                let path = self.context.locations.resolve_config_path().unwrap_or_else(|| DEFAULT_CONFIG_PATH.into());
                let fix = format!(
                    "# On the primary node, on {}, and on each other on-demand node that may run executors. With --follow, edit the S3 object instead.\n\
                     sudo sed -i.bak -E 's/^\\s*fallback_after\\s*=.*/fallback_after = \"10s\"/' {} && sudo emr-labeler relabel",
                    node.id.host,
                    quote_shell_word(path.display())
                );
                let cause = format!(
                    "fallback is off, as fallback_after is \"never\", while {} has free resources",
                    node.id.host
                );
                (Error, cause, Fix::from_text(fix))
            }
            FallbackPrediction::AgentStopped(node) => {
                let fix = format!("ssh {} sudo systemctl start emr-labeler", quote_shell_word(&node.id.host));
                (Error, format!("fallback cannot lease {}, whose agent has stopped", node.id.host), Fix::from_text(fix))
            }
            FallbackPrediction::NoCoordinator => (
                Error,
                format!("fallback is unavailable, since {NO_COORDINATOR_MESSAGE}"),
                build_coordinator_fix(self.context),
            ),
            FallbackPrediction::Unsafe(_, UnsafeSetting::AsyncScheduling) => {
                let cause =
                    "fallback changes no label under asynchronous scheduling, which could corrupt the queues' counters";
                (Error, cause.to_owned(), Fix::set_property(keys::ASYNC_SCHEDULING, false))
            }
            FallbackPrediction::Unsafe(node, setting) => {
                let (key, risk) = match setting {
                    UnsafeSetting::Preemption => (keys::PREEMPTION, "that driver could be preempted"),
                    _ => (keys::RECOVERY, "a recovery could count that driver twice"),
                };
                let cause =
                    format!("fallback cannot lease {}, which runs a driver: {key} is true, so {risk}", node.id.host);
                (Error, cause, Fix::from_text(ADD_ON_DEMAND_NODE))
            }
            FallbackPrediction::KeptForApplicationMasters(node) => {
                let cause = format!(
                    "fallback leases {}, which runs a driver, only for an application that has no executor at all",
                    node.id.host
                );
                (Warning, cause, Fix::from_text(ADD_ON_DEMAND_NODE))
            }
            FallbackPrediction::InsufficientResources(shortage) => {
                let (severity, cause, fix) = self.explain_shortage(
                    shortage,
                    &self.context.requirements.policy.preset.get_application_master_label(),
                );
                (severity, format!("fallback lacks free resources: {cause}"), fix)
            }
        }
    }

    /// `label` is the partition that lacks resources: the request's, or under fallback the ApplicationMasters'.
    fn explain_shortage(&self, shortage: &ResourceShortage, label: &Label) -> Explanation {
        let location = if label.is_default_partition() { "the cluster".to_owned() } else { format!("label {label}") };
        let size = self.request.size;
        match shortage {
            ResourceShortage::TooLarge { resource, largest } => {
                let cause = format!(
                    "that fits no node of {location}, whose largest has {}",
                    resource.format_amount(resource.get_amount(*largest))
                );
                (
                    Error,
                    cause,
                    build_resize_fix(self.model.calculator, self.stall, *largest)
                        .unwrap_or_else(|| self.build_larger_node_fix(label)),
                )
            }
            ResourceShortage::HeldByApplicationMasters {
                count: application_master_count,
                allocated,
                max_available: available,
                is_deadlock,
                kill_candidates,
            } => {
                let cause = format!(
                    "{} with no executor {} {} MB of {location}, and no node has enough free resources beside them{}",
                    text::format_count(*application_master_count, "driver"),
                    if *application_master_count == 1 { "holds" } else { "hold" },
                    allocated.memory_mb,
                    if *is_deadlock { ", so none will ever end" } else { "" }
                );
                let fix = if !is_deadlock {
                    build_repair_or_add_node_fix(self.context, label)
                } else if kill_candidates.is_empty() {
                    build_resize_fix(self.model.calculator, self.stall, *available)
                        .unwrap_or_else(|| self.build_larger_node_fix(label))
                } else {
                    let kill_commands = text::join(
                        kill_candidates.iter().map(|application| format!("yarn application -kill {}", application.id)),
                        "\n",
                    );
                    Fix::from_text(format!(
                        "# Add a node to {location}, or end the newest of those jobs, to submit again later.\n\
                         # A lower {} prevents this.\n{kill_commands}",
                        MAXIMUM_AM_RESOURCE_PERCENT
                    ))
                };
                (Severity::error_if(*is_deadlock), cause, fix)
            }
            ResourceShortage::Full { resource, used, total, max_available: available } => {
                let (free, max_free) = (*total - *used, resource.format_amount(resource.get_amount(*available)));
                let mut cause = format!(
                    "{location} has {} of {} in use",
                    resource.get_amount(*used),
                    resource.format_amount(resource.get_amount(*total))
                );
                if *resource != ResourceType::Memory {
                    cause += &format!(", while {} MB are free", free.memory_mb);
                }
                let is_fragmented = resource.get_amount(free) >= resource.get_amount(size);
                cause += if is_fragmented { ": enough is free in total, but" } else { ", and" };
                cause += &match resource.get_amount(*available) {
                    ..=0 => " no node has any left".to_owned(),
                    _ => format!(" no one node has more than {max_free} free"),
                };
                // A job is unlikely to run in less than half of what it asked for.
                let can_shrink =
                    is_fragmented && resource.get_amount(*available).saturating_mul(2) >= resource.get_amount(size);
                let resize_fix =
                    can_shrink.then(|| build_resize_fix(self.model.calculator, self.stall, *available)).flatten();
                (Warning, cause, resize_fix.unwrap_or_else(|| build_repair_or_add_node_fix(self.context, label)))
            }
        }
    }

    fn build_larger_node_fix(&self, label: &Label) -> Fix {
        build_add_node_fix(label, " large enough for that")
    }

    fn format_limit(&self, BindingLimit { setting, resource, used, allowed, .. }: &BindingLimit) -> String {
        let ContainerRequest { queue, user, label, .. } = self.request;
        let (used, allowed) = (resource.format_amount(*used), resource.format_amount(*allowed));
        let format_user_limit =
            |name| format!("user {user} holds {used}, and {} allows {allowed}", format_key(queue, name));
        match setting {
            LimitSetting::MaximumCapacity(queue) => {
                format!(
                    "queue {queue} holds {used}, and {} allows {allowed}",
                    format_maximum_capacity_key(queue, label)
                )
            }
            LimitSetting::UserLimitFactor => format_user_limit(USER_LIMIT_FACTOR),
            LimitSetting::MinimumUserLimit => format_user_limit(MINIMUM_USER_LIMIT_PERCENT),
            LimitSetting::ApplicationMasterShare { is_per_user } => {
                let limit_scope = if *is_per_user { "each user's" } else { "its" };
                format!("queue {queue} has {used} of drivers, and {limit_scope} limit on drivers is {allowed}")
            }
        }
    }
}
