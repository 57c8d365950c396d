//! Which values are kept, which are conflicts, and which `--overwrite` replaces.

use super::*;
use crate::{hadoop::keys, queues::GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT};

const STRICT_SPLIT: &str = "fallback_after = 'never'";

fn build_yarn_site(key: &str, value: &str) -> String {
    build_classification("yarn-site", &[(key, value)])
}

fn merge_for_release(toml: &'static str, release: Option<&'static str>) -> MergeResult {
    MergeOptions { release, ..build_options(toml) }.merge("[]")
}

fn build_distributed_options() -> MergeOptions {
    MergeOptions { mode: Some(LabelMode::Distributed), ..MergeOptions::default() }
}

#[test]
fn a_conflicting_value_is_replaced_only_by_overwrite() {
    for (name, key, value) in [
        ("yarn-site", keys::LABELS_ENABLED, "false"),
        ("yarn-site", keys::LABEL_MODE, "delegated-centralized"),
        ("yarn-site", keys::SCHEDULER, "x.FairScheduler"),
        ("yarn-site", keys::PROVIDER_PATH, "/opt/label.sh"),
        ("yarn-site", keys::PROVIDER_TIMEOUT, "1000"),
        ("yarn-site", keys::EMR_APPLICATION_MASTER_LABEL, "ON_DEMAND"),
        ("spark-defaults", keys::SPARK_APPLICATION_MASTER_LABEL, "TASK"),
        ("flink-conf", "yarn.application.node-label", "TASK"),
        ("capacity-scheduler", GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, "half"),
        ("capacity-scheduler", GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, "nan"),
        ("capacity-scheduler", GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, "inf"),
    ] {
        let input = build_classification(name, &[(key, value)]);
        assert_contains(&merge_with_defaults(&input).unwrap_err(), &format!("{key} in {name} is {value:?}"));
        let merged = OVERWRITE.merge(&input).unwrap();
        assert_contains(&merged.warnings, &format!("Changed {key} in {name} from {value:?}"));
        assert_ne!(merged.get(key).as_deref(), Some(value));
    }
}

#[test]
fn an_equivalent_value_is_not_a_conflict() {
    assert!(merge_with_defaults(&build_yarn_site(keys::LABELS_ENABLED, " TRUE ")).is_ok());
}

#[test]
fn application_masters_may_fill_their_label_only_in_the_strict_split() {
    let get_share =
        |options: MergeOptions| options.merge("[]").unwrap().get(GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT).unwrap();
    assert_eq!(get_share(build_options(STRICT_SPLIT)), "1");
    assert_eq!(get_share(MergeOptions::default()), "0.5");
    assert_eq!(get_share(MergeOptions { executors: ExecutorPlacement::Any, ..build_options(STRICT_SPLIT) }), "0.5");
    assert_eq!(get_share(build_options("fallback_after = 'never'\npreset = 'masters-only'")), "0.5");
}

#[test]
fn an_existing_master_share_is_kept_with_a_warning_on_its_effect() {
    for key in ["maximum-am-resource-percent", "root.default.accessible-node-labels.CORE.maximum-am-resource-percent"] {
        for (share, effect) in
            [("0.1", Some("very few")), ("0.45", None), ("0.8", Some("over 20%")), ("1.0", Some("deadlock"))]
        {
            let merged = merge_with_defaults(&build_queue_classification(&[(key, share)])).unwrap();
            assert_eq!(merged.get_queue_property(key), share);
            assert_eq!(merged.warnings.contains("Kept"), effect.is_some(), "{}", merged.warnings);
            assert_contains(&merged.warnings, effect.unwrap_or_default());
            let overwritten = OVERWRITE.merge(&build_queue_classification(&[(key, share)])).unwrap();
            assert_eq!(overwritten.get_queue_property(key), if share == "1.0" { "0.5" } else { share });
        }
        assert!(
            !build_options(STRICT_SPLIT)
                .merge(&build_queue_classification(&[(key, "1")]))
                .unwrap()
                .warnings
                .contains("Kept")
        );
    }
}

