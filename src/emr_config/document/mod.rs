//! A list of classifications, as `aws emr create-cluster --configurations` takes it.

mod definition;
mod error;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, value::RawValue};
use serde_with::{Map, Same, serde_as};

pub use definition::ClusterDefinition;
use error::{ParseError, PropertyError};

pub type Properties = BTreeMap<String, String>;

/// Sorted at every level, so that the same settings always serialize to the same bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassificationDocument {
    classifications: BTreeMap<String, Classification>,
    /// CloudFormation names `Properties` `ConfigurationProperties`.
    is_cloudformation: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Classification {
    configurations: ClassificationDocument,
    properties: Properties,
    /// CloudFormation's functions, such as `{"Ref": "Bucket"}`, keyed by their serialized text in `properties`.
    functions: BTreeMap<String, Value>,
}

/// The console writes these keys in lower case, and users leave numbers and booleans unquoted.
#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields, expecting = "an object with Classification and Properties")]
struct InputEntry {
    #[serde(alias = "classification")]
    classification: String,
    #[serde(alias = "configurations")]
    configurations: Option<Vec<InputEntry>>,
    #[serde(alias = "properties", default)]
    #[serde_as(as = "Option<Map<Same, Same>>")]
    properties: Option<Vec<(String, Box<RawValue>)>>,
    #[serde(alias = "configurationProperties", default)]
    #[serde_as(as = "Option<Map<Same, Same>>")]
    configuration_properties: Option<Vec<(String, Box<RawValue>)>>,
}

impl ClassificationDocument {
    fn from_entries(entries: Vec<InputEntry>) -> Result<Self, ParseError> {
        let mut document = Self::default();
        document.add_entries(entries)?;
        Ok(document)
    }

    fn add_entries(&mut self, entries: Vec<InputEntry>) -> Result<(), ParseError> {
        for entry in entries {
            let name = entry.classification.trim();
            self.is_cloudformation |= entry.configuration_properties.is_some();
            let classification = self.classifications.entry(name.to_owned()).or_default();
            for (key, raw) in [entry.properties, entry.configuration_properties].into_iter().flatten().flatten() {
                if let Err(cause) = classification.add_property(key.trim(), &raw) {
                    return Err(ParseError::Property { key, classification: name.to_owned(), cause });
                }
            }
            classification.configurations.add_entries(entry.configurations.unwrap_or_default())?;
            self.is_cloudformation |= classification.configurations.is_cloudformation;
        }
        Ok(())
    }

    /// A classification's properties. The classification is added if it is absent.
    pub fn get_properties_mut(&mut self, classification: &str) -> &mut Properties {
        &mut self.classifications.entry(classification.to_owned()).or_default().properties
    }

    /// The properties of a classification inside another.
    pub fn get_nested_properties_mut(&mut self, outer: &str, inner: &str) -> &mut Properties {
        self.classifications.entry(outer.to_owned()).or_default().configurations.get_properties_mut(inner)
    }

    /// Also removes the classification if that leaves it empty.
    pub(super) fn remove(&mut self, classification: &str, key: &str) {
        self.get_properties_mut(classification).remove(key);
        if self.classifications[classification] == Classification::default() {
            self.classifications.remove(classification);
        }
    }

    /// The names of the top-level classifications.
    pub(super) fn list_names(&self) -> impl Iterator<Item = &str> {
        self.classifications.keys().map(String::as_str)
    }

    pub(super) fn get_properties(&self, classification: &str) -> Option<&Properties> {
        Some(&self.classifications.get(classification)?.properties)
    }

    /// The trimmed value, unless it is blank.
    pub(super) fn get(&self, classification: &str, key: &str) -> Option<&str> {
        self.get_properties(classification)?.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Whether the value is a CloudFormation function, and so is unknown here.
    pub(super) fn is_function(&self, classification: &str, key: &str) -> bool {
        let value = self.get(classification, key);
        value.is_some_and(|value| self.classifications[classification].functions.contains_key(value))
    }
}

impl Classification {
    fn add_property(&mut self, key: &str, raw: &RawValue) -> Result<(), PropertyError> {
        let value = match raw.get().as_bytes()[0] {
            b'"' => serde_json::from_str(raw.get()).map_err(PropertyError::InvalidString)?,
            b'[' | b'{' | b'n' => {
                let function = serde_json::from_str(raw.get()).ok().filter(is_function);
                let function = function.ok_or(PropertyError::InvalidType)?;
                let text = function.to_string();
                self.functions.insert(text.clone(), function);
                text
            }
            _ => raw.get().to_owned(),
        };
        match self.properties.insert(key.to_owned(), value.clone()) {
            Some(earlier) if earlier != value => Err(PropertyError::Duplicate),
            _ => Ok(()),
        }
    }
}

fn is_function(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.len() == 1 && fields.keys().all(|key| key == "Ref" || key.starts_with("Fn::")))
}

impl Serialize for ClassificationDocument {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let properties_key = if self.is_cloudformation { "ConfigurationProperties" } else { "Properties" };
        to_output_entries(self, properties_key).serialize(serializer)
    }
}

struct OutputEntry<'a> {
    name: &'a str,
    classification: &'a Classification,
    properties_key: &'static str,
}

fn to_output_entries<'a>(document: &'a ClassificationDocument, properties_key: &'static str) -> Vec<OutputEntry<'a>> {
    document
        .classifications
        .iter()
        .map(|(name, classification)| OutputEntry { name, classification, properties_key })
        .collect()
}

impl Serialize for OutputEntry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Classification { configurations, properties, functions } = self.classification;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("Classification", self.name)?;
        // Terraform takes an empty list for a change, and replaces the cluster.
        if !configurations.classifications.is_empty() {
            map.serialize_entry("Configurations", &to_output_entries(configurations, self.properties_key))?;
        }
        let to_value = |text: &String| functions.get(text).cloned().unwrap_or_else(|| text.as_str().into());
        let properties: BTreeMap<_, _> = properties.iter().map(|(key, text)| (key, to_value(text))).collect();
        map.serialize_entry(self.properties_key, &properties)?;
        map.end()
    }
}
