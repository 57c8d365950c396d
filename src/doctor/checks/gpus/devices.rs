//! Checks that the NodeManager discovers this machine's GPUs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{CheckResult, may_be_client_host, require_gpus, require_local_gpus, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::format_property,
        context::gpu_discovery::{NVIDIA_SMI, lists_gpus},
        fix::{Fix, quote_shell_word},
    },
    hadoop::{Configuration, keys},
};

const ALLOWED_DEVICES_KEY: &str = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices";
const AUTO_DISCOVERY: &str = "auto";

/// Hadoop compares the value with `auto` exactly, and parses a whitespace-padded one as a device list.
fn is_auto_discovery(conf: &Configuration) -> bool {
    conf.get_untrimmed(ALLOWED_DEVICES_KEY).is_none_or(|devices| devices == AUTO_DISCOVERY)
}

pub fn check_discovery_path(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (conf, discovery) = require_local_gpus(context)?;
    skip_unless(is_auto_discovery(conf) && (context.scope.expects_gpus || lists_gpus(conf, keys::RESOURCE_PLUGINS)))?;
    let setting = format_property(conf, keys::GPU_DISCOVERY);
    let fix = match discovery.program.as_deref().and_then(Path::parent) {
        Some(directory) => Fix::set_property(keys::GPU_DISCOVERY, directory.display()),
        None => Fix::from_text(format!("install NVIDIA's driver, which brings {NVIDIA_SMI}")),
    };
    if discovery.configured_program.as_ref().is_none_or(|path| !path.ends_with(NVIDIA_SMI)) {
        let message = format!("{setting}, which leads to no {NVIDIA_SMI} on this machine, so a NodeManager here exits");
        findings.add(Severity::error_if(discovery.program.is_some() || !may_be_client_host(context)), message, fix);
    } else if conf.get_untrimmed(keys::GPU_DISCOVERY).map(PathBuf::from) == discovery.configured_program {
        let is_affected_version = context.get_hadoop_version().ok().map(|version| ((3, 2)..(3, 4)).contains(&version));
        if is_affected_version != Some(false) {
            let message = format!(
                "{setting}, the program itself: on Hadoop 3.2 and 3.3 the NodeManager exits unless it is the directory"
            );
            findings.add(Severity::error_if(is_affected_version.is_some()), message, fix);
        }
    }
    Ok(())
}

pub fn check_device_list(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (conf, discovery) = require_gpus(context)?;
    let devices = conf.get_list(ALLOWED_DEVICES_KEY);
    let is_pair = |device: &String| {
        device.split_once(':').is_some_and(|(index, minor)| index.parse::<u32>().and(minor.parse::<u32>()).is_ok())
    };
    let has_duplicates = devices.iter().collect::<BTreeSet<_>>().len() < devices.len();
    if !is_auto_discovery(conf) && (has_duplicates || devices.is_empty() || !devices.iter().all(is_pair)) {
        let to_pair = |index: &String| {
            Some(format!("{index}:{}", discovery.minor_numbers.as_ref().ok()?.get(index.parse::<usize>().ok()?)?))
        };
        let pairs = devices
            .iter()
            .map(to_pair)
            .collect::<Option<Vec<_>>>()
            .filter(|pairs| !has_duplicates && !pairs.is_empty());
        let message = format!(
            "{}, which is not distinct index:minor pairs, so the NodeManager exits",
            format_property(conf, ALLOWED_DEVICES_KEY)
        );
        findings.add_error(
            message,
            Fix::set_property(ALLOWED_DEVICES_KEY, pairs.map_or(AUTO_DISCOVERY.to_owned(), |pairs| pairs.join(","))),
        );
    }
    Ok(())
}

pub fn check_gpu_count(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (conf, discovery) = require_local_gpus(context)?;
    let is_required =
        context.scope.expects_gpus || (lists_gpus(conf, keys::RESOURCE_PLUGINS) && is_auto_discovery(conf));
    let detected_count = match (&discovery.minor_numbers, &discovery.program) {
        (Ok(minors), _) => minors.len(),
        (Err(error), None) => return Err(SkipReason::MissingInput(error.to_string())),
        (Err(error), Some(program)) => {
            let fix = format!(
                "repair NVIDIA's driver until {} -x -q runs, then restart the NodeManager",
                quote_shell_word(program.display())
            );
            findings.add(Severity::error_if(is_required), error.to_string(), Fix::from_text(fix));
            return Ok(());
        }
    };
    let mut nodes = context.get_nodes()?.iter();
    let node = nodes.find(|node| Some(&node.id.host) == context.local_host.as_ref());
    let node = node.ok_or_else(|| {
        SkipReason::MissingInput(format!(
            "{NVIDIA_SMI} sees {detected_count} GPUs, but this machine is not a running node"
        ))
    })?;
    let (reported_count, expected_count) = (
        node.total().gpus,
        if is_auto_discovery(conf) {
            detected_count
        } else {
            conf.get_list(ALLOWED_DEVICES_KEY).len().min(detected_count)
        },
    );
    if reported_count != expected_count as i64 || (is_required && detected_count == 0) {
        let message = format!(
            "{NVIDIA_SMI} sees {detected_count} GPUs, and {} reports {reported_count} to the ResourceManager",
            node.id
        );
        findings.add(
            Severity::error_if(is_required && reported_count == 0),
            message,
            Fix::from_text("fix the other GPU findings, then restart the NodeManager"),
        );
    }
    Ok(())
}