#[test]
fn an_existing_fetch_interval_is_kept_unless_it_delays_a_label() {
    let get_interval = |input: &str| {
        build_distributed_options().merge(input).map(|merged| merged.get(keys::PROVIDER_INTERVAL).unwrap())
    };
    assert_eq!(get_interval("[]").unwrap(), "2000");
    for kept in ["1", "5000", "10000"] {
        assert_eq!(get_interval(&build_yarn_site(keys::PROVIDER_INTERVAL, kept)).unwrap(), kept);
    }
    for invalid in ["-1", "0", "10001", "soon"] {
        assert_contains(
            &get_interval(&build_yarn_site(keys::PROVIDER_INTERVAL, invalid)).unwrap_err(),
            keys::PROVIDER_INTERVAL,
        );
    }
}

#[test]
fn centralized_mode_keeps_long_intervals() {
    for key in [keys::PROVIDER_INTERVAL, keys::PROVIDER_RESYNC, keys::PROVIDER_TIMEOUT] {
        assert_eq!(merge_with_defaults(&build_yarn_site(key, "1200000")).unwrap().get(key).unwrap(), "1200000");
    }
}

/// `org.apache.hadoop.util.Shell` schedules its timeout task only `if (timeOutInterval > 0)`.
#[test]
fn the_provider_timeout_is_disabled() {
    let key = keys::PROVIDER_TIMEOUT;
    for options in [MergeOptions::default(), build_distributed_options()] {
        assert_eq!(options.merge("[]").unwrap().get(key).unwrap(), "0");
    }
    for disabled in ["0", "-1"] {
        let merged = OVERWRITE.merge(&build_yarn_site(key, disabled)).unwrap();
        assert_eq!(merged.get(key).unwrap(), disabled);
        assert!(!merged.warnings.contains(key), "{}", merged.warnings);
    }
    for invalid in ["129999", "never"] {
        assert_contains(&merge_with_defaults(&build_yarn_site(key, invalid)).unwrap_err(), key);
    }
}

