//! From HTTP requests to the objects.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response, request::Parts};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::objects::Objects;
use super::{Api, Refusal};
use crate::engine::{Admission, REASON_EXTRA};
use crate::sources::{Identity, Key, ObjectRef, Resource};

type Body = UnsyncBoxBody<Bytes, Infallible>;

fn raw_object(value: &Value) -> Body {
    Full::new(value.to_string().into()).boxed_unsync()
}

fn not_found(what: impl std::fmt::Display) -> Refusal {
    (404, format!("{what} not found"))
}

struct ApiRequest<'a> {
    parts: &'a Parts,
    query: HashMap<String, String>,
    resource: Arc<Resource>,
    key: Key,
    subresource: &'a str,
    user: Identity,
    own: bool,
}

impl Api {
    pub(super) async fn answer(&self, user: &str, request: Request<kube::client::Body>) -> Response<Body> {
        let (parts, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default()).unwrap_or_default();
        self.route(user, &parts, body).map(Response::new).unwrap_or_else(|(code, message)| {
            let reason = if code == 404 { "NotFound" } else { "" };
            let mut response = Response::new(raw_object(
                &json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}),
            ));
            *response.status_mut() = code.try_into().unwrap_or_default();
            response
        })
    }

    fn route(&self, own_user: &str, parts: &Parts, body: Value) -> Result<Body, Refusal> {
        let decoded = parts
            .uri
            .path()
            .split('/')
            .skip(1)
            .map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy())
            .collect_vec();
        let path = decoded.iter().map(AsRef::as_ref).collect_vec();
        let user = caller(own_user, parts);
        let mut objects = self.objects.lock();
        let (group, rest) = match path[..] {
            ["version"] => return Ok(raw_object(&json!({"major": "1", "minor": "34"}))),
            [.., "selfsubjectreviews"] => return Ok(raw_object(&json!({"status": {"userInfo": user}}))),
            [.., "subjectaccessreviews"] => {
                return Ok(raw_object(&json!({"status": {"allowed": is_bound(&objects, &body["spec"])}})));
            }
            ["apis", "authorization.k8s.io", ..] => return Ok(raw_object(&json!({"status": {"allowed": true}}))),
            ["api", _, ref rest @ ..] if !rest.is_empty() => ("", rest),
            ["apis", group, _, ref rest @ ..] if !rest.is_empty() => (group, rest),
            _ => {
                return discovery(&objects, &path).map(|found| raw_object(&found)).ok_or(not_found("the resource was"));
            }
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        let resource = objects
            .resources
            .iter()
            .find(|it| it.group == group && it.plural == part(0))
            .cloned()
            .ok_or(not_found(part(0)))?;
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let own = user.username == own_user;
        let call =
            ApiRequest { parts, query, resource, key: Key::new(namespace, part(1)), subresource: part(2), user, own };
        match (&parts.method, part(1)) {
            (&Method::GET, "") if call.query.contains_key("watch") => watch(&mut objects, &call),
            (&Method::GET, "") => Ok(raw_object(&list(&objects, &call))),
            _ => self.handle_object(&mut objects, call, body).map(|object| raw_object(&object)),
        }
    }

    fn handle_object(&self, objects: &mut Objects, mut call: ApiRequest, mut body: Value) -> Result<Value, Refusal> {
        let creating = call.parts.method == Method::POST;
        if creating {
            call.key.name = body["metadata"]["name"].as_str().unwrap_or_default().into();
        }
        let reference = call.resource.named(call.key.clone());
        let old = objects.get(&reference).cloned();
        let guard = if call.parts.method == Method::DELETE { &body["preconditions"] } else { &body["metadata"] };
        let is_outdated = |old: &Value| {
            ["uid", "resourceVersion"].iter().any(|it| !guard[it].is_null() && guard[it] != old["metadata"][it])
        };
        let dry = call.query.contains_key("dryRun") || body["dryRun"][0] == "All";
        let home = objects.get(&ObjectRef::new("", "Namespace", Key::global(&call.key.namespace)));

        let is_apply =
            call.parts.headers.get("content-type").is_some_and(|format| format == "application/apply-patch+yaml");
        let outdated = old.as_ref().is_some_and(is_outdated);
        let method = if is_apply && old.is_none() { &Method::POST } else { &call.parts.method };
        if is_apply {
            body = as_merge_patch(body, old.as_ref(), call.query.get("fieldManager"));
        }

        let (operation, new) = match (method, &old) {
            (&Method::POST, Some(_)) => return Err((409, format!("{reference} already exists"))),
            (&Method::POST, None)
                if call.resource.namespaced && home.is_none_or(|it| !it["metadata"]["deletionTimestamp"].is_null()) =>
            {
                return Err(not_found(format!("namespace {}", call.key.namespace)));
            }
            (&Method::POST, None) => {
                if call.resource.namespaced {
                    body["metadata"]["namespace"] = json!(call.key.namespace);
                }
                body["metadata"]["creationTimestamp"] = super::objects::now();
                ("CREATE", Some(body))
            }
            (_, None) => return Err(not_found(reference)),
            (&Method::GET, Some(old)) => return Ok(old.clone()),
            (_, Some(_)) if outdated => return Err((409, format!("{reference} has been modified"))),
            (&Method::DELETE, Some(_)) => ("DELETE", None),
            (method, Some(old)) => ("UPDATE", Some(updated(old, body, method == Method::PATCH, call.subresource))),
        };
        let request = Admission::new(operation, &call.resource, call.key, &call.user);
        let request = Admission { subresource: call.subresource, ..request };
        self.admit(objects, &request, call.own, new.as_ref(), old.as_ref())?;
        Ok(match new {
            Some(new) if dry || Some(&new) == old.as_ref() => new,
            Some(new) => objects.put(new),
            None => {
                if !dry {
                    objects.delete(&reference);
                }
                old.unwrap_or_default()
            }
        })
    }
}

