//! `GetObject`, on condition that the object has changed, and `PutObject`.

use aws_sdk_s3::{Client, config::Region, error::SdkError};

use super::{config::load_sdk_config, error::run_with_timeout};
use crate::{
    aws::{
        S3Uri,
        protocol::{CallError, NodeContext, S3_TIMEOUT, S3Object},
    },
    util::fs::decode_text,
};

const NOT_MODIFIED: u16 = 304;

/// `None` if the object's ETag is still `known_etag`.
pub async fn get_object(
    context: &NodeContext,
    uri: &S3Uri,
    known_etag: Option<String>,
    max_bytes: usize,
) -> Result<Option<S3Object>, CallError> {
    run_with_timeout(S3_TIMEOUT, async {
        let get = async |client: &Client| {
            let request = client.get_object().bucket(&uri.bucket).key(&uri.key);
            request.set_if_none_match(known_etag.clone()).send().await
        };
        let result = send_to_bucket_region(&Client::new(&load_sdk_config(context).await?), get).await;
        let output = match result {
            Err(error) if error.raw_response().is_some_and(|response| response.status().as_u16() == NOT_MODIFIED) => {
                return Ok(None);
            }
            result => result?,
        };
        if output.content_length.is_some_and(|length| length > max_bytes as i64) {
            return Err(CallError::ObjectTooLarge(max_bytes));
        }
        let bytes = output.body.collect().await.map_err(|error| CallError::from_transport(&error))?.into_bytes();
        // A proxy may omit Content-Length.
        if bytes.len() > max_bytes {
            return Err(CallError::ObjectTooLarge(max_bytes));
        }
        Ok(Some(S3Object { etag: output.e_tag, text: decode_text(&bytes) }))
    })
    .await
}

pub async fn put_object(context: &NodeContext, uri: &S3Uri, text: String) -> Result<(), CallError> {
    run_with_timeout(S3_TIMEOUT, async {
        let put = async |client: &Client| {
            let request = client.put_object().bucket(&uri.bucket).key(&uri.key);
            request.body(text.clone().into_bytes().into()).send().await
        };
        send_to_bucket_region(&Client::new(&load_sdk_config(context).await?), put).await?;
        Ok(())
    })
    .await
}

/// Unlike the AWS CLI, the SDK does not follow a bucket to another region.
#[allow(clippy::result_large_err, reason = "the error type is the SDK's")]
async fn send_to_bucket_region<T, E>(
    client: &Client,
    send: impl AsyncFn(&Client) -> Result<T, SdkError<E>>,
) -> Result<T, SdkError<E>> {
    let result = send(client).await;
    let response = result.as_ref().err().and_then(SdkError::raw_response);
    let region = response.and_then(|response| response.headers().get("x-amz-bucket-region"));
    match region.map(|name| Region::new(name.to_owned())).filter(|region| Some(region) != client.config().region()) {
        Some(region) => send(&Client::from_conf(client.config().to_builder().region(region).build())).await,
        None => result,
    }
}
