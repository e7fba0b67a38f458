//! A YAML file as its documents, and back again with its byte-order mark and each line's own ending.

use std::path::Path;

use serde_json::Value;
use similar::{Algorithm, capture_diff_slices};

use super::{NOT_UTF_8, RepoError, RepoResult, WorkTree, in_file};
use crate::sources::parse_yaml;

const BOM: &str = "\u{feff}";

/// One document. Null if it holds only comments.
pub fn parse(text: &str) -> RepoResult<Value> {
    let mut documents = parse_yaml(text).map_err(|error| RepoError::Unsafe(error.to_string()))?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        _ => Err(RepoError::Unsafe(
            "it holds several documents; part them with `---` lines that end in LF or CRLF".into(),
        )),
    }
}

/// The documents, each with its own `---` line, and with every line ending in LF.
fn split(text: &str) -> Vec<String> {
    let mut documents: Vec<String> = Vec::new();
    let mut after_directive = false;
    for line in text.trim_start_matches(BOM).lines() {
        let is_marker = line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
        let is_directive = line.starts_with("%YAML ") || line.starts_with("%TAG ");
        match documents.last_mut().filter(|_| after_directive || !(is_marker || is_directive)) {
            Some(document) => document.extend([line, "\n"]),
            None => documents.push(format!("{line}\n")),
        }
        after_directive = is_directive || (after_directive && !is_marker);
    }
    documents
}

/// The documents as a new version of `original`. New lines end as its first one does.
fn join(documents: &[String], original: &str) -> String {
    let mut text = String::new();
    for document in documents {
        let needs_marker = !text.is_empty() && !document.starts_with("---") && !document.starts_with('%');
        text.extend([if needs_marker { "---\n" } else { "" }, document]);
    }
    let (bom, body) = original.split_at(if original.starts_with(BOM) { BOM.len() } else { 0 });
    let (old, new): (Vec<&str>, Vec<&str>) = (body.lines().collect(), text.lines().collect());
    let endings: Vec<&str> = body.split_inclusive('\n').zip(&old).map(|(whole, bare)| &whole[bare.len()..]).collect();
    let usual = endings.first().copied().filter(|ending| !ending.is_empty()).unwrap_or("\n");

    let mut joined = bom.to_owned();
    for change in capture_diff_slices(Algorithm::Myers, &old, &new).iter().flat_map(|op| op.iter_changes(&old, &new)) {
        let Some(index) = change.new_index() else { continue };
        // A line that is edited in place keeps its ending too.
        let own = change.old_index().or((old.len() == new.len()).then_some(index)).map(|index| endings[index]);
        joined.extend([new[index], own.filter(|it| !it.is_empty() || index + 1 == new.len()).unwrap_or(usual)]);
    }
    joined
}

impl WorkTree {
    /// Empty for a file that does not exist.
    pub(super) fn documents(&self, path: &Path) -> RepoResult<Vec<String>> {
        if self.is_file(path) { Ok(split(&self.text(path)?)) } else { Ok(Vec::new()) }
    }

    /// What each document holds. An error counts its lines from the top of the file.
    pub(super) fn contents(&self, path: &Path) -> RepoResult<Vec<Value>> {
        let documents = self.documents(path)?;
        let in_place = |index: usize, cause: RepoError| {
            let above: usize = documents[..index].iter().map(|text| text.lines().count()).sum();
            in_file(path, parse(&("\n".repeat(above) + &documents[index])).err().unwrap_or(cause))
        };
        documents.iter().enumerate().map(|(index, text)| parse(text).map_err(|cause| in_place(index, cause))).collect()
    }

    pub(super) fn put_documents(&mut self, path: &Path, documents: &[String]) -> RepoResult<()> {
        let original = if self.is_file(path) { self.bytes(path)? } else { Vec::new() };
        let original = String::from_utf8(original).map_err(|_| in_file(path, NOT_UTF_8))?;
        if let Some(index) = original.lines().position(|line| line.contains('\r')) {
            return Err(in_file(path, format!("line {} ends in CR alone; save the file with LF or CRLF", index + 1)));
        }
        self.put(path, Some(join(documents, &original).into()))
    }
}
