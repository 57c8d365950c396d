//! Nodes and applications for unit tests.

use crate::yarn::{Application, ApplicationId, ApplicationState, Node, NodeId, NodeState, ResourceRequest, Resources};

const NODE_MANAGER_PORT: u16 = 8041;
const WEB_PORT: u16 = 8042;

pub const fn resources(memory_mb: i64, vcores: i64) -> Resources {
    Resources { memory_mb, vcores, gpus: 0 }
}

pub const fn memory(memory_mb: i64) -> Resources {
    resources(memory_mb, 0)
}

#[derive(Clone, Copy)]
pub struct NodeSpec<'a> {
    pub host: &'a str,
    pub state: &'a NodeState,
    /// Empty for the default partition.
    pub label: &'a str,
    pub total: Resources,
    pub used: Resources,
}

impl Default for NodeSpec<'_> {
    fn default() -> Self {
        Self {
            host: "node",
            state: &NodeState::Running,
            label: "",
            total: resources(10_240, 10),
            used: Resources::default(),
        }
    }
}

impl NodeSpec<'_> {
    pub fn build(self) -> Node {
        let id = NodeId { host: self.host.to_owned(), port: NODE_MANAGER_PORT };
        Node::new(id, self.state.clone(), format!("{}:{WEB_PORT}", self.host))
            .with_label(self.label.parse().unwrap())
            .with_resources(self.used, self.total)
    }
}

/// A Spark application whose containers have one vcore each.
#[derive(Clone, Copy)]
pub struct ApplicationSpec<'a> {
    /// A higher number is a newer application.
    pub sequence_number: u32,
    pub user: &'a str,
    pub queue: &'a str,
    /// With a host the application is RUNNING, and without one it is ACCEPTED.
    pub application_master_host: Option<&'a str>,
    pub allocated_mb: i64,
    pub container_count: i64,
    /// The label, size and count of the containers that it waits for.
    pub request: Option<(&'a str, Resources, i64)>,
    pub diagnostics: &'a str,
}

impl Default for ApplicationSpec<'_> {
    fn default() -> Self {
        Self {
            sequence_number: 1,
            user: "alice",
            queue: "default",
            application_master_host: None,
            allocated_mb: 0,
            container_count: 0,
            request: None,
            diagnostics: "",
        }
    }
}

impl ApplicationSpec<'_> {
    pub fn build(self) -> Application {
        let request = self.request.map(|(label, container_size, container_count)| ResourceRequest {
            label: label.parse().unwrap(),
            container_size,
            container_count,
        });
        let is_running = self.application_master_host.is_some();
        Application {
            id: ApplicationId::new(1, self.sequence_number),
            application_type: "SPARK".to_owned(),
            user: self.user.to_owned(),
            queue: self.queue.to_owned(),
            state: if is_running { ApplicationState::Running } else { ApplicationState::Accepted },
            start_time_ms: 1,
            application_master_web_address: self.application_master_host.map(|host| format!("{host}:{WEB_PORT}")),
            application_master_label_expression: self
                .request
                .filter(|_| !is_running)
                .map(|(label, ..)| label.to_owned()),
            allocated_memory_mb: Some(self.allocated_mb),
            allocated_vcores: Some(self.container_count),
            container_count: Some(self.container_count),
            pending_requests: Some(Vec::from_iter(request)),
            diagnostics: self.diagnostics.to_owned(),
            ..Application::default()
        }
    }
}
