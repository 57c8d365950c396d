use std::fs;

use proptest::prelude::*;
use testbed::format_hadoop_xml;

use super::*;
use crate::{policy::LabelMode, util::build_proptest_config};

const ALL_PROPERTY_FORMS: &str = r#"<?xml version="1.0"?><!DOCTYPE configuration [<!ENTITY host "rm">]>
<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><!-- 注释 -->
  <property name="attribute" value="a"/>
  <property><name> padded </name><value><![CDATA[<b>]]>&host;<!-- c -->!</value><final>true</final></property>
  <xi:include href="absent.xml"><xi:fallback><property name="fallback" value="${attribute}"/></xi:fallback></xi:include>
  <xi:include href="core-site.xml"/>
</configuration>"#;

fn load_files(files: &[(&str, &str)]) -> Result<YarnConfiguration, Error> {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    YarnConfiguration::load(directory.path())
}

fn load_yarn_site(properties: &[(&str, &str)]) -> YarnConfiguration {
    load_files(&[("yarn-site.xml", &format_hadoop_xml(properties.iter().copied()))]).unwrap()
}

fn get_load_error(text: &str) -> String {
    load_files(&[("yarn-site.xml", text)]).unwrap_err().to_string()
}

#[test]
fn every_form_of_property_is_read() {
    let text = format!("\u{feff}{}", ALL_PROPERTY_FORMS.replace('\n', "\r\n"));
    let properties =
        load_files(&[("yarn-site.xml", &text), ("core-site.xml", &format_hadoop_xml([("included", "i")]))])
            .unwrap()
            .properties;
    assert_eq!(
        ["attribute", "padded", "fallback", "included"].map(|key| properties.get(key).unwrap()),
        ["a", "<b>rm!", "a", "i"]
    );
}

#[test]
fn later_value_overrides_unless_the_earlier_is_final_or_the_later_is_empty() {
    let core = "<configuration><property name='a' value='1' final='true'/><property name='b' value='1'/>\
                <property name='c' value='1'/></configuration>";
    let properties = load_files(&[
        ("core-site.xml", core),
        ("yarn-site.xml", &format_hadoop_xml([("a", "2"), ("b", "2"), ("c", "")])),
    ])
    .unwrap()
    .properties;
    assert_eq!(["a", "b", "c"].map(|key| properties.get(key).unwrap()), ["1", "2", "1"]);
}

#[test]
fn variables_expand_as_in_hadoop() {
    for (value, expected) in [
        ("${x}-${${y}}", "1-1"),
        ("${unbound}/${x}", "${unbound}/${x}"),
        ("${env.CARGO_PKG_NAME}", "emr-labeler"),
        ("${env.NO_SUCH_VARIABLE:-a-b} ${env.NO_SUCH_VARIABLE-c}", "a-b c"),
        ("${yarn.resourcemanager.address}", "0.0.0.0:8032"),
        ("a${key}", "a${key}"),
        ("${} ${ x} ${x", "${} ${ x} ${x"),
    ] {
        assert_eq!(load_yarn_site(&[("x", "1"), ("y", "x"), ("key", value)]).properties.get("key").unwrap(), expected);
    }
}

#[test]
fn the_mode_is_compared_exactly() {
    let get_mode = |value| load_yarn_site(&[(keys::LABEL_MODE, value)]).get_label_mode();
    assert_eq!([get_mode(""), get_mode("distributed")], [Some(LabelMode::Centralized), Some(LabelMode::Distributed)]);
    assert_eq!([get_mode("Distributed"), get_mode(" distributed")], [None, None]);
}

