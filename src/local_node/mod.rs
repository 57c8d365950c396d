//! This machine: its Hadoop and EMR configuration, its node id, its NodeManager, and its cluster.

mod config_cache;
mod discovery;
mod identity;
mod instance;
mod label_store;
mod node_manager;
mod node_manager_process;
mod spot_notice;

pub use config_cache::NodeConfigCache;
pub use discovery::discover_cluster;
pub use identity::NodeIdResolver;
pub use instance::InstanceDescription;
pub use label_store::{LabelStore, LabelStoreStatus};
pub use node_manager::LocalNodeManager;
pub use node_manager_process::NodeManagerProcess;
pub use spot_notice::SpotNotice;
