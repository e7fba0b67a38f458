//! Which proxy a request goes through, by Go's rules.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use itertools::Itertools;

use super::{host_of, port_of};

/// A configured proxy is always used. One from the environment is not, for loopback and for what `NO_PROXY` lists.
pub fn proxy_for(target: &Uri, configured: Option<&str>) -> Result<Option<Intercept>, String> {
    let variable =
        |name: &str| [name.into(), name.to_lowercase()].iter().flat_map(std::env::var).find(|it| !it.is_empty());
    let name = if target.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let host = host_of(target);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
    let (place, proxy, exceptions) = match (configured, variable(name)) {
        (Some(proxy), _) => ("proxy-url", proxy.into(), String::new()),
        (None, Some(proxy)) if !is_local => {
            (name, proxy, exceptions(&variable("NO_PROXY").unwrap_or_default(), target))
        }
        _ => return Ok(None),
    };
    // The proxy is not quoted, as it may hold a password.
    let matcher = Matcher::builder().all(proxy).no(exceptions).build_strict();
    Ok(matcher.map_err(|_| format!("{place} is not an http, https or socks5 URL"))?.intercept(target))
}

/// Go also takes `host:port` and `*.domain`, which the matcher does not know.
fn exceptions(listed: &str, target: &Uri) -> String {
    let applicable = listed.split(',').map(str::trim).filter_map(|entry| match entry.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (port.parse() == Ok(port_of(target))).then(|| host.trim_matches(['[', ']']))
        }
        _ => Some(entry),
    });
    applicable.map(|entry| if entry == "*" { host_of(target) } else { entry.trim_start_matches('*') }).join(",")
}
