//! Spark's defaults on this machine, and its smallest containers.

use std::{env, path::PathBuf};

use super::Configuration;
use crate::util::fs::{MIB, read_text};

/// The lower bound of Spark's default memory overhead.
pub const MIN_OVERHEAD_MB: i64 = 384;
/// Spark rejects a smaller heap.
pub const MIN_HEAP_MB: i64 = 450;
/// The smallest heap that is suggested when a job is resized, to leave a margin above Spark's limit.
pub const MIN_SUGGESTED_HEAP_MB: i64 = 512;

pub fn get_defaults_path() -> PathBuf {
    let directory = env::var_os("SPARK_CONF_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(env::var_os("SPARK_HOME")?).join("conf")));
    directory.unwrap_or_else(|| "/etc/spark/conf".into()).join("spark-defaults.conf")
}

/// Empty if the file cannot be read, since not every machine has Spark.
pub fn load_defaults() -> Configuration {
    let text = read_text(&get_defaults_path(), MIB).unwrap_or_default();
    let is_separator = |character: char| matches!(character, '=' | ':') || character.is_whitespace();
    let pairs = text.lines().filter_map(|line| line.trim().split_once(is_separator));
    let pairs = pairs.map(|(key, value)| (key.to_owned(), value.trim_start_matches(is_separator).to_owned()));
    Configuration::from_properties("spark-defaults.conf", pairs)
}
