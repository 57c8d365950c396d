//! The cluster and node settings in a Hadoop configuration directory.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use reqwest::Url;

use super::{Configuration, Error, keys};
use crate::{
    policy::LabelMode,
    util::{
        fs::{MIB, read_text},
        net::dns,
    },
};

/// A host and port as Hadoop's settings write them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let text: String = text.split_whitespace().collect();
        // A custom scheme preserves the host's case, and a port of 80.
        let url = Url::parse(&format!("hadoop://{}", text.rsplit("://").next()?)).ok()?;
        let host = url.host_str().filter(|host| !host.contains('$'))?;
        Some(Self { host: host.to_owned(), port: url.port().unwrap_or(default_port) })
    }

    /// 0.0.0.0, which stands for whichever machine reads it.
    pub fn is_wildcard(&self) -> bool {
        dns::parse_ip_literal(&self.host).is_some_and(|address| address.is_unspecified())
    }

    pub fn to_url(&self, uses_https: bool) -> Option<Url> {
        Url::parse(&format!("{}://{self}/", if uses_https { "https" } else { "http" })).ok()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Where one ResourceManager listens.
#[derive(Clone, Debug)]
pub struct ResourceManagerAddresses {
    pub web: Url,
    pub rpc: Option<RpcAddresses>,
}

#[derive(Clone, Debug)]
pub struct RpcAddresses {
    pub client: Endpoint,
    pub admin: Endpoint,
}

impl RpcAddresses {
    const CLIENT_PORT: u16 = 8032;
    const ADMIN_PORT: u16 = 8033;

    pub fn with_default_ports(host: &str) -> Self {
        let with_port = |port| Endpoint { host: host.to_owned(), port };
        Self { client: with_port(Self::CLIENT_PORT), admin: with_port(Self::ADMIN_PORT) }
    }
}

/// The source of the NodeManager's label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelProvider {
    None,
    /// `emr-labeler partition`, directly or through a wrapper script.
    Gate(PathBuf),
    OtherScript(PathBuf),
    Other,
}

/// A daemon's Kerberos identity. The principal may hold `_HOST`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KerberosLogin {
    pub principal: String,
    pub keytab: String,
}

pub struct TruststoreSettings {
    pub path: PathBuf,
    pub password: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YarnConfiguration {
    pub directory: PathBuf,
    pub properties: Configuration,
}

impl YarnConfiguration {
    /// Reads the files that every YARN process reads, in their order. Only `yarn-site.xml` must exist.
    pub fn load(directory: &Path) -> Result<Self, Error> {
        let mut properties = Configuration::default();
        properties.load_file_if_present(directory, "core-site.xml")?;
        properties.load_file(directory, "yarn-site.xml")?;
        properties.load_file_if_present(directory, "resource-types.xml")?;
        Ok(Self { directory: directory.to_owned(), properties })
    }

    pub fn get_label_mode(&self) -> Option<LabelMode> {
        self.properties.get_label_mode()
    }

    pub fn uses_https(&self) -> bool {
        self.properties.get(keys::HTTP_POLICY).is_some_and(|policy| policy.eq_ignore_ascii_case("HTTPS_ONLY"))
    }

    /// The suffix of each ResourceManager's keys: `.ID` under HA, and otherwise empty.
    pub fn get_resource_manager_key_suffixes(&self) -> Vec<String> {
        match self.properties.is_true(keys::HA_ENABLED) {
            true => self.properties.get_list(keys::HA_IDS).iter().map(|id| format!(".{id}")).collect(),
            false => vec![String::new()],
        }
    }

    /// The web address of each ResourceManager that is configured.
    pub fn get_resource_manager_urls(&self) -> Vec<Url> {
        self.get_resource_manager_addresses().into_iter().map(|addresses| addresses.web).collect()
    }

