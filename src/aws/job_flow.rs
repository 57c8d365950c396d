//! The Spot instances requested from EMR, from `job-flow.json`.

use std::path::Path;

use serde_json::Value;

use super::emr_info::read_info_file;
use crate::policy::Fact;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpotGroup {
    /// In lower case, as the fact `group` has it.
    pub id: String,
    pub requested_count: i64,
}

/// The format is undocumented, so a group counts only if it has every field. A fleet has no single market.
pub fn read_spot_groups(info_directory: &Path) -> Vec<SpotGroup> {
    let job_flow = read_info_file(&info_directory.join("job-flow.json")).unwrap_or_default();
    let parse_group = |group: &Value| {
        let get_fact = |fact: Fact, key: &str| fact.parse_value(group[key].as_str()?);
        let is_spot_worker = get_fact(Fact::Market, "marketType")? == "spot" && group["instanceRole"] != "Master";
        let (id, requested_count) =
            (get_fact(Fact::Group, "instanceGroupId")?, group["requestedInstanceCount"].as_i64()?);
        (is_spot_worker && requested_count > 0).then_some(SpotGroup { id, requested_count })
    };
    job_flow["instanceGroups"].as_array().into_iter().flatten().filter_map(parse_group).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_complete_spot_worker_groups_are_read() {
        let build_group = |id: &str, role: &str, market: &str, count: Value| json!({"instanceGroupId": id, "instanceRole": role, "marketType": market, "requestedInstanceCount": count});
        let groups = [
            build_group("ig-A", "Master", "Spot", json!(1)),
            build_group("ig-B", "Core", "OnDemand", json!(2)),
            build_group("ig-C", "Task", "Spot", json!(8)),
            build_group("ig-D", "Task", "Spot", json!(null)),
        ];
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(read_spot_groups(directory.path()), []);
        let text = format!("\u{feff}{:#}", json!({"instanceGroups": groups})).replace('\n', "\r\n");
        std::fs::write(directory.path().join("job-flow.json"), text).unwrap();
        assert_eq!(read_spot_groups(directory.path()), [SpotGroup { id: "ig-c".to_owned(), requested_count: 8 }]);
    }
}
