//! The label that the configuration gives ApplicationMasters.

use super::{Configuration, keys};
use crate::policy::Label;

pub struct ApplicationMasterLabels {
    /// The cluster's label for an ApplicationMaster that requests none.
    pub cluster_default: Option<Label>,
    /// The label that Spark requests for its ApplicationMasters.
    pub spark_default: Option<Label>,
}

impl ApplicationMasterLabels {
    /// The cluster's default is the first of these that is set.
    pub const DEFAULT_KEYS: [&str; 2] = [keys::APACHE_APPLICATION_MASTER_LABEL, keys::EMR_APPLICATION_MASTER_LABEL];

    pub fn read(yarn: Option<&Configuration>, spark: &Configuration) -> Self {
        Self {
            cluster_default: Self::DEFAULT_KEYS.iter().find_map(|key| yarn?.get_label(key)),
            spark_default: spark.get_label(keys::SPARK_APPLICATION_MASTER_LABEL),
        }
    }

    /// The cluster's default, or else Spark's.
    pub fn get_effective_label(&self) -> Option<Label> {
        self.cluster_default.clone().or_else(|| self.spark_default.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spark_label_applies_only_without_a_cluster_default() {
        let configure = |key: &str, value: &str| Configuration::from_properties("test", [(key.into(), value.into())]);
        let spark = configure(keys::SPARK_APPLICATION_MASTER_LABEL, "ON_DEMAND");
        for (default, expected) in [("CORE", "CORE"), ("", "ON_DEMAND")] {
            let yarn = configure(keys::EMR_APPLICATION_MASTER_LABEL, default);
            assert_eq!(
                ApplicationMasterLabels::read(Some(&yarn), &spark).get_effective_label().unwrap().as_str(),
                expected
            );
        }
    }

    #[test]
    fn empty_configuration_has_no_label() {
        assert_eq!(ApplicationMasterLabels::read(None, &Configuration::default()).get_effective_label(), None);
    }
}
