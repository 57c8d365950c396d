//! Checks that a client can find an active ResourceManager, and computes how long it would retry.

use std::time::Duration;

use super::{Check, CheckResult, skip_unless};
use crate::{
    doctor::{CheckContext, Findings, Severity, context::format_property, fix::Fix},
    hadoop::{Configuration, keys},
    yarn,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "rm-address",
        description: "No ResourceManager address, so that clients would dial 0.0.0.0:8032.",
        run: check_address,
    },
    Check { id: "ha-settings", description: "Incomplete high availability settings.", run: check_high_availability },
    Check {
        id: "rm-connection",
        description: "A ResourceManager that does not resolve, refuses connections, hangs or denies access, or none that is active.",
        run: check_connection,
    },
];

const MAX_WAIT_KEY: &str = "yarn.resourcemanager.connect.max-wait.ms";
const RETRY_INTERVAL_KEY: &str = "yarn.resourcemanager.connect.retry-interval.ms";
const MAX_RETRIES_KEY: &str = "ipc.client.connect.max.retries";

/// Describes a client's total retry time. The RPC layer has a retry loop nested in each YARN-level attempt.
pub fn format_retry_advice(conf: &Configuration) -> String {
    let get_number = |key, default| conf.get_number(key).unwrap_or(default);
    let (max_wait_ms, retry_interval_ms) =
        (get_number(MAX_WAIT_KEY, 900_000.0), get_number(RETRY_INTERVAL_KEY, 30_000.0).max(1.0));
    let retry_count = (max_wait_ms / retry_interval_ms).floor();
    let total_ms = match conf.is_true(keys::HA_ENABLED) {
        true => {
            get_number("yarn.client.failover-max-attempts", retry_count)
                * get_number("yarn.client.failover-sleep-max-ms", retry_interval_ms)
        }
        false => {
            (retry_count + 1.0)
                * get_number(MAX_RETRIES_KEY, 10.0)
                * get_number("ipc.client.connect.retry.interval", 1000.0)
                + retry_count * retry_interval_ms
        }
    };
    let duration = match Duration::try_from_secs_f64(total_ms / 1000.0).map(|duration| duration.as_secs()) {
        Ok(seconds @ ..120) if max_wait_ms >= 0.0 => format!("for about {seconds} s"),
        Ok(seconds) if max_wait_ms >= 0.0 => format!("for about {} minutes", (seconds + 30) / 60),
        _ => "for ever".to_owned(),
    };
    format!(
        "The client would retry {duration}; to fail fast, set {MAX_WAIT_KEY}=10000, {RETRY_INTERVAL_KEY}=2000 and {MAX_RETRIES_KEY}=1"
    )
}

fn check_address(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let yarn_config = context.get_site()?;
    skip_unless(!yarn_config.properties.is_true(keys::HA_ENABLED))?;
    if yarn_config.get_endpoint(keys::RM_ADDRESS, 8032).is_some_and(|endpoint| !endpoint.is_wildcard()) {
        return Ok(());
    }
    let conf = &yarn_config.properties;
    let key = if conf.get_source(keys::RM_ADDRESS).is_some() { keys::RM_ADDRESS } else { keys::RM_HOSTNAME };
    let effective_address = conf.get(keys::RM_ADDRESS).unwrap_or_default();
    let known_host = context
        .locations
        .resource_manager_urls
        .iter()
        .cloned()
        .chain(yarn_config.get_resource_manager_urls())
        .find_map(|url| Some(url.host_str()?.to_owned()));
    let host =
        known_host.or(context.files.emr.master_host.clone()).unwrap_or_else(|| "RESOURCE-MANAGER-HOST".to_owned());
    let fix = match key {
        _ if conf.get_list(keys::HA_IDS).len() > 1 => Fix::set_property(keys::HA_ENABLED, true),
        keys::RM_ADDRESS => Fix::set_property(key, format!("{host}:8032")),
        _ => Fix::set_property(key, host),
    };
    findings.add_error(
        format!(
            "{}, so a Hadoop client would dial {effective_address}. {}",
            format_property(conf, key),
            format_retry_advice(conf)
        ),
        fix,
    );
    Ok(())
}

fn check_high_availability(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let conf = context.get_local_conf()?;
    skip_unless(conf.is_true(keys::HA_ENABLED))?;
    let ids = conf.get_list(keys::HA_IDS);
    if ids.len() < 2 {
        findings.add_error(
            format!("HA is on and needs two ids or more, but {}", format_property(conf, keys::HA_IDS)),
            Fix::set_property(keys::HA_IDS, "rm1,rm2"),
        );
    }
    for id in ids {
        let [hostname, address] = [keys::RM_HOSTNAME, keys::RM_ADDRESS].map(|key| format!("{key}.{id}"));
        if conf.get(&hostname).or(conf.get(&address)).is_none() {
            findings.add_error(
                format!("{} lists {id}, but neither {hostname} nor {address} is set", keys::HA_IDS),
                Fix::set_property(hostname, "HOST"),
            );
        }
    }
    // Only warnings, since a client's copy of the configuration needs neither key.
    if conf
        .get("yarn.resourcemanager.ha.automatic-failover.enabled")
        .is_none_or(|value| value.eq_ignore_ascii_case("true"))
    {
        let election_settings = [
            (&["hadoop.zk.address", "yarn.resourcemanager.zk-address"][..], "ZOOKEEPER-HOST:2181"),
            (&["yarn.resourcemanager.cluster-id"], "yarn"),
        ];
        for (key_aliases, example_value) in
            election_settings.iter().filter(|(key_aliases, _)| key_aliases.iter().all(|name| conf.get(name).is_none()))
        {
            let message = format!(
                "{} is not set, and a ResourceManager with automatic failover does not start without it",
                key_aliases[0]
            );
            findings.add_warning(message, Fix::set_property(key_aliases[0], example_value));
        }
    }
    Ok(())
}

fn check_connection(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    if let Some(Err(error)) = &context.live_cluster {
        let retry_advice = format_retry_advice(context.get_local_conf().unwrap_or(&Configuration::default()));
        let message = if error.is_outage() {
            format!("{error}. A Hadoop client reports no error meanwhile. {retry_advice}")
        } else {
            error.to_string()
        };
        findings.add_error(message, Fix::from_text(error.get_fix()));
        return Ok(());
    }
    let mut errors = context.get_snapshot()?.iter_errors();
    // An inaccessible REST API blocks no job. The checks that need it are listed as not run.
    if let Some(error) = errors.find(|error| !matches!(error, yarn::Error::RestUnavailable(_))) {
        let is_unreachable = matches!(error, yarn::Error::Unreachable { .. });
        let message = format!("the ResourceManager is active, but a request to it failed: {error}");
        findings.add(Severity::error_if(is_unreachable), message, Fix::from_text("see the ResourceManager's log"));
    }
    Ok(())
}
