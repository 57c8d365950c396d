//! `doctor --offline` on mutated queue files, with a real ResourceManager as the oracle for which ones load.

mod mutations;
mod oracle;

use std::fs;

use fastrand::Rng;
use mutations::{MUTATIONS, apply_mutation};
use oracle::StartupOracle;
use serde_json::Value;
use testbed::{TestCluster, TestNode, for_each_hadoop};

use crate::{
    queue_merge::{list_capacity_modes, list_template_modes, oracle::Settings, trees::GeneratedTree},
    support::read_queue_seeds,
};

/// One fix can expose the next error, as when a capacity becomes a number and then invalidates a sum.
const MAX_FIX_COUNT: usize = 8;

fn generate_settings(cluster: &TestCluster, seed: usize, mutation: &str) -> Settings {
    let mut rng = Rng::with_seed(seed as u64);
    let mode = *rng.choice(list_capacity_modes(cluster.hadoop())).unwrap();
    let GeneratedTree { mut settings, queues, .. } =
        GeneratedTree::new(rng.u64(..), mode, list_template_modes(cluster.hadoop()));
    apply_mutation(mutation, &mut settings, &queues, &mut rng);
    settings
}

/// Returns `doctor`'s finding that the ResourceManager would not start.
fn find_load_error(node: &TestNode) -> Option<Value> {
    let findings = node.run_doctor(&["--offline"])["findings"].take();
    let is_load_error =
        |finding: &&Value| finding["message"].to_string().contains("cannot load capacity-scheduler.xml");
    findings.as_array().unwrap().iter().find(is_load_error).cloned()
}

#[test]
fn doctor_agrees_with_hadoop_on_each_file_until_its_fixes_make_it_load() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        cluster.set_yarn_property("yarn.node-labels.enabled", true);
        fs::write(cluster.root.join(format!("hadoop-common-{}.jar", hadoop.version)), "").unwrap();
        cluster.set_env("HADOOP_HOME", cluster.root.display());
        let node = cluster.create_node(4, "spot");
        let mut oracle = StartupOracle::start(&cluster);
        let seeds = read_queue_seeds().unwrap_or(0..2 * MUTATIONS.len());
        let file_count = seeds.len();
        let (mut rejected_count, mut fixed_count, mut disagreements) = (0, 0, Vec::new());
        for seed in seeds {
            cluster.get_properties("capacity-scheduler").keys().for_each(|key| cluster.remove_property(key));
            let mutation = MUTATIONS[seed % MUTATIONS.len()];
            let settings = generate_settings(&cluster, seed, mutation);
            settings.iter().for_each(|(key, value)| cluster.set_queue_property(key, value));
            for fix_count in 0.. {
                let (hadoop_error, finding) = (oracle.find_startup_error(), find_load_error(&node));
                rejected_count += usize::from(fix_count == 0 && hadoop_error.is_some());
                if hadoop_error.is_some() != finding.is_some() || fix_count == MAX_FIX_COUNT {
                    disagreements.push(format!(
                        "seed {seed}, {mutation}, {fix_count} fixes: {hadoop_error:?}\n  {finding:?}\n  {settings:?}"
                    ));
                    break;
                }
                match finding.as_ref().map(|finding| finding["fix"].as_str().unwrap()) {
                    Some(fix) if fix.starts_with('[') => cluster.apply_fix(&fix.replace("NUMBER", "1")),
                    fix => {
                        fixed_count += usize::from(fix.is_none() && fix_count > 0);
                        break;
                    }
                }
            }
        }
        println!("of {file_count} files, Hadoop rejects {rejected_count}, and pasted fixes repair {fixed_count}");
        assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
        assert!(
            4 * rejected_count > file_count && 4 * rejected_count < 3 * file_count,
            "expected Hadoop to reject between 25% and 75% of the files"
        );
        assert!(2 * fixed_count > rejected_count, "expected pasted fixes to repair most rejected files");
    });
}
