//! Orders of events that the random simulation reaches too rarely, or not at all.

use super::{faults::build_tag_config, resource_manager::SimulatedResourceManager, *};

const NODE_MANAGER_UP: NodeManagerState = NodeManagerState::Up { run_id: None };

fn build_spot_machine(config: &TestConfig) -> TestMachine<'_> {
    let mut facts = Facts::default();
    facts.record_value(Fact::Market, "spot", FactSource::Metadata);
    LabelStateMachine::new(config, facts, PersistentState::default())
}

fn build_active_resource_manager() -> SimulatedResourceManager {
    SimulatedResourceManager { is_active: true, ..SimulatedResourceManager::default() }
}

#[test]
fn label_removal_that_arrives_after_the_registration_is_undone() {
    let config = TestConfig::new(Preset::MastersOnly.into(), "", "CORE");
    let (mut agent, mut resource_manager) = (build_spot_machine(&config), build_active_resource_manager());
    resource_manager.cluster_labels.insert(parse_label("CORE"), false);
    resource_manager.label = parse_label("CORE");
    assert!(!resource_manager.run_check(&mut agent, NodeManagerState::Down, true));
    resource_manager.receive_heartbeat(&Label::DEFAULT_PARTITION);
    let delayed_write = resource_manager.delayed_write.take().unwrap();
    assert_eq!(delayed_write, LabelWrite::Replace(Label::DEFAULT_PARTITION));
    resource_manager.apply_write(delayed_write);
    assert!(resource_manager.run_check(&mut agent, NODE_MANAGER_UP, false));
    assert_eq!(resource_manager.label, Label::unlabelled());
}

/// As after an upgrade that cannot parse the stored rules, with a file whose rules need a fact that is missing.
#[test]
fn decided_node_keeps_its_label_when_it_restarts_with_rules_that_cannot_decide() {
    let config = build_tag_config();
    let mut resource_manager = SimulatedResourceManager { is_node_running: true, ..build_active_resource_manager() };
    let mut agent =
        LabelStateMachine::new(&config, Facts::default(), LabelAssignment::Decided(parse_label("CORE")).into());
    assert!(resource_manager.run_check(&mut agent, NODE_MANAGER_UP, false));
    assert_eq!(resource_manager.label, parse_label("CORE"));
}

#[test]
fn label_is_written_once_a_distributed_cluster_has_restarted_as_centralized() {
    let config = TestConfig::new(Preset::CoreTask.into(), "TASK", "CORE");
    let mut resource_manager =
        SimulatedResourceManager { mode: LabelMode::Distributed, ..build_active_resource_manager() };
    let mut agent = build_spot_machine(&config);
    assert!(resource_manager.run_check(&mut agent, NodeManagerState::Down, false));
    assert_eq!(agent.mode(), Some(LabelMode::Distributed));

    resource_manager.is_active = false;
    assert!(!resource_manager.run_check(&mut agent, NodeManagerState::Down, false));
    (resource_manager.mode, resource_manager.is_active) = (LabelMode::Centralized, true);
    assert!(resource_manager.run_check(&mut agent, NodeManagerState::Down, false));
    assert_eq!(resource_manager.label, parse_label("TASK"));
}
