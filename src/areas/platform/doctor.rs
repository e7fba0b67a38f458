//! `doctor`: what is reachable, installed, permitted and enforced in each source.

use itertools::{Itertools, iproduct};

use super::enforce::rule_state;
use crate::areas::tenancy::rbac::PolicyRule;
use crate::cells;
use crate::engine::{
    Answer, Area, Cell, LiveReader, ReadCommand, Registry, Result, Row, StoreView, Tone, prove_waiver,
    right_to_waive_directly, waiver_group, waiving,
};
use crate::sources::apic::APIC;
use crate::sources::{Access, BackendKind, Kind, Source, State};
use crate::text::truncated_list;

/// Say what is reachable, installed, permitted and enforced in each source, and what to do about it
#[derive(clap::Args)]
pub struct Doctor {}

impl ReadCommand for Doctor {
    const NAME: &'static str = "doctor";
    const EXAMPLE: &'static str = "tenure doctor --all-contexts";
    const TABLES: &'static [&'static str] = &["overview"];
    const READS: fn(&Registry) -> Vec<&'static Kind> = Registry::kinds;

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        let mut diagnosis = Diagnosis { store, source, rows: Vec::new() };
        diagnosis.connection();
        if source.connection.gap_reason().is_none() {
            let areas = if source.backend == BackendKind::CLUSTER { diagnosis.systems() } else { Vec::new() };
            diagnosis.reading();
            // Files and an APIC have neither access reviews nor admission policies.
            if let Ok(live) = LiveReader::new(&store.engine, &source.name) {
                diagnosis.changing(&live, &areas);
                diagnosis.enforcement();
            }
        }
        let failed = diagnosis.rows.iter().any(|row| row.tone() == Tone::Bad);
        let columns = &["CHECK", "NAME", "STATE", "DETAIL", "NEXT STEP"];
        Ok(Answer { columns, rows: diagnosis.rows, failed, ..Answer::default() })
    }
}

struct Diagnosis<'a> {
    store: &'a StoreView,
    source: &'a Source,
    rows: Vec<Row>,
}

impl<'a> Diagnosis<'a> {
    fn note(&mut self, check: &str, name: &str, state: Cell, detail: &str, next: &str) {
        self.rows.push(Row::named(&self.source.name, name).cells(cells![check, name, state, detail, next]));
    }

    fn connection(&mut self) {
        let Source { connection, address, identity, .. } = self.source;
        let Some(gap_reason) = connection.gap_reason() else {
            let user = identity.as_ref().map(|identity| format!(" as {}", identity.username)).unwrap_or_default();
            return self.note(
                "reachable",
                "connection",
                Cell::status(Tone::Good, "yes"),
                &format!("{address}{user}"),
                "",
            );
        };
        let next = match (self.source.backend, connection) {
            (APIC, _) => "check --apic, its certificate flags, ACI_USERNAME and the password or key",
            (_, State::LoginNeeded(_) | State::Forbidden(_)) => "log in again, or renew this context's credentials",
            _ => "check the network, and this context's server in the kubeconfig",
        };
        self.note("reachable", "connection", Cell::status(Tone::Bad, "no"), &format!("{address}: {gap_reason}"), next);
    }

