//! Reading the files that users bring: the one place that knows encodings, YAML dialects and limits.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 4 << 30;
const MAX_DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct BadInput {
    place: String,
    cause: String,
}

impl BadInput {
    pub fn new(place: impl Display, cause: impl Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string().trim_end().to_owned() }
    }
}

pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Reads a file, or standard input for `-`, as UTF-8 or as the UTF-16 that its byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String, BadInput> {
    let bad = |cause: &dyn Display| BadInput::new(display_name(path), cause);
    let mut bytes = Vec::new();
    let size = if path == Path::new("-") {
        std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|size| size as u64)
    } else {
        std::fs::File::open(path).and_then(|file| match file.metadata()?.len() {
            size if size > MAX_BYTES => Ok(size),
            size => {
                bytes.reserve(size as usize);
                file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|size| size as u64)
            }
        })
    };
    if size.map_err(|error| bad(&error))? > MAX_BYTES {
        return Err(bad(&"larger than the limit of 4 GiB"));
    }
    if encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes();
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        bad(&format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// Parses every document of a YAML stream.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // A snippet of the file could show a secret.
        with_snippet: false,
        // Only aliases can make a document outgrow its text, so they are what these bound.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: 1_000_000 + 2 * text.len(),
            max_nodes: 1_000_000 + text.len(),
            max_total_scalar_bytes: (64 << 20) + text.len(),
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

/// Reads every document of a YAML or JSON file.
pub fn read_documents<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, BadInput> {
    parse_yaml(&read_text(path)?).map_err(|error| BadInput::new(display_name(path), error))
}
