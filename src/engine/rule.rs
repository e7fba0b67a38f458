//! One rule, three uses: findings on what exists, a verdict on a plan, and enforcement in the API server.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::{HouseRule, LiveReader, Plan, Policy, Registry, Result, StoreQuery, StoreView, StyledText, Tone};
use crate::sources::{BackendKind, Kind, Object, ObjectRef, Source};
use crate::text::{Str, sanitize, truncated_list};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Error => Tone::Bad,
            Self::Warning => Tone::Warn,
        }
    }
}

pub type RuleEvaluator = fn(&StoreView, &Source, &mut RuleResult);

/// Says why a plan must not run, once per reason.
pub type Guard = fn(&LiveReader, &Plan) -> Result<Vec<Objection>>;

/// One reason for which a guard refuses a plan.
pub struct Objection {
    /// The written object that it is about. The rule's policies then stay silent on that object.
    pub object: Option<ObjectRef>,
    pub message: String,
}

impl From<String> for Objection {
    fn from(message: String) -> Self {
        Self { object: None, message }
    }
}

impl std::fmt::Display for Objection {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.object.iter().try_for_each(|object| write!(f, "{object}: "))?;
        f.write_str(&self.message)
    }
}

#[derive(Default)]
pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    /// What holds while the rule is kept.
    pub summary: &'static str,
    pub explanation: &'static str,
    pub remedy: &'static str,
    pub waivable: bool,
    /// Its findings say that something is down, so the Overview lists them one by one.
    pub is_about_health: bool,
    /// CEL, evaluated here and by the API server alike.
    pub policies: Vec<Policy>,
    /// The policy of one of the team's own rules.
    pub house: Option<Arc<HouseRule>>,
    /// The kind whose objects are findings if the policies would refuse to create them.
    pub subject: Option<&'static Kind>,
    /// Findings that need joins or history.
    pub findings: Option<StoreQuery<RuleEvaluator>>,
    /// Its findings depend on who owns a namespace, so it also reads the kinds that declare tenants.
    pub knows_tenants: bool,
    /// Verdicts that need cascades or joins.
    pub guard: Option<Guard>,
    /// The kind of backend whose plans it judges.
    pub backend: BackendKind,
}

impl Rule {
    /// The kinds that its findings depend on.
    pub fn reads(&self, registry: &Registry) -> Vec<&'static Kind> {
        let params = self.policies.iter().filter_map(Policy::param_kind).filter(|_| self.subject.is_some());
        let evaluated = self.findings.iter().flat_map(|result| result.kinds.iter().copied());
        let tenants = if self.knows_tenants { registry.tenant_kinds() } else { Vec::new() };
        self.subject.into_iter().chain(params).chain(evaluated).chain(tenants).unique().collect()
    }

    pub fn can_refuse(&self) -> bool {
        self.guard.is_some() || !self.policies.is_empty() || self.house.as_ref().is_some_and(|house| house.denies())
    }

    pub fn explain(&self) -> StyledText {
        let mut page = StyledText::default();
        page.line(Tone::Heading, format!("{} ({})", self.id, self.severity.word()));
        page.line(Tone::Plain, format!("Holds that {}.", self.summary));
        page.heading(Tone::Heading, "Why").block(Tone::Plain, "", self.explanation);
        page.heading(Tone::Heading, "Remedy").block(Tone::Plain, "", self.remedy);
        if self.can_refuse() {
            let waiver = format!("Possible, with --break-glass {} --reason TEXT.", self.id);
            page.heading(Tone::Heading, "Break-glass")
                .line(Tone::Plain, if self.waivable { &waiver } else { "Never." });
        }
        if !self.policies.is_empty() {
            let names = self.policies.iter().map(Policy::name).join(", ");
            page.heading(Tone::Heading, "Enforcement");
            page.line(Tone::Plain, format!("`tenure enforce install` hands it to the API server as {names}."));
        }
        page
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub source: Str,
    #[serde(flatten)]
    pub object: ObjectRef,
    pub message: String,
    pub remedy: &'static str,
    #[serde(skip)]
    pub uid: Str,
    #[serde(skip)]
    pub terminating: bool,
    /// It was seen to happen, so a process that starts later cannot find it again.
    #[serde(skip)]
    pub witnessed: bool,
}

