//! The stored format, against golden files.
//!
//! Each `VERSION-*.json` was written by that release's agent, and must load in every later release. Only its boot id
//! and configuration path were replaced. `current-lent.json` is the exact output of this version.

use std::{
    assert_matches,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::{
    AgentState, CheckReport, Problem, ProblemKind,
    format::{DecodeError, decode_state, encode_state},
};
use crate::policy::{
    Fact, FactSource, Facts, Label, LabelAssignment, LabelMode, Lease, LeaseGrant, LeaseReason, PersistentState,
    Resources, RuleEvaluation, Shortage,
};

const BOOT_ID: &str = "BOOT_ID";
const DECIDED_0_1_1: &str = include_str!("0.1.1-decided.json");
const HELD_0_1_1: &str = include_str!("0.1.1-held.json");
const PENDING_0_1_1: &str = include_str!("0.1.1-pending.json");
const DECIDED_0_2_0: &str = include_str!("0.2.0-decided.json");
const HELD_0_2_0: &str = include_str!("0.2.0-held.json");
const PENDING_0_2_0: &str = include_str!("0.2.0-pending.json");
const LEASED_0_2_0: &str = include_str!("0.2.0-lent.json");
const LEASED_CURRENT: &str = include_str!("current-lent.json");

fn parse_label(name: &str) -> Label {
    name.parse().unwrap()
}

fn load_state(text: &str) -> AgentState {
    decode_state(text.as_bytes(), BOOT_ID).unwrap().unwrap()
}

fn load_state_with(text: &str, pointer: &str, value: Value) -> AgentState {
    let mut document: Value = serde_json::from_str(text).unwrap();
    *document.pointer_mut(pointer).unwrap() = value;
    load_state(&document.to_string())
}

fn build_healthy_report(label: &str) -> CheckReport {
    CheckReport {
        node_id: Some("localhost:18741".parse().unwrap()),
        resource_manager: Some("http://127.0.0.1:18788".to_owned()),
        mode: Some(LabelMode::Centralized),
        expects_node_manager: true,
        is_registered: true,
        desired_label: Some(parse_label(label)),
        observed_label: Some(parse_label(label)),
        ..CheckReport::default()
    }
}

/// The values that both releases stored for a GPU node whose label has the wrong exclusivity.
fn build_decided_state(pid: u32, start_time: u64, fix: &str, error_time: Duration) -> AgentState {
    let mut facts = Facts::default();
    facts.record_tags([("team".to_owned(), "ml".to_owned())].into(), FactSource::Ec2);
    facts.record_value(Fact::Role, "task", FactSource::EmrInfo);
    facts.record_value(Fact::Group, "ig-1", FactSource::EmrInfo);
    facts.record_value(Fact::InstanceType, "g5.xlarge", FactSource::Metadata);
    facts.record_value(Fact::Zone, "us-east-1a", FactSource::Metadata);
    facts.record_value(Fact::Market, "spot", FactSource::Metadata);
    let rule =
        "rule 1: role is task, group is ig-1, instance_type is g5.*, zone is us-*, market is spot, tags.team is ml";
    let message = "label GPU exists with exclusive=true, and should have exclusive=false";
    let problem = Problem::new(ProblemKind::Exclusivity, message, fix);
    AgentState {
        agent: serde_json::from_value(json!({"pid": pid, "started": start_time})).unwrap(),
        version: None,
        config_text: "[[rule]]\nrole = \"task\"\ngroup = \"ig-1\"\ninstance_type = \"g5.*\"\nzone = \"us-*\"\n\
                      market = \"spot\"\ntags.team = \"ml\"\nlabel = \"GPU\"\n"
            .to_owned(),
        config_path: None,
        facts,
        evaluation: Some(RuleEvaluation::Decided { label: parse_label("GPU"), rule: rule.to_owned() }),
        persistent: PersistentState {
            assignment: LabelAssignment::Decided(parse_label("GPU")),
            provider_label: Some(parse_label("GPU")),
            ..PersistentState::default()
        },
        report: CheckReport {
            problems: vec![problem.clone()],
            last_error: Some((UNIX_EPOCH + error_time, problem)),
            ..build_healthy_report("GPU")
        },
    }
}

#[test]
fn release_0_1_1_decided_state_loads_every_field() {
    let fix = "set exclusive = true under [labels.GPU], or run `yarn rmadmin -removeFromClusterNodeLabels GPU` and \
               the agent creates it anew";
    let expected = build_decided_state(7861, 1301168, fix, Duration::new(1799586484, 7256036));
    assert_eq!(load_state(DECIDED_0_1_1), expected);
}

#[test]
fn release_0_2_0_decided_state_loads_every_field() {
    let fix = "set exclusive = true under [labels.GPU], or use another label";
    let mut expected = build_decided_state(7900, 1301322, fix, Duration::new(1799586485, 642393464));
    expected.version = Some("0.2.0".to_owned());
    expected.config_path = Some("/etc/emr-labeler/config.toml".into());
    expected.persistent.must_keep_label = true;
    expected.report.config_read_at = Some(Duration::new(13013, 277120194));
    assert_eq!(load_state(DECIDED_0_2_0), expected);
}

#[test]
fn held_label_of_either_release_stays_held() {
    for state in [HELD_0_1_1, HELD_0_2_0].map(load_state) {
        assert_eq!(state.evaluation, Some(RuleEvaluation::Undecided { missing: vec![Fact::Market] }));
        assert_eq!(state.persistent.assignment, LabelAssignment::Held(Some(parse_label("CORE"))));
        assert_eq!(state.persistent.provider_label, None);
    }
}

#[test]
fn release_0_1_1_pending_node_stays_pending() {
    assert_eq!(load_state(PENDING_0_1_1).persistent, PersistentState::default());
}

#[test]
fn release_0_2_0_pending_node_keeps_its_node_manager_run_id() {
    assert_eq!(load_state(PENDING_0_2_0).persistent.assignment, LabelAssignment::Pending { run_id: Some(8727560) });
}

#[test]
fn release_0_2_0_lease_loads_every_field() {
    let grant = LeaseGrant {
        label: parse_label("TASK"),
        reason: LeaseReason::TaskNode,
        is_last_resort: false,
        allows_master: false,
        shortage: None,
    };
    let lease =
        Lease { grant, started_at: Duration::new(1799586459, 501405065), expires_at: Duration::new(13007, 778636990) };
    let expected_persistent = PersistentState {
        assignment: LabelAssignment::Leased { decided_label: parse_label("CORE"), lease: lease.clone() },
        provider_label: Some(parse_label("TASK")),
        must_keep_label: true,
        ..PersistentState::default()
    };
    let expected_report = CheckReport {
        lease: Some(lease),
        config_read_at: Some(Duration::new(12981, 450502113)),
        ..build_healthy_report("TASK")
    };
    let state = load_state(LEASED_0_2_0);
    assert_eq!((state.persistent, state.report), (expected_persistent, expected_report));
}

/// These flags are set only briefly, so no golden file has them.
#[test]
fn release_0_2_0_transient_flags_load() {
    assert!(load_state_with(LEASED_0_2_0, "/state/memory/is_unlabelling", json!(true)).persistent.is_removing_label);
    assert!(load_state_with(LEASED_0_2_0, "/state/report/handing_over", json!(true)).report.is_handing_over);
}

#[test]
fn current_lease_loads_every_field() {
    let persistent = load_state(LEASED_CURRENT).persistent;
    let oversized_request = Some(Resources { memory_mb: 20480, vcores: 4, gpus: 1 });
    let expected_grant = LeaseGrant {
        label: parse_label("TASK"),
        reason: LeaseReason::Shortage,
        is_last_resort: true,
        allows_master: true,
        shortage: Some(Shortage { expected_spot_memory_mb: 65536, oversized_request }),
    };
    assert_eq!(persistent.assignment.lease().unwrap().grant, expected_grant);
    let is_leased_at = |seconds| persistent.lease_periods.contains(Duration::from_secs(seconds));
    assert_eq!([99, 100, 200, 201, 300, 9999].map(is_leased_at), [false, true, true, false, true, true]);
}

#[test]
fn encoded_state_matches_the_golden_file() {
    let bytes = encode_state(&load_state(LEASED_CURRENT), BOOT_ID.to_owned());
    assert_eq!(
        serde_json::from_slice::<Value>(&bytes).unwrap(),
        serde_json::from_str::<Value>(LEASED_CURRENT).unwrap()
    );
}

#[test]
fn every_golden_state_survives_a_round_trip() {
    for text in [DECIDED_0_1_1, HELD_0_1_1, PENDING_0_1_1, DECIDED_0_2_0, HELD_0_2_0, PENDING_0_2_0, LEASED_0_2_0] {
        let state = load_state(text);
        assert_eq!(decode_state(&encode_state(&state, BOOT_ID.to_owned()), BOOT_ID).unwrap(), Some(state));
    }
}

#[test]
fn unparsable_report_is_dropped() {
    let state = load_state_with(DECIDED_0_1_1, "/state/report/node", json!("not a node id"));
    assert_eq!(state, AgentState { report: CheckReport::default(), ..load_state(DECIDED_0_1_1) });
}

#[test]
fn state_of_another_boot_is_ignored() {
    assert_eq!(decode_state(DECIDED_0_2_0.as_bytes(), "another boot").unwrap(), None);
}

#[test]
fn newer_format_is_rejected() {
    let text = DECIDED_0_2_0.replace(r#""format": 1"#, r#""format": 2"#);
    assert_matches!(decode_state(text.as_bytes(), BOOT_ID), Err(DecodeError::UnsupportedFormat(2)));
}
