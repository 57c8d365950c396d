//! The client of YARN's ResourceManager and NodeManager. Only this module knows their wire formats.
//!
//! `discovery` finds the active ResourceManager and returns a `client` for it. For each request, `routing` chooses
//! between `rest` and `rpc`, which both convert their responses to the types of `model`.

mod client;
mod discovery;
mod error;
mod model;
mod queue_node;
mod rest;
mod routing;
mod rpc;
mod security;

pub use client::{ApplicationSubmitter, ResourceManagerClient};
pub use discovery::YarnCluster;
pub use error::Error;
pub use model::*;
pub use routing::RpcFallbackPolicy;

pub use crate::policy::{ApplicationId, Resources};
