//! Finding the classifications in a cluster's definition, in the formats that AWS's tools write.

use std::{fs::File, io, os::fd::AsFd, path::Path};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use serde_with::{Map, Same, serde_as};

use super::{
    ClassificationDocument,
    error::{ParseError, ReadError},
};
use crate::util::{
    fs::{MIB, decode_text, read_bytes},
    text,
};

const MAX_INPUT_BYTES: usize = 4 * MIB;
/// Each level parses its text again, so the depth is bounded. Real Step Functions definitions stay well within it.
const MAX_DEPTH: usize = 24;

#[derive(Debug, Default)]
pub struct ClusterDefinition {
    pub cluster: ClassificationDocument,
    /// The classifications of instance groups and of fleets' instance types, each with its name.
    pub groups: Vec<(String, ClassificationDocument)>,
    /// The names in the cluster's `Applications`. An entry that is a CloudFormation function is left out.
    pub applications: Vec<String>,
    /// The JSON path of the cluster's classifications, if the input has more than those.
    pub json_path: Option<String>,
    /// Whether this is the output of `describe-cluster`, for a cluster that exists.
    pub is_launched: bool,
}

impl ClusterDefinition {
    /// A `path` of `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let (input_name, file) = match path == "-" {
            true => ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
            false => (path.display().to_string(), File::open(path)),
        };
        match file.and_then(|file| read_bytes(file, MAX_INPUT_BYTES)) {
            Ok(bytes) => Self::parse(&decode_text(&bytes)).map_err(|cause| ReadError::Parse { input_name, cause }),
            Err(cause) => Err(ReadError::Io { input_name, cause }),
        }
    }

    pub fn parse(text: &str) -> Result<Self, ParseError> {
        if let Some(index) = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(ParseError::InvalidEncoding { line: index + 1 });
        }
        let root: &RawValue = serde_json::from_str(text).map_err(|error| ParseError::from_json_error(text, error))?;
        let mut visitor = DefinitionVisitor { text, ..DefinitionVisitor::default() };
        if !root.get().starts_with('{') {
            return Ok(Self { cluster: visitor.parse_list(root)?, ..Self::default() });
        }
        if visitor.parse::<RawObject>(root)?.get("Classification").is_some() {
            return Ok(Self {
                cluster: ClassificationDocument::from_entries(vec![visitor.parse(root)?])?,
                ..Self::default()
            });
        }
        visitor.visit(root, &mut Vec::new(), None)?;
        visitor.finish()
    }
}

#[serde_as]
#[derive(Deserialize)]
struct RawObject<'a>(
    #[serde(borrow)]
    #[serde_as(as = "Map<Same, Same>")]
    Vec<(String, &'a RawValue)>,
);

impl RawObject<'_> {
    fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    fn get_text(&self, name: &str) -> Option<String> {
        serde_json::from_str::<String>(self.get(name)?.get()).ok().map(|value| text::format_excerpt(&value))
    }
}

/// Accepts `[{"Name": "Spark"}]`, as in EMR's API, and `["Spark"]`.
fn parse_application_names(list: &RawValue) -> Vec<String> {
    let get_name = |entry: &Value| {
        let field =
            entry.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case("Name")));
        field.map_or(entry, |(_, name)| name).as_str().map(str::to_owned)
    };
    serde_json::from_str::<Vec<Value>>(list.get()).unwrap_or_default().iter().filter_map(get_name).collect()
}

fn is_group_key(key: &str) -> bool {
    let key = key.replace('_', "").to_lowercase();
    key.contains("instancegroup") || key.contains("instancefleet")
}

#[derive(Default)]
struct DefinitionVisitor<'a> {
    text: &'a str,
    /// Each list that belongs to no group, with its JSON path.
    clusters: Vec<(String, ClassificationDocument)>,
    definition: ClusterDefinition,
    has_cluster: bool,
    is_template: bool,
}

