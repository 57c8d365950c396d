//! The NodeManager process that runs the gate, and its log.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    iter,
    path::PathBuf,
    time::SystemTime,
};

use crate::util::process::ProcessHandle;

/// The NodeManager among this process's ancestors. A wrapper script may be between the two.
pub struct NodeManagerProcess {
    process: ProcessHandle,
    log_path: PathBuf,
}

impl NodeManagerProcess {
    pub fn find_ancestor() -> Option<Self> {
        iter::successors(ProcessHandle::current().find_parent(), |process| process.find_parent()).find_map(|process| {
            let arguments = process.read_arguments();
            arguments.iter().any(|argument| argument.ends_with("NodeManager")).then(|| {
                let log_path = find_log_file(&arguments).filter(|path| path.is_file());
                Self { process, log_path: log_path.unwrap_or_else(|| format!("/proc/{}/fd/2", process.pid).into()) }
            })
        })
    }

    pub fn has_exited(&self) -> bool {
        self.process.has_exited()
    }

    /// The NodeManager discards its provider's standard error unless the provider fails, so this bypasses it.
    pub fn append_to_log(&self, message: &str) -> io::Result<()> {
        let line = format!("{} WARN emr-labeler: {message}\n", humantime::format_rfc3339_seconds(SystemTime::now()));
        OpenOptions::new().append(true).open(&self.log_path)?.write_all(line.as_bytes())
    }
}

/// The file that Hadoop's start scripts configure for log4j. The last definition of a property wins.
fn find_log_file(arguments: &[String]) -> Option<PathBuf> {
    let get_property = |prefix| arguments.iter().rev().find_map(|argument| argument.strip_prefix(prefix));
    Some(PathBuf::from(get_property("-Dhadoop.log.dir=")?).join(get_property("-Dhadoop.log.file=")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_file_comes_from_the_last_system_properties() {
        let arguments = ["-Dhadoop.log.dir=/a", "-Dhadoop.log.file=nm.log", "-Dhadoop.log.dir=/var/log/hadoop-yarn"];
        assert_eq!(find_log_file(&arguments.map(str::to_owned)), Some("/var/log/hadoop-yarn/nm.log".into()));
        assert_eq!(find_log_file(&["java".to_owned()]), None);
    }
}
