//! Sets of Hadoop versions.

use std::{fmt, ops::BitOr};

use crate::util::text;

/// The release lines that EMR has shipped, which differ in what they reject.
const RELEASE_LINES: [(u32, u32); 4] = [(2, 10), (3, 2), (3, 3), (3, 4)];

/// A set of release lines. Bit `n` stands for `RELEASE_LINES[n]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HadoopVersions(u8);

impl HadoopVersions {
    pub const NONE: Self = Self(0b0000);
    pub const ALL: Self = Self(0b1111);
    pub(super) const BEFORE_3_2: Self = Self(0b0001);
    pub(super) const BEFORE_3_3: Self = Self(0b0011);
    pub(super) const BEFORE_3_4: Self = Self(0b0111);
    pub(super) const FROM_3_2: Self = Self(0b1110);
    pub(super) const FROM_3_3: Self = Self(0b1100);
    pub(super) const FROM_3_4: Self = Self(0b1000);
    pub(super) const ONLY_3_2: Self = Self(0b0010);
    pub(super) const ONLY_3_3: Self = Self(0b0100);
    pub(super) const EXCEPT_3_2: Self = Self(0b1101);

    /// Any other version counts as the next release line above it, or else as the newest.
    pub fn contains(self, version: (u32, u32)) -> bool {
        let index = RELEASE_LINES.iter().position(|line| *line >= version);
        self.contains_index(index.unwrap_or(RELEASE_LINES.len() - 1))
    }

    pub(super) fn complement(self) -> Self {
        Self(Self::ALL.0 & !self.0)
    }

    fn contains_index(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }
}

impl BitOr for HadoopVersions {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Such as "2.10 or 3.2".
impl fmt::Display for HadoopVersions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = RELEASE_LINES.iter().enumerate().filter(|(index, _)| self.contains_index(*index));
        formatter.write_str(&text::join(lines.map(|(_, (major, minor))| format!("{major}.{minor}")), " or "))
    }
}
