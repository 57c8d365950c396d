//! `partition`: prints the gate's output in the format that the NodeManager reads.

use anyhow::{Result, bail};

use super::render::output;
use crate::{config::Locations, gate, policy::ProviderOutput};

pub async fn run(locations: &Locations) -> Result<bool> {
    match gate::get_provider_output(locations).await {
        // Empty output clears the label, while `NODE_PARTITION:` with no name would keep a stale one.
        ProviderOutput::Report(label) if label.is_default_partition() => {}
        ProviderOutput::Report(label) => output::print_text(&format!("NODE_PARTITION:{label}\n"))?,
        ProviderOutput::Keep => {
            bail!(
                "this node's label is undecided or unconfirmed, so the NodeManager keeps its current label; see `emr-labeler status`"
            )
        }
    }
    Ok(true)
}
