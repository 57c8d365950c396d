//! Which applications a snapshot includes, and the requests that read them.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use crate::yarn::{Application, ApplicationId, ApplicationQuery, ApplicationState, Error, ResourceManagerClient};

#[derive(Clone, Copy)]
pub enum ApplicationSelection<'a> {
    /// At least those whose ApplicationMaster has a node, without their requests. This is the cheapest list.
    Placed,
    /// Those that the scheduler has accepted, with their requests, and the one with `extra_id` in any state.
    Scheduled {
        extra_id: Option<ApplicationId>,
    },
    Filtered(ApplicationFilter<'a>),
    /// The application with this id, if it exists.
    Single(ApplicationId),
}

#[derive(Clone, Copy)]
pub struct ApplicationFilter<'a> {
    pub states: &'a [ApplicationState],
    pub user: Option<&'a str>,
    /// Excludes applications that ended longer ago than this.
    pub ended_within: Option<Duration>,
}

impl ApplicationSelection<'_> {
    pub(super) async fn read(self, rm: &ResourceManagerClient) -> Result<Vec<Application>, Error> {
        match self {
            Self::Placed => rm.list_allocated_applications().await,
            Self::Scheduled { extra_id } => {
                let extra = async { if let Some(id) = extra_id { rm.get_application(id).await } else { Ok(None) } };
                let scheduled = rm.list_live_applications(
                    ApplicationQuery { states: ApplicationState::SCHEDULED, user: None },
                    false,
                );
                let (extra, mut applications) = tokio::try_join!(extra, scheduled)?;
                applications.retain(|application| Some(application.id) != extra_id);
                applications.extend(extra);
                Ok(applications)
            }
            Self::Filtered(filter) => {
                let (live, ended) = tokio::try_join!(filter.read_live(rm, false), filter.read_ended(rm))?;
                Ok(merge_lists(live, ended))
            }
            Self::Single(id) => Ok(Vec::from_iter(rm.get_application(id).await?)),
        }
    }
}

impl ApplicationFilter<'_> {
    pub(super) fn includes_ended(self) -> bool {
        self.states.iter().any(|state| state.has_ended())
    }

    /// Reads the live ones among `applications` again, with their usage on each label.
    pub(super) async fn reload_with_usage(
        self,
        rm: &ResourceManagerClient,
        mut applications: Vec<Application>,
    ) -> Result<Vec<Application>, Error> {
        applications.retain(Application::has_ended);
        Ok(merge_lists(self.read_live(rm, true).await?, applications))
    }

    async fn read_live(self, rm: &ResourceManagerClient, includes_usage: bool) -> Result<Vec<Application>, Error> {
        let states: Vec<ApplicationState> = self.states.iter().copied().filter(|state| !state.has_ended()).collect();
        if states.is_empty() {
            return Ok(Vec::new());
        }
        rm.list_live_applications(ApplicationQuery { states: &states, user: self.user }, includes_usage).await
    }

    async fn read_ended(self, rm: &ResourceManagerClient) -> Result<Vec<Application>, Error> {
        let states: Vec<ApplicationState> = self.states.iter().copied().filter(|state| state.has_ended()).collect();
        if states.is_empty() {
            return Ok(Vec::new());
        }
        let ended_after = self.ended_within.and_then(|duration| SystemTime::now().checked_sub(duration));
        rm.list_ended_applications(ApplicationQuery { states: &states, user: self.user }, ended_after).await
    }
}

/// An application that ended between the two reads is in both lists, and only its final report is kept.
fn merge_lists(mut live: Vec<Application>, ended: Vec<Application>) -> Vec<Application> {
    let ended_ids: HashSet<ApplicationId> = ended.iter().map(|application| application.id).collect();
    live.retain(|application| !ended_ids.contains(&application.id));
    live.extend(ended);
    live
}
