//! `PutMetricData`.

use aws_sdk_cloudwatch::{Client, types};

use super::{config::load_sdk_config, error::run_with_timeout};
use crate::aws::protocol::{
    CLOUDWATCH_NAMESPACE, CLOUDWATCH_TIMEOUT, CLUSTER_DIMENSION, CallError, MetricDatum, NodeContext,
};

pub async fn put_metric_data(
    context: &NodeContext,
    cluster_id: String,
    data: Vec<MetricDatum>,
) -> Result<(), CallError> {
    let dimension = types::Dimension::builder().name(CLUSTER_DIMENSION).value(cluster_id).build();
    let convert_datum = |MetricDatum { name, unit, value }| {
        let builder = types::MetricDatum::builder().metric_name(name).unit(unit.as_str().into()).value(value);
        builder.dimensions(dimension.clone()).build()
    };
    let data = data.into_iter().map(convert_datum).collect();
    run_with_timeout(CLOUDWATCH_TIMEOUT, async {
        let client = Client::new(&load_sdk_config(context).await?);
        client.put_metric_data().namespace(CLOUDWATCH_NAMESPACE).set_metric_data(Some(data)).send().await?;
        Ok(())
    })
    .await
}
