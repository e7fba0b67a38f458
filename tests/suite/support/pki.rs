//! Keys and certificates, odd and broken ones among them.

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::Rsa;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

pub fn ec(curve: Nid) -> PKey<Private> {
    PKey::from_ec_key(EcKey::generate(&EcGroup::from_curve_name(curve).unwrap()).unwrap()).unwrap()
}

pub fn rsa(bits: u32) -> PKey<Private> {
    PKey::from_rsa(Rsa::generate(bits).unwrap()).unwrap()
}

pub fn text(pem: Result<Vec<u8>, openssl::error::ErrorStack>) -> String {
    String::from_utf8(pem.unwrap()).unwrap()
}

#[derive(Clone)]
pub struct Issued {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Issued {
    pub fn pem(&self) -> String {
        text(self.certificate.to_pem())
    }

    pub fn key_pem(&self) -> String {
        text(self.key.private_key_to_pem_pkcs8())
    }
}

/// Its subject is in the group `system:masters`.
pub struct Request<'a> {
    pub name: &'a str,
    pub key: PKey<Private>,
    /// Without one, it is self-signed.
    pub issuer: Option<&'a Issued>,
    pub hosts: Vec<&'a str>,
    pub is_authority: bool,
    pub is_v1: bool,
    pub is_expired: bool,
    pub digest: MessageDigest,
}

pub fn request<'a>(name: &'a str, issuer: Option<&'a Issued>) -> Request<'a> {
    let (key, digest) = (ec(Nid::X9_62_PRIME256V1), MessageDigest::sha256());
    Request { name, key, issuer, hosts: Vec::new(), is_authority: false, is_v1: false, is_expired: false, digest }
}

pub fn authority(name: &str, issuer: Option<&Issued>) -> Issued {
    Request { is_authority: true, ..request(name, issuer) }.issue()
}

pub fn for_host<'a>(host: &'a str, issuer: Option<&'a Issued>) -> Request<'a> {
    Request { hosts: vec![host], ..request(host, issuer) }
}

impl Request<'_> {
    pub fn issue(self) -> Issued {
        let (mut name, mut made) = (X509Name::builder().unwrap(), X509::builder().unwrap());
        name.append_entry_by_text("O", "system:masters").unwrap();
        name.append_entry_by_text("CN", self.name).unwrap();
        let (name, signer) = (name.build(), self.issuer.map_or(&self.key, |it| &it.key));
        let now = jiff::Timestamp::now().as_second();
        made.set_version(if self.is_v1 { 0 } else { 2 }).unwrap();
        made.set_serial_number(&BigNum::from_u32(7).unwrap().to_asn1_integer().unwrap()).unwrap();
        made.set_subject_name(&name).unwrap();
        made.set_issuer_name(self.issuer.map_or(&name, |it| it.certificate.subject_name())).unwrap();
        made.set_not_before(&Asn1Time::from_unix(now - 7200).unwrap()).unwrap();
        made.set_not_after(&Asn1Time::from_unix(now + if self.is_expired { -3600 } else { 86400 }).unwrap()).unwrap();
        made.set_pubkey(&self.key).unwrap();
        if self.is_authority {
            made.append_extension(BasicConstraints::new().ca().build().unwrap()).unwrap();
        }
        if !self.hosts.is_empty() {
            let mut names = SubjectAlternativeName::new();
            for host in self.hosts {
                if host.parse::<std::net::IpAddr>().is_ok() {
                    names.ip(host)
                } else {
                    names.dns(host)
                };
            }
            made.append_extension(names.build(&made.x509v3_context(None, None)).unwrap()).unwrap();
        }
        made.sign(signer, if signer.id() == Id::ED25519 { MessageDigest::null() } else { self.digest }).unwrap();
        Issued { certificate: made.build(), key: self.key }
    }
}
