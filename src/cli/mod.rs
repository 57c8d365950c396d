//! The commands. Each has a file with its arguments and its output.

mod apps;
mod completions;
mod doctor;
mod emr_config;
mod explain;
mod globals;
mod logging;
mod man;
mod nodes;
mod partition;
mod relabel;
mod render;
mod run;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{config, yarn};
use globals::GlobalArgs;
use render::output;

const USAGE_EXIT_CODE: u8 = 2;

/// Gives each Amazon EMR node its YARN label before it joins, and keeps it right
#[derive(Parser)]
#[command(name = "emr-labeler", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: GlobalArgs,
}

const AFTER_HELP: &str = "\
Exit codes: 0 success; 1 a problem or an unreachable server; 2 invalid usage or an invalid configuration file.

Example:
  emr-labeler explain --market spot";

#[derive(Subcommand)]
enum Command {
    /// Run the agent. SIGHUP reloads the configuration; SIGTERM ends a lease, and exits
    #[command(name = "run")]
    #[command(after_help = "Example:\n  sudo emr-labeler run --config /etc/emr-labeler/config.toml")]
    Run(run::RunArgs),
    /// For the NodeManager: wait until the ResourceManager has this node's label, then print it
    #[command(name = "partition")]
    #[command(after_help = "Example, in yarn-site:\n  yarn.nodemanager.node-labels.provider.script.opts=partition")]
    Partition,
    /// Show this node's facts, the rule that matched, and the desired and observed labels
    #[command(name = "status")]
    #[command(after_help = "Example:\n  emr-labeler status --json")]
    Status(status::StatusArgs),
    /// Make the agent reload its configuration, and report the result
    #[command(name = "relabel")]
    #[command(after_help = "Example:\n  sudo emr-labeler relabel --timeout 1m")]
    Relabel(relabel::RelabelArgs),
    /// Validate the configuration, and show the label that given facts would get
    #[command(name = "explain")]
    #[command(after_help = "Example:\n  emr-labeler explain --market spot --instance-type g5.xlarge --tag team=ml")]
    Explain(explain::ExplainArgs),
    /// Print the JSON for `aws emr create-cluster --configurations`
    #[command(name = "emr-config")]
    #[command(after_help = "Example:\n  emr-labeler emr-config --merge mine.json > configurations.json")]
    EmrConfig(emr_config::EmrConfigArgs),
    /// Say why jobs wait or would fail, and how to fix each cause
    #[command(name = "doctor")]
    #[command(after_help = "Example:\n  emr-labeler doctor && spark-submit job.py")]
    Doctor(doctor::DoctorArgs),
    /// Show every node's state, market and agent, and whether its label is right
    #[command(name = "nodes")]
    #[command(after_help = "Example:\n  emr-labeler nodes --rm http://primary:8088")]
    Nodes(nodes::NodesArgs),
    /// Show what each application holds and waits for, and where its driver runs
    #[command(name = "apps")]
    #[command(after_help = "Example:\n  emr-labeler apps --queue etl --sort vcores --limit 10")]
    Apps(apps::AppsArgs),
    /// Print a shell's completion script
    #[command(name = "completions")]
    #[command(after_help = "Example:\n  source <(emr-labeler completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(name = "man")]
    #[command(after_help = "Example:\n  emr-labeler man | man -l -")]
    Man,
}

/// An invalid argument or input, which exits with `USAGE_EXIT_CODE`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::init_logging();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(run_command(cli));
        // A name lookup that hangs cannot be cancelled, and must not delay the exit.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let fix = error.downcast_ref::<yarn::Error>().map(|error| format!("; {}", error.get_fix()));
            output::print_diagnostic(&format!("error: {error:#}{}", fix.unwrap_or_default()));
            if error.is::<config::ConfigError>() || error.is::<UsageError>() {
                USAGE_EXIT_CODE.into()
            } else {
                ExitCode::FAILURE
            }
        }
    }
}

/// Returns whether the command found no problem.
async fn run_command(Cli { command, globals }: Cli) -> Result<bool> {
    let locations = globals.into_locations()?;
    match command {
        Command::Run(args) => run::run(args, locations).await,
        Command::Partition => partition::run(&locations).await,
        Command::Status(args) => status::run(&args, &locations).await,
        Command::Relabel(args) => relabel::run(&args, &locations).await,
        Command::Explain(args) => explain::run(&args, &locations),
        Command::EmrConfig(args) => emr_config::run(&args, &locations),
        Command::Doctor(args) => doctor::run(&args, &locations).await,
        Command::Nodes(args) => nodes::run(&args, &locations).await,
        Command::Apps(args) => apps::run(&args, &locations).await,
        Command::Completions { shell } => completions::run(shell),
        Command::Man => man::run(),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_help_has_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            assert!(command.get_after_help().is_some_and(|help| help.to_string().contains("Example")), "{command}");
        }
    }
}
