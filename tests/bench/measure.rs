//! Timing, and printing the results as Markdown.

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::sys::resource::{UsageWho, getrusage};
use testbed::Hadoop;

/// Hadoop with the JVM's default options, as its scripts start it.
pub fn get_hadoop() -> Hadoop {
    Hadoop::with_default_jvm_options("3.4.1")
}

pub fn measure_median(run_count: usize, mut measure: impl FnMut() -> Duration) -> Duration {
    let mut durations: Vec<Duration> = (0..run_count).map(|_| measure()).collect();
    durations.sort();
    durations[run_count / 2]
}

pub fn time_action(action: impl FnOnce()) -> Duration {
    let started = Instant::now();
    action();
    started.elapsed()
}

/// The wall time of a command that must exit with `exit_code`.
pub fn time_command(command: &mut Command, exit_code: i32) -> Duration {
    time_action(|| {
        assert_eq!(
            command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().code(),
            Some(exit_code),
            "{command:?}"
        )
    })
}

/// The command's peak resident memory, sampled until it exits.
pub fn measure_peak_memory_mib(command: &mut Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
        peak = kib.map_or(peak, |kib| kib / 1024.0);
        std::thread::sleep(Duration::from_micros(300));
    }
    peak
}

/// The CPU time of the child processes that have exited.
pub fn read_children_cpu_time() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let time = usage.user_time() + usage.system_time();
    Duration::new(time.tv_sec() as u64, time.tv_usec() as u32 * 1000)
}

pub fn format_duration(time: Duration) -> String {
    match time.as_secs_f64() {
        0.0 => "0".to_owned(),
        seconds @ ..0.1 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{seconds:.2} s"),
    }
}

pub fn print_header(titles: &[&str]) {
    println!("| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

pub fn print_comparison(description: &str, labeler_time: Duration, peer_name: &str, peer: Duration) {
    println!(
        "| {description} | {} | {peer_name} | {} | {:.1} |",
        format_duration(labeler_time),
        format_duration(peer),
        peer.div_duration_f64(labeler_time)
    );
}
