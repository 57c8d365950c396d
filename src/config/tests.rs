use proptest::prelude::*;

use super::*;
use crate::{
    policy::{Fact, FactSource, Facts, RuleEvaluation},
    util::build_proptest_config,
};

const GPU_RULE: &str = "interval = \"2s\"\n[[rule]]\ninstance_type = [\"g5.*\", \"p4d.*\"]\nmarket = \"spot\"\nlabel = \"GPU\"\n\
                   [labels.GPU]\nexclusive = true\n";

fn load_config(bytes: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::load(Some(file.path()))
}

fn decide_label(config: &Config, raw_facts: &[(Fact, &str)]) -> String {
    let mut facts = Facts::default();
    raw_facts.iter().for_each(|(fact, raw)| assert!(facts.record_value(*fact, raw, FactSource::CommandLine)));
    match config.policy.evaluate_rules(&facts) {
        RuleEvaluation::Decided { label, .. } => label.as_str().to_owned(),
        RuleEvaluation::Undecided { missing } => format!("{missing:?}"),
    }
}

#[test]
fn each_preset_labels_as_documented() {
    let nodes = [("on-demand", "task"), ("spot", "core"), ("capacity-block", "master")];
    for (preset, expected) in [
        ("core-task", ["CORE", "TASK", "TASK"]),
        ("market", ["ON_DEMAND", "SPOT", "SPOT"]),
        ("masters-only", ["CORE", "", ""]),
        ("role", ["TASK", "CORE", "CORE"]),
    ] {
        let config = load_config(format!("preset = '{preset}'")).unwrap();
        assert_eq!(
            nodes.map(|(market, role)| decide_label(&config, &[(Fact::Market, market), (Fact::Role, role)])),
            expected
        );
    }
}

#[test]
fn a_release_without_the_ec2_api_rejects_only_rules_on_tags() {
    let by_tag = "[[rule]]\ntags.team = 'ml'\nlabel = 'ML'";
    let error = file::parse_config(by_tag, false).err().unwrap();
    assert!(error.cause.contains("needs the EC2 API") && by_tag[error.offset..].starts_with("'ml'"));
    assert!(file::parse_config(by_tag, true).is_ok() && file::parse_config(GPU_RULE, false).is_ok());
}

#[test]
fn a_rule_with_a_missing_fact_does_not_fall_through() {
    let config = load_config(GPU_RULE).unwrap();
    assert_eq!(decide_label(&config, &[(Fact::Market, "spot")]), "[InstanceType]");
    assert_eq!(decide_label(&config, &[(Fact::Market, "on-demand")]), "CORE");
    assert_eq!(decide_label(&config, &[(Fact::Market, "spot"), (Fact::InstanceType, "p4d.24xlarge")]), "GPU");
    assert_eq!(decide_label(&config, &[(Fact::Market, "spot"), (Fact::InstanceType, "m5.large")]), "TASK");
}

/// The values of `fact` that a rule with this glob matches.
fn list_matches(fact: Fact, glob: &str) -> Vec<&'static str> {
    let config = load_config(format!("[[rule]]\n{fact} = '{glob}'\nlabel = 'X'")).unwrap();
    fact.list_possible_values()
        .unwrap()
        .iter()
        .copied()
        .filter(|value| decide_label(&config, &[(fact, value)]) == "X")
        .collect()
}

/// EMR's API names the roles `MASTER`, `CORE` and `TASK`, and the markets `ON_DEMAND` and `SPOT`.
#[test]
fn normalization_applies_inside_globs() {
    for (fact, glob, expected) in [
        (Fact::Role, "{master,core}", &["primary", "core"][..]),
        (Fact::Role, "{CORE, MASTER}", &["primary", "core"]),
        (Fact::Role, "{task,{mast*,x?}}", &["primary", "task"]),
        (Fact::Role, "mast*", &["primary"]),
        (Fact::Role, "[!p]*", &["core", "task"]),
        (Fact::Role, "*s*", &["task"]),
        (Fact::Market, "{OnDemand,scheduled}", &["on-demand", "scheduled"]),
        (Fact::Market, "{SPOT, ON_DEMAND}", &["on-demand", "spot"]),
        (Fact::Market, "OnDem*", &["on-demand"]),
    ] {
        assert_eq!(list_matches(fact, glob), expected, "{glob}");
    }
}

#[test]
fn a_glob_that_earlier_releases_accepted_loads_with_a_warning_for_an_unmatchable_alternative() {
    let list_warnings = |glob: &str| {
        load_config(format!("[[rule]]\nrole = '{glob}'\nlabel = 'X'"))
            .unwrap()
            .policy
            .list_warnings()
            .collect::<Vec<_>>()
    };
    assert_eq!(list_matches(Fact::Role, "{cor,task}"), ["task"]);
    assert_eq!(list_warnings("{cor,task}"), ["warning: in rule 1, \"cor\" matches no role: use primary, core, task"]);
    assert_eq!(list_warnings("{master,task}"), [""; 0]);
}

