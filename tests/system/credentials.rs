//! A Kerberos token or a cookie goes to a port of this machine only if yarn, root or the caller owns it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::Command,
    thread,
};

use nix::unistd::{Uid, setfsuid};
use serde_json::json;
use testbed::{
    Hadoop, HttpRequest, HttpResponse, MockServer, TestCluster, TestNode, get_binary_path, run_command, wait_until,
};

use crate::support::Kdc;

const NOBODY_UID: u32 = 65534;
const UNTRUSTED_PEER_ERROR: &str = "belongs to nobody (uid 65534)";
const CHALLENGE: &str = "WWW-Authenticate: Negotiate";

/// Sockets belong to the file-system account of the thread that opens them, which its child threads inherit.
fn run_as_user<T: Send>(uid: u32, action: impl FnOnce() -> T + Send) -> T {
    let run_with_uid = || {
        setfsuid(Uid::from_raw(uid));
        action()
    };
    thread::scope(|scope| scope.spawn(run_with_uid).join().unwrap())
}

fn has_credential(request: &HttpRequest) -> bool {
    ["authorization", "cookie"].iter().any(|name| request.headers.contains_key(*name))
}

/// A daemon with SPNEGO that accepts any token, and responds as an active ResourceManager.
fn start_spnego_server(uid: u32, address: &str) -> MockServer {
    let handle_request = |request: &HttpRequest| match has_credential(request) {
        true => {
            let info = json!({"clusterInfo": {"haState": "ACTIVE"}}).to_string();
            HttpResponse::WithHeader(200, "Set-Cookie: hadoop.auth=signed".to_owned(), info)
        }
        false => HttpResponse::WithHeader(401, CHALLENGE.to_owned(), String::new()),
    };
    run_as_user(uid, || MockServer::start(address, handle_request))
}

fn create_worker(cluster: &TestCluster) -> TestNode<'_> {
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
    let node = cluster.create_node(4, "spot");
    node.write_config("interval = '100ms'");
    node.install_hadoop();
    node
}

#[track_caller]
fn assert_received_no_credential(server: &MockServer) {
    let requests = server.take_requests();
    assert!(!requests.is_empty() && !requests.iter().any(has_credential), "{requests:?}");
}

#[test]
fn a_token_goes_only_to_yarn_or_root() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let _kdc = Kdc::start(&cluster);
    let node = create_worker(&cluster);
    let accounts = cluster.root.join("passwd");
    fs::write(&accounts, "yarn:x:990:990::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n").unwrap();
    let script = r#"mount --bind "$1" /etc/passwd && exec "$0" nodes --no-ec2 --rm "$2""#;
    let run_nodes_command = |server: &MockServer| {
        let mut unshare = node.prepare_command(Command::new("unshare"));
        run_command(
            unshare.args(["--mount", "sh", "-c", script]).arg(get_binary_path()).arg(&accounts).arg(server.get_url()),
        )
    };
    let address = format!("{}:0", cluster.get_address(1));
    for uid in [0, 990] {
        let server = start_spnego_server(uid, &address);
        run_nodes_command(&server);
        assert!(server.take_requests().iter().any(|request| request.headers.contains_key("authorization")), "{uid}");
    }
    for (uid, expected_error) in [(NOBODY_UID, UNTRUSTED_PEER_ERROR), (991, "belongs to uid 991")] {
        let server = start_spnego_server(uid, &address);
        run_nodes_command(&server)
            .assert_exit_code(1)
            .assert_contains("authentication failed")
            .assert_contains(expected_error);
        assert_received_no_credential(&server);
    }
}

#[test]
fn an_untrusted_user_on_the_rpc_port_is_sent_nothing() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let _kdc = Kdc::start(&cluster);
    let listener = run_as_user(NOBODY_UID, || TcpListener::bind(format!("{}:8032", cluster.get_address(1))).unwrap());
    create_worker(&cluster).run_cli(&["nodes", "--no-ec2"]).assert_exit_code(1).assert_contains(UNTRUSTED_PEER_ERROR);
    assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "");
}

