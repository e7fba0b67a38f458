//! The Kustomization that a handover creates: the old owner's twin, under another name.

use std::path::Path;

use serde_json::{Value, json};

use super::side::Side;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::clean;
use crate::areas::tenancy::{Namespace, TenancySettings};
use crate::engine::{LiveReader, Result};
use crate::sources::{Key, ObjectRef, Projection, Scope};
use crate::{misuse, refuse};

pub struct NewOwner<'a> {
    pub live: &'a LiveReader,
    pub key: &'a Key,
    pub path: Option<&'a Path>,
    pub service_account: Option<&'a str>,
}

impl NewOwner<'_> {
    pub fn side(&self, from: &Side, old_owner: &Kustomization) -> Result<Side> {
        let Key { namespace, name } = self.key;
        let home = self.live.require(&Namespace::KIND.named(Key::global(namespace)))?;
        let path = self.path.map_or(old_owner.spec.path.to_string(), |path| format!("./{}", clean(path).display()));
        let mut manifest = from.manifest.clone();
        json_patch::merge(
            &mut manifest,
            &json!({"metadata": {"name": name, "namespace": namespace}, "spec": {"path": path}}),
        );
        if let Some(account) = self.service_account {
            manifest["spec"]["serviceAccountName"] = account.into();
        }
        if *namespace != old_owner.metadata.namespace {
            let label = self.live.settings().section::<TenancySettings>().label.as_str();
            let tenant = home.meta.labels.get(label);
            self.relocate(&mut manifest["spec"], old_owner, tenant)?;
            if manifest["metadata"]["labels"][label].is_string() {
                json_patch::merge(&mut manifest, &json!({"metadata": {"labels": {label: tenant}}}));
            }
        }
        Ok(Side { manifest, transient: true, folder: clean(path), ..from.clone() })
    }

    fn has_beside_it(&self, kind: &str, name: &str) -> Result<bool> {
        Ok(self.live.find(&ObjectRef::new("", kind, Key::new(&self.key.namespace, name)))?.is_some())
    }

    /// Makes the references in a spec work from another namespace.
    fn relocate(&self, spec: &mut Value, old_owner: &Kustomization, tenant: Option<&str>) -> Result<()> {
        spec["sourceRef"] = self.source_ref(&old_owner.source())?;
        if self.service_account.is_none() && !old_owner.spec.service_account_name.is_empty() {
            match tenant {
                Some(tenant) if self.has_beside_it("ServiceAccount", tenant)? => {
                    spec["serviceAccountName"] = tenant.into()
                }
                _ => misuse!("say which account {} runs as, with --service-account", self.key),
            }
        }
        self.check_inputs(spec)?;
        let dependencies = spec.get_mut("dependsOn").and_then(Value::as_array_mut).into_iter().flatten();
        for dependency in dependencies.filter(|it| it["namespace"].is_null()) {
            dependency["namespace"] = json!(old_owner.metadata.namespace);
        }
        Ok(())
    }

    /// Under lockdown a source must be in its Kustomization's namespace, so an equal one there is preferred.
    fn source_ref(&self, source: &ObjectRef) -> Result<Value> {
        let wanted = self.live.find(source)?.map(|it| it.json["spec"].clone()).unwrap_or_default();
        let local = self.live.list_raw(&source.group, &source.kind, &Scope::within(&self.key.namespace))?;
        Ok(match local.iter().find(|it| ["url", "ref"].iter().all(|field| it.json["spec"][field] == wanted[field])) {
            Some(equal) => json!({"kind": source.kind, "name": equal.meta.name}),
            None => json!({"kind": source.kind, "name": source.key.name, "namespace": source.key.namespace}),
        })
    }

    /// Flux reads variables and decryption keys from a Kustomization's own namespace.
    fn check_inputs(&self, spec: &Value) -> Result<()> {
        let variables = spec["postBuild"]["substituteFrom"].as_array().into_iter().flatten();
        let variables = variables.filter_map(|it| it["kind"].as_str().zip(it["name"].as_str()));
        let keys = spec["decryption"]["secretRef"]["name"].as_str().map(|name| ("Secret", name));
        for (kind, name) in variables.chain(keys) {
            if !self.has_beside_it(kind, name)? {
                let Key { namespace, .. } = self.key;
                refuse!(
                    "{} would render differently without {kind} {name}; put it into namespace {namespace} first",
                    self.key
                );
            }
        }
        Ok(())
    }
}
