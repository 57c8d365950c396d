//! `run`: the agent as a process.

use std::env;

use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use super::{UsageError, logging};
use crate::{
    agent::{Agent, AgentHost, SystemdNotifier},
    aws::S3Uri,
    config::Locations,
};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Take the configuration from this S3 object, and check it each minute [env: EMR_LABELER_FOLLOW]
    #[arg(long = "follow", value_name = "s3://BUCKET/KEY")]
    follow: Option<String>,
}

struct ProcessHost;

impl AgentHost for ProcessHost {
    fn show_status(&self, line: &str) {
        SystemdNotifier::show_status(line);
    }

    fn use_json_log(&self, is_json: bool) {
        logging::set_json_format(is_json);
    }
}

pub async fn run(args: RunArgs, locations: Locations) -> Result<bool> {
    let follow = args.follow.or_else(|| env::var("EMR_LABELER_FOLLOW").ok().filter(|uri| !uri.is_empty()));
    let parse_uri =
        |uri: String| uri.parse::<S3Uri>().map_err(|error| UsageError(format!("cannot follow {uri:?}: {error}")));
    let follow = follow.map(parse_uri).transpose()?;
    // Before the agent publishes its process id: an unhandled SIGHUP would terminate it.
    let mut hangups = signal(SignalKind::hangup())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut interrupts = signal(SignalKind::interrupt())?;
    let agent = Agent::start(locations, follow).await?;
    let reload = Notify::new();
    let forward_hangups = async {
        while hangups.recv().await.is_some() {
            reload.notify_one();
        }
    };
    let shutdown = async {
        tokio::select! {
            () = forward_hangups => {}
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    };
    tokio::select! {
        () = agent.run(&reload, &ProcessHost, shutdown) => {}
        never = SystemdNotifier::ping_watchdog() => never,
    }
    tracing::info!("stopping; the label stays as it is");
    Ok(true)
}
