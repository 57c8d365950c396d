//! Checks that Hadoop's configuration directory and `config.toml` can be read and parsed.

use std::{env, path::PathBuf};

use super::{Check, CheckResult, skip_unless};
use crate::{
    config::{self, DEFAULT_HADOOP_CONF_DIR},
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::format_property,
        fix::{Fix, quote_shell_word},
    },
    hadoop::{self, YarnConfiguration, keys},
    util::text,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "agent-config",
        description: "A `config.toml` that the agent rejects. The other checks use the effective rules.",
        run: check_agent_config,
    },
    Check {
        id: "conf-folder",
        description: "A directory that is missing, unreadable, or without `yarn-site.xml`.",
        run: check_directory,
    },
    Check { id: "conf-syntax", description: "Malformed XML, with its line.", run: check_syntax },
    Check {
        id: "conf-dirs",
        description: "`YARN_CONF_DIR` and `HADOOP_CONF_DIR` leading to different clusters.",
        run: check_directory_variables,
    },
    Check {
        id: "unbound-variable",
        description: "A `${name}` that nothing defines. An error in an address or a label setting.",
        run: check_unbound_variables,
    },
    Check {
        id: "registration-delay",
        description: "`yarn.nodemanager.registration.delay-ms`, which no Hadoop reads.",
        run: check_registration_delay,
    },
];

fn check_agent_config(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let error = context.files.config_error.as_ref().ok_or(SkipReason::NotApplicable)?;
    let fix = match error {
        config::ConfigError::Invalid { path, line, .. } => Fix::edit_file(path, line),
        config::ConfigError::Unreadable { path, .. } => {
            Fix::from_text(format!("make sure that {} exists and is readable", quote_shell_word(path.display())))
        }
    };
    findings.add_error(format!("{error}. The agent keeps its last good rules, but cannot start after a reboot"), fix);
    Ok(())
}

fn check_directory(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    if context.is_remote_client() {
        context.get_site()?;
    }
    let Err(error @ hadoop::Error::Unreadable { path, .. }) = &context.files.site else { return Ok(()) };
    let directory = &context.locations.hadoop_conf_dir;
    let (cause, fix) = if !error.is_not_found() && directory.is_dir() {
        (error.to_string(), format!("run as an account that can read {}", quote_shell_word(path.display())))
    } else {
        let candidates = [
            directory.join("etc/hadoop"),
            directory.join("conf"),
            directory.join(".."),
            DEFAULT_HADOOP_CONF_DIR.into(),
        ];
        let suggested_directory = candidates
            .into_iter()
            .chain(directory.parent().map(Into::into))
            .find(|candidate| candidate.join("yarn-site.xml").is_file());
        let suggested_directory = suggested_directory
            .and_then(|candidate| candidate.canonicalize().ok())
            .map_or("/directory/of/yarn-site.xml".to_owned(), |candidate| quote_shell_word(candidate.display()));
        let problem = if directory.is_dir() { "has no yarn-site.xml" } else { "is not a directory" };
        (
            format!("{} {problem}", directory.display()),
            format!("export HADOOP_CONF_DIR={suggested_directory} YARN_CONF_DIR={suggested_directory}"),
        )
    };
    let retry_advice = super::connection::format_retry_advice(&Default::default());
    findings
        .add_error(format!("{cause}, so a Hadoop client would dial 0.0.0.0:8032. {retry_advice}"), Fix::from_text(fix));
    Ok(())
}

fn check_syntax(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    for error in [
        context.files.site.as_ref().err(),
        context.files.queues.as_ref().err(),
        context.files.client_conf_error.as_ref(),
    ]
    .into_iter()
    .flatten()
    {
        if let hadoop::Error::Malformed { path, line, .. } = error {
            findings.add_error(error.to_string(), Fix::edit_file(path, line));
        }
    }
    if findings.0.is_empty() { context.get_site().map(drop) } else { Ok(()) }
}

