//! Authentication of this client, and of the servers that it connects to.

pub mod kerberos;
pub mod peer;
pub mod tls;
mod truststore;
