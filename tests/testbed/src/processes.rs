//! Child processes that cannot outlive their test.

use std::{
    collections::HashMap,
    fs::{self, OpenOptions},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::wait_for;

/// The variable that marks a cluster's processes, even those that YARN starts in new sessions.
pub const MARKER_VARIABLE: &str = "TESTBED_ROOT";

/// Kills the marked processes when its stdin closes, which happens however the test ends, by Ctrl-C or SIGKILL too.
const REAPER_SCRIPT: &str = r#"
    read -r _
    while ids=$(grep -lsxzF "$1=$2" /proc/[0-9]*/environ | cut -d/ -f3) && [ -n "$ids" ]; do
        kill -KILL $ids 2>/dev/null
        sleep 0.05
    done
    rm -rf --one-file-system "$2"
"#;

pub struct ProcessSupervisor {
    root: PathBuf,
    running: Mutex<HashMap<String, Child>>,
    reaper: Child,
}

impl ProcessSupervisor {
    pub fn new(root: &Path) -> Self {
        fs::create_dir(root.join("logs")).unwrap();
        let mut reaper = Command::new("sh");
        reaper.args(["-c", REAPER_SCRIPT, "reaper", MARKER_VARIABLE]).arg(root).stdin(Stdio::piped()).process_group(0);
        Self { root: root.to_owned(), running: Mutex::default(), reaper: reaper.spawn().unwrap() }
    }

    pub fn start_process(&self, name: &str, command: &mut Command) {
        let log = OpenOptions::new().create(true).append(true).open(self.root.join("logs").join(name)).unwrap();
        // A new process group, since one stopped member can cause a SIGHUP to its whole group.
        command.env(MARKER_VARIABLE, &self.root).current_dir(&self.root).process_group(0);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let previous = self.running.lock().unwrap().insert(name.to_owned(), child);
        assert!(previous.is_none_or(|mut previous| previous.try_wait().unwrap().is_some()), "{name} is still running");
    }

    pub fn get_pid(&self, name: &str) -> u32 {
        self.running.lock().unwrap()[name].id()
    }

    pub fn send_signal(&self, name: &str, signal: Signal) {
        assert_eq!(self.get_exit_status(name), None, "{name} has exited");
        kill(Pid::from_raw(self.get_pid(name).cast_signed()), signal).unwrap();
    }

    pub fn stop_process(&self, name: &str, signal: Signal) -> ExitStatus {
        self.send_signal(name, signal);
        wait_for(&format!("{name} to exit"), || self.get_exit_status(name))
    }

    /// Kills this cluster's processes that have `variable`, as `NAME=value`, in their environment.
    pub(crate) fn kill_by_variable(&self, variable: &str) {
        let marker = format!("{MARKER_VARIABLE}={}", self.root.display());
        for entry in fs::read_dir("/proc").unwrap().flatten() {
            let environment = String::from_utf8_lossy_owned(fs::read(entry.path().join("environ")).unwrap_or_default());
            if [&marker, variable].iter().all(|expected| environment.split('\0').any(|entry| entry == *expected)) {
                _ = entry.file_name().to_str().unwrap().parse().map(|pid| kill(Pid::from_raw(pid), Signal::SIGKILL));
            }
        }
    }

    pub fn get_exit_status(&self, name: &str) -> Option<ExitStatus> {
        self.running.lock().unwrap().get_mut(name).unwrap().try_wait().unwrap()
    }

    /// The process's stdout and stderr, across restarts.
    pub fn read_log(&self, name: &str) -> String {
        String::from_utf8_lossy_owned(fs::read(self.root.join("logs").join(name)).unwrap_or_default())
    }

    /// The value of `field` in `/proc/PID/status`, in KiB.
    pub fn read_memory_kib(&self, name: &str, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.get_pid(name))).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// The CPU time of the process's threads, plus that of its exited children to the nearest 10 ms.
    pub fn read_cpu_time(&self, name: &str) -> Duration {
        let clock = nix::time::clock_getcpuclockid(Pid::from_raw(self.get_pid(name).cast_signed())).unwrap();
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.get_pid(name))).unwrap();
        let children = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(13).take(2);
        let ticks: u64 = children.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        Duration::from(clock.now().unwrap()) + Duration::from_millis(10 * ticks)
    }

    pub fn count_open_files(&self, name: &str) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.get_pid(name))).unwrap().count()
    }
}

impl Drop for ProcessSupervisor {
    fn drop(&mut self) {
        let running = std::mem::take(&mut *self.running.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
        for (name, mut child) in running {
            let _ = child.kill();
            let _ = child.wait();
            if std::thread::panicking() {
                let log = self.read_log(&name);
                let lines: Vec<&str> = log.lines().filter(|line| !line.starts_with('\t')).collect();
                println!("--- end of {name}'s log");
                lines[lines.len().saturating_sub(8)..].iter().for_each(|line| println!("{line:.400}"));
            }
        }
        let _ = self.reaper.wait();
    }
}
