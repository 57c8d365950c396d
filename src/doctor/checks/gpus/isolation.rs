//! Checks that a container can access only the GPUs allocated to it.

use std::path::Path;

use super::{CheckResult, may_be_client_host, require_local_gpus, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity,
        checks::read_optional_file,
        context::format_property,
        context::gpu_discovery::lists_gpus,
        fix::{Fix, quote_shell_word},
    },
    emr_config::ClassificationDocument,
    hadoop::{Configuration, keys},
};

const EXECUTOR_CLASS_KEY: &str = "yarn.nodemanager.container-executor.class";
const LINUX_EXECUTOR_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
const CGROUPS_MOUNT_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.mount";
const CGROUPS_MOUNT_PATH_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.mount-path";

pub fn check_isolation(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (conf, _) = require_local_gpus(context)?;
    let has_plugin = lists_gpus(conf, keys::RESOURCE_PLUGINS);
    skip_unless(context.scope.expects_gpus || has_plugin)?;
    let has_linux_executor = conf.get(EXECUTOR_CLASS_KEY).as_deref() == Some(LINUX_EXECUTOR_CLASS);
    if !has_linux_executor {
        let message =
            format!("{}, so a container can use GPUs that it was not given", format_property(conf, EXECUTOR_CLASS_KEY));
        findings.add_warning(message, Fix::set_property(EXECUTOR_CLASS_KEY, LINUX_EXECUTOR_CLASS));
    }
    let runs_plugin = has_plugin && !may_be_client_host(context);
    let isolates_with_any_executor =
        context.get_hadoop_version().is_ok_and(|version| ((3, 1)..(3, 3)).contains(&version));
    check_devices_cgroup(conf, runs_plugin && (has_linux_executor || isolates_with_any_executor), findings)?;
    check_executor_gpu_module(context, runs_plugin && has_linux_executor, findings)
}

fn check_devices_cgroup(conf: &Configuration, is_enforced: bool, findings: &mut Findings) -> CheckResult {
    let (root, is_auto_mounted) = (conf.get(CGROUPS_MOUNT_PATH_KEY), conf.is_true(CGROUPS_MOUNT_KEY));
    // If the mount path is set and the NodeManager does not mount it, the NodeManager searches only under that path.
    let required_root = root.as_deref().filter(|_| !is_auto_mounted);
    let is_usable_mount = |mount: &str| match mount.split(' ').collect::<Vec<_>>()[..] {
        [_, path, "cgroup", options, ..] => {
            ["rw", "devices"].iter().all(|required| options.split(',').any(|option| option == *required))
                && Path::new(path).is_dir()
                && required_root.is_none_or(|root| Path::new(path).starts_with(root))
        }
        _ => false,
    };
    if !read_optional_file(Path::new("/proc/mounts"))?.unwrap_or_default().lines().any(is_usable_mount) {
        let location = required_root.map_or_default(|root| format!(" under {root}"));
        let message = format!(
            "no version 1 devices cgroup is mounted for writing{location} (a reboot unmounts it), \
             and a NodeManager that isolates GPUs exits without one"
        );
        let path = quote_shell_word(format!("{}/devices", root.as_deref().unwrap_or("/yarn-cgroup")));
        let fix = format!(
            "sudo mkdir -p {path} && sudo mount -t cgroup -o devices cgroupv1-devices {path} && sudo chmod a+rwx {path}"
        );
        findings.add(Severity::error_if(is_enforced && !is_auto_mounted), message, Fix::from_text(fix));
    }
    Ok(())
}

fn check_executor_gpu_module(context: &CheckContext, is_enforced: bool, findings: &mut Findings) -> CheckResult {
    let path = context.get_site()?.directory.join("container-executor.cfg");
    let text = read_optional_file(&path)?;
    let lines = text.iter().flat_map(|text| text.lines()).map(|line| line.split_whitespace().collect::<String>());
    let mut section = lines.skip_while(|line| line != "[gpu]").skip(1).take_while(|line| !line.starts_with('['));
    if !section.any(|line| line == "module.enabled=true") {
        let mut on_emr = ClassificationDocument::default();
        on_emr
            .get_nested_properties_mut("container-executor", "gpu")
            .insert("module.enabled".to_owned(), "true".to_owned());
        let elsewhere =
            format!("printf '\\n[gpu]\\nmodule.enabled=true\\n' | sudo tee -a {}", quote_shell_word(path.display()));
        let message = format!(
            "{} lacks [gpu] module.enabled=true, without which a NodeManager that isolates GPUs starts no container",
            path.display()
        );
        // The path of this file is compiled into `container-executor`, and is known to be `path` only on EMR.
        let severity = Severity::error_if(is_enforced && text.is_some() && context.is_emr());
        findings.add(severity, message, Fix::ByPlatform { on_emr, elsewhere });
    }
    Ok(())
}
