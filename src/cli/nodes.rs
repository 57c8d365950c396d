//! `nodes`: lists each node's label, and whether it matches the rules.

use anyhow::Result;

use super::render::{
    json::print_json,
    output::{self, ERROR_STYLE, SUCCESS_STYLE, WARNING_STYLE},
    table::{Cell, Column, Table},
    totals,
    units::build_allocation_cells,
};
use crate::{
    cluster::{self, ClusterSnapshot, Hazard, NodeReport, NodeRow, NodeVerdict},
    config::{DEFAULT_STATUS_PORT, Locations},
    hadoop::YarnConfiguration,
    state,
    util::text,
    yarn::NodeState,
};

#[derive(clap::Args)]
pub struct NodesArgs {
    /// Do not ask the EC2 API about nodes that no agent describes
    #[arg(long = "no-ec2")]
    no_ec2: bool,
    /// Print JSON
    #[arg(long = "json")]
    json: bool,
}

#[derive(serde::Serialize)]
struct NodesOutput<'a> {
    #[serde(flatten)]
    report: &'a NodeReport,
    #[serde(rename = "hazards")]
    hazards: &'a [Hazard],
}

const COLUMNS: [Column; 15] = [
    Column::text("NODE").truncatable(),
    Column::text("STATE"),
    Column::text("LABEL"),
    Column::number("MEMORY").optional(2),
    Column::number("USED").optional(3),
    Column::number("VCORES").optional(5),
    Column::number("CPU").optional(6),
    Column::number("GPUS").optional(9),
    Column::number("DRIVERS").optional(4),
    Column::text("INSTANCE").optional(10),
    Column::text("TYPE").optional(7),
    Column::text("MARKET").optional(1),
    Column::text("AGENT").optional(8),
    Column::text("EXPECTED"),
    Column::text("VERDICT"),
];

pub async fn run(args: &NodesArgs, locations: &Locations) -> Result<bool> {
    let config = state::load_command_config(locations).await?;
    let yarn_config = YarnConfiguration::load(&locations.hadoop_conf_dir);
    let client = cluster::resolve_cluster(locations, yarn_config.as_ref())?.connect().await?;
    let (report, hazards) = match config {
        Some(config) if state::is_dry_run_config(locations, &config) => {
            let (mut report, hazards) =
                cluster::dry_run_policy(&client, locations, yarn_config.as_ref().ok(), &config, !args.no_ec2).await?;
            let path = config.path.unwrap_or_default();
            report.notes.push(format!("under {}, {}", path.display(), report.describe_relabeling()));
            (report, hazards)
        }
        config => {
            let status_port = config.as_ref().map_or(DEFAULT_STATUS_PORT, |config| config.status_port);
            let snapshot = ClusterSnapshot::read(&client, NodeReport::get_snapshot_options(status_port)).await?;
            let policy = config.as_ref().map(|config| &config.policy);
            (NodeReport::build(&snapshot, locations, policy, !args.no_ec2).await, Vec::new())
        }
    };
    if args.json {
        print_json(&NodesOutput { report: &report, hazards: &hazards })?
    } else {
        print_tables(&report)?
    }
    report.notes.iter().for_each(|note| output::print_diagnostic(note));
    hazards.iter().for_each(|Hazard { message, fix }| output::print_diagnostic(&format!("error: {message}; {fix}")));
    let is_acceptable =
        |node: &NodeRow| matches!(node.verdict, NodeVerdict::Ok | NodeVerdict::Leased | NodeVerdict::Unknown);
    Ok(hazards.is_empty() && report.nodes.iter().all(is_acceptable))
}

fn print_tables(report: &NodeReport) -> std::io::Result<()> {
    Table::new(COLUMNS, report.nodes.iter().map(build_row)).print()?;
    let format_health_report = |node: &NodeRow| {
        Some(format!(
            "{} is {}: {}\n",
            node.id,
            text::escape_unprintable(node.state.as_str()),
            text::format_excerpt(node.health_report.as_ref()?)
        ))
    };
    let health_reports: String =
        report.nodes.iter().filter(|node| node.state != NodeState::Running).filter_map(format_health_report).collect();
    if !health_reports.is_empty() {
        output::print_text(&format!("\n{health_reports}"))?;
    }
    totals::print_totals("LABEL", &report.labels)?;
    totals::print_totals("MARKET", &report.markets)
}

fn build_row(node: &NodeRow) -> [Cell; 15] {
    let [memory, vcores, gpus] = build_allocation_cells(node.used, node.total);
    let [used, cpu] = totals::build_usage_cells(node.measured);
    let verdict = match node.verdict {
        NodeVerdict::Ok => Cell::styled("ok", SUCCESS_STYLE),
        NodeVerdict::Wrong => Cell::styled("wrong", ERROR_STYLE),
        NodeVerdict::Pending => Cell::styled("pending", WARNING_STYLE),
        NodeVerdict::Leased => Cell::styled("lent", SUCCESS_STYLE),
        NodeVerdict::NoAgent => Cell::styled("no-agent", ERROR_STYLE),
        NodeVerdict::Unreachable => Cell::styled("unreachable", ERROR_STYLE),
        NodeVerdict::Unknown => Cell::new("unknown"),
    };
    let agent = node
        .agent
        .as_ref()
        .map(|agent| [&agent.version, &agent.config_digest].map(|field| field.as_deref().unwrap_or("-")).join("/"));
    [
        Cell::new(&node.id),
        if node.state == NodeState::Running {
            Cell::new(&node.state)
        } else {
            Cell::styled(&node.state, WARNING_STYLE)
        },
        Cell::new(&node.label),
        memory,
        used,
        vcores,
        cpu,
        gpus,
        Cell::from_option(node.application_master_count),
        Cell::from_option(node.instance_id.as_ref()),
        Cell::from_option(node.instance_type.as_ref()),
        Cell::from_option(node.market.as_ref()),
        Cell::from_option(agent),
        Cell::from_option(node.expected_label.as_ref()),
        verdict,
    ]
}