fn check_directory_variables(_: &CheckContext, findings: &mut Findings) -> CheckResult {
    let load_cluster = |variable: &str| {
        let directory =
            PathBuf::from(env::var_os(variable).filter(|value| !value.is_empty()).ok_or(SkipReason::NotApplicable)?);
        let mut urls =
            YarnConfiguration::load(&directory).map_or_default(|yarn_config| yarn_config.get_resource_manager_urls());
        urls.sort();
        Ok((directory, urls))
    };
    let (yarn_directory, yarn_urls) = load_cluster("YARN_CONF_DIR")?;
    let (hadoop_directory, hadoop_urls) = load_cluster("HADOOP_CONF_DIR")?;
    if yarn_urls != hadoop_urls {
        let [yarn_description, hadoop_description] = [(&yarn_directory, &yarn_urls), (&hadoop_directory, &hadoop_urls)]
            .map(|(directory, urls)| match urls.as_slice() {
                [] => format!("{} (no ResourceManager)", directory.display()),
                urls => format!("{} ({})", directory.display(), text::join(urls, ", ")),
            });
        let message = format!(
            "YARN_CONF_DIR is {yarn_description} and HADOOP_CONF_DIR is {hadoop_description}, so tools disagree on the cluster"
        );
        let suggested_directory =
            quote_shell_word(if yarn_urls.is_empty() { hadoop_directory.display() } else { yarn_directory.display() });
        // YARN's configuration may intentionally be in a separate directory from HDFS's.
        let is_split = hadoop_urls.is_empty() && hadoop_directory.join("core-site.xml").exists();
        findings.add(
            Severity::error_if(!is_split),
            message,
            Fix::from_text(format!("export HADOOP_CONF_DIR={suggested_directory} YARN_CONF_DIR={suggested_directory}")),
        );
    }
    Ok(())
}

fn check_unbound_variables(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    /// The JVM, Hadoop's scripts and the defaults in its jars bind names that start with these.
    const EXTERNALLY_BOUND_PREFIXES: [&str; 10] =
        ["user.", "java.", "os.", "file.", "hadoop.", "yarn.", "fs.", "dfs.", "mapreduce.", "env."];
    let conf = context.get_local_conf()?;
    for (key, name) in conf.keys().filter_map(|key| Some((key, conf.find_unbound_variable(key)?))) {
        let is_critical =
            [keys::RM_HOSTNAME, keys::RM_ADDRESS, keys::RM_WEB_ADDRESS, keys::NM_HOSTNAME, keys::NM_ADDRESS]
                .iter()
                .any(|prefix| key.starts_with(prefix))
                || [keys::LABELS_ENABLED, keys::LABEL_MODE, keys::PROVIDER, keys::HA_IDS].contains(&key);
        if is_critical || !EXTERNALLY_BOUND_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            // The value is omitted, since it may be a password.
            let message = format!(
                "{key} in {} uses ${{{name}}}, which nothing defines",
                conf.get_source(key).unwrap_or_default()
            );
            let fix = match name.strip_prefix("env.") {
                Some(variable) => Fix::from_text(format!("export {}=VALUE", quote_shell_word(variable))),
                None => Fix::set_property(&name, "VALUE"),
            };
            findings.add(Severity::error_if(is_critical), message, fix);
        }
    }
    Ok(())
}

fn check_registration_delay(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    const KEY: &str = "yarn.nodemanager.registration.delay-ms";
    skip_unless(context.scope.application_id.is_none())?;
    let conf = context.get_local_conf()?;
    if conf.get(KEY).is_some() {
        let message =
            format!("{}, but no Hadoop version reads it: it does not delay registration", format_property(conf, KEY));
        findings.add_warning(
            message,
            Fix::from_text(format!("remove {KEY}; the gate is what holds a node until it is labelled")),
        );
    }
    Ok(())
}
