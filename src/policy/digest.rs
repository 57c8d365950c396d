//! A digest of the rules, which agents compare to detect differing configurations.

use super::LabelPolicy;
use crate::util::text;

impl LabelPolicy {
    /// Equal for configurations that assign the same labels, whatever their comments and other settings.
    pub fn compute_digest(&self) -> String {
        let rules = text::join(self.rules.iter().map(|rule| format!("{rule}={}", rule.label.as_str())), "\n");
        let labels =
            text::join(self.get_required_labels().iter().map(|(label, exclusive)| format!("{label}={exclusive}")), ",");
        let delay = self.fallback_after.map_or_default(|delay| delay.as_millis().to_string());
        format!("{:08x}", hash_fnv1a(&format!("{}\n{labels}\n{delay}\n{rules}", self.preset)))
    }
}

/// 32-bit FNV-1a. Agents of different releases compare the digest, and the `fnv` crate has only the 64-bit variant.
fn hash_fnv1a(text: &str) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    text.bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(PRIME))
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn compute_digest(toml: &str) -> String {
        Config::parse(toml.to_owned(), "test".as_ref()).unwrap().policy.compute_digest()
    }

    #[test]
    fn the_digest_depends_only_on_the_rules() {
        assert_eq!(compute_digest(""), compute_digest("# a comment\ninterval = '1s'\npreset = 'core-task'"));
        for other in ["preset = 'role'", "fallback_after = 'never'", "[[rule]]\nzone = 'a'\nlabel = 'TASK'"] {
            assert_ne!(compute_digest(other), compute_digest(""), "{other}");
        }
    }

    #[test]
    fn the_digest_is_stable_across_releases() {
        assert_eq!(compute_digest(""), "bdcab7e7");
        let toml =
            "[[rule]]\nmarket = 'spot'\nzone = ['a', 'b*']\ntags.team = 'ml'\nlabel = 'ML'\n[[rule]]\nlabel = ''";
        assert_eq!(compute_digest(toml), "94e468cd");
    }
}
