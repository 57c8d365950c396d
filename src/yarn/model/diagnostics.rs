//! Parses an application's diagnostics: only there does the capacity scheduler say why an ApplicationMaster is pending.

use super::Application;
use crate::policy::{Label, Resources};

/// The limit on ApplicationMasters' resources that keeps one of them pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ApplicationMasterLimit {
    /// True for the user's limit, false for the queue's.
    pub is_per_user: bool,
    pub allowed: Resources,
    /// The total of all ApplicationMasters in the queue.
    pub used: Resources,
}

impl Application {
    /// The label that the ApplicationMaster requests. A default applied by the scheduler is only in `diagnostics`.
    pub fn get_application_master_label(&self) -> Option<Label> {
        let reported_label =
            self.diagnostics.split_once("AM Partition = ").and_then(|(_, rest)| rest.split([';', ' ']).next());
        match reported_label.or(self.application_master_label_expression.as_deref())? {
            "<DEFAULT_PARTITION>" => Some(Label::DEFAULT_PARTITION),
            name => name.parse().ok(),
        }
    }

    /// The size of a pending ApplicationMaster. Without `pending_requests`, it is known only while a limit blocks it.
    pub fn get_application_master_size(&self) -> Option<Resources> {
        let requested_size = self.get_pending_containers().next().map(|(_, size, _)| size);
        requested_size.or_else(|| parse_resources(&self.diagnostics, "AM Resource Request"))
    }

    pub fn get_application_master_limit(&self) -> Option<ApplicationMasterLimit> {
        let (prefix, _) = self.diagnostics.split_once(" AM resource limit exceeded.")?;
        let is_per_user = prefix.ends_with("User's");
        let key = if is_per_user { "User AM Resource Limit of the queue" } else { "Queue Resource Limit for AM" };
        Some(ApplicationMasterLimit {
            is_per_user,
            allowed: parse_resources(&self.diagnostics, key)?,
            used: parse_resources(&self.diagnostics, "Queue AM Resource Usage")?,
        })
    }
}

/// Parses `KEY = <memory:512, vCores:1>`.
fn parse_resources(diagnostics: &str, key: &str) -> Option<Resources> {
    let (fields, _) = diagnostics.split_once(key)?.1.strip_prefix(" = <")?.split_once('>')?;
    let parse_field = |name: &str| fields.split(", ").find_map(|field| field.strip_prefix(name)?.trim().parse().ok());
    Some(Resources {
        memory_mb: parse_field("memory:")?,
        vcores: parse_field("vCores:").unwrap_or_default(),
        gpus: parse_field("yarn.io/gpu:").unwrap_or_default(),
    })
}
