//! Fixes that can be pasted: a classification on EMR, and XML or a command elsewhere.

use std::{collections::BTreeMap, fmt::Display, path::Path};

use super::CheckContext;
use crate::{
    emr_config::ClassificationDocument,
    queues::{self, Remediation},
    util::text,
};

#[derive(Clone, Debug)]
pub enum Fix {
    Properties(BTreeMap<String, String>),
    /// A command, or an instruction where no setting helps.
    Text(String),
    /// A nested classification on EMR, and its equivalent elsewhere.
    ByPlatform {
        on_emr: ClassificationDocument,
        elsewhere: String,
    },
}

impl From<Remediation> for Fix {
    fn from(remediation: Remediation) -> Self {
        match remediation {
            Remediation::SetProperties(properties) => Self::Properties(properties),
            Remediation::Manual(instruction) => Self::Text(instruction),
        }
    }
}

impl Fix {
    pub fn set_property(key: impl ToString, value: impl ToString) -> Self {
        Self::set_properties([(key, value)])
    }

    pub fn set_properties(properties: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Self {
        Self::Properties(properties.into_iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }

    pub fn from_text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// Opens the operator's editor at a line that cannot be corrected automatically.
    pub fn edit_file(path: &Path, line: impl Display) -> Self {
        Self::Text(format!("sudo ${{EDITOR:-vi}} +{line} {}", quote_shell_word(path.display())))
    }

    /// Replaces a file's contents, and keeps a numbered backup.
    pub fn write_file(path: &Path, contents: impl Display) -> Self {
        let (contents, path) = (quote_shell_word(contents), quote_shell_word(path.display()));
        Self::Text(format!("printf '%s\\n' {contents} | sudo install --backup=numbered -m 644 /dev/stdin {path}"))
    }

    pub fn render(self, context: &CheckContext) -> String {
        match self {
            Self::Properties(properties) if context.is_emr() => {
                let mut document = ClassificationDocument::default();
                for (key, value) in properties {
                    document.get_properties_mut(get_classification(&key)).insert(key, value);
                }
                render_json(&document)
            }
            Self::Properties(properties) => render_xml(&properties, context),
            Self::ByPlatform { on_emr, .. } if context.is_emr() => render_json(&on_emr),
            Self::Text(text) | Self::ByPlatform { elsewhere: text, .. } => text,
        }
    }
}

/// The EMR classification of `key`, which is also the stem of its file's name.
fn get_classification(key: &str) -> &'static str {
    if key.starts_with(queues::PREFIX) { "capacity-scheduler" } else { "yarn-site" }
}

fn render_json(document: &ClassificationDocument) -> String {
    serde_json::to_string(document).expect("strings always serialize")
}

fn render_xml(properties: &BTreeMap<String, String>, context: &CheckContext) -> String {
    let escape = |text: &str| text::escape_unprintable(text).replace('&', "&amp;").replace('<', "&lt;");
    let mut elements_by_file = BTreeMap::<&str, Vec<String>>::new();
    for (key, value) in properties {
        // `resource-types.xml` is read last, so a value in it would override one in `yarn-site.xml`.
        let is_in_resource_types =
            context.get_local_conf().is_ok_and(|conf| conf.get_source(key) == Some("resource-types.xml"));
        let file = if is_in_resource_types { "resource-types" } else { get_classification(key) };
        let element = format!("<property><name>{}</name><value>{}</value></property>", escape(key), escape(value));
        elements_by_file.entry(file).or_default().push(element);
    }
    let render_section = |(file, elements): (&str, Vec<String>)| {
        let next_step = if file == "capacity-scheduler" { "run yarn rmadmin -refreshQueues" } else { "restart YARN" };
        format!("<!-- {file}.xml; then {next_step} -->\n{}", elements.join("\n"))
    };
    text::join(elements_by_file.into_iter().map(render_section), "\n")
}

/// Always uses single quotes, unlike `shlex`, so that a printed fix has one form for every value.
pub fn quote_shell_word(word: impl Display) -> String {
    format!("'{}'", word.to_string().replace('\'', r"'\''"))
}
