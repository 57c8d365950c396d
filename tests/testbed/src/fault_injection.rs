//! Faults injected between a client and a real ResourceManager.

use std::{fs, net::TcpStream, process::Command};

use crate::{TestCluster, TestNode, run_command, wait_until};

const FILTER_INITIALIZERS_KEY: &str = "hadoop.http.filter.initializers";
/// What a ResourceManager uses when the setting is absent.
const DEFAULT_FILTER_INITIALIZERS: &str = "org.apache.hadoop.yarn.server.security.http.RMAuthenticationFilterInitializer,\
                                     org.apache.hadoop.http.lib.StaticUserWebFilter";

impl TestCluster {
    /// Every daemon's web port returns 401 Basic, as on EMR's runtime-role clusters, to every client but [`crate::Rm`].
    ///
    /// The first call must come before the daemons start. Later ones take effect at once.
    pub fn require_web_authentication(&self) {
        let classes = self.root.join("classes");
        if !classes.join("WebFaultFilter.class").exists() {
            fs::create_dir_all(&classes).unwrap();
            self.hadoop().compile_java("WebFaultFilter", &classes);
            let other_initializers = self.get_properties("core-site").remove(FILTER_INITIALIZERS_KEY);
            let other_initializers = other_initializers.as_deref().unwrap_or(DEFAULT_FILTER_INITIALIZERS);
            self.set_property("core-site", FILTER_INITIALIZERS_KEY, format!("WebFaultFilter,{other_initializers}"));
        }
        fs::write(self.root.join("web-locked"), "").unwrap();
    }

    pub fn remove_web_authentication(&self) {
        fs::remove_file(self.root.join("web-locked")).unwrap();
    }

    /// Needs an earlier [`TestCluster::require_web_authentication`].
    pub fn with_web_ports_hung<T>(&self, action: impl FnOnce() -> T) -> T {
        fs::write(self.root.join("web-hung"), "").unwrap();
        let result = action();
        fs::remove_file(self.root.join("web-hung")).unwrap();
        result
    }

    /// Starts the stopped ResourceManager of host 1, and keeps it from loading its label store during `action`.
    pub fn with_rm_starting(&self, action: impl FnOnce()) {
        let mirror = self.root.join("rm1/labels/nodelabel.mirror");
        let contents = fs::read(&mirror).unwrap();
        fs::remove_file(&mirror).unwrap();
        // Only some versions keep a checksum.
        let _ = fs::remove_file(mirror.with_file_name(".nodelabel.mirror.crc"));
        // Opening a pipe blocks until it has a writer.
        run_command(Command::new("mkfifo").arg(&mirror)).assert_success();
        self.launch_rm(1);
        wait_until("the admin port", || TcpStream::connect((self.get_address(1), 8033)).is_ok());
        action();
        assert_eq!(self.get_rm_client(1).get_ha_state().as_deref(), Some("INITIALIZING"));
        fs::write(&mirror, contents).unwrap();
        wait_until("an active ResourceManager", || self.get_rm_client(1).is_active());
    }
}

impl TestNode<'_> {
    /// Gives this node a web address for the ResourceManager on which nothing listens.
    pub fn close_rm_web_port(&self) {
        self.set_yarn_property("yarn.resourcemanager.webapp.address", "0.0.0.0:9");
        self.install_hadoop();
    }
}