fn caller(own_user: &str, parts: &Parts) -> Identity {
    let values = |name: &str| {
        parts.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned()).collect_vec()
    };
    let reason = values(&format!("impersonate-extra-{}", crate::sources::path_segment(REASON_EXTRA)));
    match values("impersonate-user").pop() {
        Some(username) => {
            let (groups, extra) = (values("impersonate-group"), [(REASON_EXTRA.into(), reason)].into());
            Identity { username, groups, extra, ..Identity::default() }
        }
        None => Identity::user(own_user, &["platform-admins"]),
    }
}

/// Server-side apply for a single manager: what it applied last time and leaves out now is removed.
fn as_merge_patch(mut applied: Value, old: Option<&Value>, manager: Option<&String>) -> Value {
    fn fields(value: &Value) -> Value {
        value.as_object().into_iter().flatten().map(|(name, inner)| (format!("f:{name}"), fields(inner))).collect()
    }
    fn remove_dropped(applied: &mut Value, before: &Value) {
        for (name, inner) in before.as_object().into_iter().flatten() {
            remove_dropped(&mut applied[&name["f:".len()..]], inner);
        }
    }
    let entry = json!({"manager": manager, "operation": "Apply", "fieldsV1": fields(&applied)});
    old.into_iter().for_each(|old| remove_dropped(&mut applied, &old["metadata"]["managedFields"][0]["fieldsV1"]));
    applied["metadata"]["managedFields"] = json!([entry]);
    applied
}

fn updated(old: &Value, body: Value, is_patch: bool, subresource: &str) -> Value {
    let mut sent = old.clone();
    if is_patch {
        json_patch::merge(&mut sent, &body)
    } else {
        sent = body
    }
    let (mut new, status) =
        if subresource == "status" { (old.clone(), &sent["status"]) } else { (sent.clone(), &old["status"]) };
    let kept = ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp"]
        .map(|it| (it, old["metadata"][it].clone()));
    let generation = old["metadata"]["generation"].as_i64().unwrap_or(1) + i64::from(new["spec"] != old["spec"]);
    json_patch::merge(&mut new, &json!({"status": null, "metadata": Value::from_iter(kept)}));
    json_patch::merge(&mut new, &json!({"status": status, "metadata": {"generation": generation}}));
    new
}

