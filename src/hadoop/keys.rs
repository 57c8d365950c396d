//! The names of Hadoop's properties, and the defaults that its jars contain.

pub const LABELS_ENABLED: &str = "yarn.node-labels.enabled";
pub const LABEL_MODE: &str = "yarn.node-labels.configuration-type";
pub const LABEL_STORE: &str = "yarn.node-labels.fs-store.root-dir";
pub const EMR_APPLICATION_MASTER_LABEL: &str = "yarn.node-labels.am.default-node-label-expression";
pub const APACHE_APPLICATION_MASTER_LABEL: &str = "yarn.resourcemanager.node-labels.am.default-node-label-expression";

pub const PROVIDER: &str = "yarn.nodemanager.node-labels.provider";
pub const PROVIDER_PATH: &str = "yarn.nodemanager.node-labels.provider.script.path";
pub const PROVIDER_OPTIONS: &str = "yarn.nodemanager.node-labels.provider.script.opts";
pub const PROVIDER_INTERVAL: &str = "yarn.nodemanager.node-labels.provider.fetch-interval-ms";
pub const PROVIDER_TIMEOUT: &str = "yarn.nodemanager.node-labels.provider.fetch-timeout-ms";
pub const PROVIDER_RESYNC: &str = "yarn.nodemanager.node-labels.resync-interval-ms";

pub const ATTRIBUTE_PROVIDER: &str = "yarn.nodemanager.node-attributes.provider";
pub const ATTRIBUTE_SCRIPT: &str = "yarn.nodemanager.node-attributes.provider.script.path";
pub const ATTRIBUTE_OPTIONS: &str = "yarn.nodemanager.node-attributes.provider.script.opts";
pub const ATTRIBUTE_INTERVAL: &str = "yarn.nodemanager.node-attributes.provider.fetch-interval-ms";
pub const ATTRIBUTE_TIMEOUT: &str = "yarn.nodemanager.node-attributes.provider.fetch-timeout-ms";

/// Keys and values. After each read a container reports no metrics for one period, so the period is short.
pub const CONTAINER_METRICS: [(&str, &str); 2] =
    [("yarn.nodemanager.container-metrics.enable", "true"), ("yarn.nodemanager.container-metrics.period-ms", "100")];

pub const RM_HOSTNAME: &str = "yarn.resourcemanager.hostname";
pub const RM_ADDRESS: &str = "yarn.resourcemanager.address";
pub const RM_ADMIN_ADDRESS: &str = "yarn.resourcemanager.admin.address";
pub const RM_TRACKER_ADDRESS: &str = "yarn.resourcemanager.resource-tracker.address";
pub const RM_WEB_ADDRESS: &str = "yarn.resourcemanager.webapp.address";
pub const RM_HTTPS_ADDRESS: &str = "yarn.resourcemanager.webapp.https.address";
pub const HA_ENABLED: &str = "yarn.resourcemanager.ha.enabled";
pub const HA_IDS: &str = "yarn.resourcemanager.ha.rm-ids";
pub const SCHEDULER: &str = "yarn.resourcemanager.scheduler.class";
pub const CAPACITY_SCHEDULER: &str =
    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler";
pub const CAPACITY_SCHEDULER_PREFIX: &str = "yarn.scheduler.capacity.";
pub const MINIMUM_MEMORY: &str = "yarn.scheduler.minimum-allocation-mb";
pub const EXCLUDE_LIST: &str = "yarn.resourcemanager.nodes.exclude-path";
pub const PREEMPTION: &str = "yarn.resourcemanager.scheduler.monitor.enable";
pub const RECOVERY: &str = "yarn.resourcemanager.recovery.enabled";
pub const ASYNC_SCHEDULING: &str = "yarn.scheduler.capacity.schedule-asynchronously.enable";
pub const DEFAULT_FILE_SYSTEM: &str = "fs.defaultFS";
pub const MAXIMUM_MEMORY: &str = "yarn.scheduler.maximum-allocation-mb";
pub const MAXIMUM_VCORES: &str = "yarn.scheduler.maximum-allocation-vcores";
pub const HTTP_POLICY: &str = "yarn.http.policy";

pub const NM_HOSTNAME: &str = "yarn.nodemanager.hostname";
pub const NM_BIND_HOST: &str = "yarn.nodemanager.bind-host";
pub const NM_ADDRESS: &str = "yarn.nodemanager.address";
pub const NM_WEB_ADDRESS: &str = "yarn.nodemanager.webapp.address";
pub const NM_HTTPS_ADDRESS: &str = "yarn.nodemanager.webapp.https.address";

pub const RESOURCE_TYPES: &str = "yarn.resource-types";
pub const RESOURCE_PLUGINS: &str = "yarn.nodemanager.resource-plugins";
pub const GPU_DISCOVERY: &str = "yarn.nodemanager.resource-plugins.gpu.path-to-discovery-executables";

pub const SPARK_APPLICATION_MASTER_LABEL: &str = "spark.yarn.am.nodeLabelExpression";
pub const SPARK_EXECUTOR_LABEL: &str = "spark.yarn.executor.nodeLabelExpression";
pub const MAPREDUCE_APPLICATION_MASTER_LABEL: &str = "mapreduce.job.am.node-label-expression";
pub const MAPREDUCE_TASK_LABEL: &str = "mapreduce.job.node-label-expression";

pub(super) fn get_default(key: &str) -> Option<&'static str> {
    Some(match key {
        RM_HOSTNAME | NM_HOSTNAME => "0.0.0.0",
        RM_ADDRESS => "${yarn.resourcemanager.hostname}:8032",
        RM_WEB_ADDRESS => "${yarn.resourcemanager.hostname}:8088",
        RM_HTTPS_ADDRESS => "${yarn.resourcemanager.hostname}:8090",
        NM_ADDRESS => "${yarn.nodemanager.hostname}:0",
        NM_WEB_ADDRESS => "${yarn.nodemanager.hostname}:8042",
        NM_HTTPS_ADDRESS => "0.0.0.0:8044",
        LABELS_ENABLED => "false",
        LABEL_MODE => "centralized",
        _ => return None,
    })
}

/// Hadoop's default, which EMR keeps.
pub const DEFAULT_RM_WEB_PORT: u16 = 8088;
