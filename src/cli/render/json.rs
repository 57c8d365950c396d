//! JSON that is safe to print on a terminal.

use serde::Serialize;

use super::output;
use crate::util::text;

/// Escapes every unprintable character: JSON requires only the first 32 control characters, and terminals act on more.
pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut json = String::new();
    for character in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        match character != '\n' && text::is_unprintable(character) {
            true => json.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => json.push(character),
        }
    }
    Ok(output::print_text(&json)?)
}
