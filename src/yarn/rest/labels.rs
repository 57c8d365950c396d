//! Reads and writes labels over REST.

use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::serde_as;

use super::{
    RestClient, build_response_error,
    json::{MaybeQuoted, get_elements},
};
use crate::{
    policy::{Label, LabelSet},
    yarn::{Error, NodeId},
};

#[serde_as]
#[derive(Deserialize)]
struct NodeLabelInfo {
    name: Label,
    #[serde_as(as = "MaybeQuoted")]
    exclusivity: bool,
}

impl RestClient {
    pub async fn get_labels(&self) -> Result<LabelSet, Error> {
        self.get_label_set(&["get-node-labels"]).await
    }

    pub async fn get_node_label(&self, id: &NodeId) -> Result<Label, Error> {
        let labels = self.get_label_set(&["nodes", &id.to_string(), "get-labels"]).await?;
        Ok(labels.into_keys().next().unwrap_or_default())
    }

    async fn get_label_set(&self, path: &[&str]) -> Result<LabelSet, Error> {
        parse_labels(&self.get_json(path).await?).map_err(|error| build_response_error(&self.base_url, error))
    }

    pub async fn create_labels(&self, labels: &LabelSet) -> Result<(), Error> {
        let entries: Vec<Value> =
            labels.iter().map(|(name, is_exclusive)| json!({"name": name, "exclusivity": is_exclusive})).collect();
        self.post_json(&["add-node-labels"], &json!({"nodeLabelInfo": entries})).await
    }

    pub async fn replace_labels(&self, ids: &[NodeId], label: Option<&Label>) -> Result<(), Error> {
        let entries: Vec<Value> = ids.iter().map(|id| json!({"nodeId": id, "labels": label.as_slice()})).collect();
        self.post_json(&["replace-node-to-labels"], &json!({"nodeToLabels": entries})).await
    }
}

fn parse_labels(response: &Value) -> serde_json::Result<LabelSet> {
    let entries = get_elements(&response.get("nodeLabelsInfo").unwrap_or(response)["nodeLabelInfo"]);
    entries.iter().map(|entry| NodeLabelInfo::deserialize(entry).map(|info| (info.name, info.exclusivity))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_list_of_every_hadoop_version_parses() {
        let expected = LabelSet::from([("CORE".parse().unwrap(), false)]);
        for response in [
            json!({"nodeLabelInfo": {"name": "CORE", "exclusivity": "false"}}),
            json!({"nodeLabelInfo": [{"name": "CORE", "exclusivity": false}]}),
            json!({"nodeLabelsInfo": {"nodeLabelInfo": [{"name": "CORE", "exclusivity": false}]}}),
        ] {
            assert_eq!(parse_labels(&response).unwrap(), expected);
        }
    }

    #[test]
    fn the_empty_label_list_of_every_hadoop_version_parses() {
        for response in [json!(null), json!({}), json!({"nodeLabelsInfo": null}), json!({"nodeLabelInfo": []})] {
            assert_eq!(parse_labels(&response).unwrap(), LabelSet::new());
        }
    }
}
