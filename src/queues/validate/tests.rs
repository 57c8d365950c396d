//! Rules that need no ResourceManager to check. The scenario tests compare all rules with real ones.

use std::assert_matches;

use super::*;
use crate::queues::tests::parse_config;

/// The causes for which every Hadoop version rejects `root.a` with the children `b` and `c` and with `settings`.
fn list_fatal_causes(settings: &[(&str, &str)]) -> Vec<String> {
    let config = parse_config(&[&[("root.queues", "a"), ("root.a.queues", "b,c")], settings].concat());
    let errors = config.validate_capacities().into_iter().filter(|error| error.versions == HadoopVersions::ALL);
    errors.map(|error| error.cause).collect()
}

/// `ParentQueue.setChildQueues` rejects children whose minimum resources exceed the parent's.
#[test]
fn memory_sum_of_children_respects_units() {
    let validate = |child_capacity| {
        list_fatal_causes(&[
            ("root.a.capacity", "[memory=4Gi,vcores=4]"),
            ("root.a.b.capacity", "[memory=2048,vcores=1]"),
            ("root.a.c.capacity", child_capacity),
        ])
    };
    assert_eq!(validate("[memory=3Gi,vcores=1]"), ["root.a has 4096 MB, and its children 5120 MB together"]);
    assert_eq!(validate("[memory=2Gi,vcores=1]"), [""; 0]);
}

/// `AbstractCSQueue.updateConfigurableResourceLimits` rejects a minimum above the maximum.
#[test]
fn absolute_maximum_respects_units() {
    let causes = list_fatal_causes(&[
        ("root.a.capacity", "[memory=4Gi,vcores=4]"),
        ("root.a.maximum-capacity", "[memory=4G,vcores=4]"),
        ("root.a.b.capacity", "[memory=1Gi,vcores=1]"),
        ("root.a.c.capacity", "[memory=1Gi,vcores=1]"),
    ]);
    assert_matches!(&causes[..], [cause] if cause.ends_with("which is below its capacity"));
}

/// `CapacitySchedulerConfiguration.throwExceptionForUnexpectedWeight`.
#[test]
fn negative_weight_is_rejected() {
    let causes =
        list_fatal_causes(&[("root.a.capacity", "1w"), ("root.a.b.capacity", "-5w"), ("root.a.c.capacity", "1w")]);
    assert_matches!(&causes[..], [cause] if cause.ends_with("is \"-5w\", and must be 0w at least"));
}

#[test]
fn many_queue_mappings_give_one_error_for_each_kind() {
    let list_rules =
        |queue: &str| (0..5000).map(|index| format!("u:user{index}:{queue}")).collect::<Vec<_>>().join(",");
    let rules = ["default", "nowhere", "root.default"].map(list_rules);
    let settings = [("root.queues", "default"), ("root.default.capacity", "100"), ("queue-mappings", &rules.join(","))];
    let errors = parse_config(&settings).validate_settings();
    let [missing_queue, by_path] = &errors[..] else { panic!("expected 2 errors, got {}", errors.len()) };
    assert!(missing_queue.cause.ends_with("\"u:user0:nowhere\", which names no leaf queue, and 4999 more like it"));
    let remaining_rules = format!("{},{}", rules[0], rules[2]);
    assert_eq!(missing_queue.remediation, Remediation::set("yarn.scheduler.capacity.queue-mappings", remaining_rules));
    assert!(by_path.versions.contains((2, 10)) && !by_path.versions.contains((3, 4)));
}

#[test]
fn invalid_sum_among_many_queues_names_the_rejecting_versions() {
    let names: Vec<String> = (0..10_000).map(|index| format!("q{index}")).collect();
    for (last_capacity, expected) in [("1", HadoopVersions::ALL), ("1w", HadoopVersions::BEFORE_3_4)] {
        let format_key = |name| format!("root.{name}.accessible-node-labels.A.capacity");
        let mut settings: Vec<_> = names.iter().map(|name| (format_key(name), "1".to_owned())).collect();
        settings.push((format_key(&names[9999]), last_capacity.to_owned()));
        settings.push(("root.queues".to_owned(), names.join(",")));
        assert_eq!(parse_config(&settings).validate_consistency().next().unwrap().versions, expected);
    }
}

/// Quadratic validation would take minutes.
#[test]
fn wide_tree_with_a_label_for_each_queue_is_valid() {
    let names: Vec<String> = (0..5000).map(|index| format!("q{index}")).collect();
    let mut settings = vec![("root.queues".to_owned(), names.join(","))];
    for name in &names {
        let mut set = |key: String, value: &str| settings.push((format!("root.{name}.{key}"), value.to_owned()));
        set("capacity".to_owned(), "0.02");
        set("queues".to_owned(), &format!("{name}leaf"));
        set("user-settings.bob.weight".to_owned(), "1");
        set(format!("accessible-node-labels.{name}.capacity"), "100");
        set(format!("{name}leaf.capacity"), "100");
        set(format!("{name}leaf.accessible-node-labels.{name}.capacity"), "100");
    }
    let config = parse_config(&settings);
    assert_matches!(config.validate_consistency().chain(config.validate_settings()).next(), None);
}

#[test]
fn unlisted_version_counts_as_the_next_release_line() {
    assert!(HadoopVersions::ONLY_3_2.contains((3, 1)));
    assert!(HadoopVersions::FROM_3_4.contains((3, 5)));
}