/// Something that could not be seen, so that "no findings" would be a guess.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Gap {
    pub source: Str,
    pub kind: &'static str,
    pub reason: String,
    #[serde(skip)]
    pub loading: bool,
    #[serde(skip)]
    pub needs_login: bool,
}

impl Gap {
    pub fn new(source: &Source, kind: &Kind, reason: &str) -> Self {
        Self { kind: kind.name, ..Self::of_objects(source, reason) }
    }

    /// For objects that are read on demand, and so have no kind in the store.
    pub fn of_objects(source: &Source, reason: &str) -> Self {
        let (reason, needs_login) = (sanitize(reason).into(), source.needs_login());
        Self { source: sanitize(&source.name).into(), kind: "objects", reason, loading: false, needs_login }
    }

    /// One gap of each run that shares a source and a reason, and the run's kinds in words.
    pub fn by_cause<'a>(gaps: impl IntoIterator<Item = &'a Self>) -> Vec<(&'a Self, String)> {
        let gaps = gaps.into_iter().collect_vec();
        let runs = gaps.chunk_by(|one, other| (&one.source, &one.reason) == (&other.source, &other.reason));
        runs.map(|run| (run[0], truncated_list(run.iter().map(|gap| gap.kind)))).collect()
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}: {}", self.source, self.kind, self.reason)
    }
}

/// An object that could not be judged, for want of another.
#[derive(Clone)]
pub struct Unevaluated {
    pub needs: &'static Kind,
    pub reason: String,
}

/// What one rule makes of one source.
pub struct RuleResult {
    template: Finding,
    pub findings: Vec<Arc<Finding>>,
    by_object: HashMap<ObjectRef, Vec<Arc<Finding>>>,
    pub unevaluated: std::collections::BTreeMap<ObjectRef, Unevaluated>,
}

impl RuleResult {
    pub(super) fn new(rule: &Rule, source: &Source) -> Self {
        let template = Finding {
            rule: rule.id,
            severity: rule.severity,
            source: source.name.clone(),
            object: ObjectRef::default(),
            message: String::new(),
            remedy: rule.remedy,
            uid: Str::default(),
            terminating: false,
            witnessed: false,
        };
        Self { template, findings: Vec::new(), by_object: HashMap::new(), unevaluated: Default::default() }
    }

    pub fn report(&mut self, object: &dyn Object, message: impl AsRef<str>) {
        self.report_as(self.template.severity, object, message);
    }

    pub fn report_as(&mut self, severity: Severity, object: &dyn Object, message: impl AsRef<str>) {
        self.add(Finding { severity, ..self.template.clone() }, object, message);
    }

    /// Reports what this process has seen happen.
    pub fn report_witnessed(&mut self, object: &dyn Object, message: impl AsRef<str>) {
        self.add(Finding { witnessed: true, ..self.template.clone() }, object, message);
    }

    fn add(&mut self, finding: Finding, object: &dyn Object, message: impl AsRef<str>) {
        let (reference, uid) = (object.reference(), object.meta().uid.clone());
        let key = crate::sources::Key::new(&sanitize(&reference.key.namespace), &sanitize(&reference.key.name));
        let (shown, message) = (ObjectRef { key, ..reference.clone() }, sanitize(message.as_ref()).into_owned());
        let finding =
            Arc::new(Finding { object: shown, uid, message, terminating: object.meta().is_terminating(), ..finding });
        self.by_object.entry(reference).or_default().push(finding.clone());
        self.findings.push(finding);
    }

    pub fn unevaluated(&mut self, object: &dyn Object, needs: &'static Kind, reason: impl Into<String>) {
        self.unevaluated.insert(object.reference(), Unevaluated { needs, reason: reason.into() });
    }

    pub fn about(&self, object: &ObjectRef) -> &[Arc<Finding>] {
        self.by_object.get(object).map_or(&[], Vec::as_slice)
    }
}
