//! Formats applications as tables.

use std::io;

use crate::{
    cli::render::{
        fields::FieldList,
        output::{self, ERROR_STYLE},
        table::{Cell, Column, Table},
        totals,
        units::format_memory,
    },
    cluster::{ApplicationDetail, ApplicationReport, ApplicationRow, MeasuredUsage},
    yarn::PendingDemand,
};

fn build_usage_columns(shows_usage: bool) -> [Column; 3] {
    [Column::number("USED"), Column::number("PEAK"), Column::number("CPU").optional(2)]
        .map(|column| column.visible_if(shows_usage))
}

/// A partial measurement is marked with `+`, as a lower bound.
fn build_usage_cells(usage: Option<&MeasuredUsage>) -> [Cell; 3] {
    let values = usage.map(|usage| {
        [format_memory(usage.memory_mb), format_memory(usage.peak_memory_mb), format!("{:.1}", usage.vcores)]
    });
    let suffix = if usage.is_some_and(|usage| usage.is_partial) { "+" } else { "" };
    std::array::from_fn(|index| Cell::from_option(values.as_ref().map(|values| format!("{}{suffix}", values[index]))))
}

fn build_columns(shows_usage: bool) -> [Column; 19] {
    let [used, peak, cpu] = build_usage_columns(shows_usage);
    [
        Column::text("ID"),
        Column::text("NAME").truncatable(),
        Column::text("USER").truncatable().optional(5),
        Column::text("QUEUE").truncatable().optional(7),
        Column::text("STATE").optional(1),
        Column::number("MEMORY"),
        used,
        peak,
        Column::number("VCORES").optional(3),
        cpu,
        Column::number("GPUS").optional(10),
        Column::number("CONTAINERS").optional(8),
        Column::number("WAITING").optional(2),
        Column::number("RESERVED").optional(12),
        Column::number("SHARE").optional(6),
        Column::number("AGE").optional(4),
        Column::text("DRIVER").truncatable().optional(9),
        Column::text("MARKET").optional(11),
        Column::text("LABEL"),
    ]
}

pub fn build_table(rows: &[ApplicationRow], shows_usage: bool) -> Table<19> {
    Table::new(build_columns(shows_usage), rows.iter().map(build_row))
}

fn build_row(application: &ApplicationRow) -> [Cell; 19] {
    let reserved = application.reserved_memory_mb.zip(application.reserved_vcores).map(|reserved| match reserved {
        (0, 0) => "0".to_owned(),
        (megabytes, vcores) => format!("{},{vcores}c", format_memory(megabytes)),
    });
    let waiting = application.waiting.map(|PendingDemand { container_count: containers, memory_mb }| match memory_mb {
        Some(megabytes @ 1..) => format!("{containers}:{}", format_memory(megabytes)),
        _ => containers.to_string(),
    });
    // Marked in text as well, for output without colour.
    let label = match (
        Cell::from_option(application.application_master_label.as_ref()),
        application.is_application_master_on_spot,
    ) {
        (label, Some(true)) => Cell::styled(format!("{} (Spot!)", label.text), ERROR_STYLE),
        (label, _) => label,
    };
    let [used, peak, cpu] = build_usage_cells(application.measured.as_ref());
    [
        Cell::new(application.id),
        Cell::new(&application.name),
        Cell::new(&application.user),
        Cell::new(&application.queue),
        Cell::new(application.state),
        Cell::from_option(application.memory_mb.map(format_memory)),
        used,
        peak,
        Cell::from_option(application.vcores),
        cpu,
        Cell::from_option(application.gpus),
        Cell::from_option(application.container_count),
        Cell::from_option(waiting),
        Cell::from_option(reserved),
        Cell::from_option(application.cluster_percent.map(|percent| format!("{percent:.1}%"))),
        Cell::from_option(application.age_seconds.map(format_age)),
        Cell::from_option(application.application_master_host.as_ref()),
        Cell::from_option(application.application_master_market.as_ref()),
        label,
    ]
}

pub fn format_age(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn print_report(report: &ApplicationReport, shows_usage: bool) -> io::Result<()> {
    build_table(&report.applications, shows_usage).print()?;
    totals::print_totals("LABEL", &report.labels)
}

pub fn print_detail(detail: &ApplicationDetail, shows_usage: bool) -> io::Result<()> {
    let (row, mut fields) = (&detail.row, FieldList::default());
    for (column, cell) in build_columns(shows_usage).iter().zip(build_row(row)).filter(|(column, _)| !column.is_hidden)
    {
        fields.add_styled(column.title.to_lowercase(), cell.text, cell.style);
    }
    if let Some((megabytes, vcores)) = row.memory_seconds.zip(row.vcore_seconds) {
        fields.add("allocated", format!("{megabytes} MB-seconds, {vcores} vcore-seconds"));
    }
    for (index, line) in row.diagnostics.iter().flat_map(|text| text.lines()).enumerate() {
        fields.add(if index == 0 { "diagnostics" } else { "" }, line.replace('\t', " "));
    }
    if let Some(size) = &detail.spark_size {
        let basis = format!(
            "the largest executor's peak, {}, plus {}%",
            format_memory(size.peak_memory_mb),
            size.margin_percent
        );
        fields.add(
            "spark size",
            format!("{basis}; if Python or other native memory is a large part, shift that to the overhead"),
        );
        fields.add("", &size.options);
    }
    fields.print()?;
    let label = Column::text("LABEL");
    let [megabytes, vcores, gpus] = ["MEMORY", "VCORES", "GPUS"].map(Column::number);
    if let Some(usage) = &detail.usage_by_label {
        output::print_text("\n")?;
        let rows = usage.iter().map(|(label, used)| {
            [Cell::new(label), Cell::new(format_memory(used.memory_mb)), Cell::new(used.vcores), Cell::new(used.gpus)]
        });
        Table::new([label, megabytes, vcores, gpus], rows).print()?;
    }
    output::print_text("\n")?;
    let rows = detail.containers.iter().map(|container| {
        let (node, label) = (Cell::from_option(container.node.as_ref()), Cell::from_option(container.label.as_ref()));
        let ([used, peak, cpu], market) =
            (build_usage_cells(container.measured.as_ref()), Cell::from_option(container.market.as_ref()));
        [
            Cell::new(&container.id),
            node,
            label,
            market,
            Cell::from_option(container.memory_mb.map(format_memory)),
            used,
            peak,
            Cell::from_option(container.vcores),
            cpu,
        ]
    });
    let (node, market) = (Column::text("NODE").truncatable(), Column::text("MARKET").optional(3));
    let [used, peak, cpu] = build_usage_columns(shows_usage);
    Table::new([Column::text("CONTAINER"), node, label, market, megabytes, used, peak, vcores.optional(1), cpu], rows)
        .print()
}