impl<'a> DefinitionVisitor<'a> {
    /// Parses a fragment of the text. An error gives its line in the whole text.
    fn parse<T: Deserialize<'a>>(&self, fragment: &'a RawValue) -> Result<T, ParseError> {
        serde_json::from_str(fragment.get()).map_err(|error| {
            let before = &self.text[..self.text.substr_range(fragment.get()).map_or_default(|range| range.start)];
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            ParseError::Schema { cause: cause.to_owned(), line: before.matches('\n').count() + error.line() }
        })
    }

    fn parse_list(&self, fragment: &'a RawValue) -> Result<ClassificationDocument, ParseError> {
        ClassificationDocument::from_entries(self.parse::<Option<_>>(fragment)?.unwrap_or_default())
    }

    /// `group` is the name of the instance group or fleet that `value` is in.
    fn visit(&mut self, value: &'a RawValue, path: &mut Vec<String>, group: Option<&str>) -> Result<(), ParseError> {
        match value.get().as_bytes()[0] {
            b'[' | b'{' if path.len() > MAX_DEPTH => Ok(()),
            b'[' => self
                .parse::<Vec<&RawValue>>(value)?
                .into_iter()
                .zip(1_usize..)
                .try_for_each(|(item, number)| self.visit_child(item, path, number.to_string(), group)),
            b'{' => self.visit_object(&self.parse(value)?, path, group),
            _ => Ok(()),
        }
    }

    fn visit_child(
        &mut self,
        value: &'a RawValue,
        path: &mut Vec<String>,
        key: String,
        group: Option<&str>,
    ) -> Result<(), ParseError> {
        path.push(key);
        self.visit(value, path, group)?;
        path.pop();
        Ok(())
    }

    fn visit_object(
        &mut self,
        object: &RawObject<'a>,
        path: &mut Vec<String>,
        group: Option<&str>,
    ) -> Result<(), ParseError> {
        let resource_type = object.get_text("Type").unwrap_or_default();
        // Other services' resources have `Configurations` too.
        if resource_type.starts_with("AWS::") && !resource_type.starts_with("AWS::EMR::") {
            return Ok(());
        }
        self.is_template |= resource_type == "AWS::EMR::Cluster";
        let has_release = object.get("ReleaseLabel").is_some();
        self.has_cluster |= has_release;
        self.definition.is_launched |= path.as_slice() == ["Cluster"] && object.get("Id").is_some();

        let object_name = ["Name", "InstanceType", "Id"].iter().find_map(|key| object.get_text(key));
        let name = match (group, object_name) {
            _ if has_release => None,
            (Some(outer), Some(inner)) => Some(format!("{outer} ({inner})")),
            (Some(outer), None) => Some(outer.to_owned()),
            (None, name) if is_group_key(&resource_type) || path.iter().rev().take(2).any(|key| is_group_key(key)) => {
                Some(name.map_or_else(|| path.join("."), |name| format!("{} ({name})", path.join("."))))
            }
            (None, _) => None,
        };
        // `Applications` next to the classifications belongs to their cluster, and replaces any found earlier.
        if name.is_none() && (object.get("Configurations").is_some() || (has_release && self.clusters.is_empty())) {
            self.definition.applications = object.get("Applications").map_or_default(parse_application_names);
        }
        for (key, value) in &object.0 {
            if key == "Configurations.$" {
                return Err(ParseError::JsonPathReference);
            } else if !key.eq_ignore_ascii_case("Configurations") {
                self.visit_child(value, path, text::format_excerpt(key), name.as_deref())?;
            } else if let Some(name) = &name {
                self.definition.groups.push((name.clone(), self.parse_list(value)?));
            } else {
                self.clusters.push((text::join(path.iter().chain([key]), "."), self.parse_list(value)?));
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<ClusterDefinition, ParseError> {
        if let [(first, _), (second, _), ..] = self.clusters.as_slice() {
            return Err(ParseError::MultipleClusters(first.clone(), second.clone()));
        }
        let (json_path, mut cluster) = match self.clusters.pop() {
            Some(entry) => entry,
            None if self.has_cluster => ("Configurations".to_owned(), ClassificationDocument::default()),
            None => return Err(ParseError::NoCluster),
        };
        cluster.is_cloudformation |= self.is_template;
        Ok(ClusterDefinition { cluster, json_path: Some(json_path), ..self.definition })
    }
}
