//! The value of a queue's `capacity` or `maximum-capacity`.

use std::fmt;

use super::ResourceVector;

const MAX_WEIGHT: f64 = 10_000.0;
/// Hadoop reads this weight as not set.
const UNSET_WEIGHT: f64 = -1.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Capacity {
    /// Of the parent's capacity.
    Percent(f64),
    Weight(f64),
    Absolute(ResourceVector),
    /// Text that is none of the above.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapacityKind {
    Percent,
    Weight,
    Absolute,
}

impl Capacity {
    pub const ZERO: Self = Self::Percent(0.0);
    pub const FULL: Self = Self::Percent(100.0);

    pub fn parse(text: &str) -> Self {
        let parsed = match text.strip_suffix('w') {
            _ if text.starts_with('[') => Ok(Self::Absolute(ResourceVector::parse(text))),
            Some(weight) => weight.parse().map(Self::Weight),
            None => text.parse().map(Self::Percent),
        };
        parsed.unwrap_or_else(|_| Self::Invalid(text.to_owned()))
    }

    /// `None` for an invalid capacity, and for 0 percent, which is compatible with every kind.
    pub fn kind(&self) -> Option<CapacityKind> {
        match self {
            Self::Percent(0.0) | Self::Invalid(_) => None,
            Self::Percent(_) => Some(CapacityKind::Percent),
            Self::Weight(_) => Some(CapacityKind::Weight),
            Self::Absolute(_) => Some(CapacityKind::Absolute),
        }
    }

    pub fn as_percent(&self) -> Option<f64> {
        match self {
            Self::Percent(percent) => Some(*percent),
            _ => None,
        }
    }

    pub fn as_resources(&self) -> Option<&ResourceVector> {
        match self {
            Self::Absolute(resources) => Some(resources),
            _ => None,
        }
    }

    pub fn is_weight(&self) -> bool {
        matches!(self, Self::Weight(_))
    }

    pub fn is_absolute(&self) -> bool {
        matches!(self, Self::Absolute(_))
    }

    /// The memory of an absolute capacity that states it as an amount.
    pub fn memory_mb(&self) -> Option<u64> {
        self.as_resources()?.memory_mb()
    }

    /// The percentage, the weight or the memory. Only capacities of one kind are comparable by it.
    pub fn get_magnitude(&self) -> f64 {
        match self {
            Self::Percent(number) | Self::Weight(number) => *number,
            Self::Absolute(resources) => resources.get_memory_magnitude(),
            Self::Invalid(_) => 0.0,
        }
    }

    /// Whether this is a percentage or a weight of 0.
    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Percent(0.0) | Self::Weight(0.0))
    }

    /// Whether this grants no memory, whatever its kind.
    pub fn is_empty(&self) -> bool {
        self.get_magnitude() == 0.0
    }

    /// False if the two are of different kinds. -1 and a vector of zeros both mean no maximum.
    pub fn exceeds_maximum(&self, maximum: &Self) -> bool {
        let is_comparable = self.kind() == Some(maximum.kind().unwrap_or(CapacityKind::Percent));
        let is_unlimited = maximum.get_magnitude() < 0.0 || (maximum.is_absolute() && maximum.is_empty());
        is_comparable && !is_unlimited && self.get_magnitude() > maximum.get_magnitude()
    }

    /// Whether every Hadoop version rejects this number as a queue's `capacity`.
    pub fn is_out_of_range(&self) -> bool {
        self.clamp_to_range() != *self
    }

    /// The nearest value that is in range.
    pub(super) fn clamp_to_range(&self) -> Self {
        match *self {
            Self::Percent(percent) => Self::Percent(percent.clamp(0.0, 100.0)),
            Self::Weight(weight) if weight != UNSET_WEIGHT => Self::Weight(weight.clamp(0.0, MAX_WEIGHT)),
            _ => self.clone(),
        }
    }

    /// The empty capacity of the same kind.
    pub(super) fn to_empty(&self) -> Self {
        match self {
            Self::Absolute(_) => Self::Absolute(ResourceVector::zero()),
            Self::Weight(_) => Self::Weight(0.0),
            Self::Percent(_) | Self::Invalid(_) => Self::ZERO,
        }
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(formatter, "{percent}"),
            Self::Weight(weight) => write!(formatter, "{weight}w"),
            Self::Absolute(resources) => write!(formatter, "{resources}"),
            Self::Invalid(text) => formatter.write_str(text),
        }
    }
}

/// `None` unless every capacity is a percentage.
pub(super) fn sum_percentages<'a>(capacities: impl IntoIterator<Item = &'a Capacity>) -> Option<f64> {
    // `Iterator::sum` starts from -0, which would be printed with its sign.
    capacities.into_iter().try_fold(0.0, |sum, capacity| Some(sum + capacity.as_percent()?))
}
