//! Each fixture has one certificate and one key entry, protected by `PASSWORD`.
//!
//! They were created with Java 8's `keytool -genkeypair -keyalg EC` and `-importcert`. The PKCS12 files use one
//! iteration for each key, and `unsealed.p12` has no MAC, so that corruption reaches the inner parsers.

use std::assert_matches;

use proptest::prelude::*;

use super::*;
use crate::util::build_proptest_config;

const PASSWORD: &str = "changeit";
const JKS: &[u8] = include_bytes!("store.jks");
const PKCS12: &[u8] = include_bytes!("store.p12");
const STORES: [&[u8]; 3] = [JKS, PKCS12, include_bytes!("unsealed.p12")];
const MAX_I32: [u8; 4] = i32::MAX.to_be_bytes();

#[test]
fn valid_stores_parse() {
    assert_eq!(STORES.map(|store| parse_certificates(store, PASSWORD).unwrap().len()), [2, 2, 2]);
}

#[test]
fn an_oversized_integer_at_any_offset_of_a_jks_file_is_rejected() {
    let errors = (0..=JKS.len() - 4).map(|offset| {
        parse_certificates(&[&JKS[..offset], &MAX_I32, &JKS[offset + 4..]].concat(), PASSWORD).unwrap_err()
    });
    let length_error_count = errors.filter(|error| matches!(error, TruststoreError::LengthOutOfBounds)).count();
    assert!(length_error_count >= 9, "the entry count, and the eight lengths and counts in the entries");
}

#[test]
fn an_oversized_length_in_a_pkcs12_file_is_rejected() {
    let store = [&[0x30, 0x84], &MAX_I32[..], &PKCS12[4..]].concat();
    assert_matches!(parse_certificates(&store, PASSWORD), Err(TruststoreError::InvalidPkcs12(_)));
}

#[test]
fn an_oversized_iteration_count_in_a_pkcs12_file_is_rejected() {
    // The file ends with its MAC: a sequence whose last elements are the salt and the iteration count.
    let sha1_digest_header = [0x30, 0x21, 0x30, 0x09];
    let mac_offset = PKCS12.windows(6).rposition(|bytes| bytes[2..] == sha1_digest_header).unwrap();
    let digest_and_salt = PKCS12[mac_offset + 2..].strip_suffix(&[2, 1, 1]).unwrap();
    let mac_header = [0x30, digest_and_salt.len() as u8 + 6];
    let body = [&PKCS12[4..mac_offset], &mac_header, digest_and_salt, &[2, 4], &MAX_I32].concat();
    let store = [&[0x30, 0x82], &(body.len() as u16).to_be_bytes()[..], &body].concat();
    assert_matches!(parse_certificates(&store, PASSWORD), Err(TruststoreError::UnsupportedKdf));
}

proptest! {
    #![proptest_config(build_proptest_config(3000))]

    #[test]
    fn a_corrupt_store_never_yields_more_bytes_than_its_size(
        store in prop::sample::select(&STORES[..]),
        offset: prop::sample::Index,
        inserted in prop::collection::vec(prop_oneof![Just(0xff), Just(0x84), Just(0), any::<u8>()], 0..6),
        removed_length in prop::option::weighted(0.3, 0..2000usize),
        password in prop::sample::select(&[PASSWORD, PASSWORD, ""][..]),
    ) {
        let offset = offset.index(store.len());
        let suffix = store.get(offset + removed_length.unwrap_or(inserted.len())..).unwrap_or_default();
        let corrupt_store = [&store[..offset], &inserted, suffix].concat();
        match parse_certificates(&corrupt_store, password) {
            Ok(certificates) => {
                let total_length: usize = certificates.iter().map(|certificate| certificate.len()).sum();
                prop_assert!(total_length < corrupt_store.len());
            }
            Err(error) => {
                let message = error.to_string();
                let expected_causes = ["corrupt", "password", "no trusted"];
                prop_assert!(expected_causes.iter().any(|cause| message.contains(cause)), "{message}");
            }
        }
    }
}
