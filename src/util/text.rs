//! Escaping, truncation and formatting of untrusted text.

use std::{borrow::Cow, fmt::Display, ops::Deref};

use serde::{Deserialize, Serialize};

const MAX_IDENTIFIER_LENGTH: usize = 64;
const MAX_EXCERPT_LENGTH: usize = 300;

/// A short identifier from another machine, which is safe in a terminal, a URL and a metric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SafeIdentifier(Box<str>);

impl SafeIdentifier {
    pub fn new(text: &str) -> Option<Self> {
        text.to_owned().try_into().ok()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected an identifier of at most {MAX_IDENTIFIER_LENGTH} letters, digits or characters of \".-_:+\"")]
pub struct InvalidIdentifierError;

impl TryFrom<String> for SafeIdentifier {
    type Error = InvalidIdentifierError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = text.len() <= MAX_IDENTIFIER_LENGTH
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:+".contains(&byte));
        is_valid.then(|| Self(text.into())).ok_or(InvalidIdentifierError)
    }
}

impl Deref for SafeIdentifier {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with each unprintable character escaped.
pub fn escape_unprintable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let escape = |character: char| match is_unprintable(character) {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    };
    text.chars().map(escape).collect()
}

/// The start of a server's message, on one line.
pub fn format_excerpt(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().take(MAX_EXCERPT_LENGTH).collect();
    escape_unprintable(&words.join(" ").chars().take(MAX_EXCERPT_LENGTH).collect::<String>()).into_owned()
}

/// The first two numbers of a version such as `3.4.1-amzn-0`.
pub fn parse_major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// "1 node", "2 nodes".
pub fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(escape_unprintable("a\x1b[2J\n\u{9b}\u{202e}数据"), r"a\u{1b}[2J\n\u{9b}\u{202e}数据");
    }
}
