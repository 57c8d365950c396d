//! Generates queue trees in every capacity mode from a seed.

use std::collections::BTreeMap;

use fastrand::Rng;

use self::CapacityMode::{Absolute, DynamicRoot, MixedParents, MixedSiblings, Percentages, Weights};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CapacityMode {
    Percentages,
    Absolute,
    Weights,
    /// Percentages under some parents, and weights under others.
    MixedParents,
    /// Siblings in different modes, which needs `legacy-queue-mode.enabled=false`.
    MixedSiblings,
    /// Weights, with queues created directly under the root.
    DynamicRoot,
}

/// A queue and a user that may submit to it.
pub struct SubmissionTarget {
    pub queue: String,
    pub user: String,
}

pub struct GeneratedTree {
    /// Keys without `yarn.scheduler.capacity.`.
    pub settings: BTreeMap<String, String>,
    /// The declared queues' paths.
    pub queues: Vec<String>,
    /// The leaves that have capacity, declared or created on demand.
    pub leaves: Vec<SubmissionTarget>,
    mode: CapacityMode,
    /// The capacity modes in which this Hadoop's `leaf-queue-template` works.
    template_modes: &'static [CapacityMode],
    rng: Rng,
}

/// The values that a queue passes to its children.
#[derive(Clone)]
struct QueueContext {
    path: String,
    memory_mb: u32,
    has_capacity: bool,
    /// The label on which the user's configuration gives this queue capacity.
    user_label: Option<&'static str>,
    /// The queue's `accessible-node-labels`, set or inherited.
    accessible_labels: Option<&'static str>,
}

impl GeneratedTree {
    pub fn new(seed: u64, mode: CapacityMode, template_modes: &'static [CapacityMode]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let user_label = rng.choice([None, Some("big"), Some("big"), Some("CORE")]).unwrap();
        let mut tree =
            Self { settings: BTreeMap::new(), queues: Vec::new(), leaves: Vec::new(), mode, template_modes, rng };
        if mode == MixedSiblings {
            tree.set_key("legacy-queue-mode", "enabled", false);
        }
        if let Some(label) = user_label {
            tree.set_key("root", &format!("accessible-node-labels.{label}.capacity"), 100);
        }
        // Sometimes more than a label's nodes have.
        let memory_mb = tree.rng.choice([32_000, 320_000]).unwrap();
        tree.add_children(&QueueContext {
            path: "root".to_owned(),
            memory_mb,
            has_capacity: true,
            user_label,
            accessible_labels: None,
        });
        tree
    }

    fn set_key(&mut self, queue: &str, key: &str, value: impl ToString) {
        self.settings.insert(format!("{queue}.{key}"), value.to_string());
    }

    fn sample_one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn add_children(&mut self, parent: &QueueContext) {
        let distributions: [&[f64]; 6] =
            [&[100.0], &[70.0, 30.0], &[33.3, 66.7], &[100.0, 0.0], &[50.0, 25.0, 25.0], &[0.0, 60.0, 40.0]];
        let percentages = self.rng.choice(distributions).unwrap();
        let mode = match self.mode {
            MixedParents => self.rng.choice([Percentages, Weights]).unwrap(),
            DynamicRoot => Weights,
            other => other,
        };
        let is_root = parent.path == "root";
        let has_default = is_root && !self.sample_one_in(4);
        let first_index = self.queues.len();
        let format_name =
            |index| if index == 0 && has_default { "default".to_owned() } else { format!("q{}", first_index + index) };
        let names: Vec<String> = (0..percentages.len()).map(format_name).collect();
        self.queues.extend(names.iter().map(|name| format!("{}.{name}", parent.path)));
        self.set_key(&parent.path, "queues", names.join(", "));
        if mode == Weights && if is_root { self.mode == DynamicRoot } else { self.sample_one_in(3) } {
            self.enable_flexible_auto_creation(parent);
        }

        let label_owner_index = self.rng.usize(..percentages.len());
        for (index, (name, &percent)) in names.iter().zip(percentages).enumerate() {
            let path = format!("{}.{name}", parent.path);
            let percent = if parent.has_capacity { percent } else { 0.0 };
            let mode = match mode {
                // Weights divide the remaining resources, so any combination gives each queue some capacity.
                MixedSiblings => self.rng.choice([Percentages, Weights, MixedSiblings]).unwrap(),
                other => other,
            };
            let memory_mb = (f64::from(parent.memory_mb) * percent / 100.0) as u32;
            self.set_key(&path, "capacity", format_capacity(mode, percent, memory_mb));
            if percent > 0.0 && self.sample_one_in(3) {
                let maximum_capacity = match mode {
                    Absolute => format_capacity(mode, 0.0, memory_mb),
                    Percentages => percent.max(80.0).to_string(),
                    _ => "90".to_owned(),
                };
                self.set_key(&path, "maximum-capacity", maximum_capacity);
            }
            // One child has all of the user's label, even one with no capacity on the default partition.
            let user_label =
                parent.user_label.filter(|label| index == label_owner_index || (*label == "CORE" && percent > 0.0));
            match user_label {
                Some("CORE") if percent == 0.0 => {}
                Some("CORE") => self.set_key(
                    &path,
                    "accessible-node-labels.CORE.capacity",
                    format_capacity(mode, percent, memory_mb),
                ),
                Some(_) => {
                    self.set_key(&path, "accessible-node-labels.big.capacity", format_capacity(mode, 100.0, 16_000))
                }
                None => {}
            }
            let user_label = user_label.filter(|label| *label == "big" || percent > 0.0);
            let accessible_labels = match user_label {
                _ if !self.sample_one_in(3) => None,
                Some(label) => Some(label),
                None => Some(" "),
            };
            if let Some(accessible_labels) = accessible_labels {
                self.set_key(&path, "accessible-node-labels", accessible_labels);
            }
            let child = QueueContext {
                path,
                memory_mb,
                has_capacity: percent > 0.0,
                user_label,
                accessible_labels: accessible_labels.or(parent.accessible_labels),
            };
            self.populate_queue(&child, name, mode);
        }
    }

