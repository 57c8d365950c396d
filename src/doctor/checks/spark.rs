//! Checks that the containers of a Spark job with this machine's defaults are within YARN's maximum allocation.

use super::{Check, CheckResult, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity,
        fix::{Fix, quote_shell_word},
    },
    emr_config::ClassificationDocument,
    hadoop::{
        AllocationLimit, Configuration,
        spark::{MIN_HEAP_MB, MIN_OVERHEAD_MB, get_defaults_path},
    },
};

pub const CHECKS: &[Check] = &[Check {
    id: "spark-size",
    description: "Spark's default memory plus overhead, or its default cores, above YARN's maximum allocation. A warning if it is for the other deploy mode, or if the maximum is not known.",
    run: check_container_sizes,
}];

const DEFAULT_OVERHEAD_FACTOR: f64 = 0.1;

struct SparkContainer {
    name: &'static str,
    /// The prefix of its Spark properties.
    key_prefix: &'static str,
    default_heap_mb: i64,
    /// The only deploy mode that has this container, or `None` for both modes.
    mode: Option<&'static str>,
}

const SPARK_CONTAINERS: [SparkContainer; 3] = [
    SparkContainer { name: "an executor", key_prefix: "spark.executor", default_heap_mb: 1024, mode: None },
    SparkContainer {
        name: "a cluster-mode driver",
        key_prefix: "spark.driver",
        default_heap_mb: 1024,
        mode: Some("cluster"),
    },
    SparkContainer {
        name: "a client-mode application master",
        key_prefix: "spark.yarn.am",
        default_heap_mb: 512,
        mode: Some("client"),
    },
];

impl SparkContainer {
    /// The overhead and off-heap memory that Spark adds to `heap_mb`.
    fn compute_overhead_mb(&self, spark_conf: &Configuration, heap_mb: i64) -> i64 {
        // Older Spark versions, and EMR's, have these properties under `spark.yarn.`.
        let prefixes = [self.key_prefix.to_owned(), self.key_prefix.replace("spark.", "spark.yarn.")];
        let get_property =
            |name: &str| prefixes.iter().find_map(|key_prefix| spark_conf.get(&format!("{key_prefix}.{name}")));
        let factor = get_property("memoryOverheadFactor")
            .and_then(|factor| factor.parse().ok())
            .unwrap_or(DEFAULT_OVERHEAD_FACTOR);
        let proportional_mb = ((heap_mb as f64 * factor) as i64).max(MIN_OVERHEAD_MB);
        let has_off_heap = self.mode.is_none() && spark_conf.is_true("spark.memory.offHeap.enabled");
        let off_heap = spark_conf
            .get("spark.memory.offHeap.size")
            .filter(|_| has_off_heap)
            .and_then(|size| parse_megabytes(&size, "b"));
        let overhead_mb =
            get_property("memoryOverhead").and_then(|size| parse_megabytes(&size, "m")).unwrap_or(proportional_mb);
        overhead_mb.saturating_add(off_heap.unwrap_or_default())
    }
}

/// Parses a Spark size string, such as `4g`.
fn parse_megabytes(text: &str, default_unit: &str) -> Option<i64> {
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let unit = if unit.is_empty() { default_unit } else { unit };
    let power = ["b", "k", "m", "g", "t"]
        .iter()
        .position(|suffix| unit == *suffix || unit.strip_suffix('b') == Some(suffix))?;
    Some(number.parse::<i64>().ok()?.checked_mul(1 << (10 * power))? >> 20)
}

