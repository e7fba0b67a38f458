//! Admission: the engine's policies wherever a binding denies with them, and Gardener's rule on `spec.seedName`.

use std::sync::Arc;

use serde_json::Value;

use super::objects::Objects;
use super::{Api, Refusal};
use crate::engine::{Admission, CelInput, Decision, ValidatingAdmissionPolicyBinding};
use crate::sources::{Key, ObjectRef, Projection};

impl Api {
    /// With no RBAC here, `authorizer` takes a client's own user for an admin, and anyone it poses as for nobody.
    pub(super) fn admit(
        &self,
        objects: &Objects,
        request: &Admission,
        own: bool,
        new: Option<&Value>,
        old: Option<&Value>,
    ) -> Result<(), Refusal> {
        let seed = |shoot: &Value| shoot["spec"]["seedName"].clone();
        let moved = request.resource == "shoots" && new.zip(old).is_some_and(|(new, old)| seed(new) != seed(old));
        match (request.subresource, moved) {
            ("binding", false) => return Err((403, "spec.seedName: the shoot is already bound to this seed".into())),
            ("", true) => {
                return Err((
                    403,
                    "spec.seedName cannot be changed by patching the shoot; use the shoots/binding subresource".into(),
                ));
            }
            _ => {}
        }
        for policy in self.registry.rules().flat_map(|rule| &rule.policies).filter(|policy| policy.covers(request)) {
            let name = policy.name();
            let binding = objects.get(&ValidatingAdmissionPolicyBinding::KIND.named(Key::global(name)));
            if binding.is_none_or(|binding| binding["spec"]["validationActions"][0] != "Deny") {
                continue;
            }
            let home = objects.get(&ObjectRef::new("", "Namespace", Key::global(&request.key.namespace)));
            let shared = CelInput::new(request, Some(Arc::new(move |_| Ok(own)))).in_namespace(home);
            let param = |key: Option<&Key>| {
                Ok(match (policy.param_kind(), key) {
                    (Some(kind), Some(key)) => Vec::from_iter(objects.get(&kind.named(key.clone()))),
                    (Some(kind), None) => objects.all(kind.group, kind.name).collect(),
                    (None, _) => Vec::new(),
                })
            };
            if let Decision::Deny(_, message) =
                policy.decide(&shared.with_objects(new, old), &request.key.namespace, param)
            {
                return Err((
                    403,
                    format!("ValidatingAdmissionPolicy '{name}' denied request: {}: {message}", policy.rule),
                ));
            }
        }
        Ok(())
    }
}
