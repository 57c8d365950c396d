//! Checks that the scheduler accounts for GPUs.

use roxmltree::Node;

use super::{CheckResult, require_gpus};
use crate::{
    doctor::{
        CheckContext, Findings, SkipReason,
        checks::read_optional_file,
        context::format_property,
        fix::{Fix, quote_shell_word},
    },
    hadoop::{self, YarnConfiguration},
    queues::RESOURCE_CALCULATOR,
};

const DOMINANT_CALCULATOR_CLASS: &str = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
const ALLOCATION_FILE_KEY: &str = "yarn.scheduler.fair.allocation.file";
const DEFAULT_DRF_ELEMENT: &str = "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>";

pub fn check_resource_calculator(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_gpus(context)?;
    if context.uses_fair_scheduler() {
        return check_fair_scheduler_policy(context.get_site()?, findings);
    }
    let conf = &context.get_file_queues()?.properties;
    if conf.get(RESOURCE_CALCULATOR).as_deref() != Some(DOMINANT_CALCULATOR_CLASS) {
        let effect = "with a GPU type and a calculator of memory alone, the ResourceManager exits";
        findings.add_error(
            format!("{}: {effect}", format_property(conf, RESOURCE_CALCULATOR)),
            Fix::set_property(RESOURCE_CALCULATOR, DOMINANT_CALCULATOR_CLASS),
        );
    }
    Ok(())
}

/// Only the root queue's policy is checked, since Hadoop rejects `drf` under a queue with another policy.
fn check_fair_scheduler_policy(yarn_config: &YarnConfiguration, findings: &mut Findings) -> CheckResult {
    let file_name = yarn_config.properties.get(ALLOCATION_FILE_KEY).unwrap_or_else(|| "fair-scheduler.xml".to_owned());
    let file_name = file_name.trim_prefix("file:");
    if file_name.contains("://") {
        return Err(SkipReason::MissingInput(format!("{file_name} is not on this machine")));
    }
    let path = yarn_config.directory.join(file_name);
    let message =
        format!("the root queue's policy in {} is not drf, so no queue has a fair share of GPUs", path.display());
    let Some(text) = read_optional_file(&path)? else {
        findings
            .add_warning(message, Fix::write_file(&path, format!("<allocations>{DEFAULT_DRF_ELEMENT}</allocations>")));
        return Ok(());
    };
    let document = match hadoop::parse_xml(&text) {
        Ok(document) => document,
        Err(hadoop::XmlParseError { line, cause }) => {
            let message = format!("{}, line {line}: {cause}, so the ResourceManager exits", path.display());
            findings.add_error(message, Fix::edit_file(&path, line));
            return Ok(());
        }
    };
    let allocations = document.root_element();
    let root = allocations.children().find(|queue| queue.attribute("name") == Some("root"));
    let element = root
        .and_then(|root| find_policy_element(root, "scheduling"))
        .or(find_policy_element(allocations, "defaultQueueScheduling"));
    let fix = match element {
        Some(element) if is_drf(element.text().unwrap_or_default().trim()) => return Ok(()),
        Some(element) => Fix::edit_file(&path, document.text_pos_at(element.range().start).row),
        None => Fix::from_text(format!(
            "sudo sed -i 's|</allocations>|{DEFAULT_DRF_ELEMENT}&|' {}",
            quote_shell_word(path.display())
        )),
    };
    findings.add_warning(message, fix);
    Ok(())
}

/// The element is named `{prefix}Policy` or `{prefix}Mode`, and its last occurrence takes effect.
fn find_policy_element<'a, 'text>(parent: Node<'a, 'text>, prefix: &str) -> Option<Node<'a, 'text>> {
    parent.children().rfind(|child| matches!(child.tag_name().name().strip_prefix(prefix), Some("Policy" | "Mode")))
}

fn is_drf(policy: &str) -> bool {
    policy.eq_ignore_ascii_case("drf") || policy.ends_with(".DominantResourceFairnessPolicy")
}
