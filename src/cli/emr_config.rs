//! `emr-config`: the classifications for `aws emr create-cluster`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{
    UsageError,
    render::{json::print_json, output},
};
use crate::{
    config::{Config, Locations},
    emr_config::{
        ClusterDefinition, EmrRelease, ExecutorPlacement, LabelPlan, MergeError,
        scaling_policy::{build_scaling_policy, list_published_labels},
    },
    policy::{Label, LabelMode},
    util::text,
};

#[derive(clap::Args)]
pub struct EmrConfigArgs {
    /// Who tells the ResourceManager a node's label [default: the merged file's, else centralized, or
    /// distributed if the label store is not local]
    #[arg(long = "mode", value_enum)]
    mode: Option<LabelMode>,
    /// Merge into your own classifications or cluster definition, in JSON; - is standard input
    #[arg(long = "merge", value_name = "FILE")]
    merge: Option<PathBuf>,
    /// Replace the merged file's values that conflict, and list each change
    #[arg(long = "overwrite", requires = "merge")]
    overwrite: bool,
    /// The cluster's EMR applications, in addition to the merged file's; Flink adds flink-conf
    #[arg(long = "applications", value_name = "NAME,...", value_delimiter = ',', value_parser = parse_application_name)]
    applications: Vec<String>,
    /// Where executors may run
    #[arg(long = "executors", value_enum, default_value_t)]
    executors: ExecutorPlacement,
    /// Make the executors' label each leaf queue's default, which keeps Tez's tasks off the drivers' nodes
    #[arg(long = "confine-queues")]
    confine_queues: bool,
    /// Have NodeManagers measure each container, for `apps --measure`
    #[arg(long = "measure")]
    measure: bool,
    /// Check that managed scaling works with the labels on this EMR release, such as emr-7.2.0
    #[arg(long = "managed-scaling", value_name = "RELEASE")]
    managed_scaling: Option<EmrRelease>,
    /// Print only an automatic scaling policy, for the instance group whose nodes have this label
    #[arg(long = "scaling-policy", value_name = "LABEL")]
    #[arg(conflicts_with_all = ["mode", "merge", "applications", "executors", "confine_queues", "measure", "managed_scaling"])]
    scaling_policy: Option<Label>,
}

/// Rejects the AWS CLI's `Name=Flink` and space-separated lists, in which Flink would go undetected.
fn parse_application_name(text: &str) -> Result<String, UsageError> {
    let name = text.trim();
    let is_valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| UsageError("expected comma-separated names, such as Spark,Flink".to_owned()))
}

pub fn run(args: &EmrConfigArgs, locations: &Locations) -> Result<bool> {
    let config = Config::load(locations.config_file.as_deref())?;
    config.policy.list_warnings().for_each(|warning| output::print_diagnostic(&warning));
    if let Some(label) = &args.scaling_policy {
        return print_scaling_policy(label, &config);
    }
    let definition = args
        .merge
        .as_deref()
        .map(ClusterDefinition::read)
        .transpose()
        .map_err(|error| UsageError(error.to_string()))?;
    let plan = LabelPlan {
        policy: &config.policy,
        gate_timeout: config.gate_timeout,
        mode: args.mode,
        executors: args.executors,
        applications: &args.applications,
        managed_scaling: args.managed_scaling.as_ref(),
        confine_queues: args.confine_queues,
        measure: args.measure,
        overwrite: args.overwrite,
    };
    let merged = plan.merge_into(definition.unwrap_or_default()).map_err(report_merge_error)?;
    print_json(&merged.document)?;
    merged.warnings.iter().chain(&plan.list_requirements()).for_each(|line| output::print_diagnostic(line));
    Ok(true)
}

fn print_scaling_policy(label: &Label, config: &Config) -> Result<bool> {
    if !list_published_labels(&config.policy).any(|published| published == *label) {
        let labels = text::join(list_published_labels(&config.policy), ", ");
        bail!(UsageError(format!("the configuration has no label {label}: choose from {labels}, or pass --config")));
    }
    print_json(&build_scaling_policy(label, &config.policy))?;
    if !config.is_cloudwatch_enabled {
        output::print_diagnostic("The policy acts only if the cluster's config.toml has cloudwatch = true.");
    }
    Ok(true)
}

fn report_merge_error(error: MergeError) -> UsageError {
    match error {
        MergeError::Conflicts(conflicts) => {
            conflicts.iter().for_each(|conflict| output::print_diagnostic(&format!("conflict: {conflict}")));
            let count = text::format_count(conflicts.len(), "conflict");
            UsageError(format!("{count} with the merged file: change it or the options, or give --overwrite"))
        }
        _ => UsageError(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    fn parse_applications(value: &str) -> Result<Vec<String>, clap::Error> {
        let command = EmrConfigArgs::augment_args(Command::new("emr-config"));
        let matches = command.try_get_matches_from(["emr-config", "--applications", value])?;
        Ok(EmrConfigArgs::from_arg_matches(&matches)?.applications)
    }

    #[test]
    fn applications_are_comma_separated_names() {
        assert_eq!(parse_applications("Spark, flink").unwrap(), ["Spark", "flink"]);
    }

    #[test]
    fn other_list_syntaxes_are_rejected() {
        for invalid in ["Name=Flink", "Spark Flink", ""] {
            assert!(parse_applications(invalid).unwrap_err().to_string().contains("such as Spark,Flink"));
        }
    }
}
