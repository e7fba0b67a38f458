//! `audit verify`: a log's own chain, and the log against each cluster's copies of it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AuditLog, AuditRecord, Break, Intact, read_history};
use crate::engine::{Engine, Error, LiveReader, Result, StyledText, Tone};
use crate::sources::{BackendKind, Projection};
use crate::text::{Str, count, truncated_list};

pub struct Verification {
    place: String,
    chain: Result<Intact, Break>,
    /// By cluster, for those that keep a history or cannot be asked.
    clusters: Vec<(Str, Result<Comparison>)>,
}

#[derive(Default)]
struct Comparison {
    agreeing: usize,
    unsent: usize,
    /// Records that the cluster has of this log, and the log does not.
    only_there: Vec<String>,
    /// Records that the log says the cluster has, and it does not.
    only_here: Vec<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LogLine {
    seq: u64,
    hash: String,
    time: Timestamp,
    user: Str,
    caller: Option<Str>,
    copies: Vec<Str>,
    log: String,
}

fn lines_of(log: &AuditLog) -> Result<Vec<LogLine>> {
    let read = || match File::open(&log.path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        file => {
            BufReader::new(file?).split(b'\n').map(|it| Ok(serde_json::from_slice(&it?).unwrap_or_default())).collect()
        }
    };
    read().map_err(Error::io(log.path.display()))
}

fn compare(live: &LiveReader, log: &AuditLog) -> Result<Comparison> {
    // Each is read before the one that is written ahead of it, so that a change under way is not taken for a fault.
    let (cluster, before) = (live.id()?, lines_of(log)?);
    let unsent: HashSet<_> = log.unsent(&cluster).into_iter().map(|(_, copy)| copy.hash).collect();
    let own = (log.path == live.engine().audit.path).then(|| log.location());
    let locations: BTreeSet<_> =
        before.iter().map(|it| it.log.clone()).filter(|it| !it.is_empty()).chain(own).collect();
    let mut copies = BTreeMap::new();
    for location in &locations {
        read_history(live, &AuditRecord::scope_of_log(location), Timestamp::MIN, |it| {
            let described = format!("{} ({:.0}, {})", it.spec.seq, it.received(), it.record().command);
            copies.insert((it.spec.seq, it.spec.hash.clone(), it.spec.author.clone()), described);
        })?;
    }
    let after = lines_of(log)?;

    // Anyone may claim to write from this log. Only its own authors' word counts against it.
    let actor = live.actor()?;
    let me = actor.caller.as_ref().unwrap_or(&actor.user).username.as_str();
    let authors: HashSet<&str> =
        after.iter().map(|it| it.caller.as_ref().unwrap_or(&it.user).as_str()).chain([me]).collect();
    let here: HashSet<_> = after.iter().map(|it| &it.hash).collect();
    let there: HashSet<_> = copies.keys().map(|(_, hash, _)| hash).collect();
    let only_there = copies.iter().filter(|((_, hash, author), _)| !here.contains(hash) && authors.contains(&**author));
    let horizon = Timestamp::now() - live.settings().audit.retention.0;
    let owed =
        before.iter().filter(|it| it.copies.contains(&cluster) && it.time > horizon && !unsent.contains(&it.hash));
    Ok(Comparison {
        agreeing: there.intersection(&here).count(),
        unsent: unsent.len(),
        only_there: only_there.map(|(_, described)| described.clone()).collect(),
        only_here: owed.filter(|it| !there.contains(&it.hash)).map(|it| it.seq).collect(),
    })
}

impl Comparison {
    fn faults(&self) -> impl Iterator<Item = String> {
        let removed = self.only_there.first().map(|_| {
            format!("the cluster has records of this log that the log lacks: {}", truncated_list(&self.only_there))
        });
        let added = self.only_here.first().map(|_| {
            format!("these records were forged, or removed from the cluster: {}", truncated_list(&self.only_here))
        });
        removed.into_iter().chain(added)
    }
}

impl Verification {
    pub fn of(engine: &Arc<Engine>, log: &AuditLog) -> Result<Self> {
        let place = log.path.display().to_string();
        let chain = log.verify().map_err(Error::io(&place))?;
        let against = |name: Str| {
            let compared = LiveReader::new(engine, &name)
                .and_then(|live| live.serves(AuditRecord::KIND)?.then(|| compare(&live, log)).transpose());
            Some((name, compared.transpose()?))
        };
        let clusters = engine.sources_of(BackendKind::CLUSTER).into_iter().filter_map(against).collect();
        Ok(Self { place, chain, clusters })
    }

    pub fn is_broken(&self) -> bool {
        self.chain.is_err() || self.clusters.iter().flat_map(|(_, it)| it).any(|it| it.faults().next().is_some())
    }

    pub fn is_incomplete(&self) -> bool {
        self.clusters.iter().any(|(_, compared)| compared.is_err())
    }

    /// What holds, and what does not.
    pub fn describe(&self) -> (StyledText, StyledText) {
        let (mut findings, mut faults, place) = (StyledText::default(), StyledText::default(), &self.place);
        match &self.chain {
            // A chain that holds in itself may still be a forgery.
            Ok(_) if self.is_broken() => faults.line(Tone::Bad, format!("{place}: it differs from the team's history")),
            Ok(intact) => findings.line(Tone::Good, format!("{place}: {intact}")),
            Err(fault) => faults.line(Tone::Bad, format!("{place}: the chain is broken: {fault}")),
        };
        if self.chain.as_ref().is_ok_and(|intact| intact.torn_end) {
            faults.line(Tone::Warn, "an unfinished last line was left by a crash; no change rests on it");
        }
        for (name, compared) in &self.clusters {
            match compared {
                Err(error) => {
                    _ = faults.line(Tone::Warn, format!("could not see {name}'s copy: {error}; --local does without"))
                }
                Ok(it) if it.faults().next().is_none() => {
                    findings.line(Tone::Good, format!("{name}: its copies of {} agree", count(it.agreeing, "record")));
                }
                Ok(it) => it.faults().for_each(|fault| _ = faults.line(Tone::Bad, format!("{name}: {fault}"))),
            }
            if let Some(unsent) = compared.iter().map(|it| it.unsent).find(|unsent| *unsent > 0) {
                faults.line(
                    Tone::Warn,
                    format!("{name}: {} will be sent with your next change", count(unsent, "record")),
                );
            }
        }
        (findings, faults)
    }

    pub fn to_json(&self) -> Value {
        let cluster = |(name, compared): &(Str, Result<Comparison>)| match compared {
            Ok(it) => {
                json!({"source": name, "copies": it.agreeing, "unsent": it.unsent, "faults": it.faults().collect::<Value>()})
            }
            Err(error) => json!({"source": name, "gap": error.to_string()}),
        };
        let mut report = match &self.chain {
            Ok(intact) => json!({"intact": !self.is_broken(), "records": intact.head.seq, "head": intact.head.hash}),
            Err(fault) => json!({"intact": false, "line": fault.line, "fault": fault.fault}),
        };
        report["clusters"] = self.clusters.iter().map(cluster).collect();
        report
    }
}