    pub fn get_resource_manager_addresses(&self) -> Vec<ResourceManagerAddresses> {
        let uses_https = self.uses_https();
        let (web_key, web_port) =
            if uses_https { (keys::RM_HTTPS_ADDRESS, 8090) } else { (keys::RM_WEB_ADDRESS, keys::DEFAULT_RM_WEB_PORT) };
        let resolve_addresses = |suffix: &String| {
            let resolve = |address_key: &str, default_port| {
                let get_endpoint = |key: &str| self.get_endpoint(&format!("{key}{suffix}"), default_port);
                let port = get_endpoint(address_key).map_or(default_port, |address| address.port);
                // An address of 0.0.0.0 says only where the server listens. Its host is then in another key.
                let keys = [address_key, keys::RM_HOSTNAME, keys::RM_ADDRESS, keys::RM_TRACKER_ADDRESS, web_key];
                let routable = keys.into_iter().filter_map(get_endpoint).find(|endpoint| !endpoint.is_wildcard())?;
                Some(Endpoint { host: routable.host, port })
            };
            let client = resolve(keys::RM_ADDRESS, RpcAddresses::CLIENT_PORT)?;
            let admin = resolve(keys::RM_ADMIN_ADDRESS, RpcAddresses::ADMIN_PORT)?;
            Some(ResourceManagerAddresses {
                web: resolve(web_key, web_port)?.to_url(uses_https)?,
                rpc: Some(RpcAddresses { client, admin }),
            })
        };
        self.get_resource_manager_key_suffixes().iter().filter_map(resolve_addresses).collect()
    }

    /// The address from which the NodeManager makes its id. Port 0 is chosen when it starts.
    pub fn get_node_manager_address(&self) -> Option<Endpoint> {
        self.get_endpoint(keys::NM_ADDRESS, 0)
    }

    pub fn get_node_manager_web_address(&self) -> Option<Endpoint> {
        match self.uses_https() {
            true => self.get_endpoint(keys::NM_HTTPS_ADDRESS, 8044),
            false => self.get_endpoint(keys::NM_WEB_ADDRESS, 8042),
        }
    }

    pub fn get_endpoint(&self, key: &str, default_port: u16) -> Option<Endpoint> {
        Endpoint::parse(&self.properties.get(key)?, default_port)
    }

    pub fn detect_label_provider(&self) -> LabelProvider {
        let Some(kind) = self.properties.get(keys::PROVIDER) else { return LabelProvider::None };
        if !(kind.eq_ignore_ascii_case("script") || kind.ends_with(".ScriptBasedNodeLabelsProvider")) {
            return LabelProvider::Other;
        }
        let path = PathBuf::from(self.properties.get(keys::PROVIDER_PATH).unwrap_or_default());
        let options = self.properties.get_list(keys::PROVIDER_OPTIONS);
        let calls_gate = |code: &str| code.contains("emr-labeler") && code.contains("partition");
        let command = format!("{} {}", path.file_name().unwrap_or_default().display(), options.join(" "));
        let wrapper_calls_gate =
            || path.is_file() && read_text(&path, MIB).is_ok_and(|script| calls_gate(&(script + &command)));
        if calls_gate(&command) || wrapper_calls_gate() {
            LabelProvider::Gate(path)
        } else {
            LabelProvider::OtherScript(path)
        }
    }

    pub fn uses_kerberos(&self) -> bool {
        self.properties.get("hadoop.security.authentication").is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos"))
    }

    /// The NodeManager's identity, then the ResourceManager's: a node holds the key of at least one.
    pub fn get_kerberos_logins(&self) -> Vec<KerberosLogin> {
        let get_login = |daemon: &str| {
            let get_setting = |name: &str| self.properties.get(&format!("yarn.{daemon}.{name}"));
            Some(KerberosLogin { principal: get_setting("principal")?, keytab: get_setting("keytab")? })
        };
        ["nodemanager", "resourcemanager"].into_iter().filter_map(get_login).collect()
    }

    pub fn load_truststore_settings(&self) -> Result<Option<TruststoreSettings>, Error> {
        let file_name = self.properties.get("hadoop.ssl.client.conf").unwrap_or_else(|| "ssl-client.xml".to_owned());
        let mut ssl = Configuration::default();
        ssl.load_file_if_present(&self.directory, &file_name)?;
        Ok(ssl.get("ssl.client.truststore.location").map(|path| TruststoreSettings {
            path: path.into(),
            password: ssl.get_untrimmed("ssl.client.truststore.password").unwrap_or_default(),
        }))
    }
}
