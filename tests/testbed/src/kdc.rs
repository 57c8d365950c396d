//! A real MIT KDC on host 1, on a port that needs no root.

use std::{fs, net::TcpStream, path::PathBuf, process::Command};

use crate::{TestCluster, fetch_tool, run_command, wait_until};

const PORT: u16 = 10088;

pub struct Kdc<'a> {
    cluster: &'a TestCluster,
}

impl<'a> Kdc<'a> {
    /// Also switches the cluster to Kerberos, with a keytab for each of hosts 1, 2 and 4.
    pub fn start(cluster: &'a TestCluster) -> Self {
        let (root, address) = (cluster.root.display(), cluster.get_address(1));
        let client = format!(
            "[libdefaults]\ndefault_realm = TEST\ndns_lookup_kdc = false\nrdns = false\nudp_preference_limit = 1\n\
             default_ccache_name = FILE:{root}/tickets\n[realms]\nTEST = {{\nkdc = {address}:{PORT}\n}}\n"
        );
        let server = format!(
            "[realms]\nTEST = {{\ndatabase_name = {root}/kdc.db\nkey_stash_file = {root}/kdc.stash\n\
             kdc_listen = {address}:{PORT}\nkdc_tcp_listen = {address}:{PORT}\n}}\n"
        );
        fs::write(cluster.root.join("krb5.conf"), client).unwrap();
        fs::write(cluster.root.join("kdc.conf"), server).unwrap();
        cluster.set_env("KRB5_CONFIG", format!("{root}/krb5.conf"));
        cluster.set_env("KRB5_KDC_PROFILE", format!("{root}/kdc.conf"));
        cluster.set_env("JAVA_TOOL_OPTIONS", format!("-Djava.security.krb5.conf={root}/krb5.conf"));
        let kdc = Self { cluster };
        run_command(kdc.build_command("sbin/kdb5_util").args(["create", "-s", "-P", "master"])).assert_success();
        for host in [1, 2, 4] {
            kdc.add_principal(&format!("yarn/{}", cluster.get_hostname(host)), &format!("yarn{host}"));
            kdc.add_principal(&format!("HTTP/{}", cluster.get_hostname(host)), "http");
        }
        cluster.start_process("kdc", kdc.build_command("sbin/krb5kdc").arg("-n"));
        wait_until("the KDC", || TcpStream::connect((address.as_str(), PORT)).is_ok());

        cluster.set_property("core-site", "hadoop.security.authentication", "kerberos");
        cluster.set_yarn_property("yarn.acl.enable", true);
        cluster.set_yarn_property("yarn.admin.acl", "yarn");
        cluster.set_yarn_property("yarn.resourcemanager.principal", "yarn/_HOST@TEST");
        cluster.set_yarn_property("yarn.nodemanager.principal", format!("yarn/{}@TEST", cluster.get_hostname(4)));
        cluster.set_yarn_property("yarn.nodemanager.keytab", kdc.get_keytab_path("yarn4").display());
        kdc.set_rm_keytab(1);
        kdc
    }

    pub fn get_address(&self) -> String {
        format!("{}:{PORT}", self.cluster.get_address(1))
    }

    pub fn set_rm_keytab(&self, host: u8) {
        self.cluster
            .set_yarn_property("yarn.resourcemanager.keytab", self.get_keytab_path(&format!("yarn{host}")).display());
    }

    pub fn require_spnego(&self) {
        for (key, value) in [
            ("filter.initializers", "org.apache.hadoop.security.AuthenticationFilterInitializer"),
            ("authentication.type", "kerberos"),
            ("authentication.kerberos.principal", "HTTP/_HOST@TEST"),
            ("authentication.kerberos.keytab", self.get_keytab_path("http").to_str().unwrap()),
        ] {
            self.cluster.set_property("core-site", &format!("hadoop.http.{key}"), value);
        }
    }

    pub fn get_keytab_path(&self, name: &str) -> PathBuf {
        self.cluster.root.join(format!("{name}.keytab"))
    }

    pub fn add_principal(&self, principal: &str, keytab: &str) {
        for query in [
            format!("addprinc -randkey {principal}"),
            format!("ktadd -k {} {principal}", self.get_keytab_path(keytab).display()),
        ] {
            run_command(self.build_command("sbin/kadmin.local").args(["-q", &query])).assert_success();
        }
    }

    pub fn build_command(&self, program: &str) -> Command {
        self.cluster.prepare_command(Command::new(fetch_tool("kerberos").join(program)), &self.cluster.root)
    }
}
