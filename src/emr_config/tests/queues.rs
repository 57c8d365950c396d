//! Which capacities are chosen. The scenario tests load them into real ResourceManagers.

use super::*;

const NESTED_QUEUES: &[(&str, &str)] = &[
    ("root.queues", "default, etl"),
    ("root.default.capacity", "30"),
    ("root.etl.capacity", "70"),
    ("root.etl.maximum-capacity", "80"),
    ("root.etl.queues", "a,b"),
    ("root.etl.a.capacity", "33.3"),
    ("root.etl.b.capacity", "66.7"),
];
const DEFAULT_ON_TASK: &str = "root.default.accessible-node-labels.TASK.capacity";
const ETL_ON_TASK: &str = "root.etl.accessible-node-labels.TASK.capacity";

fn build_nested_queues(overrides: &[(&str, &str)]) -> String {
    build_queue_classification(&[NESTED_QUEUES, overrides].concat())
}

#[test]
fn each_queue_gets_its_default_capacity_on_every_label() {
    let merged = merge_with_defaults(&build_nested_queues(&[])).unwrap();
    for label in ["CORE", "TASK"] {
        for (queue, expected) in [("root", "100"), ("root.default", "30"), ("root.etl", "70"), ("root.etl.b", "66.7")] {
            assert_eq!(merged.get_label_capacity(queue, label), expected);
        }
        assert_eq!(
            merged.get_queue_property(&format!("root.etl.accessible-node-labels.{label}.maximum-capacity")),
            "80"
        );
    }
    assert_contains(&merged.warnings, "same capacity on CORE and TASK");
}

#[test]
fn explicit_zero_capacity_is_kept_with_a_warning() {
    let merged = merge_with_defaults(&build_nested_queues(&[(DEFAULT_ON_TASK, "100"), (ETL_ON_TASK, "0")])).unwrap();
    assert_eq!(merged.get_label_capacity("root.etl.a", "TASK"), "0");
    assert_contains(&merged.warnings, "work in root.etl that asks for TASK waits");
}

#[test]
fn capacity_that_starves_a_sibling_is_a_conflict() {
    let error = merge_with_defaults(&build_nested_queues(&[(DEFAULT_ON_TASK, "100")])).unwrap_err();
    assert_contains(&error, "nothing of TASK is left for root.etl");
}

#[test]
fn siblings_divide_what_an_existing_capacity_leaves() {
    let merged = merge_with_defaults(&build_nested_queues(&[(DEFAULT_ON_TASK, "10")])).unwrap();
    assert_eq!(merged.get_label_capacity("root.etl", "TASK"), "90");
    assert_contains(&merged.warnings, "Gave root.etl 90 of TASK");
}

#[test]
fn queue_with_capacity_only_on_a_custom_label_gets_an_equal_share() {
    let merged = merge_with_defaults(&build_queue_classification(&[
        ("root.queues", "default,b,ml"),
        ("root.default.capacity", "75"),
        ("root.b.capacity", "25"),
        ("root.ml.capacity", "0"),
        ("root.ml.maximum-capacity", "0"),
        ("root.ml.accessible-node-labels", "big"),
        ("root.ml.accessible-node-labels.big.capacity", "100"),
    ]))
    .unwrap();
    assert_eq!(merged.get_queue_property("root.ml.accessible-node-labels"), "big,CORE,TASK");
    assert_eq!(
        ["root.default", "root.b", "root.ml"].map(|queue| merged.get_label_capacity(queue, "CORE")),
        ["50", "16.667", "33.333"]
    );
    assert_eq!(merged.get_queue_property("root.ml.accessible-node-labels.CORE.maximum-capacity"), "");
    assert_contains(&merged.warnings, "Added CORE and TASK to the labels of root.ml");
}

