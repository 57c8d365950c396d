//! `man`: the manual page, generated from the clap definitions.

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;

use super::{Cli, render::output};

/// One page, with a section for each command.
pub fn run() -> Result<bool> {
    let mut page = Vec::new();
    let root = Man::new(Cli::command().disable_help_subcommand(true));
    root.render_title(&mut page)?;
    root.render_name_section(&mut page)?;
    root.render_synopsis_section(&mut page)?;
    root.render_options_section(&mut page)?;
    root.render_extra_section(&mut page)?;
    let mut page = String::from_utf8(page)?.replace(".SH EXTRA\n", ".SH NOTES\n");
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let man = Man::new(command.clone().disable_help_flag(true));
        let mut section = Vec::new();
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        man.render_extra_section(&mut section)?;
        let section = String::from_utf8(section)?;
        let lines = section.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line });
        page += &format!(".SH \"emr-labeler {}\"\n{}\n", command.get_name(), lines.collect::<Vec<_>>().join("\n"));
    }
    output::print_text(&page)?;
    Ok(true)
}
