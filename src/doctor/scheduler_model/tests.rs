//! Expected values follow Hadoop 3.4's CapacityScheduler. Each module names the methods that it models.

use std::assert_matches;

use super::{ResourceType::*, *};
use crate::{
    cluster::{
        Reachability,
        fixtures::{ApplicationSpec, NodeSpec, memory, resources},
    },
    doctor::fixtures::{
        ContextBuilder, QueueLoadSpec, accepted_application, core_node, starved_application, task_node,
    },
    yarn::ApplicationId,
};

const SMALL: Resources = resources(1024, 1);
const MEDIUM: Resources = resources(2048, 1);

fn find_stalls(context: &CheckContext) -> Vec<Stall<'_>> {
    SchedulerModel::new(context).unwrap().find_stalls(context.get_applications().unwrap().iter().collect())
}

fn find_only_cause(context: &CheckContext) -> StallCause<'_> {
    let mut stalls = find_stalls(context);
    assert_eq!(stalls.len(), 1);
    stalls.remove(0).cause
}

fn find_only_limit(context: &CheckContext) -> BindingLimit<'_> {
    match find_only_cause(context) {
        StallCause::LimitReached(limits) if limits.len() == 1 => limits[0],
        cause => panic!("expected one binding limit, got {cause:?}"),
    }
}

/// A task node that holds `load`, and an application of user alice that waits for a container of `size` there.
fn build_loaded_cluster(load: QueueLoadSpec, size: Resources) -> ContextBuilder {
    let task_node = NodeSpec { used: load.users.iter().map(|(_, used)| *used).sum(), ..task_node(0) };
    ContextBuilder::new()
        .with_nodes([core_node(1024), task_node])
        .with_queue_load(load)
        .with_applications([starved_application("TASK", size)])
}

fn memory_limit(setting: LimitSetting, used: i64, allowed: i64) -> BindingLimit {
    BindingLimit { setting, resource: Memory, used, allowed, is_persistent: false }
}

/// `ResourceCalculator.fitsIn`, `roundDown` and `DominantResourceCalculator.compare`.
mod calculator {
    use super::*;

    #[test]
    fn container_fits_in_exactly_its_size() {
        let calculator = ResourceCalculator::new(false, 1024);
        assert!(calculator.fits_in(resources(2048, 2), resources(2048, 2)));
        assert!(!calculator.fits_in(resources(2049, 2), resources(2048, 2)));
    }

    #[test]
    fn default_calculator_ignores_vcores() {
        assert!(ResourceCalculator::new(true, 1024).fits_in(resources(1024, 4), resources(1024, -3)));
    }

    #[test]
    fn dominant_calculator_requires_every_resource() {
        let calculator = ResourceCalculator::new(false, 1024);
        assert!(!calculator.fits_in(resources(1024, 4), resources(8192, 3)));
        assert!(!calculator.fits_in(Resources { gpus: 1, ..SMALL }, resources(8192, 8)));
    }

    /// The example in the paper on Dominant Resource Fairness, which Hadoop's Javadoc cites: 9 CPUs and 18 GB.
    #[test]
    fn dominant_resource_has_the_largest_share() {
        let (calculator, total) = (ResourceCalculator::new(false, 1024), resources(18_432, 9));
        for (amount, resource, share) in
            [(resources(4096, 1), Memory, 2.0 / 9.0), (resources(1024, 3), Vcores, 1.0 / 3.0)]
        {
            assert_eq!(calculator.find_dominant_resource(amount, total), resource);
            assert_eq!(calculator.compute_share(amount, total), share);
        }
    }

    #[test]
    fn share_ignores_a_resource_that_the_label_lacks() {
        let amount = Resources { gpus: 1, ..SMALL };
        assert_eq!(ResourceCalculator::new(false, 1024).compute_share(amount, resources(4096, 8)), 0.25);
    }

    #[test]
    fn shrunk_memory_is_a_multiple_of_the_minimum_allocation() {
        let shrunk = ResourceCalculator::new(false, 1024).shrink_to_fit(resources(8192, 4), resources(5000, 2));
        assert_eq!(shrunk, resources(4096, 2));
    }

