//! Whether a policy or a binding applies to a request.

use serde_json::Value;

use super::HouseRule;
use super::manifest::{MatchPolicy, MatchResources, NamedRule, RuleScope};
use crate::engine::Admission;
use crate::sources::{KindPattern, Labels, Selector, from_value};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Where the object of a request lives.
pub enum Home {
    Cluster,
    Namespace(Value),
    /// In a namespace that cannot be read.
    Unseen,
    /// A manifest without a namespace may be cluster-scoped, or get one when it is applied.
    Unsaid,
}

pub struct HouseRequest<'a> {
    pub admission: Admission<'a>,
    pub home: Home,
    pub object: Option<&'a Value>,
    pub old: Option<&'a Value>,
}

/// Ordered so that the least is what all of several say, and the greatest what any says.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Applies {
    No,
    /// With what it depends on.
    Perhaps(String),
    /// To the object in another version than the one at hand.
    OnceConverted,
    Yes,
}

impl From<bool> for Applies {
    fn from(applies: bool) -> Self {
        if applies { Self::Yes } else { Self::No }
    }
}

fn has(list: &[String], wanted: &str) -> bool {
    list.iter().any(|item| item == "*" || item == wanted)
}

pub fn labels_of(object: &Value) -> Labels {
    from_value(&object["metadata"]["labels"]).unwrap_or_default()
}

impl NamedRule {
    fn applies(&self, request: &HouseRequest, policy: &MatchPolicy) -> Applies {
        let admission = &request.admission;
        let is_its_resource = |pattern: &String| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            ["*", admission.resource].contains(&resource) && ["*", admission.subresource].contains(&subresource)
        };
        let is_named = has(&self.api_groups, admission.group)
            && self.resources.iter().any(is_its_resource)
            && self.operations.iter().any(|it| it.covers(admission.operation))
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|it| *it == admission.key.name));
        let in_scope = match (&self.scope, &request.home) {
            (RuleScope::Any, _) => Applies::Yes,
            (_, Home::Unsaid) => Applies::Perhaps("that depends on its namespace, which it does not name".into()),
            (scope, home) => (matches!(scope, RuleScope::Cluster) == matches!(home, Home::Cluster)).into(),
        };
        let in_version = match policy {
            _ if has(&self.api_versions, admission.version) => Applies::Yes,
            MatchPolicy::Equivalent => Applies::OnceConverted,
            MatchPolicy::Exact => Applies::No,
        };
        Applies::from(is_named).min(in_scope).min(in_version)
    }
}

impl MatchResources {
    pub fn applies(&self, request: &HouseRequest) -> Applies {
        let any = |rules: &[NamedRule]| rules.iter().map(|rule| rule.applies(request, &self.match_policy)).max();
        let is_included = any(&self.resource_rules).unwrap_or(Applies::Yes);
        if is_included == Applies::No {
            return Applies::No;
        }
        let is_kept = match any(&self.exclude_resource_rules).unwrap_or(Applies::No) {
            Applies::No => Applies::Yes,
            Applies::Yes | Applies::OnceConverted => Applies::No,
            doubt => doubt,
        };
        let is_selected = |object: &Value| self.object_selector.0.matches(&labels_of(object));
        let is_selected = [request.object, request.old].into_iter().flatten().any(is_selected);
        is_included.min(is_kept).min(is_selected.into()).min(in_namespaces(&self.namespace_selector.0, request))
    }
}

fn in_namespaces(selector: &Selector, request: &HouseRequest) -> Applies {
    let Admission { group, resource, key, .. } = &request.admission;
    let mut keys =
        selector.match_labels.iter().map(|(key, _)| key).chain(selector.match_expressions.iter().map(|it| &*it.key));
    match &request.home {
        _ if *selector == Selector::default() => Applies::Yes,
        _ if (*group, *resource) == ("", "namespaces") => {
            request.object.or(request.old).is_some_and(|it| selector.matches(&labels_of(it))).into()
        }
        Home::Cluster => Applies::Yes,
        Home::Namespace(namespace) => selector.matches(&labels_of(namespace)).into(),
        // Every namespace has its name as a label.
        Home::Unseen if keys.all(|key| key == NAME_LABEL) => {
            selector.matches(&from_value(&serde_json::json!({NAME_LABEL: key.namespace})).unwrap_or_default()).into()
        }
        Home::Unseen => Applies::Perhaps(format!("that depends on namespace {}, which cannot be found", key.namespace)),
        Home::Unsaid => Applies::Perhaps("that depends on its namespace, which it does not name".into()),
    }
}

impl HouseRule {
    /// The kinds that its findings read.
    pub(super) fn patterns(&self) -> Vec<KindPattern> {
        let pattern = |group: &str, name: &str| KindPattern { group: group.into(), name: name.into() };
        let rules = self.spec.match_constraints.resource_rules.iter();
        let mut patterns = vec![pattern("", "namespaces")];
        for rule in rules.filter(|rule| rule.operations.iter().any(|it| it.covers("CREATE"))) {
            let resources = rule.resources.iter().map(|it| it.trim_end_matches("/*")).filter(|it| !it.contains('/'));
            patterns.extend(resources.flat_map(|name| rule.api_groups.iter().map(move |group| pattern(group, name))));
        }
        patterns.extend(self.spec.param_kind.iter().map(|of| pattern(of.group(), &of.kind)));
        patterns
    }
}
