//! Parsing and inheritance. Each test names the Hadoop source that its expected values come from.

use super::*;
use crate::{hadoop::Configuration, policy::Label};

/// The keys in `settings` omit `yarn.scheduler.capacity.`.
pub fn parse_config(settings: &[(impl AsRef<str>, impl AsRef<str>)]) -> QueueConfig {
    let properties =
        settings.iter().map(|(key, value)| (format!("{PREFIX}{}", key.as_ref()), value.as_ref().to_owned()));
    QueueConfig::new(Configuration::from_properties("test", properties))
}

/// `UnitsConversionUtil.convert(unit, "Mi", value)`, which truncates.
#[test]
fn memory_units_are_converted_to_mib() {
    for (amount, expected_mb) in [
        ("4096", 4096),
        ("4096Mi", 4096),
        ("4Gi", 4096),
        ("2Ti", 2_097_152),
        ("2048Ki", 2),
        ("4G", 3814),
        ("4096M", 3906),
        ("5000k", 4),
        ("4096m", 0),
    ] {
        assert_eq!(Capacity::parse(&format!("[memory={amount},vcores=2]")).memory_mb(), Some(expected_mb), "{amount}");
    }
}

/// `QueueCapacityConfigParser` reads `%` and `w` as relative, and `KNOWN_UNITS` has no `g`.
#[test]
fn relative_or_unknown_unit_gives_no_memory_amount() {
    for text in ["[memory=50%,vcores=2]", "[memory=3w,vcores=2]", "[memory=4g]", "[vcores=2]"] {
        assert_eq!(Capacity::parse(text).memory_mb(), None, "{text}");
    }
}

#[test]
fn capacity_is_printed_as_it_was_parsed() {
    for text in ["33.3", "0", "2.5w", "[memory=6Gi, vcores=6]", "50%"] {
        assert_eq!(Capacity::parse(text).to_string(), text);
    }
}

/// `CapacitySchedulerConfiguration.getNonLabeledQueueCapacity` and `throwExceptionForUnexpectedWeight`.
#[test]
fn capacity_range_matches_hadoop() {
    for text in ["0", "100", "0w", "10000w", "-1w", "[memory=900000]"] {
        assert!(!Capacity::parse(text).is_out_of_range(), "{text}");
    }
    for text in ["100.1", "-50", "-1", "10001w", "-2w"] {
        assert!(Capacity::parse(text).is_out_of_range(), "{text}");
    }
}

/// The default label of `root.a.b`, whose parent sets `big`.
fn get_leaf_default_label(settings: &[(&str, &str)]) -> String {
    let base = [("root.queues", "a"), ("root.a.queues", "b"), ("root.a.default-node-label-expression", "big")];
    parse_config(&[&base, settings].concat()).tree.get("root.a.b").unwrap().default_label().as_str().to_owned()
}

/// `QueueNodeLabelsSettings.initializeDefaultLabelExpression`, which tests `containsAll` on the two lists.
#[test]
fn default_label_is_inherited_only_with_all_of_the_parents_labels() {
    for (parent_labels, leaf_labels, expected) in
        [("*", "*", "big"), ("*", "big", ""), ("big,gpu", "gpu,big", "big"), ("big,gpu", "big", ""), ("big", " ", "")]
    {
        let lists =
            [("root.a.accessible-node-labels", parent_labels), ("root.a.b.accessible-node-labels", leaf_labels)];
        assert_eq!(get_leaf_default_label(&lists), expected, "{leaf_labels:?} under {parent_labels:?}");
    }
}

#[test]
fn leaf_without_a_label_list_inherits_the_default_label() {
    assert_eq!(get_leaf_default_label(&[("root.a.accessible-node-labels", "big,gpu")]), "big");
}

/// `getDefaultNodeLabelExpression` trims a blank value to "", and only null inherits.
#[test]
fn blank_default_label_overrides_the_parents() {
    assert_eq!(get_leaf_default_label(&[("root.a.b.default-node-label-expression", " ")]), "");
}

/// `getAccessibleNodeLabels` always returns `*` for the root.
#[test]
fn label_list_of_the_root_is_ignored() {
    let config = parse_config(&[("root.queues", "a"), ("root.accessible-node-labels", "big")]);
    assert!(config.tree.can_access("root.a", &"gpu".parse().unwrap()));
}

#[test]
fn bottleneck_is_the_highest_queue_without_capacity() {
    let config = parse_config(&[("root.queues", "a"), ("root.a.queues", "b"), ("root.a.b.capacity", "0")]);
    assert_eq!(config.tree.find_bottleneck("root.a.b", &Label::DEFAULT_PARTITION), Some("root.a"));
}

#[test]
fn growing_a_queue_takes_from_its_siblings_in_proportion() {
    let config = parse_config(&[
        ("root.queues", "a,b,c"),
        ("root.a.capacity", "20"),
        ("root.b.capacity", "20"),
        ("root.c.capacity", "60"),
    ]);
    let properties = config.tree.grow_capacity("root.a", &Label::DEFAULT_PARTITION, 3.0, |_| 100.0).unwrap();
    assert_eq!(properties.values().collect::<Vec<_>>(), ["60", "10", "30"]);
}
