//! Groups waiting requests by their cause.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
    rc::Rc,
};

use super::{
    ContainerRequest, FallbackPrediction, LimitSetting, ResourceShortage, ResourceType, SchedulerModel, StallCause,
};
use crate::{
    policy::Label,
    yarn::{Application, Resources},
};

/// The waiting containers that have one cause and one fix.
#[derive(Debug)]
pub struct Stall<'a> {
    /// Oldest first, and never empty.
    pub applications: Vec<&'a Application>,
    pub container_count: i64,
    /// The sum over those containers.
    pub memory_mb: i64,
    /// The largest request, which `cause` describes.
    pub request: ContainerRequest<'a>,
    pub cause: StallCause<'a>,
}

/// Requests with equal keys are one stall.
#[derive(PartialEq, Eq, Hash)]
struct StallKey<'a> {
    label: Label,
    cause: Discriminant<StallCause<'a>>,
    fallback: Option<Discriminant<FallbackPrediction<'a>>>,
    shortage: Option<(Discriminant<ResourceShortage<'a>>, Option<ResourceType>)>,
    settings: Vec<LimitSetting<'a>>,
    /// Each of these three is set only if the fix depends on it.
    queue: Option<&'a str>,
    user: Option<&'a str>,
    application_type: Option<&'a str>,
}

impl<'a> StallKey<'a> {
    fn new(application: &'a Application, request: &ContainerRequest<'a>, cause: &StallCause<'a>) -> Self {
        let mut key = Self {
            label: request.label.clone(),
            cause: discriminant(cause),
            fallback: None,
            shortage: None,
            settings: Vec::new(),
            queue: None,
            user: None,
            application_type: None,
        };
        if let StallCause::NoSpot(fallback) | StallCause::SpotShortage(_, fallback) = cause {
            key.fallback = Some(discriminant(fallback));
        }
        match cause {
            StallCause::InsufficientResources(shortage)
            | StallCause::SpotShortage(shortage, _)
            | StallCause::NoSpot(FallbackPrediction::InsufficientResources(shortage)) => {
                let resource = match shortage {
                    ResourceShortage::TooLarge { resource, .. } | ResourceShortage::Full { resource, .. } => {
                        Some(*resource)
                    }
                    ResourceShortage::HeldByApplicationMasters { .. } => None,
                };
                key.shortage = Some((discriminant(shortage), resource));
                key.application_type = resource.and(Some(&application.application_type));
            }
            StallCause::NoCapacity(_) | StallCause::CapacityBorrowed(_) | StallCause::HeadOfLineBlocked(_) => {
                key.queue = Some(request.queue);
            }
            StallCause::LimitReached(limits) => {
                key.settings = limits.iter().map(|limit| limit.setting).collect();
                let is_per_user =
                    |setting: &_| matches!(setting, LimitSetting::UserLimitFactor | LimitSetting::MinimumUserLimit);
                key.queue = Some(request.queue);
                key.user = key.settings.iter().any(is_per_user).then_some(request.user);
            }
            _ => {}
        }
        key
    }
}

impl<'a> Stall<'a> {
    fn new(request: &ContainerRequest<'a>, cause: &StallCause<'a>) -> Self {
        Self {
            applications: Vec::new(),
            container_count: 0,
            memory_mb: 0,
            request: request.clone(),
            cause: cause.clone(),
        }
    }

    fn add_containers(
        &mut self,
        application: &'a Application,
        request: ContainerRequest<'a>,
        count: i64,
        cause: &StallCause<'a>,
    ) {
        if self.applications.last().is_none_or(|last| last.id != application.id) {
            self.applications.push(application);
        }
        self.container_count = self.container_count.saturating_add(count);
        self.memory_mb = self.memory_mb.saturating_add(count.saturating_mul(request.size.memory_mb));
        if request.size.memory_mb > self.request.size.memory_mb {
            (self.request, self.cause) = (request, cause.clone());
        }
    }
}

impl<'a> SchedulerModel<'a> {
    /// `applications` must either all wait for their ApplicationMaster or all be running.
    pub fn find_stalls(&mut self, mut applications: Vec<&'a Application>) -> Vec<Stall<'a>> {
        applications.sort_by_key(|application| application.id);
        // Cached, since a thousand applications make only a few distinct requests.
        let mut causes = HashMap::<ContainerRequest, StallCause>::new();
        let mut queue_heads = HashMap::new();
        let (mut stalls, mut indexes) = (Vec::<Stall>::new(), HashMap::new());
        for application in applications {
            for (request, count) in self.list_requests(application) {
                let mut cause = &*causes.entry(request.clone()).or_insert_with(|| self.find_cause(&request));
                let blocked_cause;
                if matches!(cause, StallCause::Unblocked | StallCause::Reserved(_))
                    && let Some(head) = queue_heads
                        .entry((request.queue, request.label.clone()))
                        .or_insert_with(|| self.find_blocking_request(&request))
                    && head.applications[0].id < application.id
                {
                    blocked_cause = StallCause::HeadOfLineBlocked(head.clone());
                    cause = &blocked_cause;
                }
                let index = *indexes.entry(StallKey::new(application, &request, cause)).or_insert_with(|| {
                    stalls.push(Stall::new(&request, cause));
                    stalls.len() - 1
                });
                stalls[index].add_containers(application, request, count, cause);
            }
        }
        stalls
    }

    /// The oldest request in the same queue and on the same label for which the queue has no headroom.
    fn find_blocking_request(&mut self, blocked: &ContainerRequest<'a>) -> Option<Rc<Stall<'a>>> {
        let is_in_queue = |application: &&Application| {
            (application.is_running() || application.is_application_master_pending())
                && self.get_queue_path(application) == blocked.queue
        };
        let mut applications: Vec<&Application> = self.applications.iter().filter(is_in_queue).collect();
        applications.sort_by_key(|application| application.id);
        let (used, mut tested_sizes) = (self.partitions.get(&blocked.label)?.used, HashSet::new());
        let (application, (request, count)) = applications.into_iter().find_map(|application| {
            let entry = self.list_requests(application).into_iter().find(|(request, _)| {
                request.label == blocked.label
                    && request.application_master_limit.is_none()
                    && tested_sizes.insert(request.size)
                    && self.build_limit_evaluator(request).lacks_headroom(used)
            });
            Some((application, entry?))
        })?;
        let cause = self.find_cause(&request);
        let mut stall = Stall::new(&request, &cause);
        stall.add_containers(application, request, count, &cause);
        Some(Rc::new(stall))
    }

    /// Each distinct request of `application`, with its number of containers.
    fn list_requests(&self, application: &'a Application) -> Vec<(ContainerRequest<'a>, i64)> {
        let (queue, is_application_master) =
            (self.get_queue_path(application), application.is_application_master_pending());
        let build_request = |label, size| ContainerRequest {
            label,
            size,
            queue,
            user: &application.user,
            is_application_master,
            application_master_limit: is_application_master
                .then(|| application.get_application_master_limit())
                .flatten(),
        };
        if !is_application_master {
            let containers = application.get_pending_containers();
            return containers.map(|(label, size, count)| (build_request(label.clone(), size), count)).collect();
        }
        // A long list omits some sizes. Assume the minimum allocation, since whatever blocks that blocks any size.
        let minimum = Resources { memory_mb: self.calculator.minimum_allocation_mb, vcores: 1, gpus: 0 };
        let size = application.get_application_master_size().unwrap_or(minimum);
        vec![(build_request(application.get_application_master_label().unwrap_or_default(), size), 1)]
    }
}
