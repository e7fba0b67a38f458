//! What a login gives.

use jiff::Timestamp;

use crate::sources::http::ClientCertificate;

#[derive(Default)]
pub struct Credential {
    pub authorization: Option<String>,
    pub certificate: Option<ClientCertificate>,
    pub expires_at: Option<Timestamp>,
}

pub fn bearer(token: &str) -> Option<String> {
    Some(token.trim()).filter(|token| !token.is_empty()).map(|token| format!("Bearer {token}"))
}