/// Label selectors here are equalities and bare keys, which is all that the product sends.
fn list(objects: &Objects, call: &ApiRequest) -> Value {
    let wanted = call.query.get("labelSelector").map_or("", String::as_str).split_terminator(',').collect_vec();
    let is_selected = |object: &&Value| {
        let meta = &object["metadata"];
        let holds = |term: &&str| {
            term.split_once('=').map_or(!meta["labels"][term].is_null(), |(key, value)| meta["labels"][key] == value)
        };
        let name = call.query.get("fieldSelector").and_then(|it| it.strip_prefix("metadata.name="));
        (call.key.namespace.is_empty() || meta["namespace"] == *call.key.namespace)
            && name.is_none_or(|it| meta["name"] == it)
            && wanted.iter().all(holds)
    };
    let items = objects.all(&call.resource.group, &call.resource.kind).filter(is_selected).collect_vec();
    if call
        .parts
        .headers
        .get("accept")
        .is_some_and(|format| format.as_bytes().starts_with(b"application/json;as=Table"))
    {
        let row = |it: &&Value| json!({"cells": [it["metadata"]["name"], ""], "object": {"metadata": it["metadata"]}});
        return json!({"columnDefinitions": [{"name": "Name"}, {"name": "Age"}], "rows": items.iter().map(row).collect_vec()});
    }
    json!({
        "apiVersion": call.resource.api_version(),
        "kind": "List",
        "metadata": {"resourceVersion": objects.version().to_string()},
        "items": items,
    })
}

fn watch(objects: &mut Objects, call: &ApiRequest) -> Result<Body, Refusal> {
    let number = |name: &str| call.query.get(name).and_then(|text| text.parse().ok());
    let since = number("resourceVersion").unwrap_or(objects.version());
    let events = objects.watch(&call.resource, since).ok_or((410, "the resource version is too old".into()))?;
    let end = tokio::time::sleep(std::time::Duration::from_secs(number("timeoutSeconds").unwrap_or(300)));
    let frames =
        UnboundedReceiverStream::new(events).take_until(end).map(|event| Ok(Frame::data(format!("{event}\n").into())));
    Ok(BodyExt::boxed_unsync(StreamBody::new(frames)))
}

fn discovery(objects: &Objects, path: &[&str]) -> Option<Value> {
    let describe_group = |it: &Arc<Resource>| {
        json!({
            "name": it.group,
            "versions": [{"groupVersion": it.api_version(), "version": it.version}],
        })
    };
    let mut groups = objects.resources.iter().filter(|it| !it.group.is_empty()).unique_by(|it| &it.group);
    let group = match path {
        ["apis"] => return Some(json!({"groups": groups.map(describe_group).collect_vec()})),
        ["apis", group] => return groups.find(|it| it.group == group).map(describe_group),
        ["apis", group, _] => group,
        _ => "",
    };
    let describe = |it: &Arc<Resource>| {
        json!({
            "name": it.plural,
            "singularName": "",
            "kind": it.kind,
            "namespaced": it.namespaced,
            "verbs": it.verbs,
            "shortNames": it.short_names,
        })
    };
    let resources = objects.resources.iter().filter(|it| it.group == group).map(describe).collect_vec();
    Some(json!({"groupVersion": path[1..].join("/"), "resources": resources}))
}

/// No role is read: whoever a RoleBinding names may do all in its namespace.
fn is_bound(objects: &Objects, review: &Value) -> bool {
    let is_meant = |subject: &Value| match subject["kind"].as_str() {
        Some("Group") => review["groups"].as_array().is_some_and(|all| all.contains(&subject["name"])),
        Some("User") => subject["name"] == review["user"],
        _ => review["user"].as_str().is_some_and(|it| it.rsplit(':').next() == subject["name"].as_str()),
    };
    let bindings = objects.all("rbac.authorization.k8s.io", "RoleBinding");
    let local = bindings.filter(|it| it["metadata"]["namespace"] == review["resourceAttributes"]["namespace"]);
    local.filter_map(|it| it["subjects"].as_array()).flatten().any(is_meant)
}