#[test]
fn resource_managers_are_found_as_hadoop_finds_them() {
    let get_urls = |properties: &[_]| {
        load_yarn_site(properties).get_resource_manager_urls().iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    assert!(get_urls(&[]).is_empty());
    assert!(get_urls(&[(keys::RM_HOSTNAME, "${unbound}")]).is_empty());
    assert_eq!(get_urls(&[(keys::RM_HOSTNAME, "\n  10.0.0.1\n")]), ["http://10.0.0.1:8088/"]);
    assert_eq!(get_urls(&[(keys::RM_ADDRESS, "rm:8032"), (keys::RM_WEB_ADDRESS, "0.0.0.0:80")]), ["http://rm/"]);
    let https = [(keys::RM_HOSTNAME, "rm"), (keys::RM_WEB_ADDRESS, "rm:1"), (keys::HTTP_POLICY, "HTTPS_ONLY")];
    assert_eq!(get_urls(&https), ["https://rm:8090/"]);
    let high_availability = [
        (keys::HA_ENABLED, "true"),
        (keys::HA_IDS, "a, b"),
        (keys::RM_WEB_ADDRESS, "unused:1"),
        ("yarn.resourcemanager.webapp.address.a", "one:9"),
        ("yarn.resourcemanager.hostname.b", "two"),
    ];
    assert_eq!(get_urls(&high_availability), ["http://one:9/", "http://two:8088/"]);
}

#[test]
fn truncated_file_error_names_its_line() {
    assert!(get_load_error("<configuration>\n<property>\n<name>a</nme>").contains("yarn-site.xml, line 3"));
    assert!(get_load_error("<configuration>\n<property>\n").contains("yarn-site.xml, line 2"));
}

fn format_include(href: &str) -> String {
    format!("<xi:include xmlns:xi='http://www.w3.org/2001/XInclude' href='{href}'/>")
}

/// `pattern` 300 times, with `#` replaced by the index.
fn repeat_numbered(pattern: &str) -> String {
    (0..300).map(|index| pattern.replace('#', &index.to_string())).collect()
}

#[test]
fn include_cycle_is_rejected() {
    assert!(get_load_error(&format_include("./yarn-site.xml")).contains("cycle"));
}

#[test]
fn included_device_is_rejected() {
    assert!(get_load_error(&format_include("/dev/zero")).contains("not a file"));
}

#[test]
fn too_many_includes_are_rejected() {
    let text = format!("<c>{}</c>", format_include("leaf.xml").repeat(100));
    let error = load_files(&[("yarn-site.xml", &text), ("leaf.xml", "<c/>")]).unwrap_err();
    assert!(error.to_string().contains("limit of 64 included files"));
}

#[test]
fn exponential_entity_expansion_is_rejected() {
    let declare = |level: u32| format!("<!ENTITY e{level} '{}'>", format!("&e{};", level - 1).repeat(10));
    let entities: String = (1..10).map(declare).collect();
    assert!(get_load_error(&format!("<!DOCTYPE c [<!ENTITY e0 'x'>{entities}]><c>&e9;</c>")).contains("entit"));
}

#[test]
fn quadratic_entity_expansion_is_rejected() {
    let text = format!("<!DOCTYPE c [<!ENTITY e '{}'>]><c>{}</c>", "x".repeat(100_000), "&e;".repeat(100_000));
    assert!(get_load_error(&text).contains("limit of 16 MiB"));
}

#[test]
fn oversized_file_is_rejected() {
    assert!(get_load_error(&" ".repeat(17 << 20)).contains("limit of 16 MiB"));
}

#[test]
fn deep_nesting_is_rejected() {
    assert!(get_load_error(&format!("{}{}", "<a>".repeat(200_000), "</a>".repeat(200_000))).contains("line 1"));
}

#[test]
fn markup_that_takes_quadratic_time_is_rejected() {
    for (text, expected) in [
        (format!("<!DOCTYPE c [{}]><c/>", repeat_numbered("<!ENTITY e# 'x'>")), "128 entities"),
        (format!("<c{}/>", repeat_numbered(" a#=''")), "128 attributes"),
        (format!("<c>{}</c>", repeat_numbered("<b xmlns:n='#'/>")), "256 namespaces"),
        (format!("<!DOCTYPE c [<!ENTITY e \"<b{}/>\">]><c>&e;</c>", repeat_numbered(" a#=''")), "128 attributes"),
        (format!("<!DOCTYPE c [<!ENTITY e \"<b xmlns='n'/>\">]><c>{}</c>", repeat_numbered("&e;")), "256 namespaces"),
    ] {
        assert!(get_load_error(&text).contains(expected), "{expected}");
    }
}

#[test]
fn excessive_variable_expansion_is_rejected() {
    let references = repeat_numbered("<property name='k#' value='${v}'/>");
    let text = format!("<c><property name='v' value='{}'/>{references}</c>", "x".repeat(100_000));
    assert!(get_load_error(&text).contains("expand the configuration beyond the limit"));
}

proptest! {
    #![proptest_config(build_proptest_config(2000))]

    #[test]
    fn corrupted_file_loads_or_fails_with_its_name(edits in prop::collection::vec((0..400usize, "[<>&;${}\"/\\]a-c é]{0,3}"), 1..5)) {
        let mut text: Vec<String> = ALL_PROPERTY_FORMS.chars().map(String::from).collect();
        for (index, replacement) in edits {
            text[index] = replacement;
        }
        match load_files(&[("yarn-site.xml", &text.concat()), ("core-site.xml", "<c/>")]) {
            Ok(site) => prop_assert!(site.properties.keys().all(|key| site.properties.get_untrimmed(key).is_some())),
            Err(error) => prop_assert!(error.to_string().contains("yarn-site.xml, line "), "{error}"),
        }
    }

    #[test]
    fn expansion_terminates_for_any_references(values in prop::collection::vec("(\\$\\{[abc]\\}|[${}é ]){1,6}", 3)) {
        let properties = Configuration::from_properties("test", ["a", "b", "c"].map(str::to_owned).into_iter().zip(values));
        prop_assert!(properties.get_untrimmed("a").unwrap().len() < 1000);
    }
}