    #[test]
    fn default_calculator_does_not_shrink_vcores() {
        let shrunk = ResourceCalculator::new(true, 32).shrink_to_fit(resources(8192, 4), resources(5000, 2));
        assert_eq!(shrunk, resources(4992, 4));
    }
}

/// `RegularContainerAllocator.assignContainer`.
mod node_fit {
    use super::*;

    #[test]
    fn container_that_fills_a_node_is_unblocked() {
        let context = build_loaded_cluster(QueueLoadSpec::default(), resources(10_240, 1)).build();
        assert_matches!(find_only_cause(&context), StallCause::Unblocked);
    }

    #[test]
    fn container_larger_than_every_node_is_too_large() {
        let context = build_loaded_cluster(QueueLoadSpec::default(), resources(11_264, 1)).build();
        assert_matches!(
            find_only_cause(&context),
            StallCause::InsufficientResources(ResourceShortage::TooLarge { resource: Memory, largest })
                if largest.memory_mb == 10_240
        );
    }

    #[test]
    fn available_memory_does_not_add_up_across_nodes() {
        let context = ContextBuilder::new()
            .with_nodes([core_node(1024), task_node(7168), NodeSpec { host: "task2", ..task_node(8192) }])
            .with_applications([starved_application("TASK", resources(4096, 1))])
            .build();
        assert_matches!(
            find_only_cause(&context),
            StallCause::InsufficientResources(ResourceShortage::Full { resource: Memory, max_available, .. })
                if max_available.memory_mb == 3072
        );
    }

    #[test]
    fn vcores_can_fill_a_node_that_has_available_memory() {
        let load = QueueLoadSpec { users: &[("alice", resources(1024, 9))], ..QueueLoadSpec::default() };
        let context = build_loaded_cluster(load, resources(1024, 2)).build();
        assert_matches!(
            find_only_cause(&context),
            StallCause::InsufficientResources(ResourceShortage::Full { resource: Vcores, .. })
        );
    }

    #[test]
    fn unlabelled_executor_may_use_a_non_exclusive_label() {
        let application = starved_application("", SMALL);
        let context = ContextBuilder::new().with_nodes([core_node(1024)]).with_applications([application]).build();
        assert_matches!(find_only_cause(&context), StallCause::Unblocked);
    }

    #[test]
    fn unlabelled_application_master_may_not_use_a_non_exclusive_label() {
        let application = accepted_application("");
        let context = ContextBuilder::new().with_nodes([core_node(0)]).with_applications([application]).build();
        assert_matches!(find_only_cause(&context), StallCause::NoDefaultLabel);
    }

    #[test]
    fn deadlock_is_broken_by_killing_the_newest_application() {
        let application = ApplicationSpec { allocated_mb: 4096, ..starved_application("CORE", resources(4096, 1)) };
        let context = ContextBuilder::new()
            .with_nodes([core_node(8192)])
            .with_applications([application, ApplicationSpec { sequence_number: 2, ..application }])
            .build();
        assert_matches!(
            find_only_cause(&context),
            StallCause::InsufficientResources(ResourceShortage::HeldByApplicationMasters {
                count: 2, is_deadlock: true, kill_candidates, ..
            }) if kill_candidates.len() == 1 && kill_candidates[0].id == ApplicationId::new(1, 2)
        );
    }
}

/// `AbstractCSQueue.canAssignToThisQueue` and `RegularContainerAllocator.checkHeadroom`.
mod queue_maximum {
    use super::*;

