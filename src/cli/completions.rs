//! `completions`: a shell's completion script, generated from the clap definitions.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, render::output};

pub fn run(shell: Shell) -> Result<bool> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "emr-labeler", &mut script);
    output::print_text(&String::from_utf8(script)?)?;
    Ok(true)
}
