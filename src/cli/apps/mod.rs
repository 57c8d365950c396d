//! `apps`: lists each application's current resource allocation.

mod tables;
mod watch;

use std::{cmp::Reverse, time::Duration};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::render::{json::print_json, output};
use crate::{
    cluster::{self, ApplicationFilter, ApplicationReporter, ApplicationRow},
    config::Locations,
    hadoop::YarnConfiguration,
    state,
    yarn::{ApplicationId, ApplicationState},
};

#[derive(clap::Args)]
pub struct AppsArgs {
    /// Show one application's diagnostics, use by label, and containers
    #[arg(value_name = "APPLICATION_ID", conflicts_with_all = ["user", "queue", "state", "since", "limit", "watch"])]
    application_id: Option<ApplicationId>,
    /// Only this user's applications
    #[arg(long = "user")]
    user: Option<String>,
    /// Only those in this queue, or under it
    #[arg(long = "queue")]
    queue: Option<String>,
    /// Only those in these states [default: all that have not ended]
    #[arg(long = "state", value_delimiter = ',', ignore_case = true, value_parser = build_state_parser())]
    state: Vec<ApplicationState>,
    /// Also those that ended within this time, such as 12h
    #[arg(long = "since", value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Ask the NodeManagers what memory and CPU the containers really use
    #[arg(long = "measure")]
    measure: bool,
    /// Do not ask the EC2 API for a node's market when no agent gives it
    #[arg(long = "no-ec2")]
    no_ec2: bool,
    /// The column to sort by; numbers sort largest first
    #[arg(long = "sort", value_enum, default_value_t)]
    sort: SortColumn,
    /// Show at most this many
    #[arg(long = "limit", value_name = "N")]
    limit: Option<usize>,
    /// A full-screen live view
    #[arg(long = "watch", conflicts_with = "json")]
    watch: bool,
    /// The time between refreshes of --watch
    #[arg(long = "interval", default_value = "2s", value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Print JSON
    #[arg(long = "json")]
    json: bool,
}

fn build_state_parser() -> impl TypedValueParser<Value = ApplicationState> {
    PossibleValuesParser::new(ApplicationState::ALL.iter().map(|state| state.as_str()))
        .map(|name| ApplicationState::from_name(&name).expect("clap accepts only the names in ApplicationState::ALL"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum SortColumn {
    #[default]
    #[value(name = "memory")]
    Memory,
    #[value(name = "vcores")]
    Vcores,
    #[value(name = "gpus")]
    Gpus,
    #[value(name = "containers")]
    Containers,
    #[value(name = "age")]
    Age,
    #[value(name = "id")]
    Id,
    #[value(name = "name")]
    Name,
    #[value(name = "user")]
    User,
    #[value(name = "queue")]
    Queue,
}

impl SortColumn {
    fn sort(self, applications: &mut [ApplicationRow]) {
        applications.sort_by_key(|application| application.id);
        match self {
            Self::Memory => applications.sort_by_key(|application| Reverse(application.memory_mb)),
            Self::Vcores => applications.sort_by_key(|application| Reverse(application.vcores)),
            Self::Gpus => applications.sort_by_key(|application| Reverse(application.gpus)),
            Self::Containers => applications.sort_by_key(|application| Reverse(application.container_count)),
            Self::Age => applications.sort_by_key(|application| Reverse(application.age_seconds)),
            Self::Id => {}
            Self::Name => applications.sort_by(|left, right| left.name.cmp(&right.name)),
            Self::User => applications.sort_by(|left, right| left.user.cmp(&right.user)),
            Self::Queue => applications.sort_by(|left, right| left.queue.cmp(&right.queue)),
        }
    }
}

pub async fn run(args: &AppsArgs, locations: &Locations) -> Result<bool> {
    let yarn_config = YarnConfiguration::load(&locations.hadoop_conf_dir);
    let resource_managers = cluster::resolve_cluster(locations, yarn_config.as_ref())?;
    let status_port = state::find_status_port(locations).await;
    let reporter =
        ApplicationReporter::new(locations, yarn_config.as_ref().ok(), status_port, !args.no_ec2, args.measure);
    let states = match args.since {
        _ if !args.state.is_empty() => args.state.as_slice(),
        Some(_) => ApplicationState::ALL,
        None => ApplicationState::LIVE,
    };
    let filter = ApplicationFilter { states, user: args.user.as_deref(), ended_within: args.since };
    let fetch_report =
        async || reporter.read_report(&resource_managers.connect().await?, filter, args.queue.as_deref()).await;
    let notes = if let Some(id) = args.application_id {
        let detail = reporter.read_detail(&resource_managers.connect().await?, id).await?;
        let detail = detail.with_context(|| format!("the ResourceManager knows no {id}"))?;
        if args.json {
            print_json(&serde_json::json!({"apps": [&detail], "notes": detail.notes}))?
        } else {
            tables::print_detail(&detail, args.measure)?
        }
        detail.notes
    } else if args.watch {
        watch::run(args, fetch_report).await?;
        Vec::new()
    } else {
        let mut report = fetch_report().await?;
        args.sort.sort(&mut report.applications);
        report.applications.truncate(args.limit.unwrap_or(usize::MAX));
        if args.json {
            print_json(&report)?
        } else {
            tables::print_report(&report, args.measure)?
        }
        report.notes
    };
    notes.iter().for_each(|note| output::print_diagnostic(note));
    Ok(true)
}
