//! DNS, HTTP and sockets, each with a timeout and a size limit.

pub mod accept;
pub mod dns;
pub mod http;
pub mod http_server;
pub mod sockets;
