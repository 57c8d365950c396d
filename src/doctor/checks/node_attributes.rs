//! Detects the node-attribute provider that release 0.2.0 configured.

use super::{Check, CheckResult};
use crate::{
    doctor::{CheckContext, Findings, context::format_property, fix::Fix},
    emr_config::{ATTRIBUTE_RISK, is_our_binary, is_script_provider},
    hadoop::keys,
};

pub const CHECKS: &[Check] = &[Check {
    id: "attribute-provider",
    description: "`emr-labeler` as the NodeManager's attribute provider, as release 0.2.0 configured it.",
    run: check_provider,
}];

/// A classification cannot unset a key, but the NodeManager creates no provider for a blank value. It is a space
/// because Hadoop ignores an empty `<value>`, which would leave an earlier property of the file in effect.
const NO_PROVIDER: &str = " ";

fn check_provider(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let conf = context.get_local_conf()?;
    if conf.get(keys::ATTRIBUTE_PROVIDER).is_some_and(|provider| is_script_provider(&provider))
        && conf.get(keys::ATTRIBUTE_SCRIPT).is_some_and(|path| is_our_binary(&path))
    {
        let message = format!(
            "{}. emr-labeler no longer needs it, and {ATTRIBUTE_RISK}. Drop the setting: the fix disables it on this \
             cluster, and `emr-labeler emr-config --merge FILE --overwrite` removes it from your classifications",
            format_property(conf, keys::ATTRIBUTE_SCRIPT)
        );
        findings.add_warning(message, Fix::set_property(keys::ATTRIBUTE_PROVIDER, NO_PROVIDER));
    }
    Ok(())
}
