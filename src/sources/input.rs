//! Reading the files that users bring: the one place that knows encodings, YAML dialects and limits.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use serde_saphyr::budget::BudgetBreach;

/// A size in bytes, and in words.
type Limit = (u64, &'static str);

const GENERATED: Limit = (4 << 30, "4 GiB");
const TYPED: Limit = (64 << 20, "64 MiB");
const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct BadInput {
    place: String,
    pub(super) cause: String,
}

impl BadInput {
    pub fn new(place: impl Display, cause: impl Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string().trim_end().to_owned() }
    }
}

pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Reads what a program wrote, such as a dump or a snapshot. `-` is standard input.
pub fn read_text(path: &Path) -> Result<String, BadInput> {
    read_up_to(GENERATED, path).map_err(|cause| BadInput::new(display_name(path), cause))
}

/// Reads what people edit, such as settings or a manifest. `-` is standard input.
pub fn read_typed(path: &Path) -> Result<String, BadInput> {
    read_up_to(TYPED, path).map_err(|cause| BadInput::new(display_name(path), cause))
}

fn read_up_to((limit, in_words): Limit, path: &Path) -> io::Result<String> {
    let too_large = || io::Error::other(format!("larger than the limit of {in_words}"));
    let (source, size): (Box<dyn Read>, _) = match path == Path::new("-") {
        true => (Box::new(io::stdin()), 0),
        false => (Box::new(File::open(path)?), path.metadata()?.len()),
    };
    if size > limit {
        return Err(too_large());
    }
    // A pipe or a device has no size, and may have no end.
    let (mut source, mut bytes) = (source.take(limit + 1), Vec::new());
    bytes.try_reserve(size as usize)?;
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut source).read_to_end(&mut bytes)?;
    if source.limit() == 0 {
        return Err(too_large());
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// A parser's complaint, and the likely cause if it is one that an editor does not show.
pub fn explained(complaint: impl Display, text: &str) -> String {
    let pasted = text.lines().position(|line| line.contains('\u{a0}'));
    let hint = pasted.map(|index| format!("; line {} has a no-break space (U+00A0)", index + 1));
    format!("{}{}", complaint.to_string().trim_end(), hint.unwrap_or_default())
}

#[derive(Debug, thiserror::Error)]
pub enum BadYaml {
    #[error("line {0} is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep(u64),
    #[error("its aliases pass the limit at line {0}")]
    TooManyAliases(u64),
    #[error("{0}")]
    Malformed(String),
}

impl BadYaml {
    fn of(error: &serde_saphyr::Error, text: &str) -> Self {
        use serde_saphyr::Error::*;
        let (mut cause, line) = (error, error.location().map_or(0, |place| place.line()));
        while let AliasError { error, .. } = cause {
            cause = error;
        }
        match cause {
            Budget { breach: BudgetBreach::Depth { .. }, .. } => Self::TooDeep(line),
            Budget { .. } | AliasReplayLimitExceeded { .. } | AliasReplayStackDepthExceeded { .. } => {
                Self::TooManyAliases(line)
            }
            _ => Self::Malformed(explained(error, text)),
        }
    }
}

/// Parses every document of a YAML stream.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, BadYaml> {
    parse_yaml_with(text, DuplicateKeyPolicy::Error)
}

pub(super) fn parse_yaml_with<T: DeserializeOwned>(
    text: &str,
    repeated: DuplicateKeyPolicy,
) -> Result<Vec<T>, BadYaml> {
    let options = serde_saphyr::options! {
        duplicate_keys: repeated,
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
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| BadYaml::of(&error, text))
}

/// A scalar as it was typed, whether or not YAML took it for a number. An absent one is empty.
pub fn as_typed(scalar: &Value) -> String {
    match scalar {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads every document of a YAML or JSON file.
pub fn read_documents<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, BadInput> {
    parse_yaml(&read_typed(path)?).map_err(|error| BadInput::new(display_name(path), error))
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, BadInput> {
    let text = read_typed(path)?;
    toml::from_str(&text).map_err(|error| BadInput::new(path.display(), explained(error, &text)))
}
