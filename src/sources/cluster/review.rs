//! Asking the server who the caller is, and what they may do.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::found;
use super::{ActingAs, ApiError, Call, Cluster, VERSION_PATH};
use crate::sources::{from_value, path_segment, qualified};
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub username: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Identity {
    pub fn user(name: &str, groups: &[&str]) -> Self {
        Self { username: name.into(), groups: groups.iter().map(|&group| group.into()).collect(), ..Self::default() }
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), "system:authenticated"];
        Self::user(&format!("system:serviceaccount:{namespace}:{name}"), &groups)
    }

    /// The headers that impersonate this identity.
    pub(super) fn headers(&self) -> Vec<(String, &str)> {
        let mut headers = vec![("impersonate-user".to_owned(), self.username.as_str())];
        headers.extend((!self.uid.is_empty()).then(|| ("impersonate-uid".to_owned(), self.uid.as_str())));
        headers.extend(self.groups.iter().map(|group| ("impersonate-group".to_owned(), group.as_str())));
        for (key, values) in &self.extra {
            headers.extend(
                values.iter().map(|value| (format!("impersonate-extra-{}", path_segment(key)), value.as_str())),
            );
        }
        headers
    }
}

/// One verb on one resource, as an access review asks it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Access {
    pub verb: Str,
    pub group: Str,
    pub resource: Str,
    pub subresource: Str,
    pub namespace: Str,
    pub name: Str,
}

impl Access {
    pub fn to(verb: &str, group: &str, resource: &str) -> Self {
        Self { verb: verb.into(), group: group.into(), resource: resource.into(), ..Self::default() }
    }

    pub fn on(self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, qualified(&self.resource, &self.group))?;
        for (before, part) in [("/", &self.subresource), (" ", &self.name), (" in ", &self.namespace)] {
            if !part.is_empty() {
                write!(f, "{before}{part}")?;
            }
        }
        Ok(())
    }
}

impl Cluster {
    /// The minor version of Kubernetes 1.
    pub async fn version(&self) -> Result<u32, ApiError> {
        let info: Value = self.fetch(&Call::get(VERSION_PATH)).await?;
        let minor = info["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok());
        minor.ok_or_else(|| ApiError::Garbled("the server does not say its Kubernetes version".into()))
    }

    /// The caller as the server sees them. A server before 1.28 cannot say, and gives an empty name.
    pub async fn identity(&self) -> Result<Identity, ApiError> {
        self.review_self(ActingAs::Configured).await
    }

    pub(super) async fn review_self(&self, acting_as: ActingAs<'_>) -> Result<Identity, ApiError> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let call = Call { acting_as, ..Call::post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review) };
        let Some(reply) = found(self.fetch::<Value>(&call).await)? else {
            return self.version().await.map(|_| Identity::default());
        };
        let identity = from_value(&reply["status"]["userInfo"])?;
        // Extras can hold credential ids, and nothing here needs them.
        Ok(Identity { uid: String::new(), extra: BTreeMap::new(), ..identity })
    }

    /// Whether `who`, or else the caller, is authorised.
    pub async fn allows(&self, who: Option<&Identity>, access: &Access) -> Result<bool, ApiError> {
        self.review_access(who, ActingAs::Configured, access).await
    }

    /// Whether the caller is authorised, whoever `--as` names.
    pub async fn allows_caller(&self, access: &Access) -> Result<bool, ApiError> {
        self.review_access(None, ActingAs::Caller, access).await
    }

    /// Whether a request that impersonates `identity` is authorised. That can differ from what a review of it says.
    pub async fn allows_impersonated(&self, identity: &Identity, access: &Access) -> Result<bool, ApiError> {
        self.review_access(None, ActingAs::Other(identity), access).await
    }

    async fn review_access(
        &self,
        who: Option<&Identity>,
        acting_as: ActingAs<'_>,
        access: &Access,
    ) -> Result<bool, ApiError> {
        let mut spec = json!({"resourceAttributes": access});
        let kind = match who {
            Some(who) => {
                (spec["user"], spec["groups"]) = (json!(who.username), json!(who.groups));
                "SubjectAccessReview"
            }
            None => "SelfSubjectAccessReview",
        };
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        let url = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
        Ok(self.fetch::<Value>(&Call { acting_as, ..Call::post(url, &review) }).await?["status"]["allowed"] == true)
    }
}
