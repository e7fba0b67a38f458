//! A YAML file's documents as JSON text, so that both formats share one decoder. A large dump is parsed on all cores.

use bytes::Bytes;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::sources::BadYaml;
use crate::sources::input::parse_yaml;

const PIECE_BYTES: usize = 64 << 10;
const ITEMS: &str = "\nitems:\n";

struct AsJson(Vec<u8>);

impl<'de> Deserialize<'de> for AsJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        serde_transcode::transcode(deserializer, &mut serde_json::Serializer::new(&mut json))
            .map_err(serde::de::Error::custom)?;
        Ok(Self(json))
    }
}

fn whole(text: &str) -> Result<Vec<Vec<u8>>, BadYaml> {
    Ok(parse_yaml(text)?.into_iter().map(|AsJson(json)| json).collect())
}

/// If a piece cannot be parsed alone, the file is parsed whole, which also gives an error its true line.
pub fn documents(text: &str) -> Result<Vec<Bytes>, BadYaml> {
    // An alias can reach across pieces, and the limit on aliases is the whole file's.
    let has_anchors =
        || regex::Regex::new(r"(?m)(^|[-:?\[{,]\s|![^\s]*\s)\s*&\w|[\[{,]&").is_ok_and(|it| it.is_match(text));
    let in_pieces = (text.len() > PIECE_BYTES && !(text.contains('&') && has_anchors()))
        .then(|| of_list(text).or_else(|| of_stream(text)));
    Ok(in_pieces.flatten().map_or_else(|| whole(text), Ok)?.into_iter().map(Bytes::from).collect())
}

/// Cuts before lines that start with the marker.
fn parsed_pieces(mut text: &str, marker: &str) -> Option<Vec<Vec<u8>>> {
    let (marker, mut pieces) = (format!("\n{marker}"), Vec::new());
    let cut = |text: &str| {
        let from = text.ceil_char_boundary(PIECE_BYTES);
        text[from..].find(&marker).map(|at| from + at + 1)
    };
    while let Some((piece, rest)) = cut(text).map(|at| text.split_at(at)) {
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
        .into_par_iter()
        .map(|piece| whole(piece).ok())
        .collect::<Option<Vec<_>>>()
        .map(|all| all.into_iter().flatten().collect())
}

fn of_stream(text: &str) -> Option<Vec<Vec<u8>>> {
    parsed_pieces(text, "---\n")
}

/// One List as kubectl prints it, with each item's dash at the start of a line.
fn of_list(text: &str) -> Option<Vec<Vec<u8>>> {
    let (head, rest) = text.split_once(ITEMS).filter(|(_, rest)| rest.starts_with("- "))?;
    let is_of_an_item = |line: &&str| line.starts_with([' ', '\n']) || line.starts_with("- ");
    let (items, tail) = rest.split_at(rest.split_inclusive('\n').take_while(is_of_an_item).map(str::len).sum());
    // The head alone must be whole, or `items:` would be a line of some quoted text.
    whole(head).ok()?;
    let envelope = whole(&format!("{head}\nitems: []\n{tail}")).ok()?.into_iter().exactly_one().ok()?;
    let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&envelope).ok()?;
    fields.remove("items").filter(|it| *it == serde_json::json!([]))?;
    let (arrays, fields) = (parsed_pieces(items, "- ")?, serde_json::to_vec(&fields).ok()?);
    let elements = arrays.iter().map(|array| &array[1..array.len() - 1]).collect_vec().join(&b',');
    Some(vec![[&b"{\"items\":["[..], &elements, b"],", &fields[1..]].concat()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(documents: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<serde_json::Value> {
        documents.into_iter().map(|json| serde_json::from_slice(json.as_ref()).unwrap()).collect()
    }

    #[test]
    fn pieces_read_as_the_whole_does() {
        let item = "- kind: A\n  note: |+\n    - é\n\n  list:\n  - 1\n".repeat(4000);
        let list = |between: &str| format!("apiVersion: v1\nitems:\n{item}{between}{item}kind: List\n");
        assert!(of_list(&list("")).is_some());
        let odd = ["", "# remark\n", "- &a {b: 1}\n- *a\n", "- \"open\n", "---\n", "- a: 1\n  a: 2\n", "items:\n"];
        let stream = |between: &str| "---\nkind: A\nnote: |+\n  x\n\n".repeat(4000) + between + "---\nkind: B\n";
        for text in odd.iter().flat_map(|it| [list(it), stream(it)]) {
            let (got, expected) = (documents(&text).map(values), whole(&text).map(values));
            assert!(got.map_err(|it| it.to_string()) == expected.map_err(|it| it.to_string()));
        }
    }
}
