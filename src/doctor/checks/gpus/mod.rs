//! Checks that YARN can discover, count, schedule and isolate GPUs.

mod devices;
mod isolation;
mod scheduling;

use super::{Check, CheckResult, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::format_property,
        context::gpu_discovery::{GpuDiscovery, lists_gpus},
        fix::Fix,
    },
    hadoop::{Configuration, keys},
    util::text,
    yarn::GPU_RESOURCE_NAME,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "gpu-version",
        description: "A Hadoop that cannot schedule GPUs: they need 2.10, or 3.1 and later.",
        run: check_hadoop_version,
    },
    Check {
        id: "gpu-resource-type",
        description: "`yarn.io/gpu` declared in neither `yarn-site.xml` nor `resource-types.xml`, or with spaces before Hadoop 3.3.",
        run: check_resource_type,
    },
    Check { id: "gpu-plugin", description: "The NodeManager's GPU plugin disabled.", run: check_plugin },
    Check {
        id: "gpu-calculator",
        description: "A resource calculator that counts only memory. Under the FairScheduler, a warning if the policy is not `drf`.",
        run: scheduling::check_resource_calculator,
    },
    Check {
        id: "gpu-discovery",
        description: "A discovery path that the running version cannot use.",
        run: devices::check_discovery_path,
    },
    Check {
        id: "gpu-devices",
        description: "A device list that is neither `auto` nor `index:minor` pairs.",
        run: devices::check_device_list,
    },
    Check {
        id: "gpu-count",
        description: "An `nvidia-smi` that does not run, or that sees another number of GPUs than the node reports.",
        run: devices::check_gpu_count,
    },
    Check {
        id: "gpu-isolation",
        description: "A container executor, a `container-executor.cfg` or a `devices` cgroup that leaves GPUs unisolated. An error where the NodeManager cannot work without it.",
        run: isolation::check_isolation,
    },
];

/// Skips the check unless the cluster is expected to have GPUs.
fn require_gpus(context: &CheckContext) -> Result<(&Configuration, &GpuDiscovery), SkipReason> {
    skip_unless(context.scope.expects_gpus || context.files.site.is_ok())?;
    Ok((context.get_local_conf()?, context.gpus.as_ref().ok_or(SkipReason::NotApplicable)?))
}

/// Also skips a primary node without a GPU: it shares the workers' configuration, but runs no GPU container.
fn require_local_gpus(context: &CheckContext) -> Result<(&Configuration, &GpuDiscovery), SkipReason> {
    let (conf, discovery) = require_gpus(context)?;
    skip_unless(!context.files.emr.is_primary() || discovery.minor_numbers.is_ok())?;
    Ok((conf, discovery))
}

fn build_gpu_list_fix(conf: &Configuration, key: &str) -> Fix {
    Fix::set_property(
        key,
        text::join(
            conf.get_list(key)
                .into_iter()
                .filter(|name| name != GPU_RESOURCE_NAME)
                .chain([GPU_RESOURCE_NAME.to_owned()]),
            ",",
        ),
    )
}

fn check_hadoop_version(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_gpus(context)?;
    let (major, minor) = context.get_hadoop_version()?;
    if (major, minor) < (2, 10) || (major, minor) == (3, 0) {
        findings.add_error(
            format!("Hadoop {major}.{minor} cannot schedule GPUs"),
            Fix::from_text("upgrade to Hadoop 2.10, or 3.1 and later"),
        );
    }
    Ok(())
}

fn check_resource_type(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let confs = [require_gpus(context)?.0, context.get_cluster_conf()?];
    if let Some(conf) = confs.into_iter().find(|conf| !lists_gpus(conf, keys::RESOURCE_TYPES)) {
        let effect = format!(
            "a NodeManager with the plugin exits, and others log `Got unknown resource type: {GPU_RESOURCE_NAME}`"
        );
        findings.add_error(
            format!("{}, so {effect}", format_property(conf, keys::RESOURCE_TYPES)),
            build_gpu_list_fix(conf, keys::RESOURCE_TYPES),
        );
    } else if confs[0].get_untrimmed(keys::RESOURCE_TYPES).is_some_and(|names| names.contains(char::is_whitespace))
        && context.get_hadoop_version()? < (3, 3)
    {
        let message = format!(
            "{}, and before Hadoop 3.3 the spaces count as part of a name",
            format_property(confs[0], keys::RESOURCE_TYPES)
        );
        findings.add_error(message, build_gpu_list_fix(confs[0], keys::RESOURCE_TYPES));
    }
    Ok(())
}

fn check_plugin(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (conf, discovery) = require_local_gpus(context)?;
    if !lists_gpus(conf, keys::RESOURCE_PLUGINS) {
        // A node without a GPU correctly declares the resource type and omits the plugin.
        let has_gpus =
            context.scope.expects_gpus || discovery.minor_numbers.as_ref().is_ok_and(|minors| !minors.is_empty());
        let message = format!("{}, so this node reports no GPUs", format_property(conf, keys::RESOURCE_PLUGINS));
        findings.add(Severity::error_if(has_gpus), message, build_gpu_list_fix(conf, keys::RESOURCE_PLUGINS));
    }
    Ok(())
}

/// Whether other nodes report GPUs and this machine is not among the nodes, as a client's would not be.
fn may_be_client_host(context: &CheckContext) -> bool {
    context.get_nodes().is_ok_and(|nodes| {
        nodes.iter().any(|node| node.total().gpus > 0)
            && nodes.iter().all(|node| Some(&node.id.host) != context.local_host.as_ref())
    })
}
