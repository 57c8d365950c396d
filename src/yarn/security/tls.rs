//! Verifies certificates against Hadoop's truststore, as a JVM would.
//!
//! rustls alone rejects two kinds of certificate that EMR clusters use: a self-signed one that is
//! marked as a CA, and one that has its name only in the CN.

use std::{
    collections::HashMap,
    net::IpAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use reqwest::Url;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, public_key::PublicKey, x509::X509Version};

use super::truststore::{self, TruststoreError};
use crate::{
    hadoop::{self, YarnConfiguration},
    util::net::{dns, http},
};

#[derive(Debug, thiserror::Error)]
pub enum TlsConfigError {
    #[error(transparent)]
    Configuration(#[from] hadoop::Error),
    #[error("cannot read {}: {cause}", .path.display())]
    Truststore { path: PathBuf, cause: TruststoreError },
}

pub fn build_client_config(verifier: Arc<CertificateVerifier>) -> ClientConfig {
    http::create_tls_builder().dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()
}

#[derive(Debug)]
pub struct CertificateVerifier {
    roots: RootCertStore,
    /// The certificates of Hadoop's truststore. Empty when the system's roots are used instead.
    truststore: Vec<CertificateDer<'static>>,
    /// Whether a trusted certificate is valid for any server name.
    allows_any_name: bool,
    /// The reverse DNS names of servers that are configured by IP address.
    server_names: Mutex<HashMap<IpAddr, ServerName<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl CertificateVerifier {
    pub fn new(site: Option<&YarnConfiguration>) -> Result<Self, TlsConfigError> {
        let store = site.map(YarnConfiguration::load_truststore_settings).transpose()?.flatten();
        let truststore = match &store {
            Some(store) => truststore::read_certificates(store)
                .map_err(|cause| TlsConfigError::Truststore { path: store.path.clone(), cause })?,
            None => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match store {
            Some(_) => truststore.clone(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let algorithms = crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        // Never with the system's roots, under which anybody can get a certificate for some name.
        let hostname_verifier = site.and_then(|site| site.properties.get("hadoop.ssl.hostname.verifier"));
        let allows_any_name =
            store.is_some() && hostname_verifier.is_some_and(|kind| kind.eq_ignore_ascii_case("ALLOW_ALL"));
        Ok(Self { roots, truststore, allows_any_name, server_names: Mutex::default(), algorithms })
    }

    /// EMR configures the ResourceManager by address, and certificates contain names.
    ///
    /// This applies only with the cluster's truststore. With public roots, a forged DNS response could select any
    /// name for which the attacker has a certificate.
    pub async fn resolve_server_name(&self, url: &Url) {
        let Some(address) = url.host_str().and_then(dns::parse_ip_literal) else { return };
        if self.truststore.is_empty() || self.allows_any_name || self.get_server_name(address).is_some() {
            return;
        }
        if let Some(name) = dns::resolve_host_name(address).await.and_then(|name| ServerName::try_from(name).ok()) {
            self.server_names.lock().expect("never poisoned").insert(address, name);
        }
    }

    fn get_server_name(&self, address: IpAddr) -> Option<ServerName<'static>> {
        self.server_names.lock().expect("never poisoned").get(&address).cloned()
    }
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
        reject_obsolete_certificate(&certificate)?;
        let parsed = ParsedCertificate::try_from(der)?;
        if !self.truststore.contains(der) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        } else if !certificate.validity().is_valid() {
            return Err(CertificateError::Expired.into());
        }
        let resolved_name = match server {
            ServerName::IpAddress(address) => self.get_server_name((*address).into()),
            _ => None,
        };
        let is_valid_for = |name: &ServerName| {
            verify_server_name(&parsed, name).is_ok()
                || (!self.truststore.is_empty() && matches_common_name(&certificate, name))
        };
        if !self.allows_any_name && !is_valid_for(server) && !resolved_name.as_ref().is_some_and(is_valid_for) {
            verify_server_name(&parsed, resolved_name.as_ref().unwrap_or(server))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// rustls cannot use these two kinds, and its errors for them are misleading.
fn reject_obsolete_certificate(certificate: &X509Certificate) -> Result<(), rustls::Error> {
    let defect = match certificate.public_key().parsed() {
        Ok(PublicKey::RSA(key)) if key.key_size() < 2048 => {
            "has an RSA key under 2048 bits: issue it with a longer one"
        }
        _ if certificate.version() == X509Version::V1 => "is X.509 version 1: issue it with a subjectAltName",
        _ => return Ok(()),
    };
    Err(rustls::Error::General(format!("the server's certificate {defect}")))
}

/// The CN counts only in a certificate that lists no DNS name (RFC 2818).
fn matches_common_name(certificate: &X509Certificate, server: &ServerName) -> bool {
    let (ServerName::DnsName(host), Ok(alternatives)) = (server, certificate.subject_alternative_name()) else {
        return false;
    };
    let is_dns = |name: &GeneralName| matches!(name, GeneralName::DNSName(_));
    let mut common_names = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
    !alternatives.is_some_and(|names| names.value.general_names.iter().any(is_dns))
        && common_names.any(|pattern| matches_wildcard(pattern, host.as_ref()))
}

/// A wildcard matches exactly the first DNS label.
fn matches_wildcard(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::matches_wildcard;

    #[test]
    fn a_wildcard_matches_exactly_one_dns_label() {
        assert!(matches_wildcard("*.ec2.internal", "ip-10-0-0-1.EC2.internal"));
        for host in ["ec2.internal", "a.b.ec2.internal", "a.ec2.internal.example", "internal"] {
            assert!(!matches_wildcard("*.ec2.internal", host), "{host}");
        }
    }
}