#[test]
fn a_provider_timeout_above_gate_timeout_is_kept_unless_overwritten() {
    let key = keys::PROVIDER_TIMEOUT;
    for timeout in ["130000", "1200000"] {
        let input = build_yarn_site(key, timeout);
        let merged = merge_with_defaults(&input).unwrap();
        assert_eq!(merged.get(key).unwrap(), timeout);
        assert_contains(&merged.warnings, r#"--overwrite makes it "0""#);
        assert_eq!(OVERWRITE.merge(&input).unwrap().get(key).unwrap(), "0");

        let in_group = format!(r#"{{"Configurations": [], "InstanceGroups": [{{"Configurations": {input}}}]}}"#);
        assert_contains(&merge_with_defaults(&in_group).unwrap().warnings, &format!("override the cluster's: {key}"));
    }
}

#[test]
fn a_label_of_the_users_rules_may_take_the_executors() {
    let input = build_classification("spark-defaults", &[(keys::SPARK_EXECUTOR_LABEL, "GPU")]);
    assert_eq!(
        build_options("[[rule]]\nlabel = 'GPU'").merge(&input).unwrap().get(keys::SPARK_EXECUTOR_LABEL).unwrap(),
        "GPU"
    );
    assert_contains(&merge_with_defaults(&input).unwrap_err(), "no rule gives");
}

#[test]
fn an_existing_mode_is_kept() {
    let earlier = build_distributed_options().merge("[]").unwrap().json;
    assert_eq!(OVERWRITE.merge(&earlier).unwrap().json, earlier);
    assert_eq!(merge_with_defaults(&build_yarn_site(keys::LABEL_MODE, "distributed")).unwrap().json, earlier);
}

#[test]
fn a_change_of_mode_requires_overwrite() {
    let earlier = build_distributed_options().merge("[]").unwrap().json;
    let centralized = MergeOptions { mode: Some(LabelMode::Centralized), ..MergeOptions::default() };
    assert_contains(&centralized.merge(&earlier).unwrap_err(), "can stop its ResourceManager");
    let switched = MergeOptions { overwrite: true, ..centralized }.merge(&earlier).unwrap();
    assert_eq!(switched.json, merge_with_defaults("[]").unwrap().json);
    assert_contains(&switched.warnings, "new cluster only");
}

#[test]
fn a_launched_cluster_gets_a_warning_about_its_mode() {
    assert_contains(
        &merge_with_defaults(r#"{"Cluster": {"Id": "j-1", "Configurations": []}}"#).unwrap().warnings,
        "--mode distributed",
    );
}

#[test]
fn release_0_1_output_keeps_every_value() {
    for old in [include_str!("0.1-centralized.json"), include_str!("0.1-distributed.json")] {
        let merged = merge_with_defaults(old).unwrap();
        for entry in serde_json::from_str::<Vec<Value>>(old).unwrap() {
            for (key, value) in entry["Properties"].as_object().unwrap() {
                assert_eq!(merged.get(key).as_deref(), value.as_str());
            }
        }
    }
}

#[test]
fn earlier_output_follows_a_change_of_options() {
    let earlier = MergeOptions { confine_queues: true, ..build_options(STRICT_SPLIT) }.merge("[]").unwrap().json;
    let any = MergeOptions { executors: ExecutorPlacement::Any, ..MergeOptions::default() };
    assert_contains(&any.merge(&earlier).unwrap_err(), keys::SPARK_EXECUTOR_LABEL);
    let updated = MergeOptions { overwrite: true, ..any }.merge(&earlier).unwrap();
    assert_eq!(updated.json, any.merge("[]").unwrap().json);

    let market = MergeOptions { toml: "preset = 'market'", confine_queues: true, ..OVERWRITE }.merge(&earlier).unwrap();
    assert_eq!(market.get_queue_property("root.default.default-node-label-expression"), "SPOT");
    assert_eq!(market.get(keys::SPARK_APPLICATION_MASTER_LABEL).unwrap(), "ON_DEMAND");
}

#[test]
fn an_exclusive_label_that_emr_creates_is_rejected() {
    assert_contains(&merge_for_release("labels.CORE.exclusive = true", None).unwrap_err(), "--confine-queues");
    let exclusive = "preset = 'market'\nlabels.ON_DEMAND.exclusive = true";
    assert_contains(&merge_for_release(exclusive, Some("emr-7.14.0")).unwrap_err(), "EMR creates ON_DEMAND");
    assert_contains(&merge_for_release(exclusive, None).unwrap().warnings, "EMR 7 creates ON_DEMAND");
}

#[test]
fn labels_that_managed_scaling_ignores_are_rejected() {
    assert_contains(&merge_for_release("", Some("emr-6.15.0")).unwrap_err(), "masters-only");
    assert!(merge_for_release("preset = 'market'", Some("7.1")).is_err());
    assert_contains(&merge_for_release("[[rule]]\nlabel = 'GPU'", Some("emr-7.10.0")).unwrap_err(), "GPU");
}

#[test]
fn supported_managed_scaling_lists_its_caveats() {
    for (toml, release, has_executor_label) in [
        ("preset = 'masters-only'", "emr-5.36.0", false),
        ("", "emr-7.10.0", true),
        ("preset = 'market'", "emr-spark-8.0.0", true),
    ] {
        let warnings = merge_for_release(toml, Some(release)).unwrap().warnings;
        assert_contains(&warnings, "MaximumOnDemandCapacityUnits");
        assert_eq!(warnings.contains("--executors any"), has_executor_label, "{warnings}");
    }
}

#[test]
fn confine_queues_requires_an_executor_label() {
    let options = MergeOptions { confine_queues: true, ..build_options("preset = 'masters-only'") };
    assert_contains(&options.merge("[]").unwrap_err(), "needs a label for executors");
}

#[test]
fn the_requirements_state_whether_executors_fall_back() {
    assert_contains(&merge_with_defaults("[]").unwrap().warnings, "executors wait 5m and then fall back");
    assert_contains(
        &build_options(STRICT_SPLIT).merge("[]").unwrap().warnings,
        "The cluster needs a Spot worker (TASK)",
    );
}

#[test]
fn asynchronous_scheduling_is_disabled_where_the_fallback_is_on() {
    assert_eq!(merge_with_defaults("[]").unwrap().get(keys::ASYNC_SCHEDULING).as_deref(), Some("false"));
    assert_eq!(build_options(STRICT_SPLIT).merge("[]").unwrap().get(keys::ASYNC_SCHEDULING), None);
}

#[test]
fn enabled_asynchronous_scheduling_is_kept_with_a_warning() {
    let merged =
        merge_with_defaults(&build_classification("capacity-scheduler", &[(keys::ASYNC_SCHEDULING, "true")])).unwrap();
    assert_eq!(merged.get(keys::ASYNC_SCHEDULING).as_deref(), Some("true"));
    assert_contains(&merged.warnings, "the fallback is off");
}
