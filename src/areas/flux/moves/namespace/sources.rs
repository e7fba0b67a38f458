//! The repositories that apply to a moved namespace. Whoever can push to one keeps their hold on it.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use super::Move;
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing};
use crate::areas::flux::repo::repository_id;
use crate::areas::flux::{GENERATORS, HELM, Kustomization, SOURCE};
use crate::areas::tenancy::{TenancySettings, renamed, system_namespaces};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::sources::{Key, ObjectRef, RawObject, Scope};
use crate::text::{Str, truncated_list, without_url_credentials};
use crate::{misuse, refuse};

/// `--source NAMESPACE/NAME=URL`.
#[derive(Clone)]
pub struct Repointing {
    pub source: Key,
    url: String,
}

impl std::str::FromStr for Repointing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').filter(|(name, _)| name.contains('/')) {
            None => Err("write it as NAMESPACE/NAME=URL"),
            Some((_, url)) if !["https://", "http://", "ssh://"].iter().any(|it| url.starts_with(it)) => {
                Err("Flux takes a Git URL that starts with https://, http:// or ssh://")
            }
            Some((_, url)) if url.starts_with("http") && without_url_credentials(url) != url => {
                Err("keep the login out of the URL, and in the source's Secret")
            }
            Some((name, url)) => Ok(Self { source: Key::parse(name, ""), url: url.into() }),
        }
    }
}

fn url_of(source: &RawObject) -> String {
    let url = source.json["spec"]["url"].as_str().or(source.json["spec"]["bucketName"].as_str());
    url.map_or(source.reference().to_string(), |url| without_url_credentials(url).into_owned())
}

/// The platform's own repositories: those that the Namespace comes from, and those that Flux was bootstrapped with.
fn platform_repositories(live: &LiveReader, namespace: &RawObject) -> Result<BTreeSet<String>> {
    let mut sources = Vec::new();
    let (mut above, mut seen) = (managing(live, namespace)?, BTreeSet::new());
    // A Kustomization inside the namespace is its tenant's, even if it applies the Namespace.
    while let Some(parent) = above.filter(|it| it.meta.namespace != namespace.meta.name && seen.insert(it.meta.key())) {
        sources.push(parent.read::<Kustomization>()?.source());
        above = managing(live, &parent)?;
    }
    let is_bootstrap = |it: &&std::sync::Arc<Kustomization>| {
        it.metadata.name == "flux-system" && system_namespaces(live.settings()).contains(&&*it.metadata.namespace)
    };
    sources.extend(live.list::<Kustomization>(&Scope::default())?.iter().filter(is_bootstrap).map(|it| it.source()));
    Ok(with_their_parts(live, sources)?.iter().map(|it| repository_id(&url_of(it))).collect())
}

/// The source that a `sourceRef`, or the like, names.
fn named_by(reference: &Value, default_namespace: &str) -> Option<ObjectRef> {
    let key = Key::new(reference["namespace"].as_str().unwrap_or(default_namespace), reference["name"].as_str()?);
    Some(ObjectRef::new(SOURCE, reference["kind"].as_str().unwrap_or("GitRepository"), key))
}

/// The sources, and all that they are put together from. A generated artifact gives way to its generator's sources.
fn with_their_parts(live: &LiveReader, mut waiting: Vec<ObjectRef>) -> Result<Vec<RawObject>> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some(next) = waiting.pop() {
        let Some(source) = live.find(&next)?.filter(|_| seen.insert(next.clone())) else { continue };
        let (spec, namespace) = (&source.json["spec"], &source.meta.namespace);
        let generator = named_by(&spec["sourceRef"], namespace).filter(|it| it.kind == "ArtifactGenerator");
        let generator = generator.map(|it| ObjectRef { group: GENERATORS.into(), ..it });
        if let Some(generator) = live.find_all(&generator)?.pop() {
            let parts = generator.json["spec"]["sources"].as_array().into_iter().flatten();
            waiting.extend(parts.filter_map(|it| named_by(it, &generator.meta.namespace)));
        } else {
            let included = spec["include"].as_array().into_iter().flatten();
            waiting.extend(included.filter_map(|it| named_by(&it["repository"], namespace)));
            found.push(source);
        }
    }
    Ok(found.into_iter().sorted_by_key(RawObject::reference).collect())
}

