//! Identifies a process across processes, and inspects it through `/proc`.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::{ProcError, ProcResult, process::Stat};
use serde::{Deserialize, Serialize};

const ZOMBIE_STATE: char = 'Z';

/// A process id and its start time, since ids are reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessHandle {
    #[serde(rename = "pid")]
    pub pid: u32,
    /// In clock ticks since boot.
    #[serde(rename = "started")]
    start_time: u64,
}

impl ProcessHandle {
    pub fn current() -> Self {
        Self::find(std::process::id()).unwrap_or_default()
    }

    fn find(pid: u32) -> Option<Self> {
        Self::from_stat(&read_stat(pid).ok()?)
    }

    /// `None` for a zombie.
    fn from_stat(stat: &Stat) -> Option<Self> {
        (stat.state != ZOMBIE_STATE).then_some(Self { pid: stat.pid.cast_unsigned(), start_time: stat.starttime })
    }

    pub fn find_parent(self) -> Option<Self> {
        Self::find(read_stat(self.pid).ok()?.ppid.cast_unsigned())
    }

    /// Decodes lossily, whereas `procfs` fails if any one argument is not UTF-8.
    pub fn read_arguments(self) -> Vec<String> {
        let command_line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&command_line).split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn is_running(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    /// Unlike `!is_running()`, false if `/proc` cannot be read for a transient reason.
    pub fn has_exited(self) -> bool {
        match read_stat(self.pid) {
            Ok(stat) => Self::from_stat(&stat) != Some(self),
            Err(error) => matches!(error, ProcError::NotFound(_)),
        }
    }

    pub fn send_sighup(self) -> nix::Result<()> {
        kill(Pid::from_raw(self.pid.cast_signed()), Signal::SIGHUP)
    }
}

fn read_stat(pid: u32) -> ProcResult<Stat> {
    procfs::process::Process::new(pid.cast_signed())?.stat()
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_reused_pid_is_a_different_process() {
        let current = ProcessHandle::current();
        let predecessor = ProcessHandle { start_time: current.start_time - 1, ..current };
        assert_eq!([current.is_running(), predecessor.is_running()], [true, false]);
    }

    #[test]
    fn the_parent_is_found() {
        assert_eq!(ProcessHandle::current().find_parent().unwrap().pid, std::os::unix::process::parent_id());
    }

    #[test]
    fn a_child_has_exited_once_it_is_reaped() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = ProcessHandle::find(child.id()).unwrap();
        assert!(!process.has_exited());
        // Closes the child's standard input.
        child.wait().unwrap();
        assert!(process.has_exited());
    }
}