#[test]
fn rule_label_stays_with_the_queues_that_list_it() {
    let input = build_nested_queues(&[
        ("root.default.accessible-node-labels", "CORE,TASK"),
        ("root.etl.accessible-node-labels", "GPU"),
    ]);
    let merged = build_options("[[rule]]\nlabel = 'GPU'").merge(&input).unwrap();
    assert_eq!(merged.get_queue_property("root.default.accessible-node-labels"), "CORE,TASK");
    assert_eq!(["root.default", "root.etl"].map(|queue| merged.get_label_capacity(queue, "GPU")), ["0", "100"]);
}

#[test]
fn absolute_resources_are_copied_or_scaled_to_fit_the_parent() {
    let merged = merge_with_defaults(&build_queue_classification(&[
        ("root.default.capacity", "[memory=8Gi,vcores=8]"),
        ("root.default.accessible-node-labels.CORE.capacity", "[memory=4096,vcores=8]"),
        ("root.default.queues", "a,b"),
        ("root.default.a.capacity", "[memory=6Gi,vcores=6]"),
        ("root.default.b.capacity", "[memory=2048,vcores=2]"),
    ]))
    .unwrap();
    assert_eq!(merged.get_label_capacity("root.default.a", "TASK"), "[memory=6Gi,vcores=6]");
    assert_eq!(merged.get_label_capacity("root.default.a", "CORE"), "[memory=3072,vcores=6]");
}

#[test]
fn leaf_queue_template_gets_capacity_on_labels() {
    let merged =
        merge_with_defaults(&build_queue_classification(&[("root.default.leaf-queue-template.capacity", "10")]))
            .unwrap();
    assert_eq!(merged.get_label_capacity("root.default.leaf-queue-template", "CORE"), "10");
}

const FLEXIBLE_PARENT: &[(&str, &str)] = &[
    ("root.default.auto-queue-creation-v2.enabled", "true"),
    ("root.*.auto-queue-creation-v2.template.capacity", "3w"),
];

#[test]
fn flexible_template_gets_the_wildcard_capacity_on_labels() {
    let merged = merge_with_defaults(&build_queue_classification(FLEXIBLE_PARENT)).unwrap();
    assert_eq!(merged.get_label_capacity("root.default.auto-queue-creation-v2.template", "TASK"), "3w");
}

#[test]
fn flexible_template_limits_application_masters() {
    let merged = merge_with_defaults(&build_queue_classification(FLEXIBLE_PARENT)).unwrap();
    assert_eq!(
        merged.get_queue_property("root.default.auto-queue-creation-v2.leaf-template.maximum-am-resource-percent"),
        "0.5"
    );
}

#[test]
fn overwrite_updates_earlier_output_after_the_queues_change() {
    let options = build_options("[[rule]]\nlabel = 'GPU'");
    let earlier = options.merge(&build_nested_queues(&[])).unwrap();
    for change in [
        &[("root.queues", "default,etl,new"), ("root.default.capacity", "20"), ("root.new.capacity", "10")][..],
        &[("root.etl.queues", "a"), ("root.etl.a.capacity", "100")],
        &[("root.etl.a.capacity", "1w"), ("root.etl.b.capacity", "2w")],
    ] {
        let edited = earlier.with_queue_properties(change);
        assert_contains(&options.merge(&edited).unwrap_err(), "accessible-node-labels.CORE.capacity");
        let updated = MergeOptions { overwrite: true, ..options }.merge(&edited).unwrap();
        for (queue, expected) in change.iter().filter_map(|(key, value)| Some((key.strip_suffix(".capacity")?, value)))
        {
            assert_eq!(["CORE", "TASK", "GPU"].map(|label| updated.get_label_capacity(queue, label)), [*expected; 3]);
        }
    }
}

/// The default labels of `default`, `etl`, `etl.a` and `etl.b` after `--confine-queues`, and the warnings.
fn confine_nested_queues(overrides: &[(&str, &str)]) -> ([String; 4], String) {
    let merged = MergeOptions { confine_queues: true, ..MergeOptions::default() }
        .merge(&build_nested_queues(overrides))
        .unwrap();
    let get_default_label = |queue| merged.get_queue_property(&format!("root.{queue}.default-node-label-expression"));
    (["default", "etl", "etl.a", "etl.b"].map(get_default_label), merged.warnings)
}

