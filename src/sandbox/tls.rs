//! TLS for the servers that the sandbox starts.

use std::error::Error;
use std::net::IpAddr;
use std::pin::Pin;

use openssl::ec::{EcGroup, EcKey};
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::sources::http::self_signed;

#[derive(Clone)]
pub struct TlsServer {
    acceptor: SslAcceptor,
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl TlsServer {
    pub fn self_signed(address: IpAddr) -> Result<Self, Box<dyn Error>> {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
        Self::new(self_signed(&key, "tenure sandbox", Some(address))?, key)
    }

    pub fn new(certificate: X509, key: PKey<Private>) -> Result<Self, Box<dyn Error>> {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        // It stands in for old appliances too, with their small keys.
        acceptor.set_security_level(0);
        acceptor.set_certificate(&certificate)?;
        acceptor.set_private_key(&key)?;
        Ok(Self { acceptor: acceptor.build(), certificate, key })
    }

    pub fn certificate_pem(&self) -> String {
        String::from_utf8_lossy(&self.certificate.to_pem().unwrap_or_default()).into_owned()
    }

    pub async fn accept(&self, stream: TcpStream) -> Option<SslStream<TcpStream>> {
        let mut stream = SslStream::new(Ssl::new(self.acceptor.context()).ok()?, stream).ok()?;
        Pin::new(&mut stream).accept().await.ok()?;
        Some(stream)
    }
}
