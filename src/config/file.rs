//! The TOML file's schema, and the validation that its types cannot express.

use std::{collections::BTreeMap, fmt::Display, net::SocketAddr, ops::RangeInclusive, time::Duration};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IntoDeserializer, value},
};
use toml::Spanned;

use super::{Config, MAX_GATE_TIMEOUT, MIN_GATE_TIMEOUT};
use crate::policy::{Fact, GlobPattern, Label, LabelPolicy, LabelRule};

const INTERVAL_RANGE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(1);
const GATE_TIMEOUT_RANGE: RangeInclusive<Duration> = MIN_GATE_TIMEOUT..=MAX_GATE_TIMEOUT;
const FALLBACK_DELAY_RANGE: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_hours(24);

/// A release without the EC2 API cannot read a node's tags, so a rule on them would leave the node PENDING.
/// A build with no AWS feature is a command-line client, and accepts the configuration of any release.
pub const ALLOWS_TAGS: bool = cfg!(feature = "ec2") || !cfg!(feature = "sdk");

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ParseError {
    /// In bytes, from the start of the file.
    pub offset: usize,
    pub cause: String,
}

impl ParseError {
    fn at<T>(value: &Spanned<T>, cause: impl Display) -> Self {
        Self { offset: value.span().start, cause: cause.to_string() }
    }
}

type SpannedString = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(rename = "preset")]
    preset: Option<SpannedString>,
    #[serde(rename = "interval")]
    interval: Option<Spanned<toml::Value>>,
    #[serde(rename = "gate_timeout")]
    gate_timeout: Option<Spanned<toml::Value>>,
    #[serde(rename = "fallback_after")]
    fallback_after: Option<Spanned<toml::Value>>,
    #[serde(rename = "fallback_below")]
    fallback_below: Option<Spanned<toml::Value>>,
    #[serde(rename = "fallback_eviction")]
    fallback_eviction: Option<bool>,
    #[serde(rename = "status_port")]
    status_port: Option<Spanned<toml::Value>>,
    #[serde(rename = "log_format")]
    log_format: Option<SpannedString>,
    #[serde(rename = "metrics_address")]
    metrics_address: Option<SpannedString>,
    #[serde(rename = "cloudwatch", default)]
    cloudwatch: bool,
    #[serde(rename = "rule", default)]
    rules: Vec<RuleSection>,
    #[serde(rename = "labels", default)]
    labels: BTreeMap<SpannedString, LabelSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[rule]] section")]
struct RuleSection {
    #[serde(rename = "market")]
    market: Option<Spanned<GlobList>>,
    #[serde(rename = "role")]
    role: Option<Spanned<GlobList>>,
    #[serde(rename = "group")]
    group: Option<Spanned<GlobList>>,
    #[serde(rename = "instance_type")]
    instance_type: Option<Spanned<GlobList>>,
    #[serde(rename = "zone")]
    zone: Option<Spanned<GlobList>>,
    #[serde(rename = "tags", default)]
    tags: BTreeMap<String, Spanned<GlobList>>,
    #[serde(rename = "label")]
    label: SpannedString,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a quoted glob or a list of them; quote a tag key that has dots: tags.\"a.b\"")]
