//! `finding accept` and `finding reopen`.

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::table::is_accepted;
use crate::areas::platform::time::moment_after;
use crate::engine::triage::{Acceptance, AcceptedFinding};
use crate::engine::{
    DesiredChange, Error, Form, Job, JobOutline, LiveReader, Operation, Plan, Result, Risk, Row, Tone, says_something,
};
use crate::sources::{Key, Object, ObjectRef, Projection, Scope, Write, qualified};
use crate::text::{Str, truncated_list};
use crate::{misuse, not_found};

#[derive(clap::Args)]
pub struct FindingChoice {
    /// The finding's rule
    rule: String,
    /// Its object's kind
    kind: String,
    /// NAME or NAMESPACE/NAME
    name: String,
    /// The object's namespace
    #[arg(short, long)]
    namespace: Option<String>,
}

impl FindingChoice {
    fn form(rows: &[&Row], of_accepted: bool) -> Option<Form> {
        let row = rows.iter().exactly_one().ok().filter(|row| is_accepted(row) == of_accepted)?;
        let finding = row.findings.iter().unique_by(|it| (it.rule, &it.object)).exactly_one().ok()?;
        let ObjectRef { group, kind, key } = &finding.object;
        Some(
            Form::default()
                .with("rule", finding.rule)
                .with("kind", qualified(&kind.to_lowercase(), group))
                .with("name", key),
        )
    }

    /// The one object that is meant, among those that have something under this rule.
    fn among<'a>(&self, live: &LiveReader, objects: impl Iterator<Item = &'a ObjectRef>) -> Result<Option<ObjectRef>> {
        let served = live.discovered()?.spelled(&self.kind);
        let is_meant = |it: &&ObjectRef| {
            let spellings = [it.kind.to_string(), qualified(&it.kind, &it.group)];
            (spellings.iter().any(|kind| kind.eq_ignore_ascii_case(&self.kind))
                || served.iter().any(|resource| resource.kind == it.kind && resource.group == it.group))
                && (it.key.name == self.name || it.key.to_string() == self.name)
                && self.namespace.iter().all(|namespace| it.key.namespace.is_empty() || it.key.namespace == namespace)
        };
        match objects.filter(is_meant).unique().at_most_one() {
            Ok(object) => Ok(object.cloned()),
            Err(several) => misuse!("say which, with -n or the kind's group: {}", truncated_list(several)),
        }
    }
}

/// Set a finding aside for the whole team, until a date; it needs a reason
#[derive(clap::Args)]
pub struct Accept {
    #[command(flatten)]
    finding: FindingChoice,
    /// When it counts again: after a date such as 2027-03-31, or after a time such as 30d
    #[arg(long, value_name = "DATE")]
    until: String,
}

/// Make an accepted finding count again
#[derive(clap::Args)]
pub struct Reopen {
    #[command(flatten)]
    finding: FindingChoice,
}

impl Operation for Accept {
    const NAME: &'static str = "finding accept";
    const EXAMPLE: &'static str = "tenure finding accept shoot-seed-restriction shoot ledger -n garden-pay --until 30d --reason 'moves with OPS-412' --yes";
    const TABLES: &'static [&'static str] = &["findings"];
    type Job = Acceptance;

    fn offer(rows: &[&Row]) -> Option<Form> {
        FindingChoice::form(rows, false)
    }

    fn begin(self, live: &LiveReader) -> Result<Acceptance> {
        let (choice, until) = (&self.finding, moment_after(&self.until)?);
        if until <= Timestamp::now() {
            misuse!("--until {} has passed", self.until);
        }
        let rule = live.registry().rule(&choice.rule)?;
        let kinds = rule.reads(live.registry());
        let store = live.loaded(&kinds)?;
        let results = store.sources.iter().map(|source| store.results(source, &kinds)).collect_vec();
        let found = results.iter().flat_map(|it| it.findings()).filter(|it| it.rule == rule.id).collect_vec();
        let Some(object) = choice.among(live, found.iter().map(|it| &it.object))? else {
            return match store.gaps(&kinds).first() {
                Some(gap) => Err(Error::Incomplete(format!("no such finding can be seen: {gap}"))),
                None => not_found!("{} {} has no finding of {} in {}", choice.kind, choice.name, rule.id, live.name()),
            };
        };
        let found = found.into_iter().filter(|it| it.object == object).collect_vec();
        Ok(Acceptance {
            rule: rule.id.into(),
            uid: found[0].uid.clone(),
            findings: found.iter().map(|it| Acceptance::describe(it.severity, &it.message)).collect(),
            object,
            until: Timestamp::from_second(until.as_second()).unwrap_or(until),
            reason: String::new(),
            by: live.actor()?.user.username.as_str().into(),
        })
    }
}

impl Job for Acceptance {
    fn outline(&self) -> JobOutline {
        JobOutline::single(format!("Accept {} on {}", self.rule, self.object), self.object.clone())
    }

    fn take_reason(&mut self, reason: &str) -> Result<()> {
        if !says_something(reason) {
            misuse!("accepting a finding needs a reason that a colleague would understand, such as a ticket");
        }
        self.reason = reason.into();
        Ok(())
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.note(
            Tone::Warn,
            format!("This stops counting for everyone, until {:.0} or until it changes", self.until),
            &self.findings,
        );
        if live.serves(AcceptedFinding::KIND)? {
            plan.reconcile(live, [DesiredChange::Ensure(self.manifest())])?;
        } else {
            plan.reconcile(live, [DesiredChange::Ensure(AcceptedFinding::crd())])?;
            plan.deferred_write(Write::creation_of(live.name(), AcceptedFinding::KIND, self.manifest())?);
        }
        Ok(plan)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reopening {
    rule: Str,
    object: ObjectRef,
    /// The name of its AcceptedFinding.
    acceptance: Str,
}

impl Operation for Reopen {
    const NAME: &'static str = "finding reopen";
    const EXAMPLE: &'static str = "tenure finding reopen shoot-seed-restriction shoot ledger -n garden-pay --yes";
    type Job = Reopening;

    fn offer(rows: &[&Row]) -> Option<Form> {
        FindingChoice::form(rows, true)
    }

    fn begin(self, live: &LiveReader) -> Result<Reopening> {
        let (choice, all) = (&self.finding, live.list::<AcceptedFinding>(&Scope::default())?);
        let of_rule = || all.iter().filter(|it| it.spec.rule == choice.rule);
        let object = choice.among(live, of_rule().map(|it| &it.spec.object))?;
        let Some(it) = of_rule().find(|it| Some(&it.spec.object) == object.as_ref()) else {
            not_found!(
                "no finding of {} on {} {} is accepted in {}",
                choice.rule,
                choice.kind,
                choice.name,
                live.name()
            )
        };
        Ok(Reopening { rule: it.spec.rule.clone(), object: it.spec.object.clone(), acceptance: it.meta().name.clone() })
    }
}

impl Job for Reopening {
    fn outline(&self) -> JobOutline {
        JobOutline::single(format!("Reopen {} on {}", self.rule, self.object), self.object.clone())
    }

    fn plan(&self, _: usize, live: &LiveReader) -> Result<Plan> {
        let mut plan = Plan { risk: Risk::Routine, ..Plan::default() };
        plan.reconcile(live, [DesiredChange::Remove(AcceptedFinding::KIND.named(Key::global(&self.acceptance)))])?;
        Ok(plan)
    }
}
