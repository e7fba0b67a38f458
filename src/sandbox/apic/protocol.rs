//! The simulator's REST dialect: logins, signatures, queries and errors.

use std::collections::HashMap;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::request::Parts;
use http::{Method, StatusCode};
use itertools::Itertools;
use openssl::hash::MessageDigest;
use openssl::sign::Verifier;
use openssl::x509::X509;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::SimulatorState;
use super::model::{ApicRefusal, delete, post, reverse_relations};
use crate::sources::apic::{Dn, FabricTree, ManagedObject};

const REMEMBERED_REQUESTS: usize = 10_000;

/// The size of the whole result, and the part of it that was asked for.
type Results = (usize, Vec<Value>);

impl SimulatorState {
    pub(super) fn answer(&mut self, head: &Parts, body: &[u8]) -> (StatusCode, String) {
        let target = head.uri.path_and_query().map_or("", |it| it.as_str());
        let target = percent_decode_str(target).decode_utf8_lossy();
        self.requests.drain(..self.requests.len().saturating_sub(REMEMBERED_REQUESTS));
        self.requests.push(format!("{} {target}", head.method));
        if self.faults.throttled > 0 {
            self.faults.throttled -= 1;
            return (StatusCode::SERVICE_UNAVAILABLE, "<html><title>503 Service Unavailable</title></html>".into());
        }
        let (status, (total, imdata)) = match self.route(head, &target, body) {
            Ok(results) => (StatusCode::OK, results),
            Err(ApicRefusal(code, text)) => (
                match code {
                    401 => StatusCode::UNAUTHORIZED,
                    403 => StatusCode::FORBIDDEN,
                    _ => StatusCode::BAD_REQUEST,
                },
                (1, vec![json!({"error": {"attributes": {"code": code.to_string(), "text": text}}})]),
            ),
        };
        (status, json!({"totalCount": total.to_string(), "imdata": imdata}).to_string())
    }

    fn route(&mut self, head: &Parts, target: &str, body: &[u8]) -> Result<Results, ApicRefusal> {
        let path = target.split('?').next().unwrap_or_default();
        let path = path.trim_start_matches("/api/").trim_start_matches("node/").trim_end_matches(".json");
        let json = || serde_json::from_slice::<Value>(body).map_err(|error| ApicRefusal(400, error.to_string()));
        if path == "aaaLogin" {
            let login = &json()?["aaaUser"]["attributes"];
            let user = login["name"].as_str().and_then(|name| name.rsplit('\\').next());
            if user != Some("admin") || login["pwd"] != self.password {
                return Err(ApicRefusal(401, "Username or password is incorrect - FAILED local authentication".into()));
            }
            return Ok(self.grant());
        }
        let cookies = head.headers.get_all("cookie").iter().filter_map(|it| it.to_str().ok());
        let cookies = cookies.flat_map(|it| it.split(';')).filter_map(|it| it.trim().split_once('='));
        let cookies: HashMap<_, _> = cookies.map(|(name, value)| (name.to_lowercase(), value)).collect();
        let token = cookies.get("apic-cookie").copied().unwrap_or_default();
        let has_session = self.tokens.get(token).is_some_and(|issued| issued.elapsed().as_secs() < self.token_seconds);
        let signed = [head.method.as_str().as_bytes(), target.as_bytes(), body].concat();
        if !has_session && self.verify(&cookies, &signed).is_none() {
            return Err(ApicRefusal(403, "Token was invalid (Error: Token timeout)".into()));
        }
        let options = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        match (&head.method, path.split_once('/').unwrap_or((path, ""))) {
            (_, ("aaaRefresh", _)) => {
                self.tokens.remove(token);
                Ok(self.grant())
            }
            (_, ("aaaLogout", _)) => {
                self.tokens.remove(token);
                Ok(Results::default())
            }
            (&Method::GET, ("class", class)) => self.select(self.tree.of_class(class).collect(), &options),
            (&Method::GET, ("mo", dn)) => self.select(self.tree.get(&Dn::new(dn)).into_iter().collect(), &options),
            (&Method::GET, ("tag", tag)) => {
                let tags = self.tree.of_class("tagInst").filter(|mo| mo.name() == tag);
                self.select(tags.filter_map(|mo| self.tree.get(&mo.dn.parent())).collect(), &options)
            }
            (_, ("mo", _)) if self.faults.writes_left == Some(0) => Err(ApicRefusal(1, "the write is refused".into())),
            (method @ (&Method::POST | &Method::DELETE), ("mo", dn)) => {
                self.faults.writes_left = self.faults.writes_left.map(|left| left - 1);
                match *method {
                    Method::POST => post(&mut self.tree, &Dn::new(dn), &json()?)?,
                    _ => delete(&mut self.tree, &Dn::new(dn))?,
                }
                Ok(Results::default())
            }
            _ => Err(ApicRefusal(400, format!("the simulator does not serve {} {path}", head.method))),
        }
    }

