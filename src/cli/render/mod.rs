//! Rendering of the commands' results: tables, name-value fields and JSON.

pub mod fields;
pub mod json;
pub mod output;
pub mod table;
pub mod totals;
pub mod units;
