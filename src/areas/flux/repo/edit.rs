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
    /// Puts an item into a list, such as `subjects` or `spec/patches`, or takes out those that have all its fields.
    Item { list: String, item: Value, present: bool },
    /// Replaces a word in the texts below a field, or only in those under `key`. The rest of them can be secret.
    Word { path: Vec<String>, key: Option<String>, old: String, new: String },
}

pub fn value_at<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

fn nested(path: &[String], value: &Value) -> Value {
    path.iter().rev().fold(value.clone(), |inner, key| json!({key: inner}))
}

/// The text with each `old` replaced that is not part of a longer name.
pub fn with_word_replaced(text: &str, old: &str, new: &str) -> String {
    let is_of_a_name = |it: char| it.is_alphanumeric() || "-_.".contains(it);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(old) {
        if !text[..at].ends_with(is_of_a_name) && !text[at + old.len()..].starts_with(is_of_a_name) {
            replaced.extend([&text[copied..at], new]);
            copied = at + old.len();
        }
    }
    replaced + &text[copied..]
}

pub fn has_word(text: &str, word: &str) -> bool {
    with_word_replaced(text, word, "") != text
}

/// The place of each text in a value.
fn texts<'a>(value: &'a Value, at: Vec<Component<'a>>) -> Vec<(Vec<Component<'a>>, &'a str)> {
    let below = |step: Component<'a>, value| texts(value, [&at[..], &[step]].concat());
    match value {
        Value::String(text) => vec![(at, text)],
        Value::Array(items) => items.iter().enumerate().flat_map(|(index, it)| below(index.into(), it)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, it)| below(name.as_str().into(), it)).collect(),
        _ => Vec::new(),
    }
}

impl FieldEdit {
    pub fn path(&self) -> Vec<String> {
        match self {
            Self::Field { path, .. } | Self::Word { path, .. } => path.clone(),
            Self::Item { list, .. } => list.split('/').map(Into::into).collect(),
        }
    }

    pub fn holds_in(&self, object: &Value) -> bool {
        let now = value_at(object, &self.path());
        match self {
            // The server drops a false that is the default, or fills one in.
            Self::Field { value, .. } => [now, value].iter().all(|it| it.is_null() || **it == false) || now == value,
            Self::Item { item, present, .. } => items(now).iter().any(|it| contains(it, item)) == *present,
            Self::Word { .. } => self.reworded(now, "") == *now,
        }
    }

    /// The JSON merge patch that makes the change to this object.
    pub fn merge_patch(&self, object: &Value) -> Value {
        let (path, now) = (self.path(), value_at(object, &self.path()));
        match self {
            Self::Field { value, .. } => nested(&path, value),
            Self::Item { item, present, .. } => {
                let others = items(now).iter().filter(|it| !contains(it, item));
                nested(&path, &others.chain(present.then_some(item)).cloned().collect())
            }
            Self::Word { .. } => nested(&path, &self.reworded(now, "")),
        }
    }

    pub fn made_in(&self, object: &Value) -> Value {
        let mut edited = object.clone();
        json_patch::merge(&mut edited, &self.merge_patch(object));
        edited
    }

    /// `under` is the value's own key.
    fn reworded(&self, value: &Value, under: &str) -> Value {
        match (self, value) {
            (Self::Word { key, old, new, .. }, Value::String(text)) if key.as_ref().is_none_or(|it| it == under) => {
                with_word_replaced(text, old, new).into()
            }
            (_, Value::Array(items)) => items.iter().map(|it| self.reworded(it, under)).collect(),
            (_, Value::Object(fields)) => fields.iter().map(|(name, it)| (name, self.reworded(it, name))).collect(),
            _ => value.clone(),
        }
    }

    /// Taking out the last label or annotation takes its map along, and the last patch its list.
    fn leaving_nothing_empty(&self, object: &Value) -> Self {
        let (path, after) = (self.path(), self.made_in(object));
        let is_optional = |depth: &usize| ["labels", "annotations", "patches"].contains(&path[depth - 1].as_str());
        let is_empty = |depth: &usize| [json!({}), json!([])].contains(value_at(&after, &path[..*depth]));
        let emptied = (1..=path.len()).filter(is_optional).find(is_empty);
        emptied.map_or(self.clone(), |depth| Self::Field { path: path[..depth].into(), value: Value::Null })
    }