    /// Gives the areas that may have something to act on here.
    fn systems(&mut self) -> Vec<&'a Area> {
        let mut present = Vec::new();
        for area in &self.store.registry().areas {
            // Kinds without a domain are Kubernetes' own, and say nothing of a system.
            let shown = area.tables.iter().flat_map(|table| table.shows);
            let own = shown.filter(|kind| kind.group.contains('.') && area.kinds.contains(kind));
            let states = own.map(|kind| &self.source.collection(kind).state).collect_vec();
            let is_served = |state: &&State| matches!(state, State::Live | State::Partial(_) | State::Forbidden(_));
            if states.iter().any(is_served) {
                self.note("installed", area.name, Cell::status(Tone::Good, "yes"), "", "");
            } else if states.iter().any(|state| state.gap_reason().is_some()) {
                self.note(
                    "installed",
                    area.name,
                    Cell::unknown(),
                    "its API does not answer",
                    "kubectl get apiservices",
                );
            } else if !states.is_empty() {
                self.note("installed", area.name, Cell::status(Tone::Muted, "no"), "", "");
                continue;
            }
            present.push(area);
        }
        present
    }

    fn reading(&mut self) {
        let unseen = self.source.kinds().filter(|(_, held)| held.state.gap_reason().is_some()).collect_vec();
        if unseen.is_empty() {
            return self.note("permitted", "read", Cell::status(Tone::Good, "yes"), "", "");
        }
        let is_denied = unseen.iter().any(|(_, held)| matches!(held.state, State::Forbidden(_) | State::Partial(_)));
        let next = match self.source.backend {
            APIC => "ask for an APIC account that reads every tenant",
            _ if is_denied => "ask for tenure:viewer, from `tenure enforce export --roles`",
            _ => "kubectl get apiservices",
        };
        let kinds = truncated_list(unseen.iter().map(|(kind, _)| kind.name).sorted().dedup());
        self.note("permitted", "read", Cell::status(Tone::Bad, "no"), &format!("cannot see all of {kinds}"), next);
    }

    fn changing(&mut self, live: &LiveReader, areas: &[&Area]) {
        if self.store.engine.is_readonly(&self.source.name) {
            let next = "to make changes, drop --readonly or the readonly setting";
            return self.note("permitted", "change", Cell::status(Tone::Muted, "read-only"), "", next);
        }
        for area in areas {
            let next = "to operate, ask for tenure:operator, from `tenure enforce export --roles`";
            let (name, needed) = (format!("operate {}", area.name), accesses(&(area.operator_rights)()));
            if !needed.is_empty() && self.has_rights(live, &name, &needed, next) {
                self.note("permitted", &name, Cell::status(Tone::Good, "yes"), "", "");
            }
        }
        self.breaking_glass(live);
    }

    /// Rights are not enough, as an authorizer or a proxy may treat the waived request in its own way.
    fn breaking_glass(&mut self, live: &LiveReader) {
        let waivable =
            live.registry().rules().filter(|rule| rule.waivable && rule.backend == BackendKind::CLUSTER).collect_vec();
        let waivers =
            waivable.iter().map(|rule| Access::to("impersonate", "", "groups").on("", &waiver_group(rule.id)));
        let next = "if you are on call, ask for `tenure enforce export --break-glass-for`";
        if !self.has_rights(live, "break glass", &waivers.collect_vec(), next) {
            return;
        }
        let proof = || {
            let refusals: Vec<_> = waivable.iter().map(|rule| prove_waiver(live, rule)).collect::<Result<_>>()?;
            let way = waivable.first().map(|rule| waiving(live, rule.id, "dry run")).transpose()?;
            let is_direct = way.is_some_and(|it| it.direct_waiver.is_some());
            Result::<_>::Ok((refusals.into_iter().flatten().next(), is_direct))
        };
        let (yes, no) = (Cell::status(Tone::Good, "yes"), Cell::status(Tone::Bad, "no"));
        let grant = format!(
            "ask for `tenure enforce export --break-glass-for USER=GROUPS` and for your other rights through RBAC; behind \
             a proxy that refuses impersonation, for the right to {}",
            right_to_waive_directly()
        );
        let (state, detail, next) = match proof() {
            Ok((None, false)) => (yes, "a dry run passes, by impersonation".into(), ""),
            Ok((None, true)) => {
                (yes, "a dry run passes, directly: impersonation would lose your rights here".into(), "")
            }
            Ok((Some(refusal), true)) => (no, refusal, "tenure enforce install"),
            Ok((Some(refusal), false)) => (no, refusal, &*grant),
            Err(error) => (Cell::unknown(), error.to_string(), ""),
        };
        self.note("permitted", "break glass", state, &detail, next);
    }

    /// Notes what is lacking. That is no fault: a viewer is meant to lack these.
    fn has_rights(&mut self, live: &LiveReader, name: &str, needed: &[Access], next: &str) -> bool {
        let replies = live.in_parallel(needed.iter().map(|access| live.cluster().allows(None, access)));
        let allowed: Vec<bool> = match replies.into_iter().try_collect() {
            Ok(allowed) => allowed,
            Err(error) => {
                self.note("permitted", name, Cell::unknown(), &error.to_string(), "kubectl auth can-i --list");
                return false;
            }
        };
        let lacking = needed.iter().zip(allowed).filter(|(_, allowed)| !allowed).map(|(it, _)| it).collect_vec();
        if let Some(first) = lacking.first() {
            let detail = format!("lacks {} of {} rights, such as {first}", lacking.len(), needed.len());
            self.note("permitted", name, Cell::status(Tone::Muted, "no"), &detail, next);
        }
        lacking.is_empty()
    }

    fn enforcement(&mut self) {
        for rule in self.store.registry().rules() {
            let state = rule_state(self.source, rule);
            let (detail, next) = match state.tone {
                Tone::Muted => continue,
                Tone::Good => ("", ""),
                Tone::Unknown => ("its policies cannot be read", "ask for tenure:viewer"),
                Tone::Bad => ("it differs from this release and these settings", "tenure enforce install"),
                _ => ("the API server lets other clients break it", "tenure enforce install"),
            };
            self.note("enforced", rule.id, state, detail, next);
        }
    }
}

/// Each thing that RBAC rules allow.
fn accesses(rules: &[PolicyRule]) -> Vec<Access> {
    let mut accesses = Vec::new();
    for rule in rules {
        let (groups, resources) = (rule.api_groups.iter().flatten(), rule.resources.iter().flatten());
        let names = rule.resource_names.clone().unwrap_or(vec![String::new()]);
        for (group, resource, verb, name) in iproduct!(groups, resources, &rule.verbs, &names) {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            accesses.push(Access { subresource: subresource.into(), ..Access::to(verb, group, resource).on("", name) });
        }
    }
    accesses
}