#[test]
fn confining_sets_the_default_label_of_leaves_without_a_custom_one() {
    let (default_labels, warnings) = confine_nested_queues(&[("root.etl.b.default-node-label-expression", "big")]);
    assert_eq!(default_labels, ["TASK", "", "TASK", "big"]);
    assert_contains(&warnings, "might send a Tez or Flink driver to Spot");
}

/// In Hadoop's `QueueNodeLabelsSettings`, a queue that lacks one of its parent's labels does not inherit the default.
#[test]
fn confining_includes_a_leaf_whose_label_list_stops_inheritance() {
    let (default_labels, _) = confine_nested_queues(&[
        ("root.etl.default-node-label-expression", "big"),
        ("root.etl.a.accessible-node-labels", "CORE,TASK"),
    ]);
    assert_eq!(default_labels, ["TASK", "big", "TASK", ""]);
}

#[test]
fn queues_that_hadoop_cannot_load_are_rejected() {
    for (settings, expected) in [
        (&[("root.queues", "default,b"), ("root.b.capacity", "50")][..], "must add up to 100"),
        (&[("root.default.accessible-node-labels.TASK.maximum-capacity", "20")], "below that queue's capacity"),
        (
            &[("root.queues", "default,b"), ("root.b.queues", "c"), ("root.b.c.capacity", "100")],
            "or to 0 if root.b has 0",
        ),
        (&[("root.default.capacity", "100%")], "not a number"),
    ] {
        assert_contains(&merge_with_defaults(&build_queue_classification(settings)).unwrap_err(), expected);
    }
}

/// Hadoop's `CapacitySchedulerConfiguration` accepts percentages from 0 to 100, and weights from 0 to 10000.
#[test]
fn capacities_out_of_range_are_rejected() {
    for (settings, expected) in [
        (&[("root.default.capacity", "150"), ("root.etl.capacity", "-50")][..], r#"default.capacity is "150""#),
        (&[("root.etl.a.capacity", "20000w"), ("root.etl.b.capacity", "1w")], r#"a.capacity is "20000w""#),
        (&[("root.etl.a.capacity", "-5w"), ("root.etl.b.capacity", "1w")], r#"a.capacity is "-5w""#),
        (&[(DEFAULT_ON_TASK, "150"), (ETL_ON_TASK, "-50")], "must be from 0 to 100"),
        (&[("root.etl.accessible-node-labels.TASK.maximum-capacity", "120")], "must be from 0 to 100"),
    ] {
        assert_contains(&merge_with_defaults(&build_nested_queues(settings)).unwrap_err(), expected);
    }
}

#[test]
fn overwrite_replaces_label_capacities_out_of_range() {
    let merged = OVERWRITE.merge(&build_nested_queues(&[(DEFAULT_ON_TASK, "150"), (ETL_ON_TASK, "-50")])).unwrap();
    assert_eq!(["root.default", "root.etl"].map(|queue| merged.get_label_capacity(queue, "TASK")), ["30", "70"]);
}

#[test]
fn a_maximum_from_a_variable_of_another_file_is_accepted() {
    let merged = merge_with_defaults(&build_nested_queues(&[("root.etl.maximum-capacity", "${max}")])).unwrap();
    assert_eq!(merged.get_queue_property("root.etl.maximum-capacity"), "${max}");
}

/// Hadoop's `AbstractCSQueue` reads a maximum of `Resources.none()` as no maximum.
#[test]
fn a_maximum_of_zero_resources_is_no_limit() {
    let settings =
        [("root.default.capacity", "[memory=4096,vcores=4]"), ("root.default.maximum-capacity", "[memory=0,vcores=0]")];
    let merged = merge_with_defaults(&build_queue_classification(&settings)).unwrap();
    assert_eq!(merged.get_label_capacity("root.default", "TASK"), "[memory=4096,vcores=4]");
}
