//! `DescribeInstances`, batched and paged.

use std::collections::BTreeMap;

use aws_sdk_ec2::{
    Client,
    types::{self, Filter},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{config::load_sdk_config, error::run_with_timeout};
use crate::{
    aws::protocol::{
        BATCH_TIMEOUT, CallError, Ec2Instance, INSTANCE_TIMEOUT, InstanceFilter, MAX_BATCH_SIZE, NodeContext,
    },
    policy::{Fact, FactSource, Facts, ON_DEMAND},
};

const ID_FILTER: &str = "instance-id";
const ADDRESS_FILTER: &str = "private-ip-address";
const STATE_FILTER: &str = "instance-state-name";
/// Terminated instances stay listed for a while, and one may have had a requested address.
const ACTIVE_STATES: [&str; 2] = ["pending", "running"];
const MAX_CONCURRENT_CALLS: usize = 4;
const PAGE_SIZE: i32 = 1000;

pub async fn describe_instances(context: &NodeContext, filter: InstanceFilter) -> Result<Vec<Ec2Instance>, CallError> {
    let (filter_name, values, timeout) = match filter {
        InstanceFilter::Id(id) => (ID_FILTER, vec![id], INSTANCE_TIMEOUT),
        InstanceFilter::Addresses(addresses) => {
            (ADDRESS_FILTER, addresses.iter().map(ToString::to_string).collect(), BATCH_TIMEOUT)
        }
    };
    let client = &Client::new(&load_sdk_config(context).await?);
    let batches = values.chunks(MAX_BATCH_SIZE).map(|values| async move {
        let filter = Filter::builder().name(filter_name).set_values(Some(values.to_vec())).build();
        run_with_timeout(timeout, describe_batch(client, filter)).await
    });
    stream::iter(batches).buffer_unordered(MAX_CONCURRENT_CALLS).try_concat().await
}

async fn describe_batch(client: &Client, filter: Filter) -> Result<Vec<Ec2Instance>, CallError> {
    let state_filter =
        Filter::builder().name(STATE_FILTER).set_values(Some(ACTIVE_STATES.map(str::to_owned).into())).build();
    let request = client.describe_instances().filters(filter).filters(state_filter).max_results(PAGE_SIZE);
    let mut pages = request.into_paginator().send();
    let mut instances = Vec::new();
    while let Some(page) = pages.next().await {
        instances
            .extend(page?.reservations().iter().flat_map(types::Reservation::instances).filter_map(convert_instance));
    }
    Ok(instances)
}

fn convert_instance(instance: &types::Instance) -> Option<Ec2Instance> {
    let to_pair = |tag: &types::Tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned()));
    let tags: BTreeMap<String, String> = instance.tags().iter().filter_map(to_pair).collect();
    let get_emr_tag = |name: &str| tags.get(&format!("aws:elasticmapreduce:{name}")).map(String::as_str);
    let mut facts = Facts::default();
    for (fact, value) in [
        (Fact::Market, Some(instance.instance_lifecycle().map_or(ON_DEMAND, |lifecycle| lifecycle.as_str()))),
        (Fact::InstanceType, instance.instance_type().map(|instance_type| instance_type.as_str())),
        (Fact::Zone, instance.placement().and_then(|placement| placement.availability_zone())),
        (Fact::Role, get_emr_tag("instance-group-role")),
    ] {
        facts.record_value(fact, value.unwrap_or_default(), FactSource::Ec2);
    }
    let cluster_id = get_emr_tag("job-flow-id").map(str::to_owned);
    facts.record_tags(tags, FactSource::Ec2);
    Some(Ec2Instance {
        id: instance.instance_id()?.to_owned(),
        address: instance.private_ip_address().and_then(|address| address.parse().ok()),
        vpc_id: instance.vpc_id().map(str::to_owned),
        cluster_id,
        launch_time: instance.launch_time().and_then(|time| time.secs().try_into().ok()),
        facts,
    })
}
