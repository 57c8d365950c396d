//! Properties from several files, with Hadoop's rules of precedence and expansion.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fmt,
    ops::{Bound, Range},
    path::Path,
};

use super::{
    Error, keys,
    xml::{self, MAX_SIZE_BYTES},
};
use crate::{
    policy::{Label, LabelMode},
    util::fs::MIB,
};

const MAX_SUBSTITUTIONS: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("the variables in {key} expand the configuration beyond the limit of {} MiB", MAX_SIZE_BYTES / MIB)]
pub struct ExpansionLimitError {
    key: String,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Configuration {
    /// Each key's value as written, and the name of its file.
    values: BTreeMap<String, (String, String)>,
    final_keys: BTreeSet<String>,
}

impl Configuration {
    /// Properties that are not in a file yet. `source` stands for the file's name.
    pub fn from_properties(source: &str, properties: impl IntoIterator<Item = (String, String)>) -> Self {
        let values = properties.into_iter().map(|(key, value)| (key, (value, source.to_owned())));
        Self { values: values.collect(), final_keys: BTreeSet::new() }
    }

    /// Reads a file on top of the current values. A later value takes precedence unless the earlier one is final.
    pub fn load_file(&mut self, directory: &Path, file_name: &str) -> Result<(), Error> {
        let path = directory.join(file_name);
        for property in xml::read_properties(&path)? {
            if let Some(value) = property.value.filter(|_| !self.final_keys.contains(&property.name)) {
                self.values.insert(property.name.clone(), (value, file_name.to_owned()));
            }
            if property.is_final {
                self.final_keys.insert(property.name);
            }
        }
        self.validate_expansion().map_err(|error| Error::Malformed { path, line: 1, cause: error.into() })
    }

    /// Rejects variables that multiply the text, so that reading every value stays cheap.
    pub fn validate_expansion(&self) -> Result<(), ExpansionLimitError> {
        let mut remaining_bytes = MAX_SIZE_BYTES;
        match self
            .values
            .iter()
            .find(|(_, (value, _))| value.contains("${") && self.expand(value, &mut remaining_bytes).is_none())
        {
            Some((key, _)) => Err(ExpansionLimitError { key: key.clone() }),
            None => Ok(()),
        }
    }

    pub fn load_file_if_present(&mut self, directory: &Path, file_name: &str) -> Result<(), Error> {
        self.load_file(directory, file_name).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    /// The expanded value with its surrounding whitespace, which Hadoop keeps for plain strings.
    pub fn get_untrimmed(&self, key: &str) -> Option<String> {
        self.expand(self.get_raw(key)?, &mut { usize::MAX })
    }

    /// `None` once the variables' values exceed `remaining_bytes`.
    fn expand(&self, raw: &str, remaining_bytes: &mut usize) -> Option<String> {
        let mut value = raw.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(span) = find_first_variable(&value) else { break };
            let Some(replacement) = self.resolve_variable(&value[span.start + 2..span.end - 1]) else { break };
            *remaining_bytes = remaining_bytes.checked_sub(replacement.len())?;
            if replacement.contains(&value[span.clone()]) {
                break;
            }
            value.replace_range(span, &replacement);
        }
        Some(value)
    }

    /// The expanded and trimmed value, unless it is blank.
    pub fn get(&self, key: &str) -> Option<String> {
        self.get_untrimmed(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn get_number(&self, key: &str) -> Option<f64> {
        self.get(key)?.parse().ok()
    }

    pub fn get_label(&self, key: &str) -> Option<Label> {
        self.get(key)?.parse().ok()
    }

    pub fn get_list(&self, key: &str) -> Vec<String> {
        let value = self.get(key).unwrap_or_default();
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// Overrides one property.
    pub fn set(&mut self, source: &str, key: &str, value: String) {
        self.values.insert(key.to_owned(), (value, source.to_owned()));
    }

    /// The file that sets `key`, if one does.
    pub fn get_source(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(_, source)| source.as_str())
    }

    /// The keys that the files set.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The remainder of each key that starts with `prefix`.
    pub fn keys_with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let entries = self.values.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        entries.map_while(move |(key, _)| key.strip_prefix(prefix))
    }

    /// `None` for `delegated-centralized`, and for any value that Hadoop does not recognise.
    pub fn get_label_mode(&self) -> Option<LabelMode> {
        LabelMode::from_property(&self.get_untrimmed(keys::LABEL_MODE)?)
    }

    /// The name of the variable that stops `key`'s value from expanding.
    pub fn find_unbound_variable(&self, key: &str) -> Option<String> {
        let value = self.get_untrimmed(key)?;
        find_first_variable(&value).map(|span| value[span.start + 2..span.end - 1].to_owned())
    }

    fn get_raw(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|(value, _)| value.as_str()).or_else(|| keys::get_default(key))
    }

    fn resolve_variable(&self, name: &str) -> Option<String> {
        let from_environment = name.strip_prefix("env.").and_then(|reference| match reference.split_once('-') {
            None => env::var(reference).ok(),
            Some((name, fallback)) => {
                let value = match name.strip_suffix(':') {
                    Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
                    None => env::var(name).ok(),
                };
                value.or_else(|| Some(fallback.to_owned()))
            }
        });
        from_environment.or_else(|| self.get_raw(name).map(str::to_owned))
    }
}

/// The first `${name}` whose name holds no `$` or space, which makes it the innermost.
fn find_first_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find(['}', '$', ' '])?;
        (length > 0 && rest[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}

/// Values stay out of logs, since some are passwords.
impl fmt::Debug for Configuration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.keys()).finish()
    }
}
