//! Reading house rules from files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::manifest::{Annotations, BindingSpec, HousePolicySpec, spell_out_defaults};
use super::{HouseRule, HouseRules};
use crate::engine::policy::Programs;
use crate::engine::{ADMISSION, OWN_GROUP, Registry, reference_of};
use crate::sources::{BadInput, ObjectRef, files_in, from_value, read_documents};
use crate::text::is_typo_of;

const POLICY: &str = "ValidatingAdmissionPolicy";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";

struct Document {
    file: String,
    object: ObjectRef,
    json: Value,
}

impl Document {
    fn bad(&self, cause: impl std::fmt::Display) -> BadInput {
        BadInput::new(&self.file, format!("{}: {cause}", self.object))
    }

    fn spec<T: DeserializeOwned>(&self) -> Result<T, BadInput> {
        let fields = self.json.as_object().into_iter().flat_map(|it| it.keys());
        if let Some(stray) =
            fields.into_iter().find(|it| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&it.as_str()))
        {
            return Err(self.bad(format!("unknown field `{stray}`; is it indented too little?")));
        }
        let spec = from_value::<BTreeMap<String, T>>(&json!({"spec": self.json["spec"]}));
        spec.map_err(|cause| self.bad(cause))?.remove("spec").ok_or_else(|| self.bad("spec is missing"))
    }

    /// Without what a server has added, so that a dump can be installed again.
    fn manifest(&self) -> Value {
        let mut manifest = json!({"apiVersion": format!("{ADMISSION}/v1"), "kind": self.object.kind});
        let metadata = ["name", "labels", "annotations"].map(|field| (field, self.json["metadata"][field].clone()));
        json_patch::merge(&mut manifest, &json!({"metadata": Value::from_iter(metadata), "spec": self.json["spec"]}));
        spell_out_defaults(&mut manifest["spec"]);
        manifest
    }
}

impl HouseRules {
    /// `built_in` has the rules whose ids are taken.
    pub fn load(paths: &[PathBuf], built_in: &Registry) -> Result<Self, BadInput> {
        let mut documents = Vec::new();
        for path in paths {
            let found = read(path)?;
            if !found.iter().any(|it| [POLICY, BINDING].contains(&&*it.object.kind)) {
                return Err(BadInput::new(path.display(), format!("holds no {POLICY} and no binding")));
            }
            documents.extend(found);
        }
        documents.sort_by(|one, other| one.object.cmp(&other.object));
        documents.dedup_by(|one, other| one.json == other.json);
        let of_kind = |kind: &'static str| documents.iter().filter(move |it| it.object.kind == kind);
        let mut pairs = of_kind(POLICY).chain(of_kind(BINDING)).tuple_windows();
        if let Some((first, second)) = pairs.find(|(one, other)| one.object == other.object) {
            return Err(second.bad(format!("it is also in {}, and differs", first.file)));
        }

        let mut bindings: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for document in of_kind(BINDING) {
            let spec: BindingSpec = document.spec()?;
            spec.check().map_err(|cause| document.bad(cause))?;
            if !of_kind(POLICY).any(|policy| policy.object.key.name == spec.policy_name) {
                return Err(document.bad(format!("its policy {:?} is in none of the files", spec.policy_name)));
            }
            bindings.entry(spec.policy_name.clone()).or_default().push((document.manifest(), spec));
        }
        let rule = |policy: &Document| {
            let name = policy.object.key.name.as_str();
            if name.starts_with("tenure-") || built_in.rule(name).is_ok() {
                return Err(policy.bad("that name is taken by tenure's own rules"));
            }
            house_rule(policy, bindings.remove(name).unwrap_or_default(), &documents).map(Arc::new)
        };
        let rules: Vec<_> = of_kind(POLICY).map(rule).try_collect()?;
        let params = rules.iter().flat_map(|rule| &rule.params).unique().cloned();
        let documents = of_kind(POLICY).chain(of_kind(BINDING)).map(|it| it.json.clone()).chain(params).collect();
        Ok(Self { rules, documents })
    }
}

/// The Kubernetes objects in a file or a folder. A folder may hold other YAML too.
fn read(path: &PathBuf) -> Result<Vec<Document>, BadInput> {
    let mut documents = Vec::new();
    for (file, is_named) in files_in(std::slice::from_ref(path))? {
        let unpacked = |it: Value| it["items"].as_array().cloned().unwrap_or_else(|| vec![it]);
        for (number, json) in (1..).zip(read_documents::<Value>(&file)?.into_iter().flat_map(unpacked)) {
            let bad = |cause: &str| Err(BadInput::new(file.display(), format!("document {number} {cause}")));
            let object = reference_of(&json);
            let meant = [POLICY, BINDING].into_iter().find(|kind| is_typo_of(&object.kind, kind));
            match meant {
                Some(kind) if object.kind != kind || object.group != ADMISSION => {
                    return bad(&format!("is of an unknown kind; is {kind} of {ADMISSION}/v1 meant?"));
                }
                Some(_) if object.key.name.is_empty() => return bad("has no metadata.name"),
                None if object.kind.is_empty() && (is_named && !json.is_null() || json.get("apiVersion").is_some()) => {
                    return bad("is not a Kubernetes object: it needs apiVersion and kind");
                }
                _ => documents.push(Document { file: file.display().to_string(), object, json }),
            }
        }
    }
    Ok(documents)
}

fn house_rule(
    document: &Document,
    bindings: Vec<(Value, BindingSpec)>,
    all: &[Document],
) -> Result<HouseRule, BadInput> {
    let name = document.object.key.name.as_str();
    if !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c)) {
        return Err(document.bad("its name may hold only a-z, 0-9, - and ."));
    }
    let spec: HousePolicySpec = document.spec()?;
    let annotations: Option<_> = from_value(&document.json["metadata"]["annotations"])
        .map_err(|cause| document.bad(format!("metadata.annotations: {cause}")))?;
    let compiled = || {
        spec.check()?;
        let programs = Programs::compile(&from_value(&document.json["spec"]).map_err(|cause| cause.to_string())?)?;
        Ok((programs, Annotations::of(annotations.unwrap_or_default())?))
    };
    let (programs, annotations) = compiled().map_err(|cause: String| document.bad(cause))?;

    // A rule on every kind would otherwise refuse the audit record of the change that removes it.
    let mut policy = document.manifest();
    let constraints = &mut policy["spec"]["matchConstraints"];
    if spec.match_constraints.resource_rules.iter().any(|rule| rule.api_groups == ["*"]) {
        let own = json!({"apiGroups": [OWN_GROUP], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"], "scope": "*"});
        let excluded = constraints["excludeResourceRules"].as_array().into_iter().flatten().cloned();
        constraints["excludeResourceRules"] = excluded.chain([own]).collect();
    }
    let spec = HousePolicySpec { match_constraints: from_value(constraints).map_err(|it| document.bad(it))?, ..spec };

    let is_param = |it: &&Document| {
        spec.param_kind.as_ref().is_some_and(|of| it.object.kind == of.kind && it.object.group == of.group())
    };
    let params = all.iter().filter(is_param).map(|it| it.json.clone()).collect();
    let (id, names, origin) = (&*name.to_owned().leak(), programs.names(), document.file.clone());
    Ok(HouseRule { id, annotations, policy, bindings, spec, programs, names, params, origin })
}
