//! Loads the configuration on each reload, and resolves the facts that its rules lack.

use std::{future::pending, time::Duration};

use tokio::sync::Notify;

use super::{context::AgentContext, problems::ConfigLoadResult};
use crate::{
    aws::FactResolver,
    config::Config,
    policy::LabelEvent,
    state::{Problem, ProblemKind},
    util::{clock, retry::Backoff},
};

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);

pub async fn handle_reloads(context: &AgentContext<'_>, reload: &Notify) -> ! {
    loop {
        let mut config_load = ConfigLoadResult { loaded_at: Some(clock::read_uptime()), problems: Vec::new() };
        match Config::load(context.locations.config_file.as_deref()) {
            // Not `context.handle_event`: the reconciler is woken later, once the new rules' facts have been queried.
            Ok(config) => _ = context.machine.borrow_mut().handle_event(LabelEvent::ConfigReloaded(config)),
            // `--follow` reports why there are no rules.
            Err(_) if !context.machine.borrow().has_rules() => {}
            Err(error) => {
                let fix = "correct the file and run `emr-labeler relabel`; the last good one stays in effect";
                config_load.problems.push(Problem::new(ProblemKind::Config, error, fix));
            }
        }
        let resolution = async {
            resolve_missing_facts(context, config_load).await;
            pending().await
        };
        tokio::select! {
            () = reload.notified() => {}
            () = resolution => {}
        }
    }
}

/// Retries until the newest rules give a label, and publishes each change in the facts.
async fn resolve_missing_facts(context: &AgentContext<'_>, config_load: ConfigLoadResult) {
    if !context.machine.borrow().has_rules() {
        return context.publish_config_load(config_load);
    }
    let policy = context.machine.borrow().get_newest_config().policy.clone();
    let mut facts = context.machine.borrow().facts().clone();
    let mut resolver = FactResolver::new(context.locations);
    let mut backoff = Backoff::new(INITIAL_RETRY_DELAY);
    let mut published_facts = None;
    loop {
        let result = resolver.resolve_facts(&policy, &mut facts).await;
        context.machine.borrow_mut().handle_event(LabelEvent::FactsResolved(facts.clone()));
        let Err(cause) = result else { return context.publish_config_load(config_load) };
        if published_facts.replace(facts.clone()).as_ref() != Some(&facts) {
            let consequence = match context.machine.borrow().has_staged_config() {
                true => "the new configuration waits, and the label stays",
                false => "the node is undecided",
            };
            let mut config_load = config_load.clone();
            config_load.problems.push(Problem::missing_fact(format!("{consequence}: {cause}")));
            context.publish_config_load(config_load);
        }
        backoff.wait(context.with_config(|config| config.interval)).await;
    }
}
