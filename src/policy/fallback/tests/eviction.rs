//! `plan_evictions` on constructed snapshots.

use super::*;

/// A full node with the masters' label, Spot with `spot_free_mb`, and a master that has waited `seconds`.
fn list_evictions(state: &mut EvictionState, spot_free_mb: i64, seconds: u64) -> Vec<String> {
    let mut fixture = Fixture::new(&["a"]);
    fixture.get_node("a").used = build_resources(NODE_MB);
    fixture.add_node("s", "TASK", 8192).used = build_resources(8192 - spot_free_mb);
    fixture.submit_master(MASTER_MB);
    let masters = fixture.run_for(seconds).blocked_masters;
    let executors =
        [("old", 4096, 90), ("new", 4096, 80), ("small", 1024, 2), ("smaller", 896, 1), ("smallest", 640, 1)];
    let to_candidate = |(id, memory_mb, age): (&str, i64, u64)| EvictionCandidate {
        id: id.to_owned(),
        application_id: ApplicationId::new(1, 0),
        host: "a".to_owned(),
        size: build_resources(memory_mb),
        age: Duration::from_secs(age),
    };
    let evictions = plan_evictions(&fixture.snapshot, &masters, executors.map(to_candidate).into(), state, fixture.now);
    evictions.into_iter().map(|executor| executor.id).collect()
}

#[test]
fn the_fewest_newest_executors_are_evicted_after_30_seconds() {
    assert_eq!(list_evictions(&mut EvictionState::default(), 8192, 29), [""; 0]);
    assert_eq!(list_evictions(&mut EvictionState::default(), 8192, 30), ["new"]);
}

#[test]
fn eviction_waits_five_minutes_while_spot_is_full() {
    assert_eq!(list_evictions(&mut EvictionState::default(), 0, 299), [""; 0]);
    assert_eq!(list_evictions(&mut EvictionState::default(), 0, 300), ["new"]);
}

#[test]
fn smaller_executors_are_evicted_if_only_they_fit_spot() {
    assert_eq!(list_evictions(&mut EvictionState::default(), 3072, 30), ["small", "smaller", "smallest"]);
}

#[test]
fn a_failed_eviction_is_repeated() {
    let mut state = EvictionState::default();
    assert_eq!(list_evictions(&mut state, 8192, 30), ["new"]);
    state.clear_cooldown(ApplicationId::new(1, 0));
    assert_eq!(list_evictions(&mut state, 8192, 40), ["new"]);
}

#[test]
fn an_application_loses_executors_at_most_once_an_hour() {
    let mut state = EvictionState::default();
    assert_eq!(list_evictions(&mut state, 8192, 30), ["new"]);
    assert_eq!(list_evictions(&mut state, 8192, 3629), [""; 0]);
    assert_eq!(list_evictions(&mut state, 8192, 3630), ["new"]);
}
