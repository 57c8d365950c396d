//! The globs that one condition of a rule accepts.

use std::{collections::BTreeSet, fmt};

use super::{
    Fact,
    braces::expand_braces,
    glob::{Glob, GlobError},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum PatternError {
    #[error("an empty list matches no node: give a value, or remove the key")]
    EmptyList,
    #[error(transparent)]
    InvalidGlob(#[from] GlobError),
    #[error("{glob:?} matches no {fact}: use {}", expected.join(", "))]
    UnknownValue { fact: Fact, glob: String, expected: &'static [&'static str] },
    #[error("{glob:?} can match no {fact}: write several values as a list, [\"a\", \"b\"]")]
    InvalidName { fact: Fact, glob: String },
}

/// Globs, of which any one may match.
#[derive(Clone, Debug, Default)]
pub struct GlobPattern {
    globs: Vec<String>,
    compiled: Vec<Glob>,
    /// One for each alternative that matches nothing, in a glob that is otherwise valid.
    warnings: Vec<PatternError>,
}

impl GlobPattern {
    /// Rejects globs that could never match, since the next rule would silently apply.
    pub fn new(fact: Fact, globs: &[String]) -> Result<Self, PatternError> {
        if globs.is_empty() {
            return Err(PatternError::EmptyList);
        }
        let mut pattern = Self::default();
        for raw in globs {
            let text = if fact == Fact::Tags { raw.trim().to_owned() } else { fact.normalize_value(raw) };
            let glob = Glob::parse(&text)?;
            if let Some(values) = fact.list_possible_values() {
                let mut matched = match_values(&glob, values);
                let literal_match_count = matched.len();
                let errors = match_alternatives(fact, raw, values, &mut matched);
                // Earlier releases accepted any glob with one literal match, and a stored file must still load.
                if let Some(error) = errors.first().filter(|_| literal_match_count == 0) {
                    return Err(error.clone());
                }
                pattern.warnings.extend(errors);
                if matched.len() > literal_match_count {
                    for value in matched {
                        pattern.add_glob(value, Glob::parse(value)?);
                    }
                    continue;
                }
            } else if fact != Fact::Tags && !can_match_name(&text) {
                return Err(PatternError::InvalidName { fact, glob: text });
            }
            pattern.add_glob(&text, glob);
        }
        Ok(pattern)
    }

    fn add_glob(&mut self, text: &str, glob: Glob) {
        self.globs.push(text.to_owned());
        self.compiled.push(glob);
    }

    pub(super) fn warnings(&self) -> &[PatternError] {
        &self.warnings
    }

    pub(super) fn is_match(&self, value: &str) -> bool {
        self.compiled.iter().any(|glob| glob.is_match(value))
    }
}

fn match_values(glob: &Glob, values: &[&'static str]) -> BTreeSet<&'static str> {
    values.iter().copied().filter(|value| glob.is_match(value)).collect()
}

/// Adds to `matched` the values that each alternative of `raw` names. Returns an error for each that names none.
fn match_alternatives(
    fact: Fact,
    raw: &str,
    values: &'static [&'static str],
    matched: &mut BTreeSet<&'static str>,
) -> Vec<PatternError> {
    let mut errors = Vec::new();
    for alternative in expand_braces(raw).unwrap_or_else(|| vec![raw.to_owned()]) {
        let text = fact.normalize_value(&alternative);
        let find_values = |glob: Glob| {
            let literal_matches = match_values(&glob, values);
            // An alias counts only where no value matches, or `[!p]*` would match the primary as `master`.
            let aliases =
                fact.list_aliases().iter().filter(|(alias, _)| literal_matches.is_empty() && glob.is_match(alias));
            aliases.map(|(_, value)| *value).chain(literal_matches.iter().copied()).collect::<Vec<_>>()
        };
        let found = Glob::parse(&text).map_or_default(find_values);
        if found.is_empty() {
            errors.push(PatternError::UnknownValue { fact, glob: text, expected: values });
        }
        matched.extend(found);
    }
    errors
}

/// AWS's names hold no spaces and nothing but ASCII, and a comma separates only inside braces.
fn can_match_name(glob: &str) -> bool {
    !glob.is_empty() && glob.bytes().all(|byte| byte.is_ascii_graphic()) && (glob.contains('{') || !glob.contains(','))
}

impl fmt::Display for GlobPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.globs.join(" or "))
    }
}
