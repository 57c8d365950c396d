//! Reads the certificates of a Java truststore.

use std::{fs::File, io};

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy, Pkcs12Limits, error::Error as Pkcs12Error};
use rustls::pki_types::CertificateDer;

use crate::{
    hadoop::TruststoreSettings,
    util::fs::{MIB, read_bytes},
};

const MAX_FILE_BYTES: usize = 16 * MIB;
const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JKS_KEY_ENTRY_TAG: usize = 1;
const JKS_DIGEST_LENGTH: usize = 20;
/// For all key derivations of one PKCS12 file. Java's defaults are 10,000 to 100,000 for each part.
const MAX_KDF_ITERATIONS: u64 = 3_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TruststoreError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the truststore has no trusted certificate")]
    NoCertificate,
    #[error("{0}; is ssl.client.truststore.password right?")]
    Decryption(String),
    #[error("the truststore is corrupt: a length field exceeds the file size")]
    LengthOutOfBounds,
    #[error("the truststore is corrupt: {0}")]
    InvalidJks(jks::KeyStoreError),
    #[error("the truststore is corrupt, or is neither JKS nor PKCS12: {0}")]
    InvalidPkcs12(String),
    #[error(
        "the truststore is corrupt, or its password needs scrypt or more iterations than the limit of 1 million for a \
         key and 3 million in total"
    )]
    UnsupportedKdf,
}

pub fn read_certificates(truststore: &TruststoreSettings) -> Result<Vec<CertificateDer<'static>>, TruststoreError> {
    let bytes = read_bytes(File::open(&truststore.path)?, MAX_FILE_BYTES)?;
    parse_certificates(&bytes, &truststore.password)
}

/// Detects the format from the content, because newer JDKs write PKCS12 into files named `.jks`.
fn parse_certificates(bytes: &[u8], password: &str) -> Result<Vec<CertificateDer<'static>>, TruststoreError> {
    let certificates =
        if bytes.starts_with(&JKS_MAGIC) { parse_jks(bytes, password) } else { parse_pkcs12(bytes, password) }?;
    if certificates.is_empty() {
        return Err(TruststoreError::NoCertificate);
    }
    Ok(certificates.into_iter().map(CertificateDer::from).collect())
}

fn parse_jks(bytes: &[u8], password: &str) -> Result<Vec<Vec<u8>>, TruststoreError> {
    JksCursor(bytes).validate_lengths().ok_or(TruststoreError::LengthOutOfBounds)?;
    let mut store = jks::KeyStore::new();
    match store.load(bytes, password.as_bytes()) {
        Ok(()) => {}
        // The certificates are not encrypted, and without a password Java skips the digest too.
        Err(jks::KeyStoreError::InvalidDigest) if password.is_empty() => {}
        Err(error @ jks::KeyStoreError::InvalidDigest) => return Err(TruststoreError::Decryption(error.to_string())),
        Err(error) => return Err(TruststoreError::InvalidJks(error)),
    }
    let get_certificate = |alias: &String| match store.get_trusted_certificate_entry(alias) {
        Ok(entry) => Some(entry.certificate),
        Err(_) => store.get_private_key_entry_certificate_chain(alias).ok()?.into_iter().next(),
    };
    Ok(store.aliases().iter().filter_map(get_certificate).map(|certificate| certificate.content).collect())
}

/// The unread bytes of a JKS file.
///
/// `jks` 0.3 passes each 32-bit length and count to `vec!` or `Vec::with_capacity` unchecked. One corrupt count can
/// request some 200 GB, and a failed allocation aborts the process. So all of them are validated first.
struct JksCursor<'a>(&'a [u8]);

impl JksCursor<'_> {
    fn validate_lengths(&mut self) -> Option<()> {
        self.skip_bytes(JKS_MAGIC.len())?;
        let has_certificate_types = self.read_integer(4)? != 1;
        for _ in 0..self.read_integer(4)? {
            let entry_tag = self.read_integer(4)?;
            // The alias and the timestamp.
            self.skip_length_prefixed(2)?;
            self.skip_bytes(8)?;
            let certificate_count = if entry_tag == JKS_KEY_ENTRY_TAG {
                self.skip_length_prefixed(4)?;
                self.read_integer(4)?
            } else {
                1
            };
            for _ in 0..certificate_count {
                if has_certificate_types {
                    self.skip_length_prefixed(2)?;
                }
                self.skip_length_prefixed(4)?;
            }
        }
        self.skip_bytes(JKS_DIGEST_LENGTH)
    }

    /// Reads a big-endian integer of `width` bytes.
    fn read_integer(&mut self, width: usize) -> Option<usize> {
        Some(self.0.split_off(..width)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn skip_bytes(&mut self, length: usize) -> Option<()> {
        self.0.split_off(..length).map(drop)
    }

    fn skip_length_prefixed(&mut self, prefix_width: usize) -> Option<()> {
        self.read_integer(prefix_width).and_then(|length| self.skip_bytes(length))
    }
}

fn parse_pkcs12(bytes: &[u8], password: &str) -> Result<Vec<Vec<u8>>, TruststoreError> {
    // scrypt could allocate 1 GiB, and Java cannot read it either.
    let limits = Pkcs12Limits::default().max_kdf_cost(MAX_KDF_ITERATIONS).allow_scrypt(false);
    let store = p12_keystore::KeyStore::from_pkcs12_with_limits(bytes, password, Pkcs12ImportPolicy::Strict, &limits);
    let store = store.map_err(|error| match error {
        Pkcs12Error::DerError(cause) => TruststoreError::InvalidPkcs12(cause.to_string()),
        Pkcs12Error::InvalidParameters => TruststoreError::UnsupportedKdf,
        other => TruststoreError::Decryption(other.to_string()),
    })?;
    let certificates = store.entries().filter_map(|(_, entry)| match entry {
        KeyStoreEntry::Certificate(certificate) => Some(certificate),
        KeyStoreEntry::PrivateKeyChain(chain) => chain.certs().first(),
        KeyStoreEntry::Secret(_) => None,
    });
    Ok(certificates.map(|certificate| certificate.as_der().to_vec()).collect())
}

#[cfg(test)]
mod tests;