    fn patches<'a>(&self, path: &'a [String], object: &Value) -> RepoResult<Vec<Patch<'a>>> {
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
            Self::Field { value: Value::Null, .. } => Ok(vec![at(path, Op::Remove)]),
            Self::Field { value, .. } => set(path, value),
            Self::Word { .. } => Ok(Vec::new()),
            Self::Item { item, present, .. } => {
                let items = items(value_at(object, path));
                let matching: Vec<_> = (0..items.len()).rev().filter(|index| contains(&items[*index], item)).collect();
                Ok(match present {
                    true if items.is_empty() && value_at(object, path).is_null() => return set(path, &json!([item])),
                    true if items.is_empty() => {
                        let (parent, key) = (&path[..path.len() - 1], path[path.len() - 1].clone());
                        vec![at(path, Op::Remove), at(parent, Op::Add { key, value: yaml(&json!([item]))? })]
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
        let (path, expected) = (self.path(), self.made_in(&before));
        let document = Document::new(text).map_err(|error| RepoError::Unsafe(error.to_string()))?;
        let patched = yamlpatch::apply_yaml_patches(&document, &self.patches(&path, &before)?)
            .ok()
            .map(|it| it.source().to_owned());
        // Text surgery is trusted only once it has been read back. A list written on one line is written anew.
        let span = |at: Vec<Component>| Some(document.query_exact(&Route::from(at)).ok()??.location.byte_span);
        let rewritten = || match self {
            Self::Item { .. } => {
                let (start, end) = span(path.iter().map(|key| key.as_str().into()).collect())?;
                let flow = yamlpatch::serialize_flow(&yaml_serde::to_value(value_at(&expected, &path)).ok()?).ok()?;
                Some(format!("{}{flow}{}", &text[..start], &text[end..]))
            }
            // yamlpatch leaves words such as `no` unquoted, which Kubernetes reads as booleans.
            Self::Field { value, .. } => {
                let placeholder = Self::Field { path: path.clone(), value: PLACEHOLDER.into() };
                let text = (placeholder != *self).then(|| placeholder.apply(text))?.ok()?;
                Some(text.replace(PLACEHOLDER, &value.to_string()))
            }
            Self::Word { old, new, .. } => {
                let both = texts(&before, Vec::new()).into_iter().zip(texts(&expected, Vec::new()));
                // From the end, so that the earlier spans stay true.
                both.filter(|(was, is)| was.1 != is.1).rev().try_fold(text.to_owned(), |mut text, ((at, _), _)| {
                    let (start, end) = span(at)?;
                    text.replace_range(start..end, &with_word_replaced(&text[start..end], old, new));
                    Some(text)
                })
            }
        };
        let is_right =
            |text: &String| parse(text).is_ok_and(|after| contains(&after, &expected) && contains(&expected, &after));
        patched
            .filter(is_right)
            .or_else(|| rewritten().filter(is_right))
            .ok_or(RepoError::Unsafe("its layout cannot be edited safely".into()))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl WorkTree {
    pub fn edit(&mut self, path: &Path, index: usize, edit: &FieldEdit) -> RepoResult<()> {
        let before = self.documents(path)?.swap_remove(index);
        let object = parse(&before)?;
        if edit.holds_in(&object) {
            return Ok(());
        }
        let after = edit.leaving_nothing_empty(&object).apply(&before).map_err(|cause| in_file(path, cause))?;
        self.rewrite(path, index, after)
    }

    fn rewrite(&mut self, path: &Path, index: usize, document: String) -> RepoResult<()> {
        let mut documents = self.documents(path)?;
        let diff = similar::TextDiff::from_lines(&documents[index], &document);
        let changed = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
        self.account.push(format!(" {}", path.display()));
        self.account.extend(changed.map(|change| format!("{}{}", change.tag(), change.value().trim_end())));
        documents[index] = document;
        self.put_documents(path, &documents)
    }

    /// A tree for each line of the file that has the word, with the word replaced in that line.
    pub fn rewordings(&self, path: &Path, old: &str, new: &str) -> Vec<Self> {
        let mut trees = Vec::new();
        for (index, document) in self.documents(path).unwrap_or_default().iter().enumerate() {
            let lines: Vec<_> = document.split_inclusive('\n').collect();
            for at in (0..lines.len()).filter(|at| has_word(lines[*at], old)) {
                let text = lines[..at].concat() + &with_word_replaced(lines[at], old, new) + &lines[at + 1..].concat();
                let mut tree = self.clone();
                trees.extend(tree.rewrite(path, index, text).ok().map(|()| tree));
            }
        }
        trees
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
