//! Editing one document of a YAML file. Comments, layout, line endings and all other documents stay as they were.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yamlpatch::{Op, Patch};
use yamlpath::{Component, Document, Route};

use super::file::parse;
use super::{RepoError, RepoResult, WorkTree, in_file};
use crate::engine::to_yaml;
use crate::sources::contains;

const PLACEHOLDER: &str = "tenure-placeholder";

/// A change within one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FieldEdit {
    /// Sets a field, or with null removes it.
    Field { path: Vec<String>, value: Value },
    /// Puts an item into a top-level list, or takes out those that have all its fields.
    Item { list: String, item: Value, present: bool },
}

pub fn value_at<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

fn nested(path: &[String], value: &Value) -> Value {
    path.iter().rev().fold(value.clone(), |inner, key| json!({key: inner}))
}

impl FieldEdit {
    pub fn holds_in(&self, object: &Value) -> bool {
        match self {
            // The server drops a false that is the default, or fills one in.
            Self::Field { path, value } => {
                [value_at(object, path), value].iter().all(|it| it.is_null() || **it == false)
                    || value_at(object, path) == value
            }
            Self::Item { list, item, present } => items(object, list).iter().any(|it| contains(it, item)) == *present,
        }
    }

    /// The JSON merge patch that makes the change to this object.
    pub fn merge_patch(&self, object: &Value) -> Value {
        match self {
            Self::Field { path, value } => nested(path, value),
            Self::Item { list, item, present } => {
                let others = items(object, list).iter().filter(|it| !contains(it, item));
                json!({list: others.chain(present.then_some(item)).collect::<Vec<_>>()})
            }
        }
    }

    fn patches<'a>(&'a self, object: &Value) -> RepoResult<Vec<Patch<'a>>> {
        let yaml = |value: &Value| yaml_serde::to_value(value).map_err(|error| RepoError::Unsafe(error.to_string()));
        let route =
            |keys: &'a [String]| Route::from(keys.iter().map(|key| Component::from(key.as_str())).collect::<Vec<_>>());
        let at = |keys, operation| Patch { route: route(keys), operation };
        let set = |path: &'a [String], value: &Value| {
            let known = (0..=path.len()).rev().find(|depth| !value_at(object, &path[..*depth]).is_null()).unwrap_or(0);
            let Some(key) = path.get(known) else { return Ok(vec![at(path, Op::Replace(yaml(value)?))]) };
            // A key that is there with no value makes way first.
            let blank = value_at(object, &path[..known]).get(key).map(|_| at(&path[..=known], Op::Remove));
            let addition =
                at(&path[..known], Op::Add { key: key.clone(), value: yaml(&nested(&path[known + 1..], value))? });
            Ok(blank.into_iter().chain([addition]).collect())
        };
        match self {
            Self::Field { path, value: Value::Null } => Ok(vec![at(path, Op::Remove)]),
            Self::Field { path, value } => set(path, value),
            Self::Item { list, item, present } => {
                let (path, items) = (std::slice::from_ref(list), items(object, list));
                let matching: Vec<_> = (0..items.len()).rev().filter(|index| contains(&items[*index], item)).collect();
                Ok(match present {
                    true if items.is_empty() && object[list].is_null() => return set(path, &json!([item])),
                    true if items.is_empty() => {
                        vec![at(path, Op::Remove), at(&[], Op::Add { key: list.clone(), value: yaml(&json!([item]))? })]
                    }
                    true => vec![at(path, Op::Append { value: yaml(item)? })],
                    false if matching.len() == items.len() => vec![at(path, Op::Replace(yaml(&json!([]))?))],
                    false => matching
                        .into_iter()
                        .map(|index| Patch { route: route(path).with_key(index), operation: Op::Remove })
                        .collect(),
                })
            }
        }
    }

    fn apply(&self, text: &str) -> RepoResult<String> {
        let before = parse(text)?;
        let mut expected = before.clone();
        json_patch::merge(&mut expected, &self.merge_patch(&before));
        let document = Document::new(text).map_err(|error| RepoError::Unsafe(error.to_string()))?;
        let patched =
            yamlpatch::apply_yaml_patches(&document, &self.patches(&before)?).ok().map(|it| it.source().to_owned());
        // Text surgery is trusted only once it has been read back. A list written on one line is written anew.
        let rewritten = || {
            let list = match self {
                Self::Item { list, .. } => list,
                // yamlpatch leaves words such as `no` unquoted, which Kubernetes reads as booleans.
                Self::Field { path, value } => {
                    let placeholder = Self::Field { path: path.clone(), value: PLACEHOLDER.into() };
                    let text = (placeholder != *self).then(|| placeholder.apply(text))?.ok()?;
                    return Some(text.replace(PLACEHOLDER, &value.to_string()));
                }
            };
            let span =
                document.query_exact(&Route::from(vec![Component::from(list.as_str())])).ok()??.location.byte_span;
            let flow = yamlpatch::serialize_flow(&yaml_serde::to_value(&expected[list]).ok()?).ok()?;
            Some(format!("{}{flow}{}", &text[..span.0], &text[span.1..]))
        };
        let is_right =
            |text: &String| parse(text).is_ok_and(|after| contains(&after, &expected) && contains(&expected, &after));
        patched
            .filter(is_right)
            .or_else(|| rewritten().filter(is_right))
            .ok_or(RepoError::Unsafe("its layout cannot be edited safely".into()))
    }
}

fn items<'a>(object: &'a Value, list: &str) -> &'a [Value] {
    object[list].as_array().map_or(&[], Vec::as_slice)
}

impl WorkTree {
    pub fn edit(&mut self, path: &Path, index: usize, edit: &FieldEdit) -> RepoResult<()> {
        let mut documents = self.documents(path)?;
        let before = documents[index].clone();
        if edit.holds_in(&parse(&before)?) {
            return Ok(());
        }
        documents[index] = edit.apply(&before).map_err(|cause| in_file(path, cause))?;
        let diff = similar::TextDiff::from_lines(&before, &documents[index]);
        let changed = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
        self.account.push(format!(" {}", path.display()));
        self.account.extend(changed.map(|change| format!("{}{}", change.tag(), change.value().trim_end())));
        self.put_documents(path, &documents)
    }

    pub(super) fn append(&mut self, path: &Path, document: String) -> RepoResult<()> {
        let mut documents = self.documents(path)?;
        documents.push(document);
        self.put_documents(path, &documents)
    }

    /// Adds an object to a file. `shown` is the object with its secrets redacted.
    pub fn declare(&mut self, path: &Path, object: &Value, shown: &Value) -> RepoResult<()> {
        self.account.push(format!(" {}", path.display()));
        self.account.extend(to_yaml(shown).lines().map(|line| format!("+{line}")));
        self.append(path, to_yaml(object))
    }

    /// Takes a document out and returns its text. A file left without objects is removed.
    pub(super) fn extract(&mut self, path: &Path, index: usize) -> RepoResult<String> {
        let mut documents = self.documents(path)?;
        let document = documents.remove(index);
        let is_empty = documents.iter().all(|text| parse(text).is_ok_and(|it| it.is_null()));
        if is_empty { self.put(path, None) } else { self.put_documents(path, &documents) }?;
        Ok(document)
    }
}
