//! `apps` and `apps --watch` in a pseudo-terminal.

use std::{env, fs, process::Command};

use testbed::{Hadoop, PseudoTerminal, Signal, TestCluster, TestNode, has_colour, render_svg, wait_until};

use crate::support::{start_application, start_gated_nodes};

const DOWN_ARROW: &str = "\x1b[B";
const CTRL_C: &str = "\x03";

/// With `UPDATE_DOCS`, also writes the manual's screenshot.
#[test]
fn the_live_view_of_three_applications() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (rm, nodes) = start_gated_nodes(&cluster);
    nodes.iter().for_each(TestNode::start_agent);
    let largest_app = cluster.start_container_holder(&rm, "hourly-sessions", 3, 0, "TASK");
    start_application(&rm, "CORE", "夜间报表");
    start_application(&rm, "TASK", "ad-hoc query");
    wait_until("the containers", || rm.get_application(&largest_app)["runningContainers"] == 4);
    let client = &nodes[0];

    let mut wide_terminal = PseudoTerminal::open(&build_watch_command(client), 10, 140);
    assert_view_is_drawn_in_colour(&mut wide_terminal);
    wide_terminal.send_signal(Signal::SIGTERM);
    assert!(wide_terminal.wait_for_restore().success(), "SIGTERM is a normal exit");

    assert_table_is_aligned_in_80_columns(client);

    let mut short_terminal = PseudoTerminal::open(build_watch_command(client).env("NO_COLOR", "1"), 7, 100);
    assert_no_color_is_respected(&mut short_terminal);
    assert_n_key_sorts_by_name(&mut short_terminal);
    assert_arrow_key_scrolls(&mut short_terminal);
    assert_view_survives_an_outage(&cluster, &mut short_terminal);
    short_terminal.send_keys(CTRL_C);
    assert!(short_terminal.wait_for_restore().success(), "Ctrl-C is a normal exit");
}

fn build_watch_command(client: &TestNode) -> Command {
    client.build_command(&["apps", "--watch", "--interval", "200ms"])
}

fn assert_view_is_drawn_in_colour(terminal: &mut PseudoTerminal) {
    let screen = terminal
        .wait_for_screen(|text| text.contains("3 applications") && text.contains("(Spot!)") && text.contains("[q]uit"));
    assert!(screen.alternate_screen() && has_colour(&screen) && screen.contents().contains('█'));
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/watch.svg"), render_svg(&screen)).unwrap();
    }
}

fn assert_table_is_aligned_in_80_columns(client: &TestNode) {
    let mut terminal = PseudoTerminal::open(client.build_command(&["apps"]).env("NO_COLOR", "1"), 24, 80);
    let screen = terminal.wait_for_screen(|text| text.contains("NODES"));
    assert!(!has_colour(&screen) && (0..24).all(|row| !screen.row_wrapped(row)), "{}", screen.contents());
    let find_state_column = |row| (0..80).find(|column| screen.cell(row, *column).unwrap().contents() == "A");
    assert_eq!(find_state_column(2), find_state_column(3), "{}", screen.contents());
    assert!(terminal.wait_for_restore().success());
}

fn assert_no_color_is_respected(terminal: &mut PseudoTerminal) {
    assert!(!has_colour(&terminal.wait_for_screen(|text| text.contains("hourly") && !text.contains("ad-hoc"))));
}

fn assert_n_key_sorts_by_name(terminal: &mut PseudoTerminal) {
    terminal.send_keys("n");
    terminal.wait_for_screen(|text| text.contains("by name") && text.contains("ad-hoc"));
}

fn assert_arrow_key_scrolls(terminal: &mut PseudoTerminal) {
    terminal.send_keys(DOWN_ARROW);
    terminal.wait_for_screen(|text| text.contains("hourly") && !text.contains("ad-hoc"));
}

fn assert_view_survives_an_outage(cluster: &TestCluster, terminal: &mut PseudoTerminal) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    terminal.wait_for_screen(|text| text.contains("STALE") && text.contains("hourly"));
    cluster.start_rm();
    terminal.wait_for_screen(|text| text.contains("0 applications"));
}
