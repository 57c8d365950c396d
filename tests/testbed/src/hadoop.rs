//! Apache Hadoop and the other real programs, fetched on first use.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
};

use crate::run_command;

/// Options with which any JVM starts sooner.
pub const FAST_STARTUP_JVM_OPTIONS: &str =
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote";
const DAEMON_JVM_OPTIONS: &str = "-Xms128m -Xmx768m -XX:MetaspaceSize=128m -Dguice_include_stack_traces=OFF \
    -Dcom.sun.xml.bind.v2.bytecode.ClassTailor.noOptimize=true";
const JAVA_8_OPTIONS: &str = "-Xshare:auto -XX:-UseBiasedLocking";
/// Guice needs the first. The second starts each script without a helper program. The others reduce inlining.
const JAVA_17_OPTIONS: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED -Djdk.lang.Process.launchMechanism=VFORK \
    -XX:C1MaxInlineSize=8 -XX:C1MaxInlineLevel=2";

/// The directory of a tool that `tests/tools/fetch` knows.
pub fn fetch_tool(name: &str) -> PathBuf {
    static FETCHED: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    if let Some(directory) = FETCHED.lock().unwrap().get(name) {
        return directory.clone();
    }
    let fetch = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/fetch");
    let output = Command::new(fetch).arg(name).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "cannot fetch {name}");
    let directory = PathBuf::from(String::from_utf8(output.stdout).unwrap().trim());
    FETCHED.lock().unwrap().insert(name.to_owned(), directory.clone());
    directory
}

const DEFAULT_VERSIONS: [&str; 2] = ["2.10.1", "3.4.1"];

fn get_selected_versions() -> Option<Vec<String>> {
    let list = env::var("HADOOP_VERSIONS").ok().filter(|list| !list.trim().is_empty())?;
    Some(list.split([' ', ',']).filter(|version| !version.is_empty()).map(str::to_owned).collect())
}

/// Runs a scenario on the default versions, or on those in `HADOOP_VERSIONS`.
pub fn for_each_hadoop(scenario: impl Fn(&Hadoop)) {
    for version in get_selected_versions().unwrap_or(DEFAULT_VERSIONS.map(str::to_owned).into()) {
        println!("on Hadoop {version}");
        scenario(&Hadoop::new(&version));
    }
}

/// For a costly scenario: the older default version in the first mode, and the newer in the second.
///
/// With `HADOOP_VERSIONS`, each version is in both modes.
pub fn pair_hadoops_with_modes(modes: [&str; 2]) -> Vec<(Hadoop, &str)> {
    match get_selected_versions() {
        Some(versions) => versions.iter().flat_map(|version| modes.map(|mode| (Hadoop::new(version), mode))).collect(),
        None => DEFAULT_VERSIONS.map(Hadoop::new).into_iter().zip(modes).collect(),
    }
}

#[derive(Clone)]
pub struct Hadoop {
    pub version: String,
    pub java_home: PathBuf,
    pub jars: PathBuf,
    /// By default, those that make a JVM start fastest.
    pub jvm_options: Vec<String>,
}

impl Hadoop {
    pub fn new(version: &str) -> Self {
        let hadoop = Self::with_default_jvm_options(version);
        // The versions that most tests use run on Java 17, which can share their classes between JVMs.
        let shared_classes = hadoop.jars.with_file_name("classes.jsa");
        if !shared_classes.exists() {
            return hadoop.with_java("java", JAVA_8_OPTIONS);
        }
        let mut hadoop = hadoop.with_java("java-17", JAVA_17_OPTIONS);
        hadoop.jvm_options.push(format!("-XX:SharedArchiveFile={}", shared_classes.display()));
        hadoop
    }

    /// EMR runs Hadoop 2 on Java 8. That matters for TLS and Kerberos, which are the JDK's own work.
    pub fn with_emr_java(&self) -> Self {
        if self.version.starts_with("2.") { self.clone().with_java("java", JAVA_8_OPTIONS) } else { self.clone() }
    }

    fn with_java(self, java: &str, options: &str) -> Self {
        let jvm_options = format!("{FAST_STARTUP_JVM_OPTIONS} {DAEMON_JVM_OPTIONS} {options}")
            .split(' ')
            .map(str::to_owned)
            .collect();
        Self { java_home: fetch_tool(java), jvm_options, ..self }
    }

