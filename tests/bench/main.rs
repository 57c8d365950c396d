//! `make bench`: every measurement in `docs/benchmarks.md`, with its peer in the same run.
//!
//! Name parts to run only those: `make bench PARTS="node listing"`.

mod agents;
mod cluster_metrics;
mod container_usage;
mod coordinator;
mod fallback;
mod fleet;
mod kerberos;
mod listing;
mod measure;
mod mock_agents;
mod node;
mod node_joins;
mod outage;
mod protocols;

const PARTS: [(&str, fn()); 14] = [
    ("joins", node_joins::run),
    ("node", node::run),
    ("kerberos", kerberos::run),
    ("listing", listing::run),
    ("shapes", listing::run_shapes),
    ("protocols", protocols::run),
    ("usage", container_usage::run),
    ("watch", cluster_metrics::run),
    ("fleet", fleet::run),
    ("fallback", fallback::run),
    ("spark", fallback::run_spark),
    ("coordinator", coordinator::run),
    ("soak", node::run_soak),
    ("outage", outage::run),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [command, start, end] = &arguments[..]
        && command == mock_agents::SERVE_COMMAND
    {
        return mock_agents::serve_mock_agents(start.parse().unwrap(), end.parse().unwrap());
    }
    let names = PARTS.map(|(name, _)| name);
    assert!(arguments.iter().all(|argument| names.contains(&argument.as_str())), "the parts are {names:?}");
    let is_selected = |name: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == name);
    for (name, run_part) in PARTS.into_iter().filter(|(name, _)| is_selected(name)) {
        println!("\n## {name}\n");
        run_part();
    }
}