    fn half_capacity<'a>(users: &'a [(&'a str, Resources)]) -> QueueLoadSpec<'a> {
        QueueLoadSpec { guaranteed: 0.5, maximum: 0.5, users, ..QueueLoadSpec::default() }
    }

    #[test]
    fn queue_may_reach_its_maximum() {
        let context = build_loaded_cluster(half_capacity(&[("alice", memory(4096))]), SMALL).build();
        assert_matches!(find_only_cause(&context), StallCause::Unblocked);
    }

    #[test]
    fn queue_may_not_exceed_its_maximum() {
        let context = build_loaded_cluster(half_capacity(&[("alice", memory(4096))]), MEDIUM).build();
        assert_eq!(find_only_limit(&context), memory_limit(LimitSetting::MaximumCapacity("root.default"), 4096, 5120));
    }

    #[test]
    fn container_above_the_maximum_is_blocked_persistently() {
        let context = build_loaded_cluster(half_capacity(&[]), resources(6144, 1)).build();
        assert!(find_only_limit(&context).is_persistent);
    }

    #[test]
    fn maximum_applies_to_the_dominant_resource() {
        let context = build_loaded_cluster(half_capacity(&[("alice", resources(1024, 4))]), resources(1024, 2)).build();
        let limit = find_only_limit(&context);
        assert_eq!((limit.resource, limit.used, limit.allowed), (Vcores, 4, 5));
    }

    #[test]
    fn reservations_do_not_count_against_the_maximum() {
        let users = [("alice", memory(5120))];
        let load = QueueLoadSpec { reserved: memory(1024), ..half_capacity(&users) };
        let context = build_loaded_cluster(load, SMALL).build();
        assert_matches!(find_only_cause(&context), StallCause::Reserved(reserved) if reserved == memory(1024));
    }

    #[test]
    fn inherited_maximum_is_reported_for_the_parent() {
        let users = [("alice", memory(5120))];
        let context = build_loaded_cluster(QueueLoadSpec { path: "root.etl.daily", ..half_capacity(&users) }, SMALL)
            .with_queue_load(QueueLoadSpec { path: "root.etl", ..half_capacity(&users) })
            .with_applications([ApplicationSpec { queue: "root.etl.daily", ..starved_application("TASK", SMALL) }])
            .build();
        assert_eq!(find_only_limit(&context).setting, LimitSetting::MaximumCapacity("root.etl"));
    }

    #[test]
    fn request_without_headroom_blocks_newer_requests() {
        let newer = ApplicationSpec { sequence_number: 2, ..starved_application("TASK", SMALL) };
        let context = build_loaded_cluster(half_capacity(&[("alice", memory(4096))]), MEDIUM)
            .with_applications([starved_application("TASK", MEDIUM), newer])
            .build();
        assert_matches!(
            &find_stalls(&context)[1].cause,
            StallCause::HeadOfLineBlocked(head) if head.applications[0].id == ApplicationId::new(1, 1)
        );
    }

    #[test]
    fn queue_above_its_guarantee_is_the_borrower() {
        let half = QueueLoadSpec { guaranteed: 0.5, ..QueueLoadSpec::default() };
        let context =
            build_loaded_cluster(QueueLoadSpec { path: "root.etl", users: &[("bob", memory(10_240))], ..half }, SMALL)
                .with_queue_load(half)
                .build();
        let expected = BorrowedCapacity { borrower: "root.etl", resource: Memory, used: 10_240, guaranteed: 5120 };
        assert_matches!(find_only_cause(&context), StallCause::CapacityBorrowed(borrowed) if borrowed == expected);
    }
}

/// `UsersManager.computeUserLimit` and `AbstractLeafQueue.canAssignToUser`.
mod user_limit {
    use super::*;

    fn build_single_user_cluster(guaranteed: f64, user_limit_factor: f64, used_mb: i64) -> CheckContext {
        let users = &[("alice", memory(used_mb))];
        build_loaded_cluster(QueueLoadSpec { guaranteed, user_limit_factor, users, ..QueueLoadSpec::default() }, SMALL)
            .build()
    }

    fn build_two_user_cluster(minimum_user_share: f64) -> CheckContext {
        let users = &[("alice", memory(6144)), ("bob", memory(1024))];
        build_loaded_cluster(QueueLoadSpec { minimum_user_share, users, ..QueueLoadSpec::default() }, SMALL).build()
    }

    #[test]
    fn user_at_the_limit_gets_one_more_container() {
        assert_matches!(find_only_cause(&build_single_user_cluster(0.3, 1.0, 3072)), StallCause::Unblocked);
    }

    #[test]
    fn limit_is_the_guarantee_times_the_factor() {
        let context = build_single_user_cluster(0.2, 2.0, 5120);
        assert_eq!(find_only_limit(&context), memory_limit(LimitSetting::UserLimitFactor, 5120, 4096));
    }

    #[test]
    fn limit_rounds_up_to_the_minimum_allocation() {
        // 25% of 10,240 MB is 2,560 MB.
        assert_eq!(find_only_limit(&build_single_user_cluster(0.25, 1.0, 4096)).allowed, 3072);
    }

    #[test]
    fn guarantee_counts_as_at_least_the_minimum_allocation() {
        assert_eq!(find_only_limit(&build_single_user_cluster(0.01, 3.0, 4096)).allowed, 3072);
    }

    #[test]
    fn factor_of_minus_one_disables_the_limit() {
        assert_matches!(find_only_cause(&build_single_user_cluster(0.1, -1.0, 8192)), StallCause::Unblocked);
    }

    #[test]
    fn active_users_share_their_usage_equally() {
        // (6,144 + 1,024 + the minimum allocation) / 2, which is above 25% of the queue.
        let context = build_two_user_cluster(0.25);
        assert_eq!(find_only_limit(&context), memory_limit(LimitSetting::MinimumUserLimit, 6144, 4096));
    }

    #[test]
    fn minimum_user_limit_is_a_lower_bound() {
        assert_eq!(find_only_limit(&build_two_user_cluster(0.5)).allowed, 5120);
    }
}

/// `AbstractLeafQueue.activateApplications`, which reports its limits only in an application's diagnostics.
mod application_master_share {
    use super::*;

    fn build_limited_cluster(reason: &str) -> CheckContext {
        let diagnostics = &format!(
            "Application is added to the scheduler and is not yet activated. {reason}  Details : AM Partition = CORE; \
             AM Resource Request = <memory:2048, vCores:1>; Queue Resource Limit for AM = <memory:4096, vCores:1>; \
             User AM Resource Limit of the queue = <memory:2048, vCores:1>; \
             Queue AM Resource Usage = <memory:3072, vCores:2>; "
        );
        let application = ApplicationSpec { diagnostics, ..accepted_application("CORE") };
        ContextBuilder::new().with_nodes([core_node(3072)]).with_applications([application]).build()
    }

    #[test]
    fn queue_limit_is_read_from_the_diagnostics() {
        let context = build_limited_cluster("Queue's AM resource limit exceeded.");
        let setting = LimitSetting::ApplicationMasterShare { is_per_user: false };
        assert_eq!(find_only_limit(&context), memory_limit(setting, 3072, 4096));
    }

    #[test]
    fn user_limit_is_read_from_the_diagnostics() {
        let context = build_limited_cluster("User's AM resource limit exceeded.");
        let setting = LimitSetting::ApplicationMasterShare { is_per_user: true };
        assert_eq!(find_only_limit(&context), memory_limit(setting, 3072, 2048));
    }
}

mod fallback {
    use super::*;

    fn build_cluster_without_spot() -> ContextBuilder {
        ContextBuilder::new().with_nodes([core_node(1024)]).with_applications([starved_application("TASK", MEDIUM)])
    }

    #[test]
    fn core_node_is_leased_to_a_starved_application() {
        let context = build_cluster_without_spot().build();
        assert_matches!(
            find_only_cause(&context),
            StallCause::NoSpot(FallbackPrediction::WillLease { node, .. }) if node.id.host == "core"
        );
    }

    #[test]
    fn node_without_an_agent_takes_no_lease() {
        let context = build_cluster_without_spot().with_agents([("core", Reachability::NoAgent)]).build();
        assert_matches!(find_only_cause(&context), StallCause::NoSpot(FallbackPrediction::AgentStopped(_)));
    }

    #[test]
    fn no_lease_is_granted_without_a_coordinator() {
        let context = build_cluster_without_spot().with_agents([("core", Reachability::Running)]).build();
        assert_matches!(find_only_cause(&context), StallCause::NoSpot(FallbackPrediction::NoCoordinator));
    }
}

#[test]
fn requests_with_one_cause_form_one_stall() {
    let larger = ApplicationSpec { sequence_number: 2, ..starved_application("TASK", MEDIUM) };
    let context = ContextBuilder::new()
        .with_nodes([core_node(2048), task_node(10_240)])
        .with_applications([starved_application("TASK", SMALL), larger])
        .build();
    let summarize =
        |stall: &Stall| (stall.applications.len(), stall.container_count, stall.memory_mb, stall.request.size);
    assert_eq!(find_stalls(&context).iter().map(summarize).collect::<Vec<_>>(), [(2, 2, 3072, MEDIUM)]);
}
