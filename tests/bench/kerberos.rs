//! A write under Kerberos without SPNEGO, where REST rejects every write.

use std::{thread::sleep, time::Duration};

use testbed::{Kdc, TestCluster, wait_until};

use crate::measure::{self, measure_median, print_comparison, print_header, time_command};

pub fn run() {
    let cluster = TestCluster::new(&measure::get_hadoop());
    let kdc = Kdc::start(&cluster);
    cluster.set_env("KRB5CCNAME", format!("FILE:{}/tickets", cluster.root.display()));
    let rm = cluster.start_rm();
    let (node, peer) = (cluster.create_node(4, "spot"), cluster.create_node(5, "spot"));
    node.install_hadoop();
    node.start_agent();
    wait_until("the first label", || rm.get_stored_label(&node.id) == "TASK");
    print_header(&["Measure", "emr-labeler", "Peer", "Peer's result", "Ratio"]);

    let principal = format!("yarn/{}", node.host);
    testbed::run_command(kdc.build_command("bin/kinit").arg("-kt").arg(kdc.get_keytab_path("yarn4")).arg(principal))
        .assert_success();
    let mut rmadmin = cluster.build_yarn_command(&["rmadmin", "-replaceLabelsOnNode", &format!("{}=TASK", peer.id)]);
    let rmadmin = measure_median(7, || time_command(&mut rmadmin, 0));

    let mut labels = ["CORE", "TASK"].into_iter().cycle();
    let mut measure_write = |command: &str| {
        let label = labels.next().unwrap();
        node.write_config(&format!("[[rule]]\nlabel = '{label}'"));
        let elapsed = time_command(&mut node.build_command(&[command]), 0);
        assert_eq!(rm.get_stored_label(&node.id), label);
        sleep(Duration::from_millis(100));
        elapsed
    };
    let peer_name = "`yarn rmadmin`, with a ticket";
    print_comparison("`relabel`, to its exit", measure_median(21, || measure_write("relabel")), peer_name, rmadmin);
    node.stop_agent(testbed::Signal::SIGTERM);
    std::fs::remove_dir_all(node.home.join("state")).unwrap();
    print_comparison(
        "`partition` with no agent, from the keytab",
        measure_median(21, || measure_write("partition")),
        peer_name,
        rmadmin,
    );
}