/// The sources whose files reach the namespace, as manifests or as charts.
fn feeding(live: &LiveReader, namespace: &Str, [from, to]: [&str; 2]) -> Result<Vec<RawObject>> {
    let all = live.list::<Kustomization>(&Scope::default())?;
    let applies_here = |it: &&std::sync::Arc<Kustomization>| {
        it.metadata.namespace == namespace || !it.is_remote() && it.objects().any(|it| it.key.namespace == namespace)
    };
    let mut sources = all.iter().filter(applies_here).map(|it| it.source()).collect_vec();
    for release in live.list_raw(HELM, "HelmRelease", &Scope::within(namespace))? {
        let spec = &release.json["spec"];
        let chart = named_by(&spec["chart"]["spec"]["sourceRef"], namespace).or(named_by(&spec["chartRef"], namespace));
        // Most charts in a registry are a third party's, so only one whose path names the tenant counts.
        let may_be_theirs = |it: &RawObject| {
            let is_in_a_registry = ["HelmRepository", "OCIRepository", "HelmChart"].contains(&&*it.resource.kind);
            let repository = repository_id(&url_of(it));
            !is_in_a_registry || repository.split_once('/').is_some_and(|(_, path)| renamed(path, from, to).is_some())
        };
        sources.extend(live.find_all(&chart)?.into_iter().filter(may_be_theirs).map(|it| it.reference()));
    }
    with_their_parts(live, sources)
}

impl Move {
    /// The edits to the sources that feed a namespace, and what the plan says of them.
    pub(super) fn source_changes(
        &self,
        live: &LiveReader,
        namespace: &RawObject,
        [from, to]: [&str; 2],
    ) -> Result<(Vec<ObjectEdit>, Vec<Section>)> {
        let (platform, name) = (platform_repositories(live, namespace)?, &namespace.meta.name);
        let label = ["metadata", "labels", &live.settings().section::<TenancySettings>().label];
        let (mut edits, mut repointed, mut kept, mut unanswered) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for source in feeding(live, name, [from, to])? {
            let (url, secret) = (url_of(&source), source.json["spec"]["secretRef"]["name"].as_str());
            let answer =
                self.source.iter().find(|it| it.source == source.meta.key() && source.resource.kind == "GitRepository");
            let line = format!("{}, {url}", source.reference());
            match answer {
                Some(_) if source.meta.namespace != name => {
                    misuse!(
                        "{} is outside {name}, and may serve others; give {name} a source of its own",
                        source.reference()
                    )
                }
                Some(_) if source.json["spec"]["url"] != url => {
                    refuse!(
                        "the URL of {} has a login in it, which an undo would have to store; move that into a Secret",
                        source.reference()
                    )
                }
                Some(Repointing { url: new, .. }) => {
                    edits.push(ObjectEdit::set(&source, &["spec", "url"], new));
                    let login =
                        secret.map(|it| format!("; Secret {it} must then hold a login for it")).unwrap_or_default();
                    repointed.push(format!("{line} becomes {new}{login}"));
                }
                None if platform.contains(&repository_id(&url)) || from == super::NOBODY => {}
                None if self.keep_sources => {
                    // Its label then says that the name in its URL is a matter of history.
                    let is_misleading = source.meta.namespace == name && renamed(&url, from, to).is_some();
                    edits.extend(is_misleading.then(|| ObjectEdit::set(&source, &label, to)));
                    kept.push(line + &secret.map(|it| format!("; rotate Secret {it}")).unwrap_or_default());
                }
                None => unanswered.push((line, source.meta.key())),
            }
        }
        if let Some((_, first)) = unanswered.first() {
            refuse!(
                "{name} would still get its files from {}, where {from} may be able to push. Point it at {to}'s \
                 repository with --source {first}=URL, or say with --keep-sources that it changes hands too",
                truncated_list(unanswered.iter().map(|(line, _)| line))
            );
        }
        let notes = [
            Section::new(Tone::Plain, "Repointed", repointed),
            Section::new(Tone::Warn, format!("Kept: take {from}'s right to push to these away yourself"), kept),
        ];
        Ok((edits, notes.into()))
    }
}
