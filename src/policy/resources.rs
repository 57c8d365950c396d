//! Amounts of memory, vcores and GPUs.

use std::{
    iter::Sum,
    ops::{Add, Mul, Sub},
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources {
    #[serde(rename = "memory_mb")]
    pub memory_mb: i64,
    #[serde(rename = "vcores")]
    pub vcores: i64,
    #[serde(rename = "gpus")]
    pub gpus: i64,
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            memory_mb: self.memory_mb.saturating_add(other.memory_mb),
            vcores: self.vcores.saturating_add(other.vcores),
            gpus: self.gpus.saturating_add(other.gpus),
        }
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            memory_mb: self.memory_mb.saturating_sub(other.memory_mb),
            vcores: self.vcores.saturating_sub(other.vcores),
            gpus: self.gpus.saturating_sub(other.gpus),
        }
    }
}

impl Mul<i64> for Resources {
    type Output = Self;

    fn mul(self, count: i64) -> Self {
        Self {
            memory_mb: self.memory_mb.saturating_mul(count),
            vcores: self.vcores.saturating_mul(count),
            gpus: self.gpus.saturating_mul(count),
        }
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
