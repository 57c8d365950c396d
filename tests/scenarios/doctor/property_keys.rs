//! The check for misspelt property keys, and the list of known keys that it uses.

use std::{collections::BTreeSet, env, fs};

use testbed::{Hadoop, TestCluster, for_each_hadoop, get_finding, run_command};

use super::assert_no_findings;

/// With `UPDATE_DOCS`, adds the keys of `HADOOP_VERSIONS` to the list.
#[test]
fn the_list_of_keys_contains_every_key_in_hadoops_jars() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/hadoop/yarn-keys.txt");
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        let output =
            run_command(cluster.build_java_command(&cluster.compile_java("KnownKeys"), "KnownKeys").arg(&hadoop.jars))
                .assert_success()
                .stdout;
        let list = fs::read_to_string(path).unwrap();
        let [jar_keys, listed_keys] = [&output, &list].map(|text| text.lines().collect::<BTreeSet<_>>());
        assert!(jar_keys.len() > 500, "{jar_keys:?}");
        if env::var_os("UPDATE_DOCS").is_some() {
            let updated_list: String = jar_keys.union(&listed_keys).map(|key| format!("{key}\n")).collect();
            return fs::write(path, updated_list).unwrap();
        }
        assert_eq!(jar_keys.difference(&listed_keys).collect::<Vec<_>>(), [&""; 0], "run `make docs`");
    });
}

fn configure_cluster() -> TestCluster {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &["--measure"]);
    cluster
}

#[test]
fn every_key_that_emr_config_prints_is_accepted() {
    assert_no_findings(&configure_cluster().create_node(4, "spot").run_doctor(&["--offline"]));
}

#[test]
fn the_fix_for_a_misspelt_key_sets_the_real_key() {
    let cluster = configure_cluster();
    let node = cluster.create_node(4, "spot");
    cluster.set_yarn_property("yarn.nodemanager.disk-health-checker.max-disk-utilization-percentage", 95);
    let diagnosis = node.run_doctor(&["--offline"]);
    let (_, fix) = get_finding(&diagnosis, "misspelt-key", "warning");
    assert!(fix.contains(r#"max-disk-utilization-per-disk-percentage":"95""#), "{fix}");
    cluster.apply_fix(fix);
    assert_no_findings(&node.run_doctor(&["--offline"]));
}

#[test]
fn the_value_of_a_misspelt_password_key_is_not_printed() {
    let cluster = configure_cluster();
    cluster.set_yarn_property("yarn.federation.state-store.sql.pasword", "123456");
    let diagnosis = cluster.create_node(4, "spot").run_doctor(&["--offline"]);
    assert!(get_finding(&diagnosis, "misspelt-key", "warning").1.ends_with("sql.password"));
    assert!(!diagnosis.to_string().contains("123456"));
}
