//! Properties of the ResourceManager's effective configuration, which may differ from this machine's files.

use futures_util::future::join_all;

use crate::{
    hadoop::Configuration,
    yarn::{Error, ResourceManagerClient},
};

/// Replaces a file's name in messages that say where a property is set.
const ORIGIN: &str = "the ResourceManager's configuration";

/// Each requested key with its value, which is `None` if the property is not set.
#[derive(Default)]
pub struct ResourceManagerSettings(pub Vec<(&'static str, Result<Option<String>, Error>)>);

impl ResourceManagerSettings {
    pub async fn read(rm: &ResourceManagerClient, keys: &[&'static str]) -> Self {
        Self(join_all(keys.iter().map(async |key| (*key, rm.get_property(key).await))).await)
    }

    /// Whether every key was read. `/conf` returns 404 both for an unset key and when the page is disabled, so this
    /// holds only if some key has a value.
    pub fn is_complete(&self) -> bool {
        self.0.iter().all(|(_, value)| value.is_ok()) && self.0.iter().any(|(_, value)| matches!(value, Ok(Some(_))))
    }

    /// Overrides the properties of `conf` that the ResourceManager sets.
    pub fn merge_into(&self, conf: &mut Configuration) {
        for (key, value) in &self.0 {
            if let Ok(Some(value)) = value {
                conf.set(ORIGIN, key, value.clone());
            }
        }
    }

    /// Like `merge_into`, but also blanks the properties that the ResourceManager does not set.
    pub fn replace_in(&self, conf: &mut Configuration) {
        for (key, value) in &self.0 {
            if let Ok(value) = value {
                conf.set(ORIGIN, key, value.clone().unwrap_or_default());
            }
        }
    }
}