    /// On Java 8 with its default options, for the benchmarks.
    pub fn with_default_jvm_options(version: &str) -> Self {
        let jars = fetch_tool(&format!("hadoop-{version}")).join("lib");
        Self { version: version.to_owned(), java_home: fetch_tool("java"), jars, jvm_options: Vec::new() }
    }

    pub(crate) fn has_default_jvm_options(&self) -> bool {
        self.jvm_options.is_empty()
    }

    pub fn latest() -> Self {
        Self::new("3.4.1")
    }

    /// A host's directory is `ROOT/HOST/conf`, and `ROOT/classes` has the classes that all hosts share.
    ///
    /// `classes.jar` and `resources` hold the jars' files in a form that loads faster: see `MergeJars.java`.
    pub fn build_class_path(&self, conf: &Path) -> String {
        let merged = self.jars.parent().unwrap().display();
        format!("{merged}/classes.jar:{0}:{0}/../../classes:{merged}/resources", conf.display())
    }

    pub fn build_java_command(&self, conf: &Path, main_class: &str) -> Command {
        let mut java = Command::new(self.java_home.join("bin/java"));
        java.args(&self.jvm_options).args(["-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"]);
        // Jetty unpacks its pages there, and a killed daemon leaves them.
        java.arg(format!("-Djava.io.tmpdir={}", conf.parent().unwrap().display()));
        java.args(["-cp", &self.build_class_path(conf), main_class]).env("JAVA_HOME", &self.java_home);
        java
    }

    /// Puts one of the tests' Java programs, each a single class, into `directory`. A run compiles each only once.
    pub fn compile_java(&self, program: &str, directory: &Path) {
        static CLASSES: Mutex<BTreeMap<[String; 2], Vec<u8>>> = Mutex::new(BTreeMap::new());
        let file = directory.join(format!("{program}.class"));
        let mut classes = CLASSES.lock().unwrap();
        let class = classes.entry([self.version.clone(), program.to_owned()]).or_insert_with(|| {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("java/{program}.java"));
            // Java 8's, so that every JVM here can load the class.
            let mut javac = Command::new(fetch_tool("java").join("bin/javac"));
            javac.args(
                format!("{FAST_STARTUP_JVM_OPTIONS} {JAVA_8_OPTIONS}").split(' ').map(|option| format!("-J{option}")),
            );
            javac.args(["-proc:none", "-cp", &self.build_class_path(directory), "-d"]);
            run_command(javac.arg(directory).arg(source)).assert_success();
            fs::read(&file).unwrap()
        });
        fs::write(file, class).unwrap();
    }

    /// A NodeManager that always returns to a restarted ResourceManager: see `RaceFreeNodeManager.java`.
    pub fn build_node_manager_command(&self, conf: &Path) -> Command {
        if !["2.", "3.0.", "3.1."].iter().any(|prefix| self.version.starts_with(prefix)) {
            return self.build_java_command(conf, "org.apache.hadoop.yarn.server.nodemanager.NodeManager");
        }
        self.compile_java("RaceFreeNodeManager", conf);
        self.build_java_command(conf, "RaceFreeNodeManager")
    }

    /// A replacement for Hadoop's `yarn` script, which is in no jar. It starts the same classes.
    pub fn format_yarn_script(&self) -> String {
        let class_path = match self.has_default_jvm_options() {
            true => format!("$HADOOP_CONF_DIR:{}/*", self.jars.display()),
            false => self.build_class_path(Path::new("$HADOOP_CONF_DIR")),
        };
        format!(
            "#!/bin/sh\n\
             case $1 in rmadmin) main=RMAdminCLI ;; node) main=NodeCLI ;; *) main=ApplicationCLI ;; esac\n\
             [ \"$1\" = application ] || shift\n\
             exec {}/bin/java {} -XX:-UsePerfData -Djava.net.preferIPv4Stack=true \
             ${{KRB5_CONFIG:+-Djava.security.krb5.conf=$KRB5_CONFIG}} \
             -cp \"{class_path}\" org.apache.hadoop.yarn.client.cli.$main \"$@\"\n",
            self.java_home.display(),
            self.jvm_options.join(" "),
        )
    }
}

/// A Hadoop configuration file.
pub fn format_hadoop_xml(properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let mut text = "<configuration>\n".to_owned();
    for (name, value) in properties {
        let value = value.as_ref().replace('&', "&amp;").replace('<', "&lt;");
        text += &format!("<property><name>{}</name><value>{value}</value></property>\n", name.as_ref());
    }
    text + "</configuration>\n"
}
