//! TLS, trusting only Hadoop's truststore.

use std::{fs, process::Command};

use testbed::{Hadoop, Signal, TestCluster, TestNode, fetch_tool, run_command};

/// Makes two CAs, and a truststore of each kind for each trust anchor.
const CREATE_CERTIFICATES_SCRIPT: &str = r#"
set -e
key='-newkey rsa:2048 -nodes'
openssl req -x509 $key -keyout wildcard.key -out wildcard.pem -subj '/CN=*.ec2.internal'
for ca in ca other; do openssl req -x509 $key -keyout $ca.key -out $ca.pem -subj /CN=test-ca; done
sign() {
    openssl req $key -keyout $1.key -subj "/CN=$2" -out $1.csr
    echo "$3" | openssl x509 -req -in $1.csr -CA ca.pem -CAkey ca.key -extfile /dev/stdin -out $1.pem
}
sign common-name "$0" basicConstraints=CA:FALSE
sign misnamed "$0" subjectAltName=DNS:elsewhere.ec2.internal
openssl req -x509 -newkey rsa:1024 -nodes -keyout weak.key -out weak.pem -subj "/CN=$0"
for server in wildcard common-name misnamed weak; do
    openssl pkcs12 -export -in $server.pem -inkey $server.key -out $server.p12 -passout pass:secret-word \
        -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1
done
for store in wildcard.JKS ca.PKCS12 other.JKS; do
    keytool -importcert -noprompt -storepass secret-word -storetype ${store#*.} -keystore $store -file ${store%.*}.pem
done
"#;

fn start_rm_with_certificate(cluster: &TestCluster, certificate: &str) {
    cluster.set_property(
        "ssl-server",
        "ssl.server.keystore.location",
        cluster.root.join(format!("{certificate}.p12")).display(),
    );
    cluster.start_rm_until_logged(1, "Transitioned to active state");
}

fn set_truststore(cluster: &TestCluster, store: &str, password: &str) {
    cluster.set_property("ssl-client", "ssl.client.truststore.location", cluster.root.join(store).display());
    cluster.set_property("ssl-client", "ssl.client.truststore.password", password);
}

fn create_tls_cluster(hadoop: &Hadoop) -> TestCluster {
    let cluster = TestCluster::new(hadoop);
    let path =
        format!("{}/bin:{}/bin:/usr/bin:/bin", fetch_tool("kerberos").display(), cluster.hadoop().java_home.display());
    run_command(
        Command::new("sh")
            .args(["-c", CREATE_CERTIFICATES_SCRIPT, &cluster.get_hostname(1)])
            .env("PATH", path)
            .current_dir(&cluster.root),
    )
    .assert_success();
    cluster.use_gate("centralized");
    cluster.set_yarn_property("yarn.http.policy", "HTTPS_ONLY");
    cluster.set_property("ssl-server", "ssl.server.keystore.password", "secret-word");
    cluster.set_property("ssl-server", "ssl.server.keystore.keypassword", "secret-word");
    cluster.set_property("ssl-server", "ssl.server.keystore.type", "pkcs12");
    cluster
}

/// The label that `status` reads over REST, and its problems.
fn query_status_over_rest(node: &TestNode) -> (Option<String>, String) {
    // Nothing listens there, so a rejected certificate cannot cause a fallback to RPC.
    for key in ["yarn.resourcemanager.address", "yarn.resourcemanager.admin.address"] {
        node.set_yarn_property(key, "127.0.0.1:9");
    }
    node.install_hadoop();
    let status = node.get_status();
    assert!(!status.to_string().contains("secret"));
    (status["seen"].as_str().map(str::to_owned), status["problems"].to_string())
}

fn query_with_truststore(
    cluster: &TestCluster,
    node: &TestNode,
    store: &str,
    password: &str,
) -> (Option<String>, String) {
    set_truststore(cluster, store, password);
    query_status_over_rest(node)
}

fn restart_rm_with_certificate(cluster: &TestCluster, certificate: &str) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    start_rm_with_certificate(cluster, certificate);
}

#[test]
fn certificate_verification() {
    let cluster = create_tls_cluster(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    node.set_yarn_property("yarn.nodemanager.webapp.https.address", format!("{}:8044", node.host));
    set_truststore(&cluster, "wildcard.JKS", "secret-word");
    start_rm_with_certificate(&cluster, "wildcard");
    a_wildcard_certificate_is_accepted_for_an_ip_address(&cluster, &node);
    a_certificate_outside_the_truststore_is_rejected(&cluster, &node);
    a_wrong_truststore_password_is_reported(&cluster, &node);
    a_jks_truststore_needs_no_password(&cluster, &node);
    a_corrupt_truststore_is_reported(&cluster, &node);

    restart_rm_with_certificate(&cluster, "weak");
    a_1024_bit_key_is_reported(&cluster, &node);

    restart_rm_with_certificate(&cluster, "common-name");
    a_matching_common_name_is_accepted(&cluster, &node);
    another_ca_with_the_same_name_is_rejected(&cluster, &node);

    restart_rm_with_certificate(&cluster, "misnamed");
    a_subject_alternative_name_overrides_the_common_name(&cluster, &node);
    another_ca_with_the_same_name_is_rejected(&cluster, &node);
}

/// AWS suggests such a certificate, and the ResourceManager is configured by address.
fn a_wildcard_certificate_is_accepted_for_an_ip_address(cluster: &TestCluster, node: &TestNode) {
    node.start_node_manager();
    node.start_agent();
    assert_eq!(node.wait_until_healthy()["resource_manager"], format!("https://{}:8090", cluster.get_address(1)));
    node.run_cli(&["nodes", "--no-ec2"]).assert_success().assert_contains(&node.id);
    node.stop_agent(Signal::SIGTERM);
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGKILL);
}

