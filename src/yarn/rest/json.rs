//! Helpers for the ways in which Hadoop's JSON differs between versions and endpoints.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;
use serde_with::{DeserializeAs, DisplayFromStr, OneOrMany, PickFirst, Same};

/// A boolean or a number, which some responses quote.
pub type MaybeQuoted = PickFirst<(Same, DisplayFromStr)>;

/// Deserializes a list that may be null, or collapsed to its only element.
pub fn deserialize_list<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let list = Option::<OneOrMany<Same>>::deserialize_as(deserializer)?;
    Ok(list.unwrap_or_default())
}

/// Deserializes a value that is null when it would be empty.
pub fn deserialize_nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Deserializes a float. Java writes the string "NaN" after dividing by an empty partition, which becomes 0.
pub fn deserialize_float<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Ok(deserialize_double(deserializer)? as f32)
}

/// Like `deserialize_float`, with every digit that the response has.
pub fn deserialize_double<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_f64().unwrap_or_default())
}

/// Like `deserialize_list`, for a response that is small enough to hold as a `Value`.
pub fn get_elements(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(elements) => elements,
        element => std::slice::from_ref(element),
    }
}

/// Parses a count that may be quoted. Hadoop's -1 becomes `None`.
pub fn parse_count(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok()).filter(|count| *count >= 0)
}
