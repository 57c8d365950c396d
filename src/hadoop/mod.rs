//! Hadoop's configuration files, read as Hadoop reads them.

mod allocation_limit;
mod application_master_labels;
mod configuration;
pub mod keys;
pub mod spark;
mod spelling;
#[cfg(test)]
mod tests;
mod xml;
mod yarn_configuration;

pub use allocation_limit::AllocationLimit;
pub use application_master_labels::ApplicationMasterLabels;
pub use configuration::{Configuration, ExpansionLimitError};
pub use spelling::suggest_key;
pub use xml::{Error, XmlParseError, parse_xml};
pub use yarn_configuration::{
    Endpoint, KerberosLogin, LabelProvider, ResourceManagerAddresses, RpcAddresses, TruststoreSettings,
    YarnConfiguration,
};
