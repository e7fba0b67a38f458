//! One kubeconfig file. As in client-go, an empty field is an absent one, and an entry may be incomplete until it is used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::sources::input::parse_yaml_with;
use crate::sources::{BadInput, from_value, read_typed};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    pub current_context: Value,
    pub clusters: Vec<Value>,
    pub users: Vec<Value>,
    pub contexts: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Value,
    pub user: Value,
    pub namespace: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClusterEntry {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: PathBuf,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub extensions: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct UserEntry {
    pub client_certificate: PathBuf,
    pub client_certificate_data: String,
    pub client_key: PathBuf,
    pub client_key_data: String,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: PathBuf,
    pub username: String,
    pub password: String,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
    pub r#as: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: String,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// serde's own message would quote the value, which may be a token.
pub fn decode<T: DeserializeOwned + Default>(value: &Value) -> Result<T, String> {
    let wrong = |field: Option<String>| format!("{} has the wrong type", field.as_deref().unwrap_or("it"));
    if value.is_null() { Ok(T::default()) } else { from_value(value).map_err(|error| wrong(error.field)) }
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Vec<Self>, BadInput> {
        let bad = |cause: String| BadInput::new(path.display(), cause);
        let documents = parse_yaml_with::<Value>(&read_typed(path)?, DuplicateKeyPolicy::LastWins);
        let not_one = |cause| bad(format!("not a kubeconfig: {cause}"));
        documents.map_err(|error| bad(error.to_string()))?.iter().map(|it| decode(it).map_err(not_one)).collect()
    }
}

/// What a field holds in base64, or else what the file holds that its twin names.
pub fn data_or_file(field: &str, data: &str, file: &Path) -> Result<Option<Vec<u8>>, String> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let data: String = data.split_whitespace().collect();
    match () {
        () if !data.is_empty() => {
            let decoded = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT).decode(data);
            decoded.map(Some).map_err(|_| format!("{field}-data is not base64"))
        }
        () if file.as_os_str().is_empty() => Ok(None),
        () => read_typed(file).map(|text| Some(text.into())).map_err(|error| format!("{field} {error}")),
    }
}

/// A file's paths are relative to its folder.
pub fn resolve<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a mut PathBuf>) {
    for path in paths.into_iter().filter(|path| !path.as_os_str().is_empty()) {
        *path = folder.join(&path);
    }
}