    fn grant(&mut self) -> Results {
        let (token, seconds) = (uuid::Uuid::new_v4().to_string(), self.token_seconds);
        self.tokens.retain(|_, issued| issued.elapsed().as_secs() < seconds);
        self.tokens.insert(token.clone(), Instant::now());
        (1, vec![json!({"aaaLogin": {"attributes": {"token": token, "refreshTimeoutSeconds": seconds.to_string()}}})])
    }

    fn verify(&self, cookies: &HashMap<String, &str>, signed: &[u8]) -> Option<()> {
        let stored = self.tree.get(&Dn::new(*cookies.get("apic-certificate-dn")?))?;
        let key = X509::from_pem(stored.get("data").as_bytes()).ok()?.public_key().ok()?;
        let signature = BASE64_STANDARD.decode(cookies.get("apic-request-signature")?).ok()?;
        let is_valid = Verifier::new(MessageDigest::sha256(), &key).ok()?.verify_oneshot(&signature, signed).ok()?;
        is_valid.then_some(())
    }

    /// The subtrees as a query sees them. A flat list of all that is in one leaves out the reverse relations.
    fn view(&self, roots: &[&ManagedObject], options: &HashMap<String, String>) -> FabricTree {
        let is = |option: &str, value: &str| options.get(option).is_some_and(|it| it == value);
        let stored = roots.iter().flat_map(|root| self.tree.subtree(&root.dn));
        if is("rsp-prop-include", "config-only") {
            return stored.filter(|mo| mo.referrer().is_none()).map(ManagedObject::configuration).collect();
        }
        let mut view: FabricTree = stored.cloned().collect();
        if !is("query-target", "subtree") || options.contains_key("target-subtree-class") {
            view.extend(reverse_relations(&self.tree, &view));
        }
        view
    }

    fn select(&self, roots: Vec<&ManagedObject>, options: &HashMap<String, String>) -> Result<Results, ApicRefusal> {
        let option = |name: &str| options.get(name).map(String::as_str);
        if option("query-target-filter").is_some() {
            return Err(ApicRefusal(400, "the simulator does not evaluate query-target-filter".into()));
        }
        let view = self.view(&roots, options);
        let mut found = match option("query-target") {
            Some("children") => roots.iter().flat_map(|root| view.children(&root.dn)).collect_vec(),
            Some("subtree") => roots.iter().flat_map(|root| view.subtree(&root.dn)).collect(),
            _ => roots.iter().filter_map(|root| view.get(&root.dn)).collect(),
        };
        if let Some(classes) = option("target-subtree-class") {
            found.retain(|mo| classes.split(',').contains(&mo.class.as_str()));
        }
        let total = found.len();
        let number = |name| option(name).and_then(|text| text.parse::<usize>().ok());
        let (size, page) = (number("page-size").unwrap_or(usize::MAX), number("page").unwrap_or(0));
        // Without an order, a real controller's pages repeat some objects and miss others.
        let start = if option("order-by").is_some() { page.saturating_mul(size) } else { 0 };
        let page = found.into_iter().skip(start + usize::from(self.faults.loses_objects)).take(size).collect_vec();
        let levels = match option("rsp-subtree") {
            Some("full") => usize::MAX,
            depth => usize::from(depth == Some("children")),
        };
        let weight = |mo: &&ManagedObject| if levels == usize::MAX { view.subtree(&mo.dn).count() } else { 1 };
        if self.faults.largest_reply.is_some_and(|limit| page.iter().map(weight).sum::<usize>() > limit) {
            return Err(ApicRefusal(400, "Unable to process the query, result dataset is too big".into()));
        }
        Ok((total, page.into_iter().map(|mo| view.nested(mo, levels)).collect()))
    }
}
