//! The fix that resubmits an application with smaller containers.

use crate::{
    doctor::{
        fix::Fix,
        scheduler_model::{ResourceCalculator, ResourceType, Stall},
    },
    hadoop::spark::{MIN_OVERHEAD_MB, MIN_SUGGESTED_HEAP_MB},
    util::text,
    yarn::Resources,
};

/// Advises options that fit the request into `available`. `None` if the result would be too small to run.
pub fn build_resize_fix(calculator: ResourceCalculator, stall: &Stall, available: Resources) -> Option<Fix> {
    let (requested, is_application_master) = (stall.request.size, stall.request.is_application_master);
    let reduced = calculator.shrink_to_fit(requested, available);
    let list_reduced_resources = || {
        calculator
            .resource_types
            .iter()
            .filter(|resource| resource.get_amount(reduced) < resource.get_amount(requested))
    };
    if list_reduced_resources().any(|resource| resource.get_amount(reduced) <= 0) {
        return None;
    }
    let format_spark_option = |resource: &ResourceType| {
        let prefix = format!("--conf spark.{}", if is_application_master { "driver" } else { "executor" });
        match resource {
            ResourceType::Memory => split_container_memory(reduced.memory_mb).map(|(heap_mb, overhead_mb)| {
                format!("{prefix}.memory={heap_mb}m {prefix}.memoryOverhead={overhead_mb}m")
            }),
            ResourceType::Vcores => Some(format!("{prefix}.cores={}", reduced.vcores)),
            ResourceType::Gpus => Some(format!("{prefix}.resource.gpu.amount={}", reduced.gpus)),
        }
    };
    let options = match stall.applications[0].application_type.as_str() {
        "SPARK" => list_reduced_resources().map(format_spark_option).collect::<Option<Vec<_>>>()?.join(" "),
        _ => {
            let container_description = if is_application_master { "a driver" } else { "containers" };
            format!(
                "{container_description} of at most {}",
                text::join(
                    list_reduced_resources().map(|resource| resource.format_amount(resource.get_amount(reduced))),
                    " and "
                )
            )
        }
    };
    let others_note = if stall.applications.len() > 1 { ", and the others likewise" } else { "" };
    Some(Fix::from_text(format!("end {}, and submit it again with {options}{others_note}", stall.applications[0].id)))
}

/// Splits `container_mb` into heap and overhead, or `None` if too small. On EMR the overhead is 18.75% of the heap.
fn split_container_memory(container_mb: i64) -> Option<(i64, i64)> {
    let overhead_mb = MIN_OVERHEAD_MB.max(container_mb.saturating_mul(3) / 19);
    let heap_mb = container_mb.saturating_sub(overhead_mb);
    (heap_mb >= MIN_SUGGESTED_HEAP_MB).then_some((heap_mb, overhead_mb))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_memory_of_any_size_is_split_without_overflow() {
        assert_eq!(
            [19_000, 896, 895, i64::MIN].map(split_container_memory),
            [Some((16_000, 3000)), Some((512, 384)), None, None]
        );
        assert!(split_container_memory(i64::MAX).is_some());
    }
}
