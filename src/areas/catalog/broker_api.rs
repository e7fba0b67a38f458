//! Reading a broker's own catalog, through `GET /v2/catalog` of the Open Service Broker API.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::Value;

use super::Offer;
use crate::sources::http::{HttpClient, TlsSettings, Trust, basic_auth, certificates};
use crate::text::Str;

const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_CATALOG: usize = 32 << 20;

/// The name that Service Catalog gives the object of a class or plan with this ID.
pub fn kubernetes_name(id: &str) -> Str {
    let (mut name, last) = (String::new(), id.chars().count().saturating_sub(1));
    for (index, c) in id.chars().enumerate() {
        let is_inner = index != 0 && index != last;
        match c {
            'a'..='y' | '0'..='9' => name.push(c),
            '.' if is_inner && !name.ends_with(['.', '-']) => name.push(c),
            '-' if is_inner && !name.ends_with('.') => name.push(c),
            _ => name += &format!("z{:x}z", u32::from(c)),
        }
    }
    if name.len() > 63 {
        format!("{}-{}", name[..30].trim_end_matches('.'), hex::encode(Md5::digest(id))).into()
    } else {
        name.into()
    }
}

pub fn parse_catalog(body: &[u8]) -> Result<Vec<Offer>, String> {
    #[derive(Deserialize)]
    struct Catalog {
        services: Vec<CatalogItem>,
    }
    #[derive(Deserialize)]
    struct CatalogItem {
        id: Str,
        name: Str,
        #[serde(default)]
        plans: Vec<CatalogItem>,
        /// The specification defaults this to true. Service Catalog takes it as false, and its filters are what count.
        free: Option<bool>,
    }
    // serde's own message could quote a value, and a catalog holds a dashboard secret.
    let catalog: Catalog = serde_json::from_slice(body)
        .map_err(|error| format!("not a catalog, at line {} column {}", error.line(), error.column()))?;
    let offer = |service: &CatalogItem, plan: &CatalogItem| Offer {
        class: service.name.clone(),
        class_id: service.id.clone(),
        class_object: kubernetes_name(&service.id),
        plan: plan.name.clone(),
        plan_id: plan.id.clone(),
        plan_object: kubernetes_name(&plan.id),
        free: plan.free.unwrap_or(false),
        removed: false,
    };
    Ok(catalog.services.iter().flat_map(|service| service.plans.iter().map(|plan| offer(service, plan))).collect())
}

/// `login` is the broker's scheme and its Secret.
pub async fn fetch_catalog(spec: &Value, login: Option<(&str, &Value)>) -> Result<Vec<Offer>, String> {
    let decoded = |value: &Value| BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default();
    let trust = match &spec["caBundle"] {
        _ if spec["insecureSkipTLSVerify"] == true => Trust::Anything,
        Value::Null => Trust::System,
        bundle => Trust::Issuers(certificates(&decoded(bundle)).map_err(|_| "spec.caBundle is not PEM")?),
    };
    let client = HttpClient::new(TlsSettings { trust, ..TlsSettings::default() }, None, DEADLINE)?;
    let url = format!("{}/v2/catalog", spec["url"].as_str().unwrap_or_default().trim_end_matches('/'));
    let request = http::Request::get(url).header("X-Broker-API-Version", "2.14");
    let field = |secret: &Value, key: &str| String::from_utf8_lossy(&decoded(&secret["data"][key])).into_owned();
    let login = login.map(|(scheme, secret)| match scheme {
        "basic" => basic_auth(&field(secret, "username"), &field(secret, "password")),
        _ => format!("Bearer {}", field(secret, "token")),
    });
    let request = login.into_iter().fold(request, |request, login| request.header("authorization", login));
    let reply = client.exchange(request, "", DEADLINE, LARGEST_CATALOG).await.map_err(|error| error.to_string())?;
    if !reply.status().is_success() {
        return Err(format!("the broker answered {}", reply.status()));
    }
    parse_catalog(reply.body())
}
