//! The objects, their history for watches, and what Kubernetes' own controllers do about deletions.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::engine::reference_of;
use crate::sandbox::crds::{parse, plural};
use crate::sources::{Key, ObjectRef, Resource, group_of};

const HISTORY: usize = 4096;
const BUILT_IN: &[&str] = &[
    "v1 *Namespace ConfigMap Secret Service ServiceAccount PersistentVolumeClaim ResourceQuota Event Pod",
    "apps/v1 Deployment StatefulSet",
    "networking.k8s.io/v1 NetworkPolicy",
    "coordination.k8s.io/v1 Lease",
    "rbac.authorization.k8s.io/v1 Role RoleBinding *ClusterRole *ClusterRoleBinding",
    "admissionregistration.k8s.io/v1 *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding",
    "apiextensions.k8s.io/v1 *CustomResourceDefinition",
];

pub struct Objects {
    pub resources: Vec<Arc<Resource>>,
    objects: BTreeMap<ObjectRef, Value>,
    version: u64,
    history: VecDeque<(u64, Value)>,
    watchers: Vec<(Arc<Resource>, UnboundedSender<Value>)>,
}

fn resource(api_version: &str, kind: &str, namespaced: bool) -> Arc<Resource> {
    let short = [
        ("Namespace", "ns"),
        ("Deployment", "deploy"),
        ("Kustomization", "ks"),
        ("Description", "desc"),
        ("Subscription", "sub"),
        ("PersistentVolumeClaim", "pvc"),
        ("Pod", "po"),
        ("StatefulSet", "sts"),
    ];
    Arc::new(Resource {
        cluster: Default::default(),
        group: group_of(api_version).into(),
        version: api_version.rsplit('/').next().unwrap_or_default().into(),
        kind: kind.into(),
        plural: plural(kind).into(),
        namespaced,
        short_names: short.iter().filter(|(long, _)| *long == kind).map(|(_, short)| (*short).into()).collect(),
        verbs: ["get", "list", "watch", "create", "update", "patch", "delete"].map(String::from).into(),
    })
}

fn concerns(resource: &Resource, event: &Value) -> bool {
    event["object"]["kind"] == *resource.kind && event["object"]["apiVersion"] == resource.api_version()
}

pub fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}

impl Objects {
    pub fn new() -> Self {
        let resources =
            parse(BUILT_IN).map(|(api_version, kind, namespaced)| resource(api_version, kind, namespaced)).collect();
        Self { resources, objects: BTreeMap::new(), version: 1, history: VecDeque::new(), watchers: Vec::new() }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&Value> {
        self.objects.get(object)
    }

    pub fn all<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        let from_here = self.objects.range(ObjectRef::new(group, kind, Key::default())..);
        from_here.take_while(move |(object, _)| object.group == group && object.kind == kind).map(|(_, object)| object)
    }

    /// `None` if the history no longer reaches back that far.
    pub fn watch(&mut self, resource: &Arc<Resource>, since: u64) -> Option<UnboundedReceiver<Value>> {
        if self.history.front().is_some_and(|(oldest, _)| since + 1 < *oldest) {
            return None;
        }
        let (attribution, events) = unbounded_channel();
        for (_, event) in self.history.iter().filter(|(version, event)| *version > since && concerns(resource, event)) {
            attribution.send(event.clone()).ok()?;
        }
        self.watchers.push((resource.clone(), attribution));
        Some(events)
    }

    fn announce(&mut self, change: &str, object: &mut Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let event = json!({"type": change, "object": object});
        self.watchers
            .retain(|(resource, attribution)| !concerns(resource, &event) || attribution.send(event.clone()).is_ok());
        self.history.push_back((self.version, event));
        if self.history.len() > HISTORY {
            self.history.pop_front();
        }
    }

    pub fn put(&mut self, mut object: Value) -> Value {
        let reference = reference_of(&object);
        let defaults =
            [("uid", uuid::Uuid::new_v4().to_string().into()), ("creationTimestamp", now()), ("generation", 1.into())];
        for (field, default) in defaults {
            if object["metadata"][field].is_null() {
                object["metadata"][field] = default;
            }
        }
        let is_new = !self.objects.contains_key(&reference);
        if is_new && reference.kind == "CustomResourceDefinition" {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let api_version = format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
            self.resources.push(resource(&api_version, text("/spec/names/kind"), text("/spec/scope") == "Namespaced"));
        }
        self.announce(if is_new { "ADDED" } else { "MODIFIED" }, &mut object);
        self.objects.insert(reference.clone(), object.clone());
        self.finish_deleting(&reference);
        object
    }

    pub fn delete(&mut self, reference: &ObjectRef) {
        let Some(mut object) =
            self.objects.get(reference).filter(|it| it["metadata"]["deletionTimestamp"].is_null()).cloned()
        else {
            return;
        };
        object["metadata"]["deletionTimestamp"] = now();
        self.put(object);
        if reference.kind == "Namespace" {
            self.delete_all(|inside, _| inside.key.namespace == reference.key.name);
        }
    }

    fn delete_all(&mut self, doomed: impl Fn(&ObjectRef, &Value) -> bool) {
        let references: Vec<_> =
            self.objects.iter().filter(|(at, object)| doomed(at, object)).map(|(at, _)| at.clone()).collect();
        references.iter().for_each(|reference| self.delete(reference));
    }

    /// Removes a terminating object once nothing holds it, and collects what it owned.
    fn finish_deleting(&mut self, reference: &ObjectRef) {
        let is_free = |object: &Value| {
            let is_empty = || {
                reference.kind != "Namespace"
                    || self.objects.keys().all(|inside| inside.key.namespace != reference.key.name)
            };
            !object["metadata"]["deletionTimestamp"].is_null()
                && object["metadata"]["finalizers"][0].is_null()
                && is_empty()
        };
        if !self.objects.get(reference).is_some_and(is_free) {
            return;
        }
        let Some(mut gone) = self.objects.remove(reference) else { return };
        self.announce("DELETED", &mut gone);
        self.delete_all(|_, object| object["metadata"]["ownerReferences"][0]["uid"] == gone["metadata"]["uid"]);
        self.finish_deleting(&ObjectRef::new("", "Namespace", Key::global(&reference.key.namespace)));
    }
}
