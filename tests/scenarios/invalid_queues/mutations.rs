//! Typical manual edits of `capacity-scheduler.xml`. Hadoop accepts some of them.

use fastrand::Rng;

use crate::queue_merge::oracle::Settings;

/// Assignments separated by `;`. `@` is a queue's path, `^` its parent's path and `$` its name.
/// `+=` appends to a list, and an empty value removes the key.
pub const MUTATIONS: &[&str] = &[
    "root.queues=",
    "root.ordering-policy=fair",
    "@.ordering-policy=fair",
    "@.ordering-policy=FIFO",
    "@.ordering-policy=priority-utilization",
    "@.ordering-policy=fifo-for-pending-apps",
    "@.capacity=",
    "@.capacity=15",
    "@.capacity=150",
    "@.capacity=50%",
    "@.capacity=3w",
    "@.capacity=[memory=900000,vcores=900]",
    "@.maximum-capacity=20",
    "@.maximum-capacity=120",
    "@.maximum-capacity=-1",
    "@.maximum-capacity=80%",
    "root.maximum-capacity=50",
    "^.queues+=$",
    "^.queues+=new",
    "@.queues+=default;@.default.capacity=0",
    "@.accessible-node-labels=gpu",
    "@.accessible-node-labels=*",
    "@.accessible-node-labels.gpu.capacity=100",
    "@.accessible-node-labels.gpu.capacity=50",
    "root.accessible-node-labels.gpu.capacity=100",
    "@.accessible-node-labels.gpu.maximum-capacity=-1",
    "@.accessible-node-labels.gpu.maximum-capacity=100",
    "@.default-node-label-expression=gpu",
    "@.default-node-label-expression=gpu;@.accessible-node-labels=big",
    "@.state=PAUSED",
    "@.state=stopped",
    "^.state=STOPPED;@.state=RUNNING",
    "@.user-limit-factor=two",
    "@.minimum-user-limit-percent=12.5",
    "@.maximum-applications=1.5",
    "@.maximum-am-resource-percent=50%",
    "@.priority=high",
    "@.max-parallel-apps=many",
    "@.maximum-allocation-mb=4g",
    "@.maximum-allocation-mb=4096",
    "@.maximum-allocation-mb=9000",
    "@.maximum-allocation-vcores=9",
    "@.maximum-allocation=memory-mb=9000,vcores=2",
    "@.maximum-application-lifetime=10;@.default-application-lifetime=20",
    "@.user-settings.bob.weight=3",
    "@.user-settings.bob.weight=0.5",
    "maximum-applications=10k",
    "maximum-am-resource-percent=50%",
    "node-locality-delay=-1",
    "resource-calculator=DominantResourceCalculator",
    "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    "queue-mappings+=u:bob:$",
    "queue-mappings+=g:staff:@",
    "queue-mappings+=u:bob:nowhere",
    "queue-mappings+=u:bob",
    "queue-mappings+=u:%user:$.%user",
    "queue-mappings+=u:%user:%primary_group",
];

pub fn apply_mutation(mutation: &str, settings: &mut Settings, queues: &[String], rng: &mut Rng) {
    let queue = rng.choice(queues).unwrap();
    let (parent, name) = queue.rsplit_once('.').unwrap();
    for assignment in mutation.replace('@', queue).replace('^', parent).replace('$', name).split(';') {
        let (key, value) = assignment.split_once('=').unwrap();
        match (key.strip_suffix('+'), value) {
            (Some(key), _) => *settings.entry(key.to_owned()).or_default() += &format!(",{value}"),
            (None, "") => _ = settings.remove(key),
            (None, _) => _ = settings.insert(key.to_owned(), value.to_owned()),
        }
    }
}
