//! Self-signed certificates, for an APIC user and for the simulator.

use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};

/// As long as acc-provision's: a cluster is locked out of the APIC when its certificate expires.
const DAYS: u32 = 3650;

/// With an address, it is a certificate for a server there and on `localhost`.
pub fn self_signed(key: &PKey<Private>, common_name: &str, address: Option<IpAddr>) -> Result<X509, ErrorStack> {
    let (mut name, mut certificate) = (X509Name::builder()?, X509::builder()?);
    name.append_entry_by_text("CN", common_name)?;
    let name = name.build();
    // Versions count from 0.
    certificate.set_version(2)?;
    certificate.set_serial_number(&*BigNum::from_slice(uuid::Uuid::new_v4().as_bytes())?.to_asn1_integer()?)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(DAYS)?)?;
    certificate.set_pubkey(key)?;
    if let Some(address) = address {
        let context = certificate.x509v3_context(None, None);
        let names = SubjectAlternativeName::new().dns("localhost").ip(&address.to_string()).build(&context)?;
        certificate.append_extension(names)?;
    }
    certificate.sign(key, MessageDigest::sha256())?;
    Ok(certificate.build())
}
