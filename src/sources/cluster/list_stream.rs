//! Decodes a list reply as it arrives, so that its body is never held whole.
//!
//! serde_json reads every value. This only steps over the punctuation between them, because serde_json is several
//! times faster on slices than on a reader, and one malformed item must not end the list.

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};

use crate::sources::prefix;

/// Waiting for this much keeps the share of items that are cut off, and so parsed twice, small.
const BATCH: usize = 256 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
}

#[derive(Clone, Copy, PartialEq)]
enum ListPosition {
    Start,
    Fields,
    Items,
    End,
}

pub struct ListStream<T, D> {
    decode: D,
    buffer: Vec<u8>,
    wanted: usize,
    place: ListPosition,
    items: Option<Vec<T>>,
    meta: ListMeta,
}

impl<T, D: Fn(&[u8]) -> serde_json::Result<(T, usize)>> ListStream<T, D> {
    /// `decode` reads the item at the start of a slice, and gives its length.
    pub fn new(decode: D) -> Self {
        Self {
            decode,
            buffer: Vec::new(),
            wanted: BATCH,
            place: ListPosition::Start,
            items: None,
            meta: ListMeta::default(),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) -> serde_json::Result<()> {
        self.buffer.extend_from_slice(chunk);
        if self.buffer.len() >= self.wanted { self.drain() } else { Ok(()) }
    }

    /// A reply that was cut short is an error, never a shorter list.
    pub fn finish(mut self) -> serde_json::Result<(Vec<T>, ListMeta)> {
        self.drain()?;
        match (self.place, self.items) {
            (ListPosition::End, Some(items)) => Ok((items, self.meta)),
            _ => Err(Error::custom("the list is incomplete")),
        }
    }

    fn drain(&mut self) -> serde_json::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        let mut rest = &buffer[..];
        loop {
            match self.step(rest.trim_ascii_start()) {
                Ok(Some(after)) => rest = after,
                Err(error) if !error.is_eof() => return Err(error),
                _ => break,
            }
        }
        let used = buffer.len() - rest.len();
        self.buffer = buffer;
        self.buffer.drain(..used);
        self.wanted = BATCH.max(2 * self.buffer.len());
        Ok(())
    }

    /// Takes one token, field or item. `None` asks for more bytes.
    fn step<'a>(&mut self, bytes: &'a [u8]) -> serde_json::Result<Option<&'a [u8]>> {
        let Some((first, rest)) = bytes.split_first() else { return Ok(None) };
        self.place = match (self.place, first) {
            (ListPosition::Start, b'{') | (ListPosition::Items, b']') => ListPosition::Fields,
            (ListPosition::Fields, b'}') => ListPosition::End,
            (ListPosition::Fields | ListPosition::Items, b',') => self.place,
            (ListPosition::Fields, _) => return self.field(bytes),
            (ListPosition::Items, _) => {
                let (item, length) = (self.decode)(bytes)?;
                self.items.get_or_insert_default().push(item);
                return Ok(Some(&bytes[length..]));
            }
            (ListPosition::Start | ListPosition::End, _) => return Err(Error::custom("the reply is not a list")),
        };
        Ok(Some(rest))
    }

    fn field<'a>(&mut self, bytes: &'a [u8]) -> serde_json::Result<Option<&'a [u8]>> {
        let (name, length) = prefix::<String>(bytes)?;
        let Some(value) = bytes[length..].trim_ascii_start().strip_prefix(b":") else { return Ok(None) };
        let value = value.trim_ascii_start();
        let length = match (name.as_str(), value.first()) {
            ("items", Some(b'[')) => {
                self.place = ListPosition::Items;
                1
            }
            ("metadata", _) => {
                let length;
                (self.meta, length) = prefix(value)?;
                length
            }
            _ => prefix::<IgnoredAny>(value)?.1,
        };
        // Go writes an empty list as null.
        if name == "items" {
            self.items.get_or_insert_default();
        }
        Ok(Some(&value[length..]))
    }
}
