//! Discovers this machine's GPUs as a NodeManager would.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{process::Command, time::timeout};

use crate::{
    hadoop::{self, Configuration, keys},
    util::text,
    yarn::GPU_RESOURCE_NAME,
};

pub const NVIDIA_SMI: &str = "nvidia-smi";
/// Hadoop searches these when the path is not set, or does not exist.
const DEFAULT_DIRECTORIES: [&str; 3] = ["/usr/bin", "/bin", "/usr/local/nvidia/bin"];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum GpuDiscoveryError {
    #[error("{NVIDIA_SMI} is not on this machine")]
    NotInstalled,
    #[error("`{} -x -q` {failure}", program.display())]
    Command { program: PathBuf, failure: CommandFailure },
}

#[derive(Debug, thiserror::Error)]
pub enum CommandFailure {
    #[error("did not end within {COMMAND_TIMEOUT:?}")]
    Timeout,
    #[error("cannot be run: {0}")]
    Spawn(#[from] io::Error),
    #[error("failed: {output}")]
    ExitStatus { output: String },
    #[error("gave no XML: {cause}")]
    InvalidXml { cause: String },
}

/// Whether the list at `key` includes the GPU resource type.
pub fn lists_gpus(conf: &Configuration, key: &str) -> bool {
    conf.get_list(key).iter().any(|name| name == GPU_RESOURCE_NAME)
}

pub fn is_gpu_configured(conf: &Configuration) -> bool {
    [keys::RESOURCE_TYPES, keys::RESOURCE_PLUGINS].iter().any(|key| lists_gpus(conf, key))
}

pub struct GpuDiscovery {
    /// The program that a NodeManager would run.
    pub configured_program: Option<PathBuf>,
    /// That program if it is `nvidia-smi`, or else one in a default directory or on `PATH`.
    pub program: Option<PathBuf>,
    /// Each GPU's minor device number.
    pub minor_numbers: Result<Vec<u32>, GpuDiscoveryError>,
}

impl GpuDiscovery {
    pub async fn run(conf: &Configuration) -> Self {
        let default_program = find_program(DEFAULT_DIRECTORIES);
        let configured_program = match conf.get_untrimmed(keys::GPU_DISCOVERY).map(PathBuf::from) {
            Some(path) if path.is_file() => Some(path),
            Some(directory) if directory.is_dir() => find_program([directory]),
            _ => default_program.clone(),
        };
        let program = configured_program
            .clone()
            .filter(|path| path.ends_with(NVIDIA_SMI))
            .or(default_program)
            .or_else(|| find_program(env::split_paths(&env::var_os("PATH")?)));
        let minor_numbers = match &program {
            Some(program) => list_minor_numbers(program)
                .await
                .map_err(|failure| GpuDiscoveryError::Command { program: program.clone(), failure }),
            None => Err(GpuDiscoveryError::NotInstalled),
        };
        Self { configured_program, program, minor_numbers }
    }
}

fn find_program(directories: impl IntoIterator<Item: AsRef<Path>>) -> Option<PathBuf> {
    directories.into_iter().map(|directory| directory.as_ref().join(NVIDIA_SMI)).find(|path| path.is_file())
}

async fn list_minor_numbers(program: &Path) -> Result<Vec<u32>, CommandFailure> {
    let mut command = Command::new(program);
    let output = command.args(["-x", "-q"]).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(COMMAND_TIMEOUT, output).await.map_err(|_| CommandFailure::Timeout)??;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(CommandFailure::ExitStatus { output: text::format_excerpt(&format!("{stdout} {stderr}")) });
    }
    let document =
        hadoop::parse_xml(&stdout).map_err(|error| CommandFailure::InvalidXml { cause: error.cause.to_string() })?;
    let gpus = document.root_element().children().filter(|element| element.has_tag_name("gpu"));
    let parse_minor_number = |gpu: roxmltree::Node| {
        gpu.children().find(|element| element.has_tag_name("minor_number"))?.text()?.trim().parse().ok()
    };
    Ok((0..).zip(gpus).map(|(index, gpu)| parse_minor_number(gpu).unwrap_or(index)).collect())
}
