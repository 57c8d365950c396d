//! Reads the cluster's labels, and writes labels, over RPC.

use prost::Message;

use super::{
    RpcClient, RpcSession,
    connection::CallLimits,
    messages::{LabelsMessage, NodeLabelProto, NodeToLabelsEntry, NodeToLabelsMessage},
};
use crate::{
    policy::{Label, LabelSet},
    yarn::{Error, NodeId},
};

impl RpcSession {
    pub async fn get_labels(&self) -> Result<LabelSet, Error> {
        let response: LabelsMessage = self.connection.call("getClusterNodeLabels", &(), CallLimits::READ).await?;
        response.labels.iter().map(|label| Ok((self.parse_label(&label.name)?, label.is_exclusive))).collect()
    }

    pub(super) fn parse_label(&self, name: &str) -> Result<Label, Error> {
        name.parse().map_err(|error| self.connection.build_response_error(error))
    }
}

impl RpcClient {
    pub async fn create_labels(&self, labels: &LabelSet) -> Result<(), Error> {
        let labels = labels
            .iter()
            .map(|(label, &is_exclusive)| NodeLabelProto { name: label.as_str().to_owned(), is_exclusive });
        self.call_admin("addToClusterNodeLabels", &LabelsMessage { labels: labels.collect() }).await
    }

    pub async fn replace_labels(&self, ids: &[NodeId], label: Option<&Label>) -> Result<(), Error> {
        let labels = Vec::from_iter(label.map(|label| label.as_str().to_owned()));
        let entries = ids.iter().map(|id| NodeToLabelsEntry { node_id: id.into(), labels: labels.clone() });
        self.call_admin("replaceLabelsOnNodes", &NodeToLabelsMessage { entries: entries.collect() }).await
    }

    /// Writes are rare, so each opens a connection. A ResourceManager rejects them until it is active.
    async fn call_admin(&self, method: &str, request: &impl Message) -> Result<(), Error> {
        self.admin_port.connect(CallLimits::READ.timeout).await?.call(method, request, CallLimits::WRITE).await
    }
}
