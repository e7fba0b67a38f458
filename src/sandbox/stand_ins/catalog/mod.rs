//! Service Catalog's controller manager, for brokers that all serve one catalog. It also does what the real webhook
//! does on admission, only later: it adds finalizers and defaults plans.

mod listing;

use serde_json::{Value, json};

pub use listing::listing;

use super::{Kube, Result, is_terminating, key_of, text};
use crate::sources::Key;

const API_VERSION: &str = "servicecatalog.k8s.io/v1beta1";
const FINALIZER: &str = "kubernetes-incubator/service-catalog";

/// Kinds and fields have one name for cluster-wide brokers, and another for namespaced ones.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Cluster,
    Namespaced,
}

impl Naming {
    fn of(broker: &Value) -> Self {
        if broker["kind"] == "ServiceBroker" { Self::Namespaced } else { Self::Cluster }
    }

    fn kind(self, end: &str) -> String {
        format!("{}{end}", if self == Self::Cluster { "ClusterService" } else { "Service" })
    }

    fn field(self, end: &str) -> String {
        format!("{}{end}", if self == Self::Cluster { "clusterService" } else { "service" })
    }
}

/// The webhook's one refusal that matters to tenure, as a policy and its binding.
pub fn webhook() -> [Value; 2] {
    let rule = json!({
        "apiGroups": ["servicecatalog.k8s.io"],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": ["clusterservicebrokers", "servicebrokers"],
    });
    let expression = "object.spec.?relistRequests.orValue(0) == 0 || \
        object.spec.relistRequests >= oldObject.spec.?relistRequests.orValue(0)";
    let validation = json!({"expression": expression, "message": "RelistRequests must be strictly increasing"});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "relists"}, "spec": spec});
    [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": "relists", "validationActions": ["Deny"]})),
    ]
}

pub async fn keep_running(kube: Kube, catalog: Value) {
    let kinds = ["ClusterServiceBroker", "ServiceBroker", "ServiceInstance", "ServiceBinding"];
    kube.keep_running(kinds.map(|kind| (API_VERSION, kind)).into(), |kube| pass(kube, &catalog)).await;
}

fn ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True"}]})
}

async fn pass(kube: Kube, catalog: &Value) -> Result<bool> {
    let all = async |kind: &str| kube.list((API_VERSION, kind)).await;
    let (instances, bindings) = (all("ServiceInstance").await?, all("ServiceBinding").await?);
    for broker in [all("ClusterServiceBroker").await?, all("ServiceBroker").await?].concat() {
        if is_terminating(&broker) {
            for listed in [listed_by(&kube, &broker, "Plan").await?, listed_by(&kube, &broker, "Class").await?].concat()
            {
                kube.delete(&listed).await?;
            }
        }
        kube.hold(&broker, FINALIZER, !is_terminating(&broker)).await?;
        if !is_terminating(&broker) {
            relist(&kube, &broker, catalog).await?;
            let mut status = ready();
            status["reconciledGeneration"] = broker["metadata"]["generation"].clone();
            kube.set_status(&broker, status).await?;
        }
    }
    for binding in &bindings {
        bind(&kube, binding).await?;
    }
    for instance in &instances {
        let Key { namespace, name } = key_of(instance);
        let is_bound = |it: &Value| key_of(it).namespace == namespace && it["spec"]["instanceRef"]["name"] == *name;
        kube.hold(instance, FINALIZER, !is_terminating(instance) || bindings.iter().any(is_bound)).await?;
        if !is_terminating(instance) {
            provision(&kube, instance).await?;
        }
    }
    Ok(true)
}

async fn listed_by(kube: &Kube, broker: &Value, kind: &str) -> Result<Vec<Value>> {
    let (naming, Key { namespace, name }) = (Naming::of(broker), key_of(broker));
    let mut all = kube.list((API_VERSION, &naming.kind(kind))).await?;
    all.retain(|it| key_of(it).namespace == namespace && it["spec"][naming.field("BrokerName")] == *name);
    Ok(all)
}

/// Plans that are no longer listed are flagged, as they are while an instance uses them.
pub async fn relist(kube: &Kube, broker: &Value, catalog: &Value) -> Result {
    let listed = listing(broker, catalog);
    for object in &listed {
        if kube.find(object).await?.is_none() {
            kube.create(object).await?;
        }
    }
    for plan in &listed_by(kube, broker, "Plan").await? {
        let is_listed = listed.iter().any(|it| it["kind"] == plan["kind"] && key_of(it) == key_of(plan));
        kube.set_status(plan, json!({"removedFromBrokerCatalog": !is_listed})).await?;
    }
    Ok(())
}

/// For an instance that gives external names. Without a plan, it gets its class's only one.
async fn provision(kube: &Kube, instance: &Value) -> Result {
    let spec = &instance["spec"];
    let naming = if spec["serviceClassExternalName"].is_string() { Naming::Namespaced } else { Naming::Cluster };
    let visible = async |kind: &str| {
        let mut all = kube.list((API_VERSION, &naming.kind(kind))).await?;
        all.retain(|it| naming == Naming::Cluster || key_of(it).namespace == key_of(instance).namespace);
        Result::Ok(all)
    };
    let (classes, mut plans) = (visible("Class").await?, visible("Plan").await?);
    let is_named = |it: &Value, field: &str| it["spec"]["externalName"] == spec[naming.field(field)];
    let Some(class) = classes.iter().find(|it| is_named(it, "ClassExternalName")) else { return Ok(()) };
    plans.retain(|it| it["spec"][naming.field("ClassRef")]["name"] == class["metadata"]["name"]);
    plans.retain(|it| spec[naming.field("PlanExternalName")].is_null() || is_named(it, "PlanExternalName"));
    let [plan] = &plans[..] else { return Ok(()) };
    let resolved = json!({
        naming.field("PlanExternalName"): plan["spec"]["externalName"],
        naming.field("ClassRef"): {"name": class["metadata"]["name"]},
        naming.field("PlanRef"): {"name": plan["metadata"]["name"]},
    });
    kube.patch(instance, json!({"spec": resolved})).await?;
    kube.set_status(instance, ready()).await
}

/// The credentials go into a Secret that the binding owns.
async fn bind(kube: &Kube, binding: &Value) -> Result {
    let meta = &binding["metadata"];
    let owner = json!({"apiVersion": API_VERSION, "kind": "ServiceBinding", "name": meta["name"], "uid": meta["uid"]});
    let name = binding["spec"]["secretName"].as_str().unwrap_or(text(meta, "/name"));
    let meta = json!({"name": name, "namespace": meta["namespace"], "ownerReferences": [owner]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": meta});
    kube.hold(binding, FINALIZER, !is_terminating(binding)).await?;
    if !is_terminating(binding) && kube.find(&secret).await?.is_none() {
        kube.create(&secret).await?;
        kube.set_status(binding, ready()).await?;
    }
    Ok(())
}