fn check_container_sizes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let spark_conf = &context.files.client_conf;
    skip_unless(spark_conf.keys().any(|key| key.starts_with("spark.")))?;
    skip_unless(spark_conf.get("spark.master").is_none_or(|master| master.starts_with("yarn")))?;
    let conf = context.get_cluster_conf()?;
    let (max_memory, max_vcores) = (AllocationLimit::read_memory_mb(conf), AllocationLimit::read_vcores(conf));
    let mode = spark_conf.get("spark.submit.deployMode").unwrap_or_else(|| "client".to_owned());
    for container in SPARK_CONTAINERS {
        let mut report_excess = |requirement: String, limit: &AllocationLimit, fix| {
            // A client's configuration may lack a maximum that the ResourceManager has.
            let is_certain = container.mode.is_none_or(|container_mode| container_mode == mode)
                && conf.get_source(limit.key).is_some();
            let (name, AllocationLimit { key, value }) = (container.name, limit);
            let message =
                format!("by Spark's defaults {name} needs {requirement}, and YARN refuses it: {key} is {value}");
            findings.add(Severity::error_if(is_certain), message, fix);
        };
        let [heap_key, cores_key] = ["memory", "cores"].map(|name| format!("{}.{name}", container.key_prefix));
        let heap_mb =
            spark_conf.get(&heap_key).and_then(|size| parse_megabytes(&size, "m")).unwrap_or(container.default_heap_mb);
        let fits = |heap_mb: i64| {
            heap_mb.saturating_add(container.compute_overhead_mb(spark_conf, heap_mb)) <= max_memory.value
        };
        if !fits(heap_mb) {
            let overhead_mb = container.compute_overhead_mb(spark_conf, heap_mb);
            let fix = match find_largest(MIN_HEAP_MB, heap_mb, fits) {
                Some(heap_mb) => build_spark_default_fix(&heap_key, format!("{heap_mb}m")),
                None => Fix::from_text(format!(
                    "lower its overhead, or raise {} on nodes that have enough memory",
                    max_memory.key
                )),
            };
            report_excess(format!("{heap_mb} MB for {heap_key} and {overhead_mb} MB of overhead"), &max_memory, fix);
        }
        if let Some(cores) = spark_conf.get_number(&cores_key).filter(|cores| *cores > max_vcores.value as f64) {
            report_excess(
                format!("{cores} cores for {cores_key}"),
                &max_vcores,
                build_spark_default_fix(&cores_key, max_vcores.value.to_string()),
            );
        }
    }
    Ok(())
}

/// Binary search for the largest value in `low..high` that satisfies `fits`.
fn find_largest(mut low: i64, mut high: i64, fits: impl Fn(i64) -> bool) -> Option<i64> {
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if fits(middle) { &mut low } else { &mut high }) = middle;
    }
    fits(low).then_some(low)
}

/// Appends to `spark-defaults.conf`, in which the last occurrence of a key takes effect.
fn build_spark_default_fix(key: &str, value: String) -> Fix {
    let file = quote_shell_word(get_defaults_path().display());
    let elsewhere = format!("printf '\\n%s\\n' {} | sudo tee -a {file}", quote_shell_word(format!("{key} {value}")));
    let mut on_emr = ClassificationDocument::default();
    on_emr.get_properties_mut("spark-defaults").insert(key.to_owned(), value);
    Fix::ByPlatform { on_emr, elsewhere }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_parsed_as_spark_parses_them() {
        let sizes = ["4g", "4GB", "4096", "4194304k", "1.5g", "99999999999999t"].map(|text| parse_megabytes(text, "m"));
        assert_eq!(sizes, [Some(4096), Some(4096), Some(4096), Some(4096), None, None]);
    }

    #[test]
    fn overhead_follows_sparks_formula() {
        let get_overhead = |settings: &[(&str, &str)], heap_mb| {
            let settings = settings.iter().map(|(key, value)| (format!("spark.{key}"), value.to_string()));
            SPARK_CONTAINERS[0].compute_overhead_mb(&Configuration::from_properties("test", settings), heap_mb)
        };
        assert_eq!((get_overhead(&[], 1024), get_overhead(&[], 8192)), (384, 819));
        assert_eq!(get_overhead(&[("yarn.executor.memoryOverheadFactor", "0.1875")], 8192), 1536);
        let off_heap = [("memory.offHeap.enabled", "true"), ("memory.offHeap.size", "1g")];
        assert_eq!(get_overhead(&[off_heap[0], off_heap[1], ("executor.memoryOverhead", "100")], 8192), 1124);
    }
}
