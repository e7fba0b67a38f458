//! A context's server and credentials, chosen among its fields as client-go chooses.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use url::Url;

use super::credential::{Credential, bearer};
use super::oidc::Oidc;
use super::plugin::{LendTerminal, Plugin};
use crate::sources::cluster::kubeconfig::file::{ClusterEntry, UserEntry, data_or_file};
use crate::sources::http::{ClientCertificate, HttpClient, TlsSettings, Trust, basic_auth, certificates};
use crate::sources::{ApiError, read_typed};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// The kubelet replaces a pod's token long before it expires, and client-go reads it again this often.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_mins(1);

pub struct Connection {
    /// With the path that the API lies under, and without a last slash.
    pub server: String,
    proxy: Option<String>,
    tls: TlsSettings,
    source: CredentialSource,
}

enum CredentialSource {
    /// The `Authorization` header, if there is one.
    Fixed(Option<String>),
    /// With the token to use if the file cannot be read.
    TokenFile(PathBuf, String),
    Oidc(Oidc),
    Plugin(Plugin),
}

fn server_url(typed: &str) -> Result<String, &'static str> {
    let typed = typed.trim();
    let url = Url::parse(&if typed.contains("://") { typed.into() } else { format!("http://{typed}") });
    let url = url.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'));
    url.filter(|url| url.parse::<http::Uri>().is_ok())
        .ok_or("its cluster's server is not a URL such as https://HOST:6443")
}

impl Connection {
    pub fn new(cluster: ClusterEntry, user: UserEntry, lend_terminal: Option<LendTerminal>) -> Result<Self, String> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let (server, proxy) = (server_url(&cluster.server)?, given(&cluster.proxy_url));
        // Credentials never travel in the clear.
        if server.starts_with("http:") {
            return Ok(Self { server, proxy, tls: TlsSettings::default(), source: CredentialSource::Fixed(None) });
        }
        let authority =
            data_or_file("certificate-authority", &cluster.certificate_authority_data, &cluster.certificate_authority)?;
        let trust = match (&authority, cluster.insecure_skip_tls_verify) {
            (Some(_), true) => {
                return Err("insecure-skip-tls-verify cannot be used with a certificate-authority".into());
            }
            (Some(pem), false) => {
                Trust::Issuers(certificates(pem).map_err(|cause| format!("certificate-authority {cause}"))?)
            }
            (None, true) => Trust::Anything,
            (None, false) => Trust::System,
        };
        let client =
            data_or_file("client-certificate", &user.client_certificate_data, &user.client_certificate)?.map(|pem| {
                let key = data_or_file("client-key", &user.client_key_data, &user.client_key)?;
                ClientCertificate::new(&pem, &key.ok_or("its user has a client-certificate, and no client-key")?)
            });
        let tls = TlsSettings { trust, client: client.transpose()?, server_name: given(&cluster.tls_server_name) };
        let (has_file, has_password) = (!user.token_file.as_os_str().is_empty(), !user.username.is_empty());
        let source = match (user.auth_provider, user.exec) {
            _ if has_password && (has_file || !user.token.is_empty()) => {
                return Err("its user has both a token and a username, and only one can be used".into());
            }
            _ if has_file => CredentialSource::TokenFile(user.token_file, user.token),
            _ if has_password => CredentialSource::Fixed(Some(basic_auth(&user.username, &user.password))),
            _ if !user.token.is_empty() => CredentialSource::Fixed(bearer(&user.token)),
            (Some(provider), _) => CredentialSource::Oidc(Oidc::new(provider)?),
            (None, Some(exec)) if tls.client.is_none() => {
                CredentialSource::Plugin(Plugin::new(exec, &cluster, authority.as_deref(), lend_terminal))
            }
            (None, _) => CredentialSource::Fixed(None),
        };
        Ok(Self { server, proxy, tls, source })
    }

    /// Whether each new attempt to log in may open a prompt or a browser tab.
    pub fn has_plugin(&self) -> bool {
        matches!(self.source, CredentialSource::Plugin(_))
    }

    pub fn has_token_file(&self) -> bool {
        matches!(self.source, CredentialSource::TokenFile(..))
    }

    async fn credential(&self, has_terminal: bool) -> Result<Credential, String> {
        match &self.source {
            CredentialSource::Fixed(header) => {
                Ok(Credential { authorization: header.clone(), ..Credential::default() })
            }
            CredentialSource::TokenFile(path, spare) => {
                let read = read_typed(path).map(|token| bearer(&token));
                let token = read.as_ref().ok().cloned().flatten().or(bearer(spare));
                let cause = || read.map_or_else(|error| error.to_string(), |_| format!("{} is empty", path.display()));
                let authorization = Some(token.ok_or_else(|| format!("tokenFile {}", cause()))?);
                Ok(Credential {
                    authorization,
                    expires_at: Some(Timestamp::now() + TOKEN_FILE_LIFE),
                    certificate: None,
                })
            }
            CredentialSource::Oidc(oidc) => {
                oidc.credential().await.map_err(|cause| format!("oidc auth-provider: {cause}"))
            }
            CredentialSource::Plugin(plugin) => plugin.credential(has_terminal).await,
        }
    }

    /// A client with fresh credentials, and when those expire.
    pub async fn log_in(&self, has_terminal: bool) -> Result<(kube::Client, Option<Timestamp>), ApiError> {
        let Credential { authorization, certificate, expires_at } =
            self.credential(has_terminal).await.map_err(ApiError::LoginNeeded)?;
        let authorization = authorization.map(HeaderValue::try_from).transpose();
        let authorization =
            authorization.map_err(|_| ApiError::LoginNeeded("the token has a line break in it".into()))?;
        let tls = TlsSettings { client: certificate.or(self.tls.client.clone()), ..self.tls.clone() };
        let http = HttpClient::new(tls, self.proxy.as_deref(), CONNECT_DEADLINE).map_err(ApiError::Unreachable)?;
        let server = self.server.clone();
        let service = tower::service_fn(move |mut request: http::Request<Body>| {
            request.headers_mut().extend(authorization.clone().map(|it| (http::header::AUTHORIZATION, it)));
            let (http, url) = (http.clone(), format!("{server}{}", request.uri()).parse());
            async move {
                *request.uri_mut() = url?;
                Ok::<_, tower::BoxError>(http.send(request).await?)
            }
        });
        Ok((kube::Client::new(service, "default"), expires_at))
    }
}
