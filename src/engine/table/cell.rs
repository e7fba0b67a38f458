//! Cells keep their type, so that they sort and export as what they are.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::engine::Tone;
use crate::text::{Str, age, sanitize};

/// How many of something are fine, faulty and not judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Share {
    pub bad: usize,
    pub unknown: usize,
    pub good: usize,
}

impl Share {
    /// How a bar draws the good, bad and unknown parts.
    pub const PARTS: [(&str, Tone); 3] = [("█", Tone::Good), ("▒", Tone::Bad), ("░", Tone::Unknown)];

    pub fn total(&self) -> usize {
        self.good + self.bad + self.unknown
    }

    /// Cells of a bar for the good, bad and unknown parts. A single fault is never rounded away.
    pub fn widths(&self, width: usize) -> [usize; 3] {
        let part = |n: usize| (n * width).div_ceil(self.total().max(1));
        let bad = part(self.bad).min(width);
        let unknown = part(self.unknown).min(width - bad);
        [if self.good == 0 { 0 } else { width - bad - unknown }, bad, unknown]
    }
}

impl FromIterator<Tone> for Share {
    fn from_iter<I: IntoIterator<Item = Tone>>(tones: I) -> Self {
        let mut share = Self::default();
        for tone in tones {
            *match tone {
                Tone::Bad | Tone::Warn => &mut share.bad,
                Tone::Unknown => &mut share.unknown,
                _ => &mut share.good,
            } += 1;
        }
        share
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellValue {
    #[default]
    Nothing,
    Text(Str),
    /// A word that is shown with its tone's sign.
    Status(Tone, Str),
    List(Box<[Str]>),
    Flag(bool),
    Count(usize),
    /// Shown as an age, so the youngest sorts first.
    Since(std::cmp::Reverse<Timestamp>),
    Bar(Share),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    pub value: CellValue,
    pub tone: Tone,
}

impl Cell {
    pub const BAR_WIDTH: usize = 24;

    fn new(value: CellValue) -> Self {
        Self { value, tone: Tone::Plain }
    }

    pub fn status(tone: Tone, word: impl AsRef<str>) -> Self {
        Self { value: CellValue::Status(tone, sanitize(word.as_ref()).into()), tone }
    }

    pub fn flag(set: bool) -> Self {
        Self { value: CellValue::Flag(set), tone: if set { Tone::Good } else { Tone::Muted } }
    }

    pub fn unknown() -> Self {
        Self::status(Tone::Unknown, "unknown")
    }

    pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(CellValue::List(items.into_iter().map(|item| sanitize(item.as_ref()).into()).collect()))
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub fn text(&self, now: Timestamp) -> Str {
        match &self.value {
            CellValue::Nothing => "-".into(),
            CellValue::List(items) if items.is_empty() => "-".into(),
            CellValue::Text(text) => text.clone(),
            CellValue::Status(tone, word) => compact_str::format_compact!("{}{word}", tone.sign()),
            CellValue::List(items) => {
                items.join(if items.iter().any(|item| item.contains(' ')) { "; " } else { "," }).into()
            }
            CellValue::Flag(set) => if *set { "✓ yes" } else { "no" }.into(),
            CellValue::Count(count) => compact_str::format_compact!("{count}"),
            CellValue::Since(time) => age(now.duration_since(time.0)).into(),
            CellValue::Bar(share) => Share::PARTS
                .iter()
                .zip(share.widths(Self::BAR_WIDTH))
                .map(|((sign, _), width)| sign.repeat(width))
                .collect(),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.value {
            CellValue::Nothing => Value::Null,
            CellValue::Text(text) | CellValue::Status(_, text) => json!(text),
            CellValue::List(items) => json!(items),
            CellValue::Flag(set) => json!(set),
            CellValue::Count(count) => json!(count),
            CellValue::Since(time) => json!(time.0),
            CellValue::Bar(share) => json!(share),
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::new(if text.is_empty() { CellValue::Nothing } else { CellValue::Text(sanitize(text).into()) })
    }
}

impl From<&Str> for Cell {
    fn from(text: &Str) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::new(CellValue::Count(count))
    }
}

impl From<Timestamp> for Cell {
    fn from(time: Timestamp) -> Self {
        Self::new(CellValue::Since(std::cmp::Reverse(time)))
    }
}

impl From<Share> for Cell {
    fn from(share: Share) -> Self {
        Self::new(CellValue::Bar(share))
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map(Into::into).unwrap_or_default()
    }
}

/// An array of cells, from anything that makes one.
#[macro_export]
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::engine::Cell::from($value)),*] };
}
