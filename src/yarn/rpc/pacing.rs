//! Limits how often one agent lists all nodes, which is the only way to read one node over RPC.

use std::time::Duration;

/// The ResourceManager's CPU time for each byte of a list: 20,000 nodes are 3.9 MB in 0.25 s.
const CPU_TIME_PER_BYTE: Duration = Duration::from_nanos(64);
/// The periodic checks of all agents together may use 1/20 of one CPU.
const FLEET_CPU_DIVISOR: u32 = 20;
/// One agent that needs a fresh result may use 1/100.
const AGENT_CPU_DIVISOR: u32 = 100;
const MAX_REPAIR_TTL: Duration = Duration::from_secs(30);
const MAX_REFRESH_DELAY: Duration = Duration::from_secs(3);

/// The size of the last list, and the number of agents that read it.
#[derive(Clone, Copy, Debug)]
pub struct ListCost {
    pub response_bytes: usize,
    pub agent_count: u32,
}

impl ListCost {
    fn get_cpu_time(self) -> Duration {
        CPU_TIME_PER_BYTE.saturating_mul(self.response_bytes.try_into().unwrap_or(u32::MAX))
    }

    /// How long a result is cached in the steady state.
    pub fn get_steady_ttl(self) -> Duration {
        self.get_cpu_time().saturating_mul(self.agent_count.max(1)).saturating_mul(FLEET_CPU_DIVISOR)
    }

    /// How long a result is cached while a label is being repaired.
    pub fn get_repair_ttl(self) -> Duration {
        self.get_steady_ttl().min(MAX_REPAIR_TTL)
    }

    /// The minimum time between reads if the last result may be stale.
    pub fn get_refresh_delay(self) -> Duration {
        self.get_cpu_time().saturating_mul(AGENT_CPU_DIVISOR).min(self.get_steady_ttl()).min(MAX_REFRESH_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE_NODE_COUNTS: [u32; 3] = [200, 2_000, 20_000];

    fn estimate_cost(node_count: u32) -> ListCost {
        ListCost { response_bytes: 195 * node_count as usize, agent_count: node_count }
    }

    #[test]
    fn a_small_cluster_is_read_at_every_interval() {
        assert!(estimate_cost(100).get_steady_ttl() < Duration::from_secs(5));
        assert!(estimate_cost(10).get_repair_ttl() < Duration::from_millis(50));
    }

    #[test]
    fn a_large_fleet_uses_a_twentieth_of_one_cpu() {
        for cost in LARGE_NODE_COUNTS.map(estimate_cost) {
            assert!((cost.get_cpu_time() * cost.agent_count).div_duration_f64(cost.get_steady_ttl()) < 0.051);
        }
    }

    #[test]
    fn repair_delays_are_bounded_in_a_large_cluster() {
        for cost in LARGE_NODE_COUNTS.map(estimate_cost) {
            let (refresh_delay, repair_ttl) = (cost.get_refresh_delay(), cost.get_repair_ttl());
            assert!(refresh_delay <= MAX_REFRESH_DELAY && refresh_delay < repair_ttl && repair_ttl <= MAX_REPAIR_TTL);
        }
    }

    #[test]
    fn entries_of_terminated_nodes_do_not_slow_a_small_cluster() {
        assert!(ListCost { response_bytes: 45 * 5_000, agent_count: 10 }.get_steady_ttl() < Duration::from_secs(5));
    }
}
