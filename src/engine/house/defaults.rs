//! Policies see an object after the API server has filled in its defaults. A manifest has yet to get them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::engine::reference_of;
use crate::sources::{as_typed, qualified};

static SHAPES: LazyLock<Value> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("defaults.yaml")).expect("the defaults are valid YAML"));

pub struct Defaulted {
    pub object: Value,
    /// The names of the fields that would get a value that cannot be told here.
    pub unfilled: Vec<String>,
}

impl Defaulted {
    /// An object with a UID has been through a server, and stays as it is.
    pub fn of(mut object: Value) -> Self {
        let mut unfilled = Vec::new();
        if object["metadata"]["uid"].is_null() {
            let reference = reference_of(&object);
            let shape = qualified(&reference.kind, &reference.group);
            // A custom resource keeps what is empty. Go's types do not.
            if !reference.group.contains('.') || reference.group.ends_with(".k8s.io") {
                drop_empty(&mut object);
            }
            derive_fields(&shape, &mut object, &mut unfilled);
            fill(&mut object, &SHAPES[&shape], &mut unfilled);
            unfilled.extend(reference.key.namespace.is_empty().then(|| "namespace".into()));
        }
        Self { object, unfilled }
    }
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn drop_empty(value: &mut Value) {
    const MAPS: [&str; 7] = ["labels", "annotations", "data", "limits", "requests", "nodeSelector", "matchLabels"];
    if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(drop_empty);
        fields.retain(|name, it| {
            !(it.is_null() || *it == json!([]) || *it == json!({}) && MAPS.contains(&name.as_str()))
        });
    }
    items(Some(value)).for_each(drop_empty);
}

fn fill(object: &mut Value, shape: &Value, unfilled: &mut Vec<String>) {
    let (Some(fields), Some(shape)) = (object.as_object_mut(), shape.as_object()) else { return };
    for (name, rule) in shape.iter().filter(|(name, _)| *name != "...") {
        match (rule.as_str().unwrap_or_default(), fields.get_mut(name)) {
            ("?", None) => unfilled.push(name.clone()),
            ("!", Some(it)) if *it == false || *it == 0 || *it == "" => _ = fields.shift_remove(name),
            ("!", _) => {}
            (inner, found) if inner.starts_with('$') => {
                let inner_shape = &SHAPES[inner.trim_start_matches('$')];
                match found {
                    Some(Value::Array(items)) => items.iter_mut().for_each(|it| fill(it, inner_shape, unfilled)),
                    Some(found) => fill(found, inner_shape, unfilled),
                    None if inner.starts_with("$$") => {
                        fill(fields.entry(name).or_insert(json!({})), inner_shape, unfilled)
                    }
                    None if name == "rollingUpdate" => unfilled.push(name.clone()),
                    None => {}
                }
            }
            (_, None) => _ = fields.insert(name.clone(), rule.clone()),
            (_, Some(_)) => {}
        }
    }
    if let Some(base) = shape.get("...").and_then(Value::as_str) {
        fill(object, &SHAPES[base], unfilled);
    }
}

/// The defaults that depend on other fields.
fn derive_fields(shape: &str, object: &mut Value, unfilled: &mut Vec<String>) {
    let pod_spec = match shape {
        "Namespace" => {
            let labels = json!({"kubernetes.io/metadata.name": object["metadata"]["name"]});
            return json_patch::merge(object, &json!({"metadata": {"labels": labels}}));
        }
        "Secret" => {
            let texts = object["stringData"].as_object().into_iter().flatten();
            let data: Value = texts.map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(as_typed(text)))).collect();
            let data = Some(data).filter(|it| *it != json!({})).unwrap_or_else(|| object["data"].clone());
            return json_patch::merge(object, &json!({"data": data, "stringData": null}));
        }
        "Pod" => "/spec",
        "PodTemplate" => "/template/spec",
        "CronJob.batch" => "/spec/jobTemplate/spec/template/spec",
        _ if SHAPES.get(shape).is_some() => "/spec/template/spec",
        _ => return,
    };
    if shape == "Job.batch" && object["spec"]["manualSelector"] != true {
        // The server labels the template with the Job's name and UID, and a Job without labels takes its template's.
        let name = object["metadata"]["name"].clone();
        let generated =
            ["job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"];
        let labels = Value::from_iter(generated.map(|key| (key, name.clone())));
        json_patch::merge(object, &json!({"spec": {"template": {"metadata": {"labels": labels}}}}));
    }
    let Some(spec) = object.pointer_mut(pod_spec).filter(|it| it.is_object()) else { return };
    let (is_pod, is_on_host) = (shape == "Pod", spec["hostNetwork"] == true);
    let has_token = is_pod && spec["automountServiceAccountToken"] != false;
    for list in ["containers", "initContainers"] {
        for container in items(spec.get_mut(list)).filter(|it| it.is_object()) {
            derive_container_fields(container, is_pod, is_pod && is_on_host);
            if has_token {
                let path = "/var/run/secrets/kubernetes.io/serviceaccount";
                push(container, "volumeMounts", json!({"name": TOKEN, "mountPath": path, "readOnly": true}));
            }
        }
    }
    if has_token {
        let token = json!({"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}});
        push(spec, "volumes", json!({"name": TOKEN, "projected": {"sources": [token]}}));
    }
    let account = [&spec["serviceAccountName"], &spec["serviceAccount"], &json!(is_pod.then_some("default"))]
        .into_iter()
        .find(|it| it.as_str().is_some_and(|name| !name.is_empty()))
        .cloned();
    json_patch::merge(spec, &json!({"serviceAccountName": account, "serviceAccount": account}));
    // Admission adds to those that a pod has.
    unfilled.extend(is_pod.then(|| "tolerations".into()));
}

const TOKEN: &str = "kube-api-access";

fn push(object: &mut Value, list: &str, item: Value) {
    object[list] = object[list].as_array().into_iter().flatten().cloned().chain([item]).collect();
}

fn derive_container_fields(container: &mut Value, is_in_pod: bool, is_on_host: bool) {
    if container["imagePullPolicy"].is_null() {
        let image = as_typed(&container["image"]);
        let (named, digest) = image.split_once('@').unwrap_or((&image, ""));
        let tag = named.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
        let is_latest = tag.map_or(digest.is_empty(), |tag| tag == "latest");
        container["imagePullPolicy"] = if is_latest { "Always" } else { "IfNotPresent" }.into();
    }
    for port in items(container.get_mut("ports"))
        .filter(|it| is_on_host && it.is_object() && it["hostPort"].as_i64().unwrap_or(0) == 0)
    {
        port["hostPort"] = port["containerPort"].clone();
    }
    // Quantities are strings, and a pod requests what it is limited to.
    let amounts = |list: &str| {
        let given = container["resources"][list].as_object().cloned().unwrap_or_default();
        given.into_iter().map(|(name, amount)| (name, Value::from(as_typed(&amount))))
    };
    let requests = amounts("limits").filter(|_| is_in_pod).chain(amounts("requests")).collect::<Value>();
    let mut resources = json!({"resources": {"limits": amounts("limits").collect::<Value>(), "requests": requests}});
    drop_empty(&mut resources);
    json_patch::merge(container, &resources);
}
