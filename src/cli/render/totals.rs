//! Prints a table of node resources, summed by label or by market.

use std::{collections::BTreeMap, fmt::Display, io};

use super::{
    output,
    table::{Cell, Column, Table},
    units::{build_allocation_cells, format_memory, format_tenths},
};
use crate::{cluster::NodeTotals, yarn::NodeUtilization};

/// The cells for measured memory and CPU usage.
pub fn build_usage_cells(measured: Option<NodeUtilization>) -> [Cell; 2] {
    [measured.map(|usage| format_memory(usage.memory_mb)), measured.map(|usage| format_tenths(usage.vcores.into()))]
        .map(Cell::from_option)
}

pub fn print_totals(title: &'static str, totals: &BTreeMap<impl Display, NodeTotals>) -> io::Result<()> {
    let [nodes, memory, used, vcores, cpu, gpus] =
        ["NODES", "MEMORY", "USED", "VCORES", "CPU", "GPUS"].map(Column::number);
    let rows = totals.iter().map(|(name, partition)| {
        let ([memory, vcores, gpus], [used, cpu]) =
            (build_allocation_cells(partition.used, partition.total), build_usage_cells(partition.measured));
        [Cell::new(name), Cell::new(partition.node_count), memory, used, vcores, cpu, gpus]
    });
    output::print_text("\n")?;
    Table::new([Column::text(title), nodes, memory, used, vcores, cpu, gpus], rows).print()
}
