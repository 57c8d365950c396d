//! `explain`: evaluates the configuration for facts from the command line.

use anyhow::Result;

use super::{
    UsageError,
    render::{
        fields::FieldList,
        output::{self, ERROR_STYLE, SUCCESS_STYLE},
    },
};
use crate::{
    config::{Config, Locations},
    policy::{Fact, FactSource, Facts, Label, RuleEvaluation},
    util::text,
};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// on-demand, spot, or another EC2 instance lifecycle
    #[arg(long = "market")]
    market: Option<String>,
    /// primary, core or task
    #[arg(long = "role")]
    role: Option<String>,
    /// The instance group's or fleet's id
    #[arg(long = "group", value_name = "ID")]
    group: Option<String>,
    /// Such as m5.xlarge
    #[arg(long = "instance-type", value_name = "TYPE")]
    instance_type: Option<String>,
    /// Such as us-east-1a
    #[arg(long = "zone")]
    zone: Option<String>,
    /// An EC2 tag; repeat it for more. If you give any, tags that you leave out count as absent
    #[arg(long = "tag", value_name = "KEY=VALUE")]
    tags: Vec<String>,
}

impl ExplainArgs {
    fn parse_facts(&self) -> Result<Facts, UsageError> {
        let mut facts = Facts::default();
        for (fact, argument) in [
            (Fact::Market, &self.market),
            (Fact::Role, &self.role),
            (Fact::Group, &self.group),
            (Fact::InstanceType, &self.instance_type),
            (Fact::Zone, &self.zone),
        ] {
            if let Some(raw) = argument.as_ref().filter(|raw| !facts.record_value(fact, raw, FactSource::CommandLine)) {
                let choices = fact.list_possible_values().map(|values| format!(": use {}", values.join(", ")));
                return Err(UsageError(format!("{raw:?} is not a valid {fact}{}", choices.unwrap_or_default())));
            }
        }
        let parse_tag = |tag: &String| {
            let (key, value) =
                tag.split_once('=').ok_or_else(|| UsageError(format!("--tag {tag:?} is not KEY=VALUE")))?;
            Ok((key.to_owned(), value.to_owned()))
        };
        if !self.tags.is_empty() {
            facts.record_tags(
                self.tags.iter().map(parse_tag).collect::<Result<_, UsageError>>()?,
                FactSource::CommandLine,
            );
        }
        Ok(facts)
    }
}

pub fn run(args: &ExplainArgs, locations: &Locations) -> Result<bool> {
    let config = Config::load(locations.config_file.as_deref())?;
    config.policy.list_warnings().for_each(|warning| output::print_diagnostic(&warning));
    let facts = args.parse_facts()?;
    let mut fields = FieldList::default();
    let mut is_decided = true;
    match config.policy.evaluate_rules(&facts) {
        _ if facts == Facts::default() => add_config_summary(&config, &mut fields),
        RuleEvaluation::Decided { label, rule } => {
            fields.add_styled("label", label, SUCCESS_STYLE);
            fields.add("rule", rule);
        }
        RuleEvaluation::Undecided { missing } => {
            let format_flag = |fact: &Fact| match fact {
                Fact::Tags => "--tag".to_owned(),
                _ => format!("--{}", fact.to_string().replace('_', "-")),
            };
            fields.add_styled("label", Label::pending(), ERROR_STYLE);
            fields.add("undecided", format!("the rules need {}", text::join(missing.iter().map(format_flag), " and ")));
            is_decided = false;
        }
    }
    fields.print()?;
    Ok(is_decided)
}

fn add_config_summary(config: &Config, fields: &mut FieldList) {
    let source = config.path.as_ref().map_or("no file, so the defaults".to_owned(), |path| path.display().to_string());
    let policy = &config.policy;
    fields.add_styled("valid", source, SUCCESS_STYLE);
    for (number, rule) in (1..).zip(&policy.rules) {
        fields.add(format!("rule {number}"), format!("{rule} -> {}", rule.label));
    }
    fields.add("preset", policy.preset);
    let format_label =
        |(label, exclusive): (Label, bool)| if exclusive { format!("{label} (exclusive)") } else { label.to_string() };
    fields.add("labels", text::join(policy.get_required_labels().into_iter().map(format_label), ", "));
}
