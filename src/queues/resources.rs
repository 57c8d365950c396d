//! Capacities that are written as resources, such as `[memory=4Gi,vcores=2]`.

use std::{collections::BTreeMap, fmt};

use crate::util::text;

const MEMORY: &str = "memory";
const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceVector {
    /// As configured, so that a copy keeps its units.
    text: String,
    amounts: BTreeMap<String, Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Amount {
    /// In MiB for memory.
    value: f64,
    /// False for a percentage, a weight or an unknown unit. `value` is then the number without its suffix.
    is_exact: bool,
}

impl ResourceVector {
    /// Skips a malformed entry, as Hadoop does.
    pub(super) fn parse(text: &str) -> Self {
        let parse_entry = |entry: &str| {
            let (name, amount) = entry.split_once('=')?;
            let name = if name.trim() == "memory-mb" { MEMORY } else { name.trim() };
            Some((name.to_owned(), Amount::parse(amount.trim())?))
        };
        let amounts = text.trim_matches(['[', ']']).split(',').filter_map(parse_entry).collect();
        Self { text: text.to_owned(), amounts }
    }

    fn from_values<'a>(values: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        let to_entry = |(name, value): (&str, f64)| (name.to_owned(), Amount { value, is_exact: true });
        let amounts: BTreeMap<_, _> = values.into_iter().map(to_entry).collect();
        let entries = amounts.iter().map(|(name, amount)| format!("{name}={}", amount.value));
        Self { text: format!("[{}]", text::join(entries, ",")), amounts }
    }

    pub fn from_memory_mb(memory_mb: i64) -> Self {
        Self::from_values([(MEMORY, memory_mb as f64)])
    }

    pub(super) fn zero() -> Self {
        Self::from_values([(MEMORY, 0.0), ("vcores", 0.0)])
    }

    pub(super) fn sum<'a>(vectors: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut totals = BTreeMap::<&str, f64>::new();
        for (name, amount) in vectors.into_iter().flat_map(|vector| &vector.amounts) {
            *totals.entry(name).or_default() += amount.value;
        }
        Self::from_values(totals)
    }

    /// Whether every resource is an amount, as opposed to a percentage or a weight.
    pub fn is_exact(&self) -> bool {
        self.amounts.values().all(|amount| amount.is_exact)
    }

    pub(super) fn memory_mb(&self) -> Option<u64> {
        self.amounts.get(MEMORY).filter(|amount| amount.is_exact).map(|amount| amount.value as u64)
    }

    pub(super) fn get_memory_magnitude(&self) -> f64 {
        self.get_value(MEMORY)
    }

    fn get_value(&self, name: &str) -> f64 {
        self.amounts.get(name).map_or(0.0, |amount| amount.value)
    }

    /// Scales this part of `requested` down so that all of `requested` fits into `total` minus `allocated`.
    pub(super) fn scale_to_fit(&self, requested: &Self, allocated: &Self, total: &Self) -> Self {
        Self::from_values(self.amounts.iter().map(|(name, amount)| {
            let available = (total.get_value(name) - allocated.get_value(name)).max(0.0);
            let fits = available >= requested.get_value(name) || !total.amounts.contains_key(name);
            let value = if fits { amount.value } else { amount.value * available / requested.get_value(name) };
            (name.as_str(), value.floor())
        }))
    }
}

impl fmt::Display for ResourceVector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Amount {
    fn parse(text: &str) -> Option<Self> {
        let suffix = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
        let number: f64 = text.strip_suffix(suffix)?.parse().ok()?;
        Some(match get_bytes_per_unit(suffix.trim()) {
            // Hadoop converts with integer division.
            Some(bytes) => Self { value: (number * bytes / BYTES_PER_MIB).floor(), is_exact: true },
            None => Self { value: number, is_exact: suffix.is_empty() },
        })
    }
}

/// The units of Hadoop's `UnitsConversionUtil`, which are case-sensitive: `m` is milli.
fn get_bytes_per_unit(unit: &str) -> Option<f64> {
    const DECIMAL_UNITS: [(&str, i32); 9] =
        [("p", -4), ("n", -3), ("u", -2), ("m", -1), ("k", 1), ("M", 2), ("G", 3), ("T", 4), ("P", 5)];
    const BINARY_UNITS: [(&str, i32); 5] = [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5)];
    let (base, units) = if unit.ends_with('i') { (1024f64, &BINARY_UNITS[..]) } else { (1000f64, &DECIMAL_UNITS[..]) };
    units.iter().find(|(name, _)| *name == unit).map(|(_, exponent)| base.powi(*exponent))
}