#[test]
fn a_file_with_encoding_or_whitespace_variations_parses_alike() {
    let utf16 = format!("\u{feff}{GPU_RULE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        format!("\u{feff}{}", GPU_RULE.replace('\n', "\r\n")).into_bytes(),
        format!("# 显卡节点\n{GPU_RULE}").into_bytes(),
        [b"# n\x9cuds sp\xe9ciaux\n", GPU_RULE.as_bytes()].concat(),
        GPU_RULE.replace("\"spot\"", "\" SPOT \"").replace("\"GPU\"", "\"GPU \"").replace("2s", " 2s").into_bytes(),
        utf16,
    ] {
        let config = load_config(bytes).unwrap();
        assert_eq!(decide_label(&config, &[(Fact::Market, "spot"), (Fact::InstanceType, "g5.xlarge")]), "GPU");
        assert_eq!(config.interval, Duration::from_secs(2));
        assert!(config.policy.get_required_labels()[&"GPU".parse().unwrap()]);
    }
}

#[test]
fn a_parse_error_names_its_line() {
    for (text, cause) in [
        ("\npresett = 'market'", "unknown field `presett`"),
        ("\npreset = 'spot'", "expected one of `core-task`"),
        ("\ninterval = 5", "such as \"5s\""),
        ("\ninterval = '0s'", "from 1ms to 1h"),
        ("\ngate_timeout = '1h'", "to 15m"),
        ("\nmetrics_address = '9464'", "an IP address and a port"),
        ("\n[[rule]]\nmarket = 'spot'", "missing field `label`"),
        ("[[rule]]\nmarket = 'spott'\nlabel = 'X'", "matches no market"),
        ("[[rule]]\nrole = '{master,cor}'\nlabel = 'X'", "\"cor\" matches no role"),
        ("[[rule]]\nzone = []\nlabel = 'X'", "empty list"),
        ("[[rule]]\ninstance_type = 'g5.*, p4d.*'\nlabel = 'X'", "as a list"),
        ("[[rule]]\nzone = 'us-['\nlabel = 'X'", "unclosed"),
        (&format!("[[rule]]\nzone = '{}'\nlabel = 'X'", "?".repeat(1_000_000)), "longer than the limit of 16 KiB"),
        ("[[rule]]\ntags.a.b = 'c'\nlabel = 'X'", "quote a tag key"),
        ("[[rule]]\ntags.a = '\u{fffd}'\nlabel = 'X'", "save the file as UTF-8"),
        ("[[rule]]\nlabel = 'a b'", "not a YARN label"),
        ("[[rule]]\nlabel = 'PENDING'", "reserved"),
        ("\n[labels.task]\nexclusive = true", "write [labels.TASK]"),
    ] {
        let error = load_config(text).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_file_full_of_labels_is_validated_to_its_last_line() {
    let rules = (0..15_000).map(|number| format!("[[rule]]\nlabel='A{number:05}'\n"));
    let sections = (0..30_000).map(|number| format!("[labels.B{number:05}]\n"));
    let text: String = rules.chain(sections).chain(["[labels.a14999]".to_owned()]).collect();
    assert!(load_config(text).unwrap_err().to_string().contains("line 60001: labels are case-sensitive"));
}

#[test]
fn an_explicit_file_must_exist() {
    assert!(Config::load(Some(Path::new("/nonexistent.toml"))).unwrap_err().to_string().contains("/nonexistent.toml"));
}

#[test]
fn a_file_above_the_size_limit_is_rejected() {
    assert!(Config::load(Some(Path::new("/dev/zero"))).unwrap_err().to_string().contains("limit of 1 MiB"));
}

proptest! {
    #![proptest_config(build_proptest_config(512))]

    #[test]
    fn an_error_in_a_corrupted_file_names_an_existing_line(
        offset in 0..GPU_RULE.len(),
        removed_length in 0..8usize,
        inserted in "\\PC{0,4}",
    ) {
        let text = format!("{}{inserted}{}", &GPU_RULE[..offset], &GPU_RULE[GPU_RULE.len().min(offset + removed_length)..]);
        match Config::parse(text.clone(), Path::new("x")) {
            Ok(config) => prop_assert!(!config.policy.get_required_labels().is_empty()),
            Err(error) => prop_assert!(matches!(error, ConfigError::Invalid { line, .. } if line <= text.split('\n').count()), "{error}"),
        }
    }
}

#[test]
fn the_coordinator_settings_override_their_defaults() {
    let get_values = |config: Config| (config.status_port, config.fallback_below, config.fallback_eviction);
    assert_eq!(get_values(load_config("").unwrap()), (9465, 0.5, true));
    let config = load_config("status_port = 0\nfallback_below = 1\nfallback_eviction = false").unwrap();
    assert_eq!(get_values(config), (0, 1.0, false));
}

#[test]
fn an_out_of_range_coordinator_setting_is_rejected() {
    for (key, values) in [("status_port", ["65536", "-1", "'9465'"]), ("fallback_below", ["50", "nan", "'50%'"])] {
        for value in values {
            let error = load_config(format!("\n{key} = {value}")).unwrap_err().to_string();
            assert!(error.contains(&format!("line 2: {key} needs")), "{error}");
        }
    }
}
