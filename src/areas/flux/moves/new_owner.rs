//! The Kustomization that a handover creates: the old owner's twin, under another name.

use std::path::Path;

use serde_json::{Value, json};

use super::job::MovePhase;
use super::object_edit::{ObjectEdit, manifest_of};
use super::side::Side;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::clean;
use crate::areas::tenancy::{Namespace, TenancySettings, system_namespaces};
use crate::engine::{LiveReader, Result, if_allowed};
use crate::sources::{Key, ObjectRef, Projection, RawObject, Scope};
use crate::{misuse, refuse};

pub struct NewOwner<'a> {
    pub live: &'a LiveReader,
    pub key: &'a Key,
    pub path: Option<&'a Path>,
    pub service_account: Option<&'a str>,
}

impl NewOwner<'_> {
    pub fn side(&self, from: &Side, old_owner: &Kustomization, gets_a_source: bool) -> Result<Side> {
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
            if gets_a_source {
                json_patch::merge(&mut manifest["spec"]["sourceRef"], &json!({"namespace": null}));
            }
            if manifest["metadata"]["labels"][label].is_string() {
                json_patch::merge(&mut manifest, &json!({"metadata": {"labels": {label: tenant}}}));
            }
        }
        Ok(Side { manifest, transient: true, folder: clean(path), ..from.clone() })
    }

    /// The source that the new owner needs in its own namespace, unless Flux is seen to follow references across them.
    /// Adds the phase that copies its Secret.
    pub fn source_twin(&self, old_owner: &Kustomization, phases: &mut Vec<MovePhase>) -> Result<Option<ObjectEdit>> {
        let (source, home) = (old_owner.source(), &self.key.namespace);
        let is_foreign = self.source_ref(&source)?["namespace"].as_str().is_some_and(|it| it != home);
        if !is_foreign || *home == old_owner.metadata.namespace || self.follows_references()? {
            return Ok(None);
        }
        let (model, twin) =
            (self.live.require(&source)?, ObjectRef { key: Key::new(home, &source.key.name), ..source.clone() });
        if source.kind == "ExternalArtifact" || self.live.find(&twin)?.is_some() {
            refuse!(
                "{} needs a source like {source} in its own namespace, and {twin} cannot be made; add one first",
                self.key
            );
        }
        for field in ["secretRef", "certSecretRef", "proxySecretRef"] {
            let Some(name) = model.json["spec"][field]["name"].as_str() else { continue };
            let [original, copy] =
                [&source.key.namespace, home].map(|it| ObjectRef::new("", "Secret", Key::new(it, name)));
            match self.has_beside_it("Secret", name)? {
                true => {}
                false if system_namespaces(self.live.settings()).contains(&&*source.key.namespace) => {
                    refuse!(
                        "{twin} would need {original}, which is the platform's and is not copied to a tenant; put a login of its own into {copy} first"
                    )
                }
                false => phases.push(MovePhase::CopySecret { original, copy, present: true }),
            }
        }
        let (mut manifest, label) = (manifest_of(&model), &self.live.settings().section::<TenancySettings>().label);
        if self.live.registry().redact(&manifest) != manifest {
            refuse!("{source} has a login in its URL, so it is not copied; add a source like it to {home} first");
        }
        let tenant =
            self.live.require(&Namespace::KIND.named(Key::global(home)))?.meta.labels.get(label).map(String::from);
        let labels = model.meta.labels.get(label).map(|_| json!({label.as_str(): tenant}));
        manifest["metadata"]["namespace"] = json!(home);
        labels.iter().for_each(|labels| json_patch::merge(&mut manifest["metadata"]["labels"], labels));
        Ok(Some(ObjectEdit::Presence { manifest, present: true, beside: Some(source), parent: None }))
    }

    /// Whether kustomize-controller has a flag on. `None` if its Deployment cannot be seen.
    fn has_flag(&self, flag: &str) -> Result<Option<bool>> {
        let scope = Scope::default().labelled("app.kubernetes.io/component", "kustomize-controller");
        let deployments = if_allowed(self.live.list_raw("apps", "Deployment", &scope))?.unwrap_or_default();
        let is_platforms = |it: &&RawObject| system_namespaces(self.live.settings()).contains(&&*it.meta.namespace);
        let is_on = |word: &Value| {
            word.as_str().and_then(|it| it.strip_prefix(flag)).is_some_and(|it| !["=false", "="].contains(&it))
        };
        let arguments = deployments
            .iter()
            .find(is_platforms)
            .map(|it| &it.json["spec"]["template"]["spec"]["containers"][0]["args"]);
        Ok(arguments.map(|all| all.as_array().into_iter().flatten().any(is_on)))
    }

    fn follows_references(&self) -> Result<bool> {
        let all = self.live.list::<Kustomization>(&Scope::default())?;
        let is_shown = all
            .iter()
            .any(|it| it.source().key.namespace != it.metadata.namespace && it.status.conditions.holds("Ready"));
        Ok(self.has_flag("--no-cross-namespace-refs")?.map_or(is_shown, |is_on| !is_on))
    }

    fn has_beside_it(&self, kind: &str, name: &str) -> Result<bool> {
        Ok(self.live.find(&ObjectRef::new("", kind, Key::new(&self.key.namespace, name)))?.is_some())
    }

    /// Makes the references in a spec work from another namespace.
    fn relocate(&self, spec: &mut Value, old_owner: &Kustomization, tenant: Option<&str>) -> Result<()> {
        spec["sourceRef"] = self.source_ref(&old_owner.source())?;
        // Under lockdown, one that names no account runs as the namespace's default one, which may do nothing.
        let needs_account = !old_owner.spec.service_account_name.is_empty()
            || self.has_flag("--default-service-account")? == Some(true);
        if self.service_account.is_none() && needs_account {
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
