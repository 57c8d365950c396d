//! A ResourceManager as strict as the real one, as far as it concerns one node id.

use std::mem;

use super::*;

#[derive(Debug, Default)]
pub struct SimulatedResourceManager {
    pub mode: LabelMode,
    pub cluster_labels: LabelSet,
    pub label: Label,
    pub is_node_running: bool,
    pub is_active: bool,
    /// Whether `/conf` responds.
    pub reports_mode: bool,
    /// The label store of the standby ResourceManager.
    pub standby_store: (LabelSet, Label),
    /// A write whose caller has timed out, and which may still arrive.
    pub delayed_write: Option<LabelWrite>,
    pub write_count: usize,
}

impl SimulatedResourceManager {
    /// Runs one check. With `delays_write`, its first write times out. Returns whether the machine became idle.
    pub fn run_check(&mut self, machine: &mut TestMachine, node_manager: NodeManagerState, delays_write: bool) -> bool {
        let mut action = machine.handle_event(LabelEvent::NodeManagerProbed(node_manager));
        let options = machine.get_read_options();
        loop {
            let event = match action {
                LabelAction::Idle => return true,
                LabelAction::Observe if self.is_active => LabelEvent::Observed(ObservedState {
                    mode: (self.reports_mode && options.needs_mode).then_some(self.mode),
                    cluster_labels: self.cluster_labels.clone(),
                    label: self.label.clone(),
                    is_running: self.is_node_running || !options.needs_node_state,
                }),
                LabelAction::Write(write) if delays_write => {
                    self.delayed_write = Some(write);
                    break;
                }
                LabelAction::Write(LabelWrite::Replace(_)) if self.mode == LabelMode::Distributed => {
                    LabelEvent::ReplaceRejected
                }
                LabelAction::Write(write) => {
                    self.assert_valid_write(&write);
                    self.delayed_write.take_if(|delayed| *delayed == write);
                    self.apply_write(write.clone());
                    LabelEvent::WriteAccepted(write)
                }
                LabelAction::Abort => panic!("the check aborted, although every write was applied"),
                LabelAction::Observe => break,
            };
            action = machine.handle_event(event);
        }
        machine.handle_event(LabelEvent::ObservationInvalidated);
        false
    }

    fn assert_valid_write(&self, write: &LabelWrite) {
        match write {
            LabelWrite::Create(labels) => {
                assert_eq!(find_missing_labels(labels, &self.cluster_labels), *labels, "redundant write")
            }
            LabelWrite::Replace(label) => {
                assert!(*label != self.label && self.is_valid_label(label), "redundant or rejected write");
                assert!(!(label.is_default_partition() && self.is_node_running), "a write unlabels a running node");
            }
        }
    }

    fn is_valid_label(&self, label: &Label) -> bool {
        label.is_default_partition() || self.cluster_labels.contains_key(label)
    }

    pub fn apply_write(&mut self, write: LabelWrite) {
        self.write_count += 1;
        match write {
            LabelWrite::Create(labels) => self.cluster_labels.extend(labels),
            LabelWrite::Replace(label) if self.mode == LabelMode::Centralized && self.is_valid_label(&label) => {
                self.label = label;
            }
            LabelWrite::Replace(_) => {}
        }
    }

    /// Also stands for a registration. The node counts as running before its report is applied.
    pub fn receive_heartbeat(&mut self, reported_label: &Label) {
        self.is_node_running = true;
        if self.mode == LabelMode::Distributed && self.is_valid_label(reported_label) {
            assert!(
                !reported_label.is_default_partition() || self.label.is_default_partition(),
                "the gate's output unlabels a running node"
            );
            self.label = reported_label.clone();
        }
    }

    /// In distributed mode no store keeps a node's label.
    pub fn fail_over(&mut self) {
        mem::swap(&mut self.cluster_labels, &mut self.standby_store.0);
        mem::swap(&mut self.label, &mut self.standby_store.1);
        if self.mode == LabelMode::Distributed {
            self.label = Label::DEFAULT_PARTITION;
        }
        (self.is_node_running, self.delayed_write) = (false, None);
    }
}
