//! The flags that every command takes.

use std::{env, path::PathBuf};

use reqwest::Url;

use super::UsageError;
use crate::{
    aws,
    config::{DEFAULT_HADOOP_CONF_DIR, Locations},
    hadoop::{Endpoint, keys},
};

const DEFAULT_EMR_INFO_DIR: &str = "/mnt/var/lib/info";
const DEFAULT_STATE_DIR: &str = "/run/emr-labeler";
/// The routes under `/cluster` in Hadoop's `RMWebApp`.
const CLUSTER_ROUTES: [&str; 12] = [
    "app",
    "appattempt",
    "apps",
    "cluster",
    "container",
    "errors-and-warnings",
    "failure",
    "logaggregationstatus",
    "nodelabels",
    "nodes",
    "queue",
    "scheduler",
];

/// The environment is read here and not by clap, so that an empty variable counts as unset.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// The configuration file [env: EMR_LABELER_CONFIG] [default: /etc/emr-labeler/config.toml, if present]
    #[arg(long = "config", global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Hadoop's configuration directory [env: YARN_CONF_DIR, HADOOP_CONF_DIR] [default: /etc/hadoop/conf]
    #[arg(long = "hadoop-conf-dir", global = true, value_name = "DIR")]
    hadoop_conf_dir: Option<PathBuf>,
    /// A ResourceManager's web address; repeat it for HA [env: EMR_LABELER_RM] [default: from Hadoop or EMR]
    #[arg(long = "rm", global = true, value_name = "URL")]
    resource_managers: Vec<String>,
    /// EMR's info directory [env: EMR_LABELER_EMR_INFO_DIR] [default: /mnt/var/lib/info]
    #[arg(long = "emr-info-dir", global = true, value_name = "DIR")]
    emr_info_dir: Option<PathBuf>,
    /// The agent's state directory [env: EMR_LABELER_STATE_DIR] [default: /run/emr-labeler]
    #[arg(long = "state-dir", global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl GlobalArgs {
    pub fn into_locations(self) -> Result<Locations, UsageError> {
        let url_lists = match self.resource_managers.is_empty() {
            true => env::var("EMR_LABELER_RM").into_iter().collect(),
            false => self.resource_managers,
        };
        let urls = url_lists.iter().flat_map(|list| list.split([',', ' '])).filter(|text| !text.is_empty());
        Ok(Locations {
            is_config_from_flag: self.config.is_some(),
            config_file: select_path(self.config, &["EMR_LABELER_CONFIG"]),
            hadoop_conf_dir: select_path(self.hadoop_conf_dir, &["YARN_CONF_DIR", "HADOOP_CONF_DIR"])
                .unwrap_or_else(|| DEFAULT_HADOOP_CONF_DIR.into()),
            resource_manager_urls: urls.map(parse_resource_manager_url).collect::<Result<_, _>>()?,
            emr_info_dir: select_path(self.emr_info_dir, &["EMR_LABELER_EMR_INFO_DIR"])
                .unwrap_or_else(|| DEFAULT_EMR_INFO_DIR.into()),
            state_dir: select_path(self.state_dir, &["EMR_LABELER_STATE_DIR"])
                .unwrap_or_else(|| DEFAULT_STATE_DIR.into()),
            metadata_endpoint: aws::read_metadata_endpoint(),
        })
    }
}

fn select_path(flag: Option<PathBuf>, variables: &[&str]) -> Option<PathBuf> {
    flag.or_else(|| variables.iter().filter_map(env::var_os).find(|value| !value.is_empty()).map(PathBuf::from))
}

/// Also accepts a bare host, and the URL of any page of the ResourceManager's web UI.
fn parse_resource_manager_url(text: &str) -> Result<Url, UsageError> {
    if text.contains('@') {
        return Err(UsageError("--rm takes no user or password".to_owned()));
    }
    let url = if text.contains("://") {
        Url::parse(text).ok()
    } else {
        let (authority, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let root = Endpoint::parse(authority, keys::DEFAULT_RM_WEB_PORT).and_then(|endpoint| endpoint.to_url(false));
        root.and_then(|root| root.join(&format!(".{path}")).ok())
    };
    let mut url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| UsageError(format!("--rm {text:?} is not an address such as http://primary:8088")))?;
    let segments: Vec<&str> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    if let Some(page_index) = (0..segments.len()).find(|&index| is_resource_manager_page(&segments[index..])) {
        url.set_path(&segments[..page_index].join("/"));
    }
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

/// Whether the path is one that a ResourceManager serves, as opposed to a gateway's prefix that resembles one.
fn is_resource_manager_page(segments: &[&str]) -> bool {
    match segments {
        ["cluster"] | ["ui2"] | ["ui2", "index.html"] | ["ws", "v1"] | ["ws", "v1", "cluster", ..] => true,
        ["cluster", route, ..] => CLUSTER_ROUTES.contains(route),
        ["proxy", application, ..] => application.starts_with("application_"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_address_is_normalized() {
        for input in
            ["rm", "rm:8088", "http://rm:8088", "http://rm:8088/cluster/apps?x=1", "http://rm:8088/ws/v1/cluster"]
        {
            assert_eq!(parse_resource_manager_url(input).unwrap().as_str(), "http://rm:8088/");
        }
    }

    #[test]
    fn a_scheme_other_than_http_is_rejected() {
        assert!(parse_resource_manager_url("ftp://rm").is_err());
    }

    #[test]
    fn the_error_for_a_url_with_a_password_omits_the_password() {
        assert!(!parse_resource_manager_url("http://me:secret@rm").unwrap_err().0.contains("secret"));
    }

    #[test]
    fn only_the_page_after_a_gateway_prefix_is_removed() {
        for prefix in ["/clusters/prod/yarn", "/cluster/prod/yarn", "/cluster-1", "/ui2-prod", "/ws/v10", "/proxy/yarn"]
        {
            for page in [
                "",
                "/cluster",
                "/cluster/",
                "/cluster/cluster",
                "/cluster/apps/RUNNING",
                "/cluster/app/application_1700000000000_0001",
                "/cluster/scheduler?openQueues=default",
                "/proxy/application_1700000000000_0001/jobs/",
                "/ui2/#/cluster-overview",
                "/ws/v1/cluster/info",
            ] {
                let expected = format!("https://gw{prefix}");
                assert_eq!(
                    parse_resource_manager_url(&format!("{expected}{page}")).unwrap().as_str(),
                    expected,
                    "{page}"
                );
                let without_scheme = parse_resource_manager_url(&format!("gw:81{prefix}{page}")).unwrap();
                assert_eq!(without_scheme.as_str(), format!("http://gw:81{prefix}"), "{page}");
            }
        }
    }
}
