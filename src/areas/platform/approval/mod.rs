//! The `second-person` rule, by which the API server holds break-glass to an approval, and the commands that give one.

mod answer;
mod requests;

use serde_json::{Value, json};

pub use answer::{Approve, Reject};
pub use requests::{RequestState, requests};

use super::history::{SOMEONE_ELSE, creation_probe};
use crate::areas::tenancy::Namespace;
use crate::engine::approval::{ApprovalLedger, ApprovalMode, ApprovalRequest, RequestSpec, SECOND_PERSON};
use crate::engine::{Area, OWN_GROUP, Params, Placeholders, Policy, Rule, unwaived};
use crate::sources::Projection;

pub fn rule(others: &[Area]) -> Rule {
    let own = |suffix, yaml, probe| {
        Policy::new(SECOND_PERSON, suffix, yaml, &Placeholders::default(), Namespace::KIND, probe)
    };
    let rulings = own("", include_str!("rulings.yaml"), |live| {
        let mut second = ApprovalLedger::manifest(ApprovalMode::None);
        second["metadata"]["name"] = "tenure-probe".into();
        creation_probe(live, ApprovalLedger::KIND, second)
    });
    let mut requests = own("-requests", include_str!("requests.yaml"), |live| {
        let request = RequestSpec { requester: SOMEONE_ELSE.into(), ..RequestSpec::default() };
        creation_probe(live, ApprovalRequest::KIND, ApprovalRequest::manifest("tenure-probe", &request))
    });
    requests.needs = ApprovalRequest::KIND;
    let waivable = others.iter().flat_map(|area| &area.rules).filter(|rule| rule.waivable);
    let on_waivers = waivable.flat_map(|rule| {
        let built_in = rule.policies.iter().filter(|policy| policy.is_waivable()).map(|base| {
            let mut policy = on_waiver(rule.id, base.name().trim_start_matches("tenure-"), base.spec());
            (policy.needs, policy.probe, policy.aggregated) = (base.needs, base.probe, base.aggregated);
            policy
        });
        built_in.chain(rule.house.iter().map(|house| on_waiver(rule.id, rule.id, house.spec())))
    });
    Rule {
        id: SECOND_PERSON,
        summary: "where approval is on, a colleague has approved each break-glass, and nobody approves their own",
        explanation: "One tired person should not be able to waive a rule alone. An approval is for one plan, its objects \
                      and its requester. It is used once, and expires.",
        remedy: "Make the change with tenure, and have a colleague run `tenure ops approve`. If nobody can be reached, a \
                 cluster admin can run `tenure enforce install --approval none`.",
        policies: [rulings, requests].into_iter().chain(on_waivers).collect(),
        ..Rule::default()
    }
}

/// The policy that asks for an approval of each request that waives the one with this `spec`.
fn on_waiver(rule: &'static str, name: &str, spec: &Value) -> Policy {
    let placeholders = Placeholders::default().code("UNWAIVED", unwaived(rule)).literal("RULE", rule);
    let yaml = include_str!("waivers.yaml");
    let mut policy =
        Policy::new(SECOND_PERSON, &format!("-{name}"), yaml, &placeholders, Namespace::KIND, |_| Ok(None))
            .edited(|own| own["matchConstraints"] = json!(spec["matchConstraints"]))
            .with_params(
                &format!("{OWN_GROUP}/v1alpha1"),
                Params { kind: ApprovalLedger::KIND, names: None, required: false },
            );
    policy.on_waiver_of = Some(rule);
    policy
}