fn a_certificate_outside_the_truststore_is_rejected(cluster: &TestCluster, node: &TestNode) {
    assert!(query_with_truststore(cluster, node, "other.JKS", "secret-word").1.contains("TLS failed"));
}

fn a_wrong_truststore_password_is_reported(cluster: &TestCluster, node: &TestNode) {
    assert!(query_with_truststore(cluster, node, "wildcard.JKS", "secret-typo").1.contains("truststore.password"));
}

fn a_jks_truststore_needs_no_password(cluster: &TestCluster, node: &TestNode) {
    assert_eq!(query_with_truststore(cluster, node, "wildcard.JKS", "").0.as_deref(), Some("TASK"));
}

fn a_corrupt_truststore_is_reported(cluster: &TestCluster, node: &TestNode) {
    let mut damaged = fs::read(cluster.root.join("wildcard.JKS")).unwrap();
    // Its one entry becomes a key, whose lengths are then read from a certificate's bytes.
    damaged[15] = 1;
    fs::write(cluster.root.join("damaged.JKS"), damaged).unwrap();
    let problems = query_with_truststore(cluster, node, "damaged.JKS", "secret-word").1;
    assert!(problems.contains(r#""kind":"tls""#) && problems.contains("the truststore is corrupt"), "{problems}");
}

fn a_1024_bit_key_is_reported(cluster: &TestCluster, node: &TestNode) {
    assert!(query_with_truststore(cluster, node, "wildcard.JKS", "").1.contains("under 2048 bits"));
}

fn a_matching_common_name_is_accepted(cluster: &TestCluster, node: &TestNode) {
    let (label, problems) = query_with_truststore(cluster, node, "ca.PKCS12", "secret-word");
    assert_eq!(label.as_deref(), Some("TASK"), "{problems}");
}

fn a_subject_alternative_name_overrides_the_common_name(cluster: &TestCluster, node: &TestNode) {
    let (label, problems) = query_with_truststore(cluster, node, "ca.PKCS12", "secret-word");
    assert_eq!(label, None, "{problems}");
}

fn another_ca_with_the_same_name_is_rejected(cluster: &TestCluster, node: &TestNode) {
    let (label, problems) = query_with_truststore(cluster, node, "other.JKS", "secret-word");
    assert!(label.is_none() && problems.contains("TLS failed"), "{problems}");
}

#[test]
fn allow_all_skips_only_the_host_name_check_with_hadoops_truststore() {
    let cluster = create_tls_cluster(&Hadoop::latest());
    start_rm_with_certificate(&cluster, "misnamed");
    let node = cluster.create_node(4, "spot");
    let assert_rejected = |cause: &str| {
        let (label, problems) = query_status_over_rest(&node);
        assert!(label.is_none() && problems.contains("TLS failed") && problems.contains(cause), "{problems}");
    };
    cluster.set_property("core-site", "hadoop.ssl.hostname.verifier", " allow_all ");
    cluster.set_env("SSL_CERT_FILE", cluster.root.join("ca.pem").display());
    assert_rejected("not valid for name");
    set_truststore(&cluster, "other.JKS", "secret-word");
    assert_rejected("BadSignature");
    set_truststore(&cluster, "ca.PKCS12", "secret-word");
    assert_eq!(query_status_over_rest(&node).0.as_deref(), Some(""));
    cluster.set_property("core-site", "hadoop.ssl.hostname.verifier", "DEFAULT");
    assert_rejected("not valid for name");
}

#[test]
fn rpc_labels_a_node_that_rejects_the_certificate() {
    testbed::for_each_hadoop(|hadoop| {
        let cluster = create_tls_cluster(&hadoop.with_emr_java());
        set_truststore(&cluster, "other.JKS", "secret-word");
        start_rm_with_certificate(&cluster, "common-name");
        let node = cluster.create_node(4, "spot");
        node.install_hadoop();
        node.run_cli(&["partition"]).assert_success();
        let status = node.get_status();
        assert_eq!(status["seen"], "TASK");
        assert_eq!(status["resource_manager"], format!("rpc://{}:8032", cluster.get_address(1)));
    });
}
