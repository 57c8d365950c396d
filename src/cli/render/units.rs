//! Formatting of memory sizes and resource usage.

use super::table::Cell;
use crate::yarn::Resources;

/// Exact below 10 GiB, where a container's size matters to the megabyte.
pub fn format_memory(megabytes: i64) -> String {
    match megabytes as f64 / 1024.0 {
        _ if megabytes == 0 => "0".to_owned(),
        ..10.0 => format!("{megabytes}M"),
        gigabytes @ ..10_240.0 => format_tenths(gigabytes) + "G",
        gigabytes => format_tenths(gigabytes / 1024.0) + "T",
    }
}

/// Rounds to one decimal digit. `{:.1}` takes microseconds, which is measurable in a table of 20,000 nodes.
pub fn format_tenths(value: f64) -> String {
    let tenths = (value * 10.0).round_ties_even() as u64;
    format!("{}.{}", tenths / 10, tenths % 10)
}

/// `used/total`, for memory, vcores and GPUs.
pub fn build_allocation_cells(used: Resources, total: Resources) -> [Cell; 3] {
    [
        Cell::new(format!("{}/{}", format_memory(used.memory_mb), format_memory(total.memory_mb))),
        Cell::new(format!("{}/{}", used.vcores, total.vcores)),
        Cell::new(format!("{}/{}", used.gpus, total.gpus)),
    ]
}
