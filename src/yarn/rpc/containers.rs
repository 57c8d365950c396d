//! Reads and stops containers over RPC.

use std::time::{Duration, UNIX_EPOCH};

use super::{
    RpcSession,
    connection::CallLimits,
    messages::{
        ApplicationReportProto, AttemptIdProto, AttemptRequest, AttemptResponse, ContainerIdProto,
        ContainerReportProto, ContainerRequest, ContainersResponse, SignalRequest,
    },
};
use crate::yarn::{ApplicationId, Container, Error, NodeId, error::ignore_not_found};

/// In `SignalContainerCommandProto`.
const GRACEFUL_SHUTDOWN: i32 = 2;
/// The upper bits of a container's number are the epoch, which counts the ResourceManager's restarts.
const EPOCH_SHIFT: u32 = 40;

impl RpcSession {
    pub async fn list_containers(&self, id: ApplicationId, timeout: Duration) -> Result<Vec<Container>, Error> {
        let Some(report) = self.get_report(id).await?.filter(ApplicationReportProto::has_containers) else {
            return Ok(Vec::new());
        };
        let request = AttemptRequest { id: report.attempt_id };
        let result = self.connection.call("getContainers", &request, CallLimits::for_list(timeout)).await;
        let response: ContainersResponse = ignore_not_found(result)?.unwrap_or_default();
        Ok(response.reports.iter().map(convert_report).collect())
    }

    pub async fn get_application_master_container_id(&self, id: ApplicationId) -> Result<Option<String>, Error> {
        let Some(report) = self.get_report(id).await? else { return Ok(None) };
        Ok(self.find_application_master_container(report.attempt_id).await?.map(format_container_id))
    }

    pub async fn stop_container(&self, container_id: &str) -> Result<(), Error> {
        let id = parse_container_id(container_id).ok_or_else(|| Error::NotFound(container_id.to_owned()))?;
        let request = SignalRequest { id, command: GRACEFUL_SHUTDOWN };
        self.connection.call("signalToContainer", &request, CallLimits::WRITE).await
    }

    pub(super) async fn find_application_master_container(
        &self,
        id: AttemptIdProto,
    ) -> Result<Option<ContainerIdProto>, Error> {
        let result =
            self.connection.call("getApplicationAttemptReport", &AttemptRequest { id }, CallLimits::READ).await;
        let response: Option<AttemptResponse> = ignore_not_found(result)?;
        Ok(response.and_then(|response| response.report.application_master_container_id))
    }

    /// The web address of the node that runs the container.
    pub(super) async fn get_container_web_address(&self, id: ContainerIdProto) -> Result<Option<String>, Error> {
        let result = self.connection.call("getContainerReport", &ContainerRequest { id }, CallLimits::READ).await;
        let response: ContainersResponse = ignore_not_found(result)?.unwrap_or_default();
        Ok(response.reports.first().and_then(|report| parse_web_address(&report.node_web_url)))
    }
}

fn convert_report(report: &ContainerReportProto) -> Container {
    let size = report.size.to_resources();
    Container {
        id: format_container_id(report.id),
        node: report.node_id.to_node_id().ok(),
        memory_mb: Some(size.memory_mb),
        vcores: Some(size.vcores),
        age: (UNIX_EPOCH + Duration::from_millis(report.creation_time_ms)).elapsed().ok(),
    }
}

/// Extracts `host:port` from `url`. It is validated because it is cached, and each response could hold megabytes.
fn parse_web_address(url: &str) -> Option<String> {
    Some(NodeId::parse(url.rsplit("://").next()?)?.to_string())
}

fn format_container_id(ContainerIdProto { attempt_id, container_number }: ContainerIdProto) -> String {
    let (epoch, number) = (container_number >> EPOCH_SHIFT, container_number & ((1 << EPOCH_SHIFT) - 1));
    let epoch = if epoch > 0 { format!("e{epoch:02}_") } else { String::new() };
    let ApplicationId { cluster_timestamp, sequence_number } = attempt_id.application_id.into();
    format!("container_{epoch}{cluster_timestamp}_{sequence_number:04}_{:02}_{number:06}", attempt_id.attempt_number)
}

fn parse_container_id(text: &str) -> Option<ContainerIdProto> {
    let fields = text.strip_prefix("container_")?;
    let (epoch, fields) = fields.strip_prefix('e').and_then(|fields| fields.split_once('_')).unwrap_or(("0", fields));
    let [cluster_timestamp, sequence_number, attempt_number, number] =
        <[&str; 4]>::try_from(fields.split('_').collect::<Vec<_>>()).ok()?;
    let application_id = ApplicationId::new(cluster_timestamp.parse().ok()?, sequence_number.parse().ok()?).into();
    Some(ContainerIdProto {
        attempt_id: AttemptIdProto { application_id, attempt_number: attempt_number.parse().ok()? },
        container_number: epoch
            .parse::<i64>()
            .ok()?
            .checked_mul(1 << EPOCH_SHIFT)?
            .checked_add(number.parse().ok()?)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_address_is_the_authority_of_the_url() {
        assert_eq!(parse_web_address("https://node.internal:8044").unwrap(), "node.internal:8044");
    }

    #[test]
    fn a_web_address_with_an_oversized_host_is_rejected() {
        assert_eq!(parse_web_address(&format!("http://{}:8042", "a".repeat(256))), None);
    }

    #[test]
    fn a_container_id_is_formatted_as_in_hadoop() {
        let attempt_id = AttemptIdProto { application_id: ApplicationId::new(17, 42).into(), attempt_number: 1 };
        let format_id = |container_number| format_container_id(ContainerIdProto { attempt_id, container_number });
        assert_eq!(format_id(5), "container_17_0042_01_000005");
        assert_eq!(format_id((3 << 40) + 5), "container_e03_17_0042_01_000005");
    }

    #[test]
    fn a_container_id_parses_with_or_without_an_epoch() {
        for text in ["container_17_0042_01_000005", "container_e03_17_0042_02_000005"] {
            assert_eq!(format_container_id(parse_container_id(text).unwrap()), text);
        }
    }

    #[test]
    fn a_container_id_with_a_missing_field_is_rejected() {
        assert!(parse_container_id("container_17_0042_01").is_none());
    }
}
