//! `doctor`'s checks. The system tests apply its fixes to broken clusters, and `starvation` to blocked applications.

mod connection;
mod gpus;
mod hadoop_config;
mod healthy_clusters;
mod probe;
mod property_keys;
mod spark_defaults;

use serde_json::{Value, json};
use testbed::list_check_ids;

#[track_caller]
fn assert_no_findings(diagnosis: &Value) {
    assert_eq!(diagnosis["findings"], json!([]));
}

#[track_caller]
fn assert_no_errors(diagnosis: &Value) {
    assert_eq!(list_check_ids(diagnosis, "error"), [""; 0], "{diagnosis}");
}