enum GlobList {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [labels.NAME] section")]
struct LabelSection {
    #[serde(rename = "exclusive", default)]
    exclusive: bool,
}

pub fn parse_config(text: &str, allows_tags: bool) -> Result<Config, ParseError> {
    let file: ConfigFile = toml::from_str(text).map_err(|error| ParseError {
        offset: error.span().map_or_default(|span| span.start),
        cause: error.message().trim().to_owned(),
    })?;
    if let Some(globs) = file.rules.iter().flat_map(|rule| rule.tags.values()).next().filter(|_| !allows_tags) {
        let cause = "a rule on tags needs the EC2 API, which this release was built without: \
                     build it with plain `make dist`, or match on `group` or `instance_type`";
        return Err(ParseError::at(globs, cause));
    }
    let mut policy = LabelPolicy {
        preset: parse_enum(file.preset)?,
        rules: file.rules.into_iter().map(parse_rule).collect::<Result<_, _>>()?,
        fallback_after: parse_fallback_after(file.fallback_after)?,
        ..LabelPolicy::default()
    };
    let used_labels = policy.get_required_labels();
    let by_lower_case: BTreeMap<String, &Label> =
        used_labels.keys().map(|label| (label.as_str().to_ascii_lowercase(), label)).collect();
    for (name, section) in file.labels {
        let label = parse_label(&name)?;
        if label.is_default_partition() {
            return Err(ParseError::at(&name, "a [labels.NAME] section needs a name"));
        }
        let case_insensitive_match = by_lower_case.get(&label.as_str().to_ascii_lowercase());
        if let Some(intended) = case_insensitive_match.filter(|_| !used_labels.contains_key(&label)) {
            return Err(ParseError::at(&name, format!("labels are case-sensitive: write [labels.{intended}]")));
        }
        policy.declared_labels.insert(label, section.exclusive);
    }
    let defaults = Config::default();
    Ok(Config {
        policy,
        interval: parse_duration("interval", file.interval, INTERVAL_RANGE)?.unwrap_or(defaults.interval),
        gate_timeout: parse_duration("gate_timeout", file.gate_timeout, GATE_TIMEOUT_RANGE)?
            .unwrap_or(defaults.gate_timeout),
        log_format: parse_enum(file.log_format)?,
        metrics_address: file.metrics_address.map(parse_metrics_address).transpose()?,
        is_cloudwatch_enabled: file.cloudwatch,
        status_port: file.status_port.map_or(Ok(defaults.status_port), parse_status_port)?,
        fallback_below: file.fallback_below.map_or(Ok(defaults.fallback_below), parse_fallback_below)?,
        fallback_eviction: file.fallback_eviction.unwrap_or(defaults.fallback_eviction),
        ..defaults
    })
}

fn parse_metrics_address(text: SpannedString) -> Result<SocketAddr, ParseError> {
    let cause = "metrics_address needs an IP address and a port, such as \"127.0.0.1:9464\"";
    text.get_ref().trim().parse().map_err(|_| ParseError::at(&text, cause))
}

fn parse_status_port(value: Spanned<toml::Value>) -> Result<u16, ParseError> {
    let port = value.get_ref().as_integer().and_then(|port| port.try_into().ok());
    port.ok_or_else(|| ParseError::at(&value, "status_port needs an unquoted port from 1 to 65535, or 0 for none"))
}

fn parse_fallback_below(value: Spanned<toml::Value>) -> Result<f64, ParseError> {
    let fraction = value.get_ref().as_float().or(value.get_ref().as_integer().map(|number| number as f64));
    let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or_else(|| ParseError::at(&value, "fallback_below needs an unquoted number from 0 to 1, such as 0.5"))
}

fn parse_enum<T: DeserializeOwned + Default>(text: Option<SpannedString>) -> Result<T, ParseError> {
    let Some(text) = text else { return Ok(T::default()) };
    let keyword = text.get_ref().trim().to_ascii_lowercase();
    T::deserialize(keyword.into_deserializer()).map_err(|error: value::Error| ParseError::at(&text, error))
}

fn parse_duration(
    key: &str,
    value: Option<Spanned<toml::Value>>,
    range: RangeInclusive<Duration>,
) -> Result<Option<Duration>, ParseError> {
    let Some(value) = value else { return Ok(None) };
    let parsed = value.get_ref().as_str().and_then(|text| humantime::parse_duration(text.trim()).ok());
    parsed.filter(|duration| range.contains(duration)).map(Some).ok_or_else(|| {
        let [min, max] = [range.start(), range.end()].map(|bound| humantime::format_duration(*bound));
        ParseError::at(&value, format!("{key} needs a quoted time with a unit, such as \"5s\", from {min} to {max}"))
    })
}

fn parse_fallback_after(value: Option<Spanned<toml::Value>>) -> Result<Option<Duration>, ParseError> {
    let keyword = value.as_ref().and_then(|value| value.get_ref().as_str());
    if keyword.is_some_and(|keyword| keyword.trim().eq_ignore_ascii_case("never")) {
        return Ok(None);
    }
    match parse_duration("fallback_after", value, FALLBACK_DELAY_RANGE) {
        Ok(delay) => Ok(delay.or(LabelPolicy::default().fallback_after)),
        Err(error) => Err(ParseError { cause: error.cause + ", or \"never\"", ..error }),
    }
}

fn parse_label(name: &SpannedString) -> Result<Label, ParseError> {
    let label: Label = name.get_ref().parse().map_err(|error| ParseError::at(name, error))?;
    if label.is_pending() {
        return Err(ParseError::at(name, "PENDING is reserved for undecided nodes: choose another name"));
    }
    Ok(label)
}

fn parse_rule(section: RuleSection) -> Result<LabelRule, ParseError> {
    let mut rule = LabelRule { label: parse_label(&section.label)?, ..LabelRule::default() };
    for (fact, globs) in [
        (Fact::Market, section.market),
        (Fact::Role, section.role),
        (Fact::Group, section.group),
        (Fact::InstanceType, section.instance_type),
        (Fact::Zone, section.zone),
    ] {
        if let Some(globs) = globs {
            rule.conditions.insert(fact, parse_pattern(fact, &globs)?);
        }
    }
    for (key, globs) in section.tags {
        validate_encoding(&key, &globs)?;
        rule.tags.insert(key, parse_pattern(Fact::Tags, &globs)?);
    }
    Ok(rule)
}

fn parse_pattern(fact: Fact, globs: &Spanned<GlobList>) -> Result<GlobPattern, ParseError> {
    let list = match globs.get_ref() {
        GlobList::One(glob) => std::slice::from_ref(glob),
        GlobList::Many(list) => list,
    };
    list.iter().try_for_each(|glob| validate_encoding(glob, globs))?;
    GlobPattern::new(fact, list).map_err(|cause| ParseError::at(globs, cause))
}

/// Text in a legacy encoding would never match, and the node would get the next rule's label.
fn validate_encoding<T>(text: &str, span: &Spanned<T>) -> Result<(), ParseError> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(ParseError::at(span, "this line is not UTF-8: save the file as UTF-8"));
    }
    Ok(())
}
