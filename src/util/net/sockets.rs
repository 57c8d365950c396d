//! The owners of this machine's TCP sockets, from the kernel's tables.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use procfs::{
    FromBufReadSI,
    net::{TcpNetEntries, TcpNetEntry, TcpState},
};

use super::dns;

const TABLE_PATHS: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketOwner {
    pub uid: u32,
    pub inode: u64,
}

impl From<TcpNetEntry> for SocketOwner {
    fn from(entry: TcpNetEntry) -> Self {
        Self { uid: entry.uid, inode: entry.inode }
    }
}

/// The listener that would accept a connection to `address`.
///
/// The tables do not say whether a listener on `[::]` accepts IPv4 too. This assumes the default, that it does.
pub fn find_listener(address: SocketAddr) -> Option<SocketOwner> {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    // The kernel prefers the exact address, and then the wildcard of the same family.
    let get_rank = |bound: IpAddr| match bound {
        _ if bound == ip => Some(0),
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) if ip.is_ipv4() && dns::is_local(ip) => Some(1),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) if dns::is_local(ip) => Some(2),
        _ => None,
    };
    // Each table lists its listeners first, so a busy server's connections are not read.
    let read_listeners = |path| read_entries(path).take_while(|entry| entry.state == TcpState::Listen);
    let on_port =
        TABLE_PATHS.into_iter().flat_map(read_listeners).filter(|entry| entry.local_address.port() == address.port());
    let ranked = on_port.filter_map(|entry| Some((get_rank(entry.local_address.ip().to_canonical())?, entry)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry.into())
}

/// The server's end of a connection within this machine, once the server has accepted it.
pub fn find_accepted_socket(server: SocketAddr, client: SocketAddr) -> Option<SocketOwner> {
    let endpoints = [server, client].map(canonicalize_address);
    // With no inode no process holds the socket, and older kernels then show root as its owner.
    let is_match = |entry: &TcpNetEntry| {
        [entry.local_address, entry.remote_address].map(canonicalize_address) == endpoints && entry.inode != 0
    };
    TABLE_PATHS.into_iter().flat_map(read_entries).find(is_match).map(SocketOwner::from)
}

/// Parses lazily, so that a search stops at its match. `procfs::net::tcp` reads the whole table: with 50,000 sockets,
/// finding a listener then takes 170 ms and 4 MB, instead of 16 ms.
///
/// A kernel without IPv6 has no table for it.
fn read_entries(table_path: &str) -> impl Iterator<Item = TcpNetEntry> {
    let lines = File::open(table_path).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines.skip(1).filter_map(|line| parse_entry(&line))
}

fn parse_entry(line: &str) -> Option<TcpNetEntry> {
    const EMPTY_HEADER: &[u8] = b"\n";
    let table = TcpNetEntries::from_buf_read(EMPTY_HEADER.chain(line.as_bytes()), procfs::current_system_info());
    table.ok()?.0.pop()
}

/// Converts an IPv4-mapped address to IPv4.
fn canonicalize_address(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use std::{
        net::{TcpListener, TcpStream},
        os::fd::AsFd,
    };

    use super::*;

    fn get_owner(socket: impl AsFd) -> Option<SocketOwner> {
        let status = nix::sys::stat::fstat(socket).unwrap();
        Some(SocketOwner { uid: status.st_uid, inode: status.st_ino })
    }

    #[test]
    fn a_listener_is_found_only_by_the_forms_of_its_address() {
        let server = TcpListener::bind("127.76.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let find = |ip: &str| find_listener(SocketAddr::new(ip.parse().unwrap(), port));
        assert_eq!([find("127.76.0.1"), find("::ffff:127.76.0.1")], [get_owner(&server); 2]);
        assert_eq!([find("127.76.0.2"), find("192.0.2.1")], [None; 2]);
    }

    #[test]
    fn a_connection_has_an_owner_only_once_accepted() {
        let server = TcpListener::bind("127.76.0.3:0").unwrap();
        let address = server.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let find_server_end = || find_accepted_socket(address, client.local_addr().unwrap());
        assert_eq!(find_server_end(), None);
        let (connection, _) = server.accept().unwrap();
        // The owner does not depend on the listener.
        drop(server);
        assert_eq!(find_server_end(), get_owner(&connection));
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn ipv6_endpoints_are_parsed() {
        for (field, expected) in [
            ("00000000000000000000000001000000:1F6A", "[::1]:8042"),
            ("0000000000000000FFFF00000100007F:1F98", "127.0.0.1:8088"),
            ("00000000000000000000000000000000:0050", "[::]:80"),
        ] {
            let entry =
                parse_entry(&format!("0: {field} {field} 0A 00000000:00000000 00:00000000 00000000 0 0 1")).unwrap();
            assert_eq!(canonicalize_address(entry.local_address), expected.parse().unwrap());
        }
    }
}
