//! The `oidc` auth-provider: an ID token in the kubeconfig, which its refresh token replaces once it has expired.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;

use super::RENEW_EARLY;
use super::credential::{Credential, bearer};
use crate::sources::cluster::kubeconfig::file::{AuthProvider, data_or_file};
use crate::sources::http::{HttpClient, TlsSettings, Trust, basic_auth, certificates};

const DEADLINE: Duration = Duration::from_secs(15);
const LARGEST_REPLY: usize = 1 << 20;

/// The provider's `config`. New tokens are kept here, as the kubeconfig is never written.
pub struct Oidc(Mutex<BTreeMap<String, String>>);

fn expiry_of(token: &str) -> Option<Timestamp> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}

impl Oidc {
    pub fn new(AuthProvider { name, config }: AuthProvider) -> Result<Self, String> {
        match name.as_str() {
            "oidc" => Ok(Self(config.into())),
            "gcp" => Err("kubectl has dropped the gcp auth-provider; use gke-gcloud-auth-plugin".into()),
            "azure" => Err("kubectl has dropped the azure auth-provider; use kubelogin".into()),
            _ => Err(format!("auth-provider {name} is unknown")),
        }
    }

    pub async fn credential(&self) -> Result<Credential, String> {
        let mut config = self.0.lock().await;
        if config.get("id-token").and_then(|it| expiry_of(it)).is_none_or(|at| at < Timestamp::now() + RENEW_EARLY) {
            let grant = refresh(&config).await?;
            grant["id_token"].as_str().ok_or("the issuer gave no id_token")?;
            for (field, granted) in [("id-token", "id_token"), ("refresh-token", "refresh_token")] {
                config.extend(grant[granted].as_str().map(|token| (field.into(), token.into())));
            }
        }
        let token = &config["id-token"];
        Ok(Credential { authorization: bearer(token), expires_at: expiry_of(token), certificate: None })
    }
}

async fn refresh(config: &BTreeMap<String, String>) -> Result<Value, String> {
    let field = |name: &str| config.get(name).map_or("", String::as_str);
    if field("refresh-token").is_empty() {
        return Err("its id-token has expired, and it has no refresh-token".into());
    }
    let place = "idp-certificate-authority";
    let authority = data_or_file(place, field(&format!("{place}-data")), Path::new(field(place)))?;
    let issuers = authority.map(|pem| certificates(&pem)).transpose().map_err(|cause| format!("{place} {cause}"))?;
    let tls = TlsSettings { trust: issuers.map_or(Trust::System, Trust::Issuers), ..TlsSettings::default() };
    let http = HttpClient::new(tls, None, DEADLINE)?;
    let ask = async |request, body: &str| {
        let reply = http.exchange(request, body, DEADLINE, LARGEST_REPLY).await.map_err(|error| error.to_string())?;
        let json = serde_json::from_slice::<Value>(reply.body()).ok().filter(|_| reply.status().is_success());
        json.ok_or_else(|| format!("the issuer answered {}", reply.status()))
    };
    let discovery = format!("{}/.well-known/openid-configuration", field("idp-issuer-url").trim_end_matches('/'));
    let issuer = ask(Request::get(discovery), "").await?;
    let endpoint = issuer["token_endpoint"].as_str().ok_or("the issuer names no token_endpoint")?;
    let request = || Request::post(endpoint).header("content-type", "application/x-www-form-urlencoded");
    let grant = [("grant_type", "refresh_token"), ("refresh_token", field("refresh-token"))];
    let client = [("client_id", field("client-id")), ("client_secret", field("client-secret"))];
    let form = |pairs: &[(&str, &str)]| {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.iter().filter(|it| !it.1.is_empty()))
            .finish()
    };
    // Issuers differ in where they want the client's login, so client-go tries both.
    let [id, secret] = client.map(|(_, value)| form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>());
    match ask(request().header("authorization", basic_auth(&id, &secret)), &form(&grant)).await {
        Err(_) => ask(request(), &form(&[grant, client].concat())).await,
        granted => granted,
    }
}
