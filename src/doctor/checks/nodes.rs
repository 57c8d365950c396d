//! Detects nodes that YARN does not schedule on, and builds the fixes that restore or add a node.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, SystemTime},
};

use super::{Check, CheckResult, read_optional_file, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::{DEFAULT_MINIMUM_ALLOCATION_MB, format_property},
        fix::{Fix, quote_shell_word},
    },
    hadoop::keys,
    policy::{Label, is_reclaimable},
    util::text,
    yarn::{Node, NodeState},
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "node-unhealthy",
        description: "Unhealthy nodes, with their report. An error if their label has no other node.",
        run: check_unhealthy_nodes,
    },
    Check {
        id: "node-decommissioning",
        description: "Nodes that are being removed, and take no new work.",
        run: check_decommissioning_nodes,
    },
    Check {
        id: "node-lost",
        description: "Nodes that stopped sending heartbeats in the last hour, unless they were Spot.",
        run: check_lost_nodes,
    },
    Check {
        id: "node-excluded",
        description: "This node in the ResourceManager's exclude list.",
        run: check_exclude_list,
    },
    Check {
        id: "node-too-small",
        description: "This node, or a running one, with less than the minimum allocation.",
        run: check_node_size,
    },
];

/// The ResourceManager lists a lost node until it restarts, long after the node has been replaced.
const MAX_LOST_NODE_AGE: Duration = Duration::from_secs(3600);

fn list_nodes_in_state(context: &CheckContext, state: NodeState) -> Result<impl Iterator<Item = &Node>, SkipReason> {
    context.get_nodes()?;
    Ok(context.get_live_cluster()?.out_of_service_nodes.iter().filter(move |node| node.state == state))
}

/// Excludes Spot nodes, whose loss is routine and cannot be repaired.
fn list_recently_lost_nodes(context: &CheckContext) -> Result<impl Iterator<Item = &Node>, SkipReason> {
    let cutoff_ms =
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(MAX_LOST_NODE_AGE).as_millis() as i64;
    Ok(list_nodes_in_state(context, NodeState::Lost)?
        .filter(move |node| node.last_health_update_ms >= cutoff_ms && !is_spot_node(context, node)))
}

/// Uses the node's market, or its label if no agent reports the market. Only suppresses warnings.
pub fn is_spot_node(context: &CheckContext, node: &Node) -> bool {
    let has_spot_label =
        || !node.label().is_default_partition() && context.requirements.policy.is_spot_label(node.label());
    let instance = context.get_snapshot().map_or_default(|snapshot| snapshot.agents.get_instance(node));
    instance.market().map_or_else(has_spot_label, is_reclaimable)
}

/// An unhealthy or recently lost node with `label`, which an operator could return to service.
pub fn find_repairable_node<'a>(context: &'a CheckContext, label: &Label) -> Option<&'a Node> {
    list_nodes_in_state(context, NodeState::Unhealthy)
        .ok()?
        .chain(list_recently_lost_nodes(context).ok()?)
        .find(|node| node.label() == label)
}

/// Advises repairing a node that has `label`, or else adding one.
pub fn build_repair_or_add_node_fix(context: &CheckContext, label: &Label) -> Fix {
    find_repairable_node(context, label)
        .map_or_else(|| build_add_node_fix(label, ""), |node| build_repair_fix(context, node))
}

/// `qualifier` is inserted after the word "node".
pub fn build_add_node_fix(label: &Label, qualifier: &str) -> Fix {
    let rule_outcome =
        if label.is_default_partition() { "leave unlabelled".to_owned() } else { format!("label {label}") };
    Fix::from_text(format!(
        "add a node{qualifier} that the rules {rule_outcome}; if there is one, run `emr-labeler status` on it"
    ))
}