    fn populate_queue(&mut self, queue: &QueueContext, name: &str, mode: CapacityMode) {
        if queue.path.matches('.').count() < 3 && self.sample_one_in(3) {
            self.add_children(queue);
        } else if queue.has_capacity && self.template_modes.contains(&mode) && self.sample_one_in(3) {
            self.enable_legacy_auto_creation(queue, name, mode);
        } else if queue.has_capacity && mode == Weights && self.sample_one_in(3) {
            self.enable_flexible_auto_creation(queue);
        } else if queue.has_capacity || queue.user_label.is_some() {
            self.leaves.push(SubmissionTarget { queue: name.to_owned(), user: "someone".to_owned() });
        }
    }

    fn enable_legacy_auto_creation(&mut self, parent: &QueueContext, name: &str, mode: CapacityMode) {
        self.set_key(&parent.path, "auto-create-child-queue.enabled", true);
        self.set_key(&parent.path, "leaf-queue-template.capacity", format_capacity(mode, 50.0, parent.memory_mb / 2));
        if mode == Percentages && self.sample_one_in(2) {
            self.set_key(&parent.path, "leaf-queue-template.maximum-capacity", 75);
        }
        let user = format!("{name}-user");
        let mappings = self.settings.entry("queue-mappings".to_owned()).or_default();
        *mappings += &format!("{}u:{user}:{name}.{user}", if mappings.is_empty() { "" } else { "," });
        self.leaves.push(SubmissionTarget { queue: "default".to_owned(), user });
    }

    fn enable_flexible_auto_creation(&mut self, parent: &QueueContext) {
        self.set_key(&parent.path, "auto-queue-creation-v2.enabled", true);
        let wildcard =
            parent.path.rsplit_once('.').map_or("root".to_owned(), |(grandparent, _)| format!("{grandparent}.*"));
        let template_path = self.rng.choice([&parent.path, &wildcard]).unwrap();
        if let Some(template) = self.rng.choice([None, Some("template"), Some("leaf-template")]).unwrap() {
            self.set_key(template_path, &format!("auto-queue-creation-v2.{template}.capacity"), "2w");
        }
        if self.sample_one_in(3) {
            let accessible_labels = parent.accessible_labels.unwrap_or("big");
            self.set_key(&parent.path, "auto-queue-creation-v2.template.accessible-node-labels", accessible_labels);
        }
        if parent.has_capacity {
            let queue = format!("{}.new{}", parent.path, self.leaves.len());
            self.leaves.push(SubmissionTarget { queue, user: "someone".to_owned() });
        }
    }
}

fn format_capacity(mode: CapacityMode, percent: f64, memory_mb: u32) -> String {
    match mode {
        Absolute => format!("[memory={memory_mb},vcores={}]", memory_mb / 1000),
        Weights => format!("{}w", percent / 10.0),
        MixedSiblings => format!("[memory={percent}%,vcores={}w]", percent / 10.0),
        _ => percent.to_string(),
    }
}
