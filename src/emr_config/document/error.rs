//! Errors in the file that `--merge` names.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {input_name}: {cause}")]
    Io { input_name: String, cause: io::Error },
    #[error("{input_name}: {cause}")]
    Parse { input_name: String, cause: ParseError },
}

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("line {line} is not UTF-8: save the file as UTF-8")]
    InvalidEncoding { line: usize },
    #[error("the input is empty: give a JSON list of classifications, which may be []")]
    Empty,
    #[error(
        "the input is YAML: pass JSON, such as the output of `yq -o=json FILE` or of `aws --output json`, to --merge -"
    )]
    Yaml,
    #[error("the input is not JSON, which has no comments or trailing commas: {0}")]
    Syntax(serde_json::Error),
    #[error("the input is truncated: {0}")]
    Truncated(serde_json::Error),
    /// Valid JSON with the wrong structure.
    #[error("{cause} at line {line}")]
    Schema { cause: String, line: usize },
    #[error("{key} in {classification} {cause}")]
    Property { key: String, classification: String, cause: PropertyError },
    #[error("Configurations.$ only refers to the classifications: pass the list itself")]
    JsonPathReference,
    #[error("the input has both {0} and {1}: pass one cluster's definition")]
    MultipleClusters(String, String),
    #[error(
        "the input is an object with no Configurations for a cluster: give a list of classifications, in [ ], or a \
         cluster's definition"
    )]
    NoCluster,
}

#[derive(Debug, thiserror::Error)]
pub enum PropertyError {
    #[error("is not a valid string: {0}")]
    InvalidString(serde_json::Error),
    #[error("needs a quoted string as its value")]
    InvalidType,
    #[error("is given twice, with different values")]
    Duplicate,
}

impl ParseError {
    /// Classifies the `error` from parsing all of `text` as JSON.
    pub(super) fn from_json_error(text: &str, error: serde_json::Error) -> Self {
        let has_yaml_key = |line: &str| {
            let key = line.trim_start_matches([' ', '-']).split_once(':').map_or_default(|(key, _)| key);
            !key.is_empty() && key.chars().all(char::is_alphanumeric)
        };
        let first_line = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        match first_line {
            _ if text.trim().is_empty() => Self::Empty,
            Some(line) if line == "---" || has_yaml_key(line) => Self::Yaml,
            _ if error.is_syntax() => Self::Syntax(error),
            _ => Self::Truncated(error),
        }
    }
}
