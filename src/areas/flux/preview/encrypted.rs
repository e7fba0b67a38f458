//! Secrets that SOPS has encrypted. tenure has no key, but a value whose ciphertext Flux has applied before is in
//! the cluster. That matters where it is a variable, and where kustomize names the Secret after its content.

use serde_json::{Map, Value};

use super::artifacts::{Artifact, Artifacts};
use super::builder::Builder;
use super::merge::Merge;
use crate::areas::flux::Kustomization;
use crate::areas::flux::merged::{MergedState, is_ciphertext, variable_inputs};
use crate::areas::flux::repo::commit_of;
use crate::engine::{Result, if_allowed, reference_of};
use crate::sources::ObjectRef;

/// The length of the hash that kustomize appends to a generated name.
const HASH_LENGTH: usize = 10;

fn ciphertexts(secret: &Value) -> impl Iterator<Item = (&'static str, &String, &Value)> {
    let fields = ["data", "stringData"].into_iter().filter(|_| secret["kind"] == "Secret");
    let values = fields
        .flat_map(|field| secret[field].as_object().into_iter().flatten().map(move |(key, value)| (field, key, value)));
    values.filter(|(.., value)| value.as_str().is_some_and(is_ciphertext))
}

/// The name up to what may be a generator's hash.
fn stem(secret: &ObjectRef) -> Option<&str> {
    let is_hash = |text: &str| text.len() == HASH_LENGTH && text.chars().all(|it| "2456789bcdfghkmt".contains(it));
    secret.key.name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map(|(stem, _)| stem)
}

impl Merge<'_> {
    /// The objects, with the cluster's values in place of the ciphertexts that have not changed.
    pub fn with_applied_secrets(
        &self,
        builder: &mut Builder,
        kustomization: &Kustomization,
        mut objects: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let matters = |secret: &Value| {
            let name = reference_of(secret);
            let is_input = || self.now.values().flat_map(|it| variable_inputs(&it.json)).any(|(it, _)| it == name);
            ciphertexts(secret).next().is_some() && (stem(&name).is_some() || is_input())
        };
        if !objects.iter().any(matters) {
            return Ok(objects);
        }
        let applied = self.last_applied(builder, kustomization)?;
        for secret in objects.iter_mut().filter(|it| matters(it)) {
            let mut name = reference_of(secret);
            let before = applied.iter().flatten().find(|it| reference_of(it) == name);
            // Flux decrypts a generator's `envs` before kustomize hashes them, so its hash is not the one here.
            if let Some(stem) = stem(&name).filter(|_| !kustomization.objects().any(|it| it == name)) {
                let is_twin = |it: &ObjectRef| {
                    (&it.kind, &it.key.namespace, self::stem(it)) == (&name.kind, &name.key.namespace, Some(stem))
                };
                match (kustomization.objects().find(is_twin), &applied) {
                    (Some(twin), Some(_)) if before.is_some() => name = twin,
                    (Some(_), None) => name.key.name = format!("{stem}-${{hash of encrypted values}}").into(),
                    _ => {}
                }
                secret["metadata"]["name"] = name.key.name.as_str().into();
            }
            if let Some((before, live)) = before.zip(if_allowed(self.live.find(&name))?.flatten()) {
                take_unchanged_values(secret, before, &live.json);
            }
        }
        Ok(objects)
    }

    /// What the Kustomization rendered at the commit that it applied last, if a checkout has that commit.
    fn last_applied(&self, builder: &mut Builder, kustomization: &Kustomization) -> Result<Option<Vec<Value>>> {
        let Some(now) = self.now.get(&kustomization.metadata.key()) else { return Ok(None) };
        let (status, source) = (&now.json["status"], now.read::<Kustomization>()?.source());
        let revisions = ["lastAppliedOriginRevision", "lastAppliedRevision"].map(|field| status[field].as_str());
        let Some(commit) = revisions.into_iter().flatten().find_map(commit_of) else { return Ok(None) };
        if status["observedGeneration"] != now.json["metadata"]["generation"] {
            return Ok(None);
        }
        let given = builder.given.iter().filter_map(|(name, it)| Some((name.clone(), it.at(commit).ok()?))).collect();
        Ok(match (Artifacts { given: &given, state: &MergedState::before_the_merge(self.live) }).of(&source)? {
            Artifact::Known { files, .. } => builder.build(&files, &[&now.json]).pop().and_then(|it| it.ok()?),
            _ => None,
        })
    }
}

fn take_unchanged_values(secret: &mut Value, before: &Value, live: &Value) {
    let is_known = |(field, key, value): &(&str, &String, &Value)| {
        before[field][*key] == **value && live["data"][*key].is_string()
    };
    let known: Map<_, _> =
        ciphertexts(secret).filter(is_known).map(|(_, key, _)| (key.clone(), live["data"][key].clone())).collect();
    if let Some(plain) = secret.get_mut("stringData").and_then(Value::as_object_mut) {
        plain.retain(|key, _| !known.contains_key(key));
    }
    json_patch::merge(&mut secret["data"], &known.into());
}
