//! Whether each policy is in force in a cluster.

use super::{Setup, applicable, objects, policies, require_policy_support};
use crate::cells;
use crate::engine::approval::{ApprovalLedger, SECOND_PERSON};
use crate::engine::{
    Answer, Cell, FILLED_IN, Gap, LiveReader, POLICY_KINDS, PolicyState, ProbeResult, ReadCommand, Result, Row, Rule,
    StoreView, Tone, ValidatingAdmissionPolicy, is_as_desired, prove, reference_of,
};
use crate::sources::{Kind, Projection, Source, State};

fn cell(state: PolicyState) -> Cell {
    match state {
        PolicyState::Ineffective => Cell::status(Tone::Bad, "ineffective"),
        PolicyState::Edited => Cell::status(Tone::Bad, "edited"),
        PolicyState::Missing => Cell::status(Tone::Bad, "missing"),
        PolicyState::Warning => Cell::status(Tone::Warn, "warn only"),
        PolicyState::Denying => Cell::status(Tone::Good, "enforced"),
    }
}

/// For the Rules view. It reads the store and sends no probe.
pub fn rule_state(source: &Source, rule: &Rule) -> Cell {
    let console_only = |tone| Cell::status(tone, "console only");
    let served = |kind: &Kind| source.collection(kind).state != State::NotInstalled;
    let has_approval = Setup::in_source(source).has_approval();
    let applicable = rule.policies.iter().filter(|policy| {
        served(policy.needs)
            && policy.foreign_params().is_none_or(served)
            && (policy.on_waiver_of.is_none() || has_approval)
    });
    match applicable.map(|policy| policy.state(source)).chain(rule.house.iter().map(|it| it.state(source))).min() {
        _ if rule.id == SECOND_PERSON
            && !has_approval
            && source.collection(ApprovalLedger::KIND).state.gap_reason().is_none() =>
        {
            Cell::status(Tone::Muted, "off")
        }
        None if rule.policies.is_empty() => console_only(Tone::Muted),
        None => Cell::status(Tone::Muted, "not installed"),
        Some(_) if POLICY_KINDS.iter().any(|kind| source.collection(kind).state.gap_reason().is_some()) => {
            Cell::unknown()
        }
        Some(PolicyState::Missing | PolicyState::Ineffective) => console_only(Tone::Warn),
        Some(state) => cell(state),
    }
}

/// Report missing, edited and ineffective policies, probing each with a dry run
#[derive(clap::Args)]
pub struct EnforceStatus {}

impl ReadCommand for EnforceStatus {
    const NAME: &'static str = "enforce status";
    const EXAMPLE: &'static str = "tenure enforce status --all-contexts";
    const TABLES: &'static [&'static str] = &["rules"];

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        let (rows, gaps) = status(&LiveReader::new(&store.engine, &source.name)?)?;
        let failed = rows.iter().any(|row| row.tone() == Tone::Bad);
        Ok(Answer { columns: &["NAME", "KIND", "STATE", "DETAIL"], rows, gaps, failed, ..Answer::default() })
    }
}

fn status(live: &LiveReader) -> Result<(Vec<Row>, Vec<Gap>)> {
    require_policy_support(live)?;
    let source = live.stored_policies()?;
    let row = |name: &str, kind: &str, state: Cell, detail: String| {
        Row::named(&source.name, name).cells(cells![name, kind, state, detail])
    };
    let applicable = applicable(live)?;
    let (mut rows, mut gaps) = (Vec::new(), Vec::new());
    let mut unproved = |name: &str, why: String| {
        gaps.push(Gap::new(&source, ValidatingAdmissionPolicy::KIND, &format!("{name} is unproved: {why}")));
        (Cell::status(Tone::Unknown, "unproved"), why)
    };
    for policy in policies(live.registry()) {
        let state = policy.state(&source);
        let (state, detail) = match state {
            PolicyState::Missing if !applicable.iter().any(|it| it.name() == policy.name()) => continue,
            _ if !applicable.iter().any(|it| it.name() == policy.name()) => {
                (Cell::status(Tone::Bad, "orphaned"), "its system is gone; `tenure enforce install` removes it".into())
            }
            PolicyState::Missing => (cell(state), "`tenure enforce install` adds it".into()),
            PolicyState::Edited => (
                cell(state),
                "it differs from this release and these settings; `tenure enforce install` restores it".into(),
            ),
            PolicyState::Warning => (cell(state), "it warns and lets the request pass".into()),
            PolicyState::Denying | PolicyState::Ineffective => match prove(live, policy)? {
                ProbeResult::Denied => (cell(PolicyState::Denying), "a probe was refused".into()),
                ProbeResult::Admitted => {
                    (cell(PolicyState::Ineffective), "the server accepted a request that it should refuse".into())
                }
                ProbeResult::Blocking(why) => (Cell::status(Tone::Bad, "blocking"), why),
                ProbeResult::Untried => {
                    (Cell::status(Tone::Unknown, "unproved"), "the cluster holds nothing to try it on yet".into())
                }
                ProbeResult::Unproved(why) => unproved(policy.name(), why),
            },
        };
        rows.push(row(policy.name(), "Policy", state, detail));
    }
    for desired in objects(live, Setup::of(live)?)?
        .iter()
        .filter(|object| !applicable.iter().any(|policy| object["metadata"]["name"] == policy.name()))
    {
        let object = reference_of(desired);
        let (state, detail) = match live.find(&object) {
            Ok(None) => (cell(PolicyState::Missing), String::new()),
            Ok(Some(it)) if is_as_desired(&it.json, desired) || it.meta.annotations.get(FILLED_IN).is_some() => {
                (Cell::status(Tone::Good, "in place"), String::new())
            }
            Ok(Some(_)) => (cell(PolicyState::Edited), String::new()),
            Err(error) if error.is_forbidden() => unproved(&object.key.name, error.to_string()),
            Err(error) => return Err(error),
        };
        rows.push(row(&object.key.name, &object.kind, state, detail));
    }
    Ok((rows, gaps))
}
