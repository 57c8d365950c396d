//! EMR's info files. They also hold the cluster's security configuration, so only named fields leave this module.

use std::{io, path::Path};

use serde_json::Value;

use crate::{
    policy::{Fact, PRIMARY_ROLE},
    util::fs::{MIB, read_text},
};

const MAX_FILE_BYTES: usize = 4 * MIB;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EmrInfo {
    pub cluster_id: Option<String>,
    pub release_label: Option<String>,
    pub region: Option<String>,
    pub master_host: Option<String>,
    pub market: Option<String>,
    pub role: Option<String>,
    pub group_id: Option<String>,
    /// One message for each file that could not be read or parsed.
    pub read_errors: Vec<String>,
}

impl EmrInfo {
    /// The format is undocumented, so each field is optional, and is used only if it is a string.
    pub fn read(directory: &Path) -> Self {
        let mut errors = Vec::new();
        let [extra, instance] = ["extraInstanceData.json", "instance.json"].map(|name| {
            let path = directory.join(name);
            read_info_file(&path)
                .map_err(|cause| errors.push(format!("{}: {cause}", path.display())))
                .unwrap_or_default()
        });
        let get_field = |key: &str| {
            let value = [&extra, &instance].into_iter().find_map(|file| file[key].as_str())?.trim();
            (!value.is_empty()).then(|| value.to_owned())
        };
        Self {
            cluster_id: get_field("jobFlowId"),
            release_label: get_field("releaseLabel"),
            region: get_field("region"),
            master_host: get_field("masterHost"),
            market: get_field("marketType"),
            role: if instance["isMaster"] == true { Some(PRIMARY_ROLE.to_owned()) } else { get_field("instanceRole") },
            group_id: get_field("instanceGroupId").or_else(|| get_field("instanceFleetId")),
            read_errors: errors,
        }
    }

    pub fn is_primary(&self) -> bool {
        self.role.as_ref().is_some_and(|role| Fact::Role.normalize_value(role) == PRIMARY_ROLE)
    }

    /// False if the role is unknown, as outside EMR.
    pub fn is_worker(&self) -> bool {
        self.role.is_some() && !self.is_primary()
    }
}

pub(super) fn read_info_file(path: &Path) -> io::Result<Value> {
    Ok(serde_json::from_str(&read_text(path, MAX_FILE_BYTES)?)?)
}
