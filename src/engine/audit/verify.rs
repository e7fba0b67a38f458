//! Checking the chain.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::AuditLog;
use super::log::{ChainLink, Head};
use crate::text::count;

#[derive(Debug, Default, PartialEq)]
pub struct Intact {
    pub head: Head,
    /// The last line was cut short by a crash, before anything was sent on its strength.
    pub torn_end: bool,
}

impl fmt::Display for Intact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Head { seq, hash } = &self.head;
        write!(f, "intact, {}; head {seq}:{hash}", count(*seq as usize, "record"))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} {fault}")]
pub struct Break {
    pub line: u64,
    pub fault: String,
    /// Every line holds, but without the chain's head nothing shows that none was cut off the end.
    pub lacks_head: bool,
}

impl AuditLog {
    /// Finds the first line that is not as it was written.
    pub fn verify(&self) -> io::Result<Result<Intact, Break>> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        file.iter().try_for_each(File::lock_shared)?;
        let stored = self.stored_head()?;
        let broken = |line, fault: &str| Ok(Err(Break { line, fault: fault.into(), lacks_head: false }));

        let (mut chain, mut after_lost_head) = (Intact::default(), None);
        let mut reader = file.map(|file| BufReader::with_capacity(1 << 20, file));
        let mut line = Vec::new();
        while let Some(reader) = &mut reader
            && reader.read_until(b'\n', &mut line)? > 0
        {
            let number = chain.head.seq + 1;
            let link = match ChainLink::of(&line) {
                Ok(link) => link,
                Err(_) if !line.ends_with(b"\n") && stored.as_ref().is_none_or(|head| head.seq < number) => {
                    chain.torn_end = true;
                    break;
                }
                Err(fault) => return broken(number, fault),
            };
            if link.seq != number {
                return broken(number, &format!("holds record {}: lines were removed, added or reordered", link.seq));
            }
            if link.prev != chain.head.hash {
                return broken(number, "does not follow from the line before it: one of the two was rewritten");
            }
            after_lost_head = after_lost_head.or(link.head_lost.then_some(number));
            chain.head = link.head();
            if stored.as_ref().is_some_and(|head| head.seq == number && *head != chain.head) {
                return broken(number, "is not the record that the chain's head names");
            }
            line.clear();
        }

        let records = chain.head.seq;
        match stored {
            Some(head) if head.seq > records => {
                broken(records + 1, &format!("was removed: the chain's head is at record {}", head.seq))
            }
            None if records > 0 => {
                let fault = format!("may not be the last: {} is missing or unreadable", self.head_path().display());
                Ok(Err(Break { line: records, fault, lacks_head: true }))
            }
            None if let Some(trace) = self
                .trace_of_earlier_records()
                .or([self.path.clone(), self.head_path()].into_iter().find(|it| it.exists())) =>
            {
                broken(
                    1,
                    &format!("was removed, with the chain's head: {} shows that there were records", trace.display()),
                )
            }
            _ if let Some(line) = after_lost_head => {
                broken(line, "was added while the chain's head was missing, so records before it may have been removed")
            }
            _ => Ok(Ok(chain)),
        }
    }
}
