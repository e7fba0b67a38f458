//! What a namespace move leaves for people to look at.

use crate::engine::{LiveReader, Result, Section, Tone};
use crate::sources::{Key, Scope};

/// Names only. Listing Secrets' metadata may be forbidden, and that is said rather than passed over.
pub fn secrets(live: &LiveReader, namespace: &str, tenant: &str) -> Section {
    let heading = format!("Secrets in {namespace} that {tenant} could read: rotate them");
    match live.list_metadata("", "Secret", &Scope::within(namespace)) {
        Ok(secrets) => Section::new(Tone::Warn, heading, secrets.iter().map(|secret| &secret.name)),
        Err(error) => Section::new(Tone::Unknown, heading, [format!("cannot be listed: {error}")]),
    }
}

/// Network policies and quotas anywhere that mention the tenant label together with either tenant.
pub fn selecting(live: &LiveReader, labels: &[&str], tenants: [&str; 2]) -> Result<Section> {
    let kinds = [
        ("networking.k8s.io", "NetworkPolicy"),
        ("policy.networking.k8s.io", "AdminNetworkPolicy"),
        ("cilium.io", "CiliumNetworkPolicy"),
        ("cilium.io", "CiliumClusterwideNetworkPolicy"),
        ("", "ResourceQuota"),
        ("quota.openshift.io", "ClusterResourceQuota"),
    ];
    let mut lines = Vec::new();
    for (group, kind) in kinds {
        match live.list_raw(group, kind, &Scope::default()) {
            Err(error) => lines.push(format!("{kind} cannot be listed: {error}")),
            Ok(objects) => {
                for object in objects {
                    let text = format!("{} {}", object.json["spec"], object.json["metadata"]["labels"]);
                    let named = tenants.into_iter().filter(|tenant| {
                        labels.iter().any(|it| text.contains(it)) && text.contains(&format!("\"{tenant}\""))
                    });
                    lines.extend(named.map(|tenant| {
                        format!("{kind} {} names {tenant}", Key::new(&object.meta.namespace, &object.meta.name))
                    }));
                }
            }
        }
    }
    Ok(Section::new(Tone::Warn, "Policies and quotas that select on the tenant: review them", lines))
}
