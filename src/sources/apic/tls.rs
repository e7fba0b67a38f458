//! Which controller certificates are trusted. Verification cannot be turned off.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::sources::{BadInput, read_typed, tls_provider};

#[derive(Debug)]
pub struct Trust {
    roots: RootCertStore,
    pins: Vec<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The SHA-256 of a certificate, as OpenSSL and browsers print it.
pub fn fingerprint(certificate: &[u8]) -> String {
    spelled(&Sha256::digest(certificate))
}

fn spelled(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02X}")).join(":")
}

impl Trust {
    /// With neither a file nor a pin, the system's authorities are trusted.
    pub fn new(ca_file: Option<&Path>, fingerprints: &[String]) -> Result<Self, BadInput> {
        let mut pins = Vec::new();
        for typed in fingerprints {
            let digits = typed.to_lowercase().replace("sha256:", "").replace([':', ' '], "");
            let bytes = hex::decode(digits).ok().filter(|bytes| bytes.len() == 32);
            let bytes = bytes.ok_or_else(|| BadInput::new(typed, "a SHA-256 fingerprint is 64 hex digits"))?;
            pins.push(spelled(&bytes));
        }
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            let certificates: Result<Vec<_>, _> =
                CertificateDer::pem_slice_iter(read_typed(path)?.as_bytes()).collect();
            let certificates = certificates.ok().filter(|all| !all.is_empty());
            let certificates = certificates.ok_or_else(|| BadInput::new(path.display(), "holds no PEM certificate"))?;
            // A factory certificate is its own authority and may name no host, so being in the file is enough.
            pins.extend(certificates.iter().map(|certificate| fingerprint(certificate)));
            roots.add_parsable_certificates(certificates);
        } else if pins.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Ok(Self { roots, pins, algorithms: tls_provider().signature_verification_algorithms })
    }

    pub(super) fn into_config(self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(tls_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(self)).with_no_client_auth())
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let seen = fingerprint(certificate);
        let by_authority = || {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
            verify_server_name(&parsed, name)
        };
        if !self.pins.contains(&seen) {
            by_authority().map_err(|cause| {
                Error::General(format!(
                    "its certificate is not trusted ({cause}). Its SHA-256 fingerprint is {seen}; if that is your \
                     controller's, give it as --apic-fingerprint, or give its authority as --apic-ca"
                ))
            })?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