fn build_repair_fix(context: &CheckContext, node: &Node) -> Fix {
    let host = quote_shell_word(&node.id.host);
    Fix::from_text(match parse_full_directory(&node.health_report) {
        _ if node.state == NodeState::Lost => {
            format!(
                "# If the machine is gone, add another. Otherwise:\nssh {host} {}",
                get_node_manager_start_command(context)
            )
        }
        // Only the operator knows which files may be deleted.
        Some(directory) => {
            let disk_usage_command = format!(
                "sudo du -xah \"$(df --output=target {} | tail -n 1)\" | sort -h | tail",
                quote_shell_word(directory)
            );
            format!(
                "# Free space on that disk, and the node returns by itself in a few minutes. This lists what fills it:\n\
                 ssh {host} {}",
                quote_shell_word(disk_usage_command)
            )
        }
        None => format!("on {}, remove the fault in that report, and the node returns by itself", node.id.host),
    })
}

fn get_node_manager_start_command(context: &CheckContext) -> &'static str {
    if context.is_emr() { "sudo systemctl restart hadoop-yarn-nodemanager" } else { "yarn --daemon start nodemanager" }
}

/// Parses a health report such as `... no more usable space [ /mnt/yarn : used space above threshold of 90.0% ]`.
fn parse_full_directory(report: &str) -> Option<&str> {
    let (directory, _) = report.split_once("usable space [")?.1.split_once(" : ")?;
    Some(directory.trim()).filter(|directory| directory.starts_with('/') && !directory.contains(text::is_unprintable))
}

/// Formats a sentence's subject and verb, such as "a:8041 and 2 more nodes are".
fn format_subject(nodes: &[&Node]) -> String {
    match nodes.len() - 1 {
        0 => format!("{} is", nodes[0].id),
        other_count => format!("{} and {} are", nodes[0].id, text::format_count(other_count, "more node")),
    }
}

fn check_unhealthy_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let mut groups = BTreeMap::<(&Label, bool), Vec<&Node>>::new();
    for node in list_nodes_in_state(context, NodeState::Unhealthy)? {
        groups.entry((node.label(), parse_full_directory(&node.health_report).is_some())).or_default().push(node);
    }
    for ((label, is_disk_full), nodes) in groups {
        let has_no_running_node = !context.get_partitions()?.contains_key(label);
        let message = format!(
            "{} unhealthy{}, which leaves label {label} with {}: {}",
            format_subject(&nodes),
            if is_disk_full { " with a full disk" } else { "" },
            text::format_count(
                context.get_partitions()?.get(label).map_or_default(|partition| partition.node_count),
                "running node"
            ),
            text::format_excerpt(&nodes[0].health_report)
        );
        findings.add(Severity::error_if(has_no_running_node), message, build_repair_fix(context, nodes[0]));
    }
    Ok(())
}

fn check_lost_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let nodes: Vec<&Node> = list_recently_lost_nodes(context)?.collect();
    if let Some(first_node) = nodes.first() {
        let message = format!("{} lost: the NodeManager stopped sending heartbeats", format_subject(&nodes));
        findings.add_warning(message, build_repair_fix(context, first_node));
    }
    Ok(())
}

fn check_decommissioning_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let nodes: Vec<&Node> = list_nodes_in_state(context, NodeState::Decommissioning)?.collect();
    if let Some(first_node) = nodes.first() {
        let message = format!("{} decommissioning, so no new container starts there", format_subject(&nodes));
        findings.add_warning(message, build_recommission_fix(context, &first_node.id.host, ""));
    }
    Ok(())
}

fn check_exclude_list(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let path = context.get_cluster_conf()?.get(keys::EXCLUDE_LIST).ok_or(SkipReason::NotApplicable)?;
    let configured_host = context
        .get_site()?
        .get_node_manager_address()
        .filter(|endpoint| !endpoint.is_wildcard())
        .map(|endpoint| endpoint.host);
    let local_hosts: Vec<&String> = context.local_host.iter().chain(&configured_host).collect();
    if local_hosts.is_empty() {
        return Err(SkipReason::MissingInput("this node's name is not known".to_owned()));
    }
    // The list is on the ResourceManager's host. On other machines, only the node's state shows that it is listed.
    let exclude_list = read_optional_file(Path::new(&path)).ok().flatten().unwrap_or_default();
    let has_state = |host: &str, state| {
        list_nodes_in_state(context, state).is_ok_and(|mut nodes| nodes.any(|node| node.id.host == host))
    };
    let is_excluded = |host: &str| {
        has_state(host, NodeState::Decommissioned)
            || (contains_host(&exclude_list, host) && !has_state(host, NodeState::Decommissioning))
    };
    if let Some(host) = local_hosts.into_iter().find(|host| is_excluded(host)) {
        let message =
            format!("this node, {host}, is excluded by {path}, so the ResourceManager rejects its NodeManager");
        let restart_command = format!("\nssh {} {}", quote_shell_word(host), get_node_manager_start_command(context));
        findings.add_error(message, build_recommission_fix(context, host, &restart_command));
    }
    Ok(())
}