#[test]
fn a_token_goes_to_the_callers_tunnel() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let kdc = Kdc::start(&cluster);
    let node = create_worker(&cluster);
    // The build directory may be closed to other accounts.
    let copy = cluster.root.join("emr-labeler");
    run_command(Command::new("cp").arg(get_binary_path()).arg(&copy)).assert_success();
    std::os::unix::fs::chown(kdc.get_keytab_path("yarn4"), Some(NOBODY_UID), None).unwrap();
    let tunnel = start_spnego_server(NOBODY_UID, &format!("{}:0", cluster.get_address(1)));
    let output = run_command(node.prepare_command(Command::new(copy)).uid(NOBODY_UID).args([
        "nodes",
        "--no-ec2",
        "--rm",
        &tunnel.get_url(),
    ]));
    assert!(tunnel.take_requests().iter().any(has_credential), "{output:?}");
}

#[test]
fn an_untrusted_user_who_binds_the_node_managers_port_gets_no_cookie() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let _kdc = Kdc::start(&cluster);
    let node = create_worker(&cluster);
    let _rm = start_spnego_server(0, &format!("{}:8088", cluster.get_address(1)));
    let address = format!("{}:8042", cluster.get_address(4));
    let node_manager = start_spnego_server(0, &address);
    node.start_agent();
    wait_until("the cookie to be in use", || {
        node_manager.take_requests().iter().any(|request| request.headers.contains_key("cookie"))
    });
    drop(node_manager);
    wait_until("the port to be free", || TcpStream::connect(&address).is_err());

    let untrusted_server = start_spnego_server(NOBODY_UID, &address);
    node.wait_for_status("the untrusted peer error", |status| {
        status["problems"].to_string().contains(UNTRUSTED_PEER_ERROR)
    });
    let requests = untrusted_server.take_requests();
    assert!(!requests.iter().any(has_credential), "{requests:?}");
}

#[test]
fn a_connection_that_outlives_its_listener_gets_no_token() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let _kdc = Kdc::start(&cluster);
    let node = create_worker(&cluster);
    for root_binds_port in [false, true] {
        let listener = run_as_user(NOBODY_UID, || TcpListener::bind(format!("{}:0", cluster.get_address(1))).unwrap());
        let address = listener.local_addr().unwrap().to_string();
        cluster.start_process(
            "nodes",
            &mut node.build_command(&["nodes", "--no-ec2", "--rm", &format!("http://{address}")]),
        );
        listener.set_nonblocking(true).unwrap();
        let (mut connection, _) =
            run_as_user(NOBODY_UID, || testbed::wait_for("the first request", || listener.accept().ok()));
        let mut lines = BufReader::new(connection.try_clone().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.is_empty()));
        drop(listener);
        // A child that another test is just starting may hold the listener for a moment.
        wait_until("the port to be free", || TcpStream::connect(&address).is_err());
        let root_server = root_binds_port.then(|| start_spnego_server(0, &address));
        write!(connection, "HTTP/1.1 401 -\r\n{CHALLENGE}\r\nContent-Length: 0\r\n\r\n").unwrap();

        assert_eq!(lines.collect::<Vec<_>>(), [""; 0], "nothing more is sent to the untrusted peer");
        wait_until("the command to exit", || cluster.get_exit_status("nodes").is_some());
        match root_server {
            Some(root_server) => assert!(root_server.take_requests().iter().any(has_credential)),
            None => assert!(cluster.read_log("nodes").contains("refused"), "{}", cluster.read_log("nodes")),
        }
    }
}

/// Here because only these tests have a private network namespace, in which a wildcard is still loopback.
#[test]
fn the_owner_of_a_wildcard_listener_is_found() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let _kdc = Kdc::start(&cluster);
    let node = create_worker(&cluster);
    assert!(std::env::var_os("TESTBED_ISOLATED").is_some(), "this test needs tests/system/isolate");
    for wildcard in ["0.0.0.0:0", "[::]:0"] {
        let listener = run_as_user(NOBODY_UID, || TcpListener::bind(wildcard).unwrap());
        let url = format!("http://{}:{}", cluster.get_address(1), listener.local_addr().unwrap().port());
        // Only the first connection is accepted, so the second can be attributed only by its listener.
        let challenger = listener.try_clone().unwrap();
        thread::spawn(move || {
            let (mut first, _) = challenger.accept().unwrap();
            BufReader::new(&first).lines().map_while(Result::ok).find(String::is_empty);
            write!(first, "HTTP/1.1 401 -\r\n{CHALLENGE}\r\nContent-Length: 0\r\n\r\n").unwrap();
        });
        node.run_cli(&["nodes", "--no-ec2", "--rm", &url]).assert_exit_code(1).assert_contains(UNTRUSTED_PEER_ERROR);
    }
}
