//! Decodes a response within a memory limit. Two bytes on the wire can become a struct of hundreds.
//!
//! The cost is counted while prost reads. A scan in advance would be unsound, because prost decodes a field that
//! overruns its parent in full before it reports the overrun.

use prost::{
    DecodeError, Message,
    bytes::Buf,
    encoding::{DecodeContext, decode_key},
};

use crate::util::fs::MIB;

/// 20,000 nodes, at 200 bytes each, cost at most a third of this.
const MAX_MEMORY_BYTES: usize = 512 * MIB;
/// At least the size of an entry in the response's top-level list.
const ENTRY_COST: usize = 512;
/// At least half the size of an entry in a nested list, which takes two reads: its key and its length.
const READ_COST: usize = 40;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResponseError {
    #[error("the RPC response has no valid length prefix")]
    InvalidLength,
    #[error("the RPC response is truncated: expected {expected} bytes, got {actual}")]
    Truncated { expected: usize, actual: usize },
    #[error("decoding the RPC response would exceed the memory limit of {} MiB", .max_bytes / MIB)]
    MemoryLimit { max_bytes: usize },
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}

pub fn decode_response<T: Message + Default>(response: &[u8]) -> Result<T, ResponseError> {
    decode_with_limit(response, MAX_MEMORY_BYTES)
}

fn decode_with_limit<T: Message + Default>(mut response: &[u8], max_bytes: usize) -> Result<T, ResponseError> {
    let length = prost::decode_length_delimiter(&mut response).map_err(|_| ResponseError::InvalidLength)?;
    let bytes = response.get(..length).ok_or(ResponseError::Truncated { expected: length, actual: response.len() })?;
    let mut buffer = MeteredBuffer { bytes, available_memory: max_bytes };
    let result = merge_fields(&mut buffer);
    if buffer.available_memory == 0 {
        return Err(ResponseError::MemoryLimit { max_bytes });
    }
    Ok(result?)
}

fn merge_fields<T: Message + Default>(buffer: &mut MeteredBuffer) -> Result<T, DecodeError> {
    let mut message = T::default();
    while buffer.has_remaining() {
        buffer.reserve_memory(ENTRY_COST);
        let (tag, wire_type) = decode_key(buffer)?;
        message.merge_field(tag, wire_type, buffer, DecodeContext::default())?;
    }
    Ok(message)
}

/// Counts the cost of each read. Once `available_memory` is 0 it yields zeros, which prost rejects as a field's key.
struct MeteredBuffer<'a> {
    bytes: &'a [u8],
    available_memory: usize,
}

impl MeteredBuffer<'_> {
    fn reserve_memory(&mut self, cost: usize) {
        self.available_memory = self.available_memory.saturating_sub(cost);
    }
}

impl Buf for MeteredBuffer<'_> {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        const ZEROS: &[u8] = &[0; 1024];
        if self.available_memory > 0 { self.bytes } else { &ZEROS[..ZEROS.len().min(self.bytes.len())] }
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.reserve_memory(READ_COST + count);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::messages::*, *};
    use crate::util::build_proptest_config;

    const EMPTY_NODE: &[u8] = b"\x0a\x00";
    const EMPTY_LABEL: &[u8] = b"\x52\x00";
    const LIMIT_ERROR: ResponseError = ResponseError::MemoryLimit { max_bytes: MIB };

    fn encode_delimited(key: &[u8], body: &[u8]) -> Vec<u8> {
        let mut bytes = key.to_vec();
        prost::encoding::encode_varint(body.len() as u64, &mut bytes);
        [&bytes, body].concat()
    }

    fn get_decode_error<T: Message + Default>(body: &[u8]) -> ResponseError {
        decode_with_limit::<T>(&encode_delimited(b"", body), MIB).err().unwrap()
    }

    #[test]
    fn the_costs_cover_the_largest_entries() {
        let sizes =
            [size_of::<NodeReportProto>(), size_of::<ApplicationReportProto>(), size_of::<ContainerReportProto>()];
        assert!(sizes.iter().all(|size| *size <= ENTRY_COST));
        assert!(size_of::<QueueInfoProto>() <= 2 * READ_COST);
    }

    #[test]
    fn the_default_limit_allows_100_000_nodes() {
        let response: NodesResponse = decode_response(&encode_delimited(b"", &EMPTY_NODE.repeat(100_000))).unwrap();
        assert_eq!(response.reports.len(), 100_000);
    }

    #[test]
    fn too_many_empty_entries_are_rejected_at_any_depth() {
        for body in [EMPTY_NODE.repeat(3_000), encode_delimited(b"\x0a", &EMPTY_LABEL.repeat(20_000))] {
            assert_eq!(get_decode_error::<NodesResponse>(&body), LIMIT_ERROR);
        }
    }

    #[test]
    fn entries_in_a_field_that_overruns_its_parent_are_counted() {
        // The root queue's length ends inside its child, just before a byte that is not a valid key.
        let mut body = encode_delimited(b"\x0a\x05\x32", &[&b"\x10\x00"[..], &b"\x32\x00".repeat(20_000)].concat());
        assert_eq!(body[2 + 5], 0);
        assert_eq!(get_decode_error::<QueueResponse>(&body), LIMIT_ERROR);
        body.truncate(100);
        assert_ne!(get_decode_error::<QueueResponse>(&body), LIMIT_ERROR);
    }

    proptest! {
        #![proptest_config(build_proptest_config(2048))]

        #[test]
        fn decoding_matches_prost_within_the_limit(
            body in prop::collection::vec(prop_oneof![Just(10u8), 0..4u8, any::<u8>()], 0..24),
            max_bytes in 0..4096usize,
        ) {
            let expected = ApplicationsResponse::decode(&body[..]).ok().map(|response| response.encode_to_vec());
            match decode_with_limit::<ApplicationsResponse>(&encode_delimited(b"", &body), max_bytes) {
                Ok(response) => {
                    prop_assert!(response.reports.len() * ENTRY_COST <= max_bytes);
                    prop_assert_eq!(Some(response.encode_to_vec()), expected);
                }
                Err(error) => {
                    let is_over_limit = error == ResponseError::MemoryLimit { max_bytes };
                    prop_assert!(expected.is_none() || is_over_limit);
                }
            }
        }
    }
}