/// An exclude list is either host names with `#` comments, or XML.
fn contains_host(exclude_list: &str, host: &str) -> bool {
    let lines = exclude_list.lines().map(|line| line.split('#').next().unwrap_or_default());
    lines.flat_map(|line| line.split([' ', '\t', ',', '<', '>'])).any(|token| token == host)
}

/// Removes `host` from the exclude list, and then runs `command_suffix`. Without `-g`, the refresh would immediately
/// decommission every other draining node.
fn build_recommission_fix(context: &CheckContext, host: &str, command_suffix: &str) -> Fix {
    let path = context.get_cluster_conf().ok().and_then(|conf| conf.get(keys::EXCLUDE_LIST));
    let path = path.unwrap_or_else(|| "EXCLUDE-FILE".to_owned());
    let host_pattern: String = host
        .chars()
        .map(|character| if character.is_ascii_alphanumeric() { character.into() } else { format!("[{character}]") })
        .collect();
    let script = match path.ends_with(".xml") {
        true => format!(
            r"s#<host>\s*<name>\s*{host_pattern}\s*</name>\s*(<timeout>[^<]*</timeout>\s*)?</host>##g; s#([>,]\s*){host_pattern}\s*,#\1#g; s#,\s*{host_pattern}\s*<#<#g"
        ),
        false => format!(r"s#(^|\s){host_pattern}(\s|$)#\1\2#g"),
    };
    Fix::from_text(format!(
        "# Leave it if the cluster is shrinking, or AWS is taking the node. To keep it, on the ResourceManager's host:\n\
         sudo sed -i.bak -zE {} {} && yarn rmadmin -refreshNodes -g -server{command_suffix}",
        quote_shell_word(script),
        quote_shell_word(path)
    ))
}

fn check_node_size(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    const MIN_VCORES_KEY: &str = "yarn.scheduler.minimum-allocation-vcores";
    let get_local_size = |key| {
        let size = context
            .get_local_conf()
            .ok()?
            .get_number(key)
            .filter(|size| *size > 0.0 && !context.files.emr.is_primary())?;
        Some(("this node".to_owned(), size as i64))
    };
    let nodes = context.get_nodes().into_iter().flatten();
    let smallest_running = nodes.filter(|node| node.total().memory_mb > 0).min_by_key(|node| node.total().memory_mb);
    let smallest_running = smallest_running.map(|node| (node.id.to_string(), node.total().memory_mb));
    let memory = get_local_size("yarn.nodemanager.resource.memory-mb")
        .into_iter()
        .chain(smallest_running)
        .min_by_key(|(_, memory_mb)| *memory_mb);
    let vcores = get_local_size("yarn.nodemanager.resource.cpu-vcores");
    skip_unless(memory.is_some() || vcores.is_some())?;

    let conf = context.get_cluster_conf()?;
    let min_vcores = conf.get_number(MIN_VCORES_KEY).map_or(1, |vcores| vcores as i64);
    for (smallest, unit, key, minimum, default_minimum) in [
        (memory, "MB", keys::MINIMUM_MEMORY, context.get_minimum_allocation_mb(), DEFAULT_MINIMUM_ALLOCATION_MB),
        (vcores, "vcores", MIN_VCORES_KEY, min_vcores, 1),
    ] {
        if let Some((node, size)) = smallest.filter(|(_, size)| *size < minimum) {
            let message = format!(
                "{node} offers {size} {unit}, less than the smallest container of {minimum}, so YARN will not use it: {}",
                format_property(conf, key)
            );
            findings.add_error(message, Fix::set_property(key, size.min(default_minimum)));
        }
    }
    Ok(())
}
