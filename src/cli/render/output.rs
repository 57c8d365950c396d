//! Results on standard output, and diagnostics on standard error.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use crate::util::text;

pub const PLAIN_STYLE: Style = Style::new();
pub const HEADING_STYLE: Style = Style::new().bold();
pub const SUCCESS_STYLE: Style = AnsiColor::Green.on_default();
pub const WARNING_STYLE: Style = AnsiColor::Yellow.on_default().bold();
pub const ERROR_STYLE: Style = AnsiColor::Red.on_default().bold();

/// Only on a terminal, and never with `NO_COLOR`.
pub fn is_colour_enabled() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

/// Strips the text's styles if colour is disabled.
pub fn print_styled(text: &str) -> io::Result<()> {
    if is_colour_enabled() { print_text(text) } else { print_text(&anstream::adapter::strip_str(text).to_string()) }
}

/// A closed pipe, as under `| head`, is not an error and does not change the exit code.
pub fn print_text(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints one escaped line on standard error.
pub fn print_diagnostic(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::escape_unprintable(line));
}
