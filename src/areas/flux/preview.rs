//! `kustomization preview`: what Flux would do if this checkout were merged, under every order of its runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::repo::{Rendered, Tree, clean, has_kustomize, repository_id};
use super::{HELM, KUSTOMIZE, Kustomization, applier, is_prunable_by, release_identity};
use crate::engine::{Answer, Cascade, Cell, Error, Gap, Inquiry, Live, Result, Row, Tone, World};
use crate::sources::{Checkout, Key, Lean, ObjectRef, Scope, Source, Whole, from_value};
use crate::text::{count, some_of};
use crate::{cells, misuse};

/// How deep Kustomizations may define each other before the preview gives up.
const GENERATIONS: usize = 10;
/// The fields by which a GitRepository's artifact differs from its checkout.
const RESHAPING: [&str; 3] = ["ignore", "include", "sparseCheckout"];

/// Say what merging a checkout would create, keep, adopt and delete
#[derive(clap::Args)]
pub struct Preview {
    /// The checkout, with the change in it
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The GitRepository that it stands for, if its remotes do not tell
    #[arg(long, value_name = "NAMESPACE/NAME")]
    source: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Deleted,
    Orphaned,
    Adopted,
    Created,
    Kept,
}

type Verdict = (Fate, Key, ObjectRef, String);

impl Inquiry for Preview {
    const NAME: &'static str = "kustomization preview";
    const EXAMPLE: &'static str = "tenure kustomization preview --repo .";
    const TABLES: &'static [&'static str] = &["kustomizations"];

    fn suggest(field: &str, _: &crate::engine::Form, world: &World, _: &Source) -> Vec<String> {
        world
            .settings()
            .flux
            .checkouts
            .iter()
            .filter(|_| field == "repo")
            .map(|path| path.display().to_string())
            .collect()
    }

    fn answer(self, world: &World, source: &Source) -> Result<Answer> {
        if !self.repo.is_dir() {
            misuse!("--repo {}: no such folder", self.repo.display());
        }
        let live = Live::new(&world.engine, &source.name)?;
        let tree = Tree::read(&Checkout::open(&self.repo).map_or(self.repo.clone(), |checkout| checkout.root))?;
        let all = live.list_whole(KUSTOMIZE, "Kustomization", &Scope::default())?;
        let mut merge = Merge {
            live: &live,
            sources: self.sources(&live, &tree, &all)?,
            now: BTreeMap::new(),
            runs: Vec::new(),
            doubts: Vec::new(),
        };
        merge.now = all.into_iter().filter(|it| merge.concerns(&it.json)).map(|it| (it.meta.key(), it)).collect();
        merge.render(&tree)?;
        let verdicts = merge.verdicts()?;

        let mut answer =
            Answer { columns: &["FATE", "KIND", "NAMESPACE", "NAME", "KUSTOMIZATION", "WHY"], ..Answer::default() };
        answer.gaps.extend(merge.doubts.iter().unique().map(|doubt| Gap::new(source, Kustomization::KIND, doubt)));
        let tally = verdicts
            .iter()
            .map(|(fate, ..)| *fate)
            .dedup_with_count()
            .map(|(n, fate)| format!("{n} {}", fate.cell().to_json().as_str().unwrap_or_default()));
        answer.failed = verdicts.iter().any(|(fate, ..)| *fate == Fate::Deleted);
        answer.remarks.line(
            if answer.failed { Tone::Bad } else { Tone::Plain },
            format!("{}: {}", count(merge.now.len(), "Kustomization"), tally.format(", ")),
        );
        for (fate, by, object, why) in verdicts {
            let cells = cells![fate.cell(), &object.kind, &object.key.namespace, &object.key.name, by.to_string(), why];
            answer.rows.push(Row { source: source.name.clone(), object, ..Row::default() }.cells(cells));
        }
        Ok(answer)
    }
}

impl Fate {
    fn cell(self) -> Cell {
        match self {
            Self::Deleted => Cell::status(Tone::Bad, "deleted"),
            Self::Orphaned => Cell::status(Tone::Warn, "orphaned"),
            Self::Adopted => Cell::status(Tone::Busy, "adopted"),
            Self::Created => Cell::status(Tone::Good, "created"),
            Self::Kept => Cell::status(Tone::Muted, "kept"),
        }
    }
}

impl Preview {
    /// The sources that the checkout stands for. One URL can be several, on different branches.
    fn sources(&self, live: &Live, tree: &Tree, all: &[Whole]) -> Result<Vec<ObjectRef>> {
        if !self.source.is_empty() {
            let named =
                self.source.iter().map(|text| super::GitRepository::KIND.named(Key::parse(text, "flux-system")));
            return named.map(|source| live.require(&source).map(|_| source)).collect();
        }
        let remotes =
            Checkout { root: tree.root.clone() }.remote_urls().into_iter().chain([tree.root.display().to_string()]);
        let remotes = remotes.map(|url| repository_id(&url)).collect_vec();
        let users: Vec<Kustomization> = all.iter().map(Whole::read).try_collect()?;
        let repositories = live.list_whole(super::SOURCE, "GitRepository", &Scope::default())?;
        let line_of = |source: &ObjectRef| match repositories
            .iter()
            .find(|it| it.reference() == *source)
            .map(|it| &it.json["spec"])
        {
            Some(spec) => (repository_id(spec["url"].as_str().unwrap_or_default()), spec["ref"].to_string()),
            None => (String::new(), source.to_string()),
        };
        let mut lines = users.iter().into_group_map_by(|it| line_of(&it.source())).into_iter().collect_vec();
        let by_remote = lines.iter().any(|((url, _), _)| remotes.contains(url));
        lines.retain(|((url, _), _)| !by_remote || remotes.contains(url));
        if !by_remote || lines.len() > 1 {
            let declares_its_own = |it: &&Kustomization| {
                tree.declarations(it)
                    .unwrap_or_default()
                    .iter()
                    .any(|found| it.objects().any(|object| found.is_of(&object)))
            };
            let has_its_path = |it: &&Kustomization| {
                !clean(&*it.spec.path).as_os_str().is_empty() && tree.exists(&clean(&*it.spec.path))
            };
            let by_content = lines.iter().any(|(_, users)| users.iter().any(declares_its_own));
            lines.retain(|(_, users)| {
                users.iter().any(|it| if by_content { declares_its_own(it) } else { has_its_path(it) })
            });
        }
        let sources = lines.iter().flat_map(|(_, users)| users).map(|it| it.source()).unique().collect_vec();
        match lines.len() {
            1 => Ok(sources),
            0 => Err(Error::Failed(format!(
                "no Kustomization's source is known to be {}; name it with --source",
                tree.root.display()
            ))),
            _ => Err(Error::Failed(format!(
                "{} could be {}; choose with --source",
                tree.root.display(),
                some_of(&sources)
            ))),
        }
    }
}

/// One Kustomization's run on the new commit, with the spec that it has now or one that it is about to get.
struct Run {
    kustomization: Kustomization,
    spec: Value,
    rendered: Rendered,
}

struct Merge<'a> {
    live: &'a Live,
    sources: Vec<ObjectRef>,
    now: BTreeMap<Key, Whole>,
    runs: Vec<Run>,
    doubts: Vec<String>,
}

impl Merge<'_> {
    fn concerns(&self, manifest: &Value) -> bool {
        from_value::<Kustomization>(manifest).is_ok_and(|it| self.sources.contains(&it.source()))
    }

    fn render(&mut self, tree: &Tree) -> Result<()> {
        if !has_kustomize() {
            return Err(Error::Failed("the checkout cannot be rendered: install kustomize or kubectl".into()));
        }
        for source in self.live.find_all(&self.sources)? {
            let reshaping = RESHAPING.into_iter().filter(|field| !source.json["spec"][field].is_null());
            self.doubts.extend(
                reshaping.map(|field| {
                    format!("{} has spec.{field}, so Flux sees other files than these", source.reference())
                }),
            );
        }
        let copy = tree.copy().map_err(Error::Failed)?;
        let (mut waiting, mut tried) = (self.now.values().map(|it| it.json.clone()).collect_vec(), Vec::new());
        let mut pathless = Vec::new();
        for _ in 0..GENERATIONS {
            for manifest in std::mem::take(&mut waiting) {
                let kustomization: Kustomization = from_value(&manifest).map_err(Error::Failed)?;
                let (key, spec) = (kustomization.metadata.key(), manifest["spec"].clone());
                // The live spec is the rendered one with the server's defaults added.
                if tried.iter().any(|(known, known_spec)| *known == key && is_same_spec(known_spec, &spec)) {
                    continue;
                }
                tried.push((key.clone(), spec.clone()));
                match copy.render(&manifest) {
                    Ok(None) => pathless.push(kustomization),
                    Err(why) => self.doubts.push(format!("{key} cannot be rendered: {why}")),
                    Ok(Some(_)) if kustomization.is_remote() => {
                        self.doubts.push(format!("{key} applies to another cluster"))
                    }
                    Ok(Some(rendered)) => {
                        let rendered = self.scoped(rendered)?;
                        let steering = rendered.iter().map(|(it, content)| {
                            format!(
                                "{it} {}",
                                if it.group == KUSTOMIZE { &content["spec"]["path"] } else { &Value::Null }
                            )
                        });
                        if let Some(unfilled) = steering.into_iter().find(|text| text.contains("${")) {
                            self.doubts.push(format!("{key} names {unfilled} by a variable from the cluster"));
                            continue;
                        }
                        waiting.extend(
                            rendered
                                .iter()
                                .filter(|(it, content)| it.group == KUSTOMIZE && self.concerns(content))
                                .map(|(_, it)| it.clone()),
                        );
                        self.note_new_sources(&rendered);
                        self.runs.push(Run { kustomization, spec, rendered });
                    }
                }
            }
        }
        self.doubts.extend(waiting.first().map(|_| "Kustomizations define each other too deeply".into()));
        pathless.retain(|it| !it.spec.suspend && self.keeps_path(it));
        self.doubts.extend(pathless.iter().map(|it| {
            let (key, path) = (it.metadata.key(), &it.spec.path);
            format!(
                "{key} cannot be rendered: its path {path} is not in the checkout, so it would fail and apply nothing"
            )
        }));
        Ok(())
    }

    /// Whether it is still there after the merge, with the same path.
    fn keeps_path(&self, kustomization: &Kustomization) -> bool {
        let object = Kustomization::KIND.named(kustomization.metadata.key());
        let parent = applier(&kustomization.metadata);
        let is_pruner = |run: &Run| run.kustomization.spec.prune && Some(run.kustomization.metadata.key()) == parent;
        match self.runs.iter().rev().find_map(|run| run.rendered.get(&object)) {
            Some(next) => clean(next["spec"]["path"].as_str().unwrap_or_default()) == clean(&*kustomization.spec.path),
            None => !self.runs.iter().any(is_pruner),
        }
    }

    /// A Kustomization that is pointed at another source will render files that are not here.
    fn note_new_sources(&mut self, rendered: &Rendered) {
        for (object, content) in rendered.iter().filter(|(it, _)| it.group == KUSTOMIZE) {
            let Some(now) = self.live.get::<Kustomization>(&object.key).ok().flatten() else { continue };
            let next: Kustomization = from_value(content).unwrap_or_default();
            let steers = |it: &Kustomization| (it.source(), clean(&*it.spec.path), it.spec.target_namespace.clone());
            if !self.concerns(content) && steers(&now) != steers(&next) {
                self.doubts.push(format!(
                    "{} changes its source, path or target, and its files are in {}",
                    object.key,
                    next.source()
                ));
            }
        }
        for (object, content) in rendered.iter().filter(|(it, _)| super::GitRepository::KIND.describes(it)) {
            let Some(now) = self.live.find(object).ok().flatten() else { continue };
            let (now, next) = (&now.json["spec"], &content["spec"]);
            if ["url", "ref"].iter().any(|it| !crate::sources::contains(&now[it], &next[it])) {
                self.doubts.push(format!("{object} changes its URL or ref, so other files than these will be applied"));
            }
            let reshaped = RESHAPING.iter().filter(|field| now[field] != next[field]);
            self.doubts.extend(
                reshaped.map(|field| format!("{object} changes spec.{field}, so Flux will see other files than these")),
            );
        }
    }

    /// Drops the namespace that an overlay gave to cluster-scoped objects.
    fn scoped(&self, rendered: Rendered) -> Result<Rendered> {
        let scope = |(mut object, content): (ObjectRef, Value)| {
            if self.live.resource(&object.group, &object.kind)?.is_some_and(|resource| !resource.namespaced) {
                object.key.namespace.clear();
            }
            Ok((object, content))
        };
        rendered.into_iter().map(scope).collect()
    }

    fn verdicts(&self) -> Result<Vec<Verdict>> {
        let (mut verdicts, mut doomed): (Vec<Verdict>, Vec<(Key, Whole)>) = Default::default();
        for run in self.runs.iter().filter(|run| !run.kustomization.spec.suspend) {
            let key = run.kustomization.metadata.key();
            let listed = self
                .now
                .get(&key)
                .map(Whole::read::<Kustomization>)
                .transpose()?
                .iter()
                .flat_map(Kustomization::objects)
                .collect_vec();
            let found: BTreeMap<_, _> = self
                .live
                .find_all(listed.iter().chain(run.rendered.keys()).unique())?
                .into_iter()
                .map(|it| (it.reference(), it))
                .collect();
            for (object, content) in &run.rendered {
                let (fate, why) = match found.get(object) {
                    None => (Fate::Created, String::new()),
                    Some(live) => match recreation(run, live, content) {
                        Some(why) => (Fate::Deleted, why.into()),
                        None if applier(&live.meta).as_ref() == Some(&key) => (Fate::Kept, String::new()),
                        None => {
                            (Fate::Adopted, applier(&live.meta).map(|from| format!("from {from}")).unwrap_or_default())
                        }
                    },
                };
                verdicts.push((fate, key.clone(), object.clone(), why));
            }
            for live in listed.iter().filter(|it| !run.rendered.contains_key(it)).filter_map(|it| found.get(it)) {
                let (fate, why) = self.dropped(run, live);
                doomed.extend((fate == Fate::Deleted).then(|| (key.clone(), live.clone())));
                verdicts.push((fate, key.clone(), live.reference(), why));
            }
        }
        // A pruned Kustomization acts on the spec that it has now: a change in the same commit never reaches it.
        let losses = Cascade::of(self.live, doomed.iter().map(|(_, object)| object))?.losses;
        let mut culprits: Vec<&Key> = doomed.iter().map(|(key, _)| key).collect();
        for loss in &losses[doomed.len()..] {
            let cause = loss.cause.unwrap_or_default();
            culprits.push(culprits[cause]);
            verdicts.push((
                Fate::Deleted,
                culprits[cause].clone(),
                loss.object.clone(),
                format!("goes with {}", losses[cause].object),
            ));
        }
        // Of all that can happen to an object, the worst counts. An orphan that another adopts is adopted.
        let adopted: Vec<ObjectRef> = verdicts
            .iter()
            .filter(|it| matches!(it.0, Fate::Adopted | Fate::Kept))
            .map(|it| it.2.clone())
            .sorted()
            .collect();
        verdicts.retain(|(fate, _, object, _)| *fate != Fate::Orphaned || adopted.binary_search(object).is_err());
        Ok(verdicts.into_iter().sorted().unique_by(|(_, _, object, _)| object.clone()).collect())
    }

    /// What becomes of an object that a run no longer renders.
    fn dropped(&self, run: &Run, live: &Whole) -> (Fate, String) {
        let (key, object) = (run.kustomization.metadata.key(), live.reference());
        let taker = self
            .runs
            .iter()
            .find(|other| other.kustomization.metadata.key() != key && other.rendered.contains_key(&object));
        // While another lists it too, whoever ran last owns it, and may have erased its marker.
        let is_contested = applier(&live.meta).is_some_and(|other| other != key);
        let is_shared = is_contested
            || self.now.iter().any(|(other, it)| {
                *other != key && it.read::<Kustomization>().is_ok_and(|it| it.objects().contains(&object))
            });
        let is_outdated =
            self.runs.iter().any(|other| other.kustomization.metadata.key() == key && other.spec != run.spec);
        match taker.map(|taker| taker.kustomization.metadata.key()) {
            _ if !run.kustomization.spec.prune => (Fate::Orphaned, "prune is off".into()),
            _ if is_shared => (
                Fate::Deleted,
                format!("depends on the order: two Kustomizations list it, and {key} prunes it if it ran last"),
            ),
            _ if !is_prunable_by(&live.meta, &key) => (Fate::Orphaned, "marked not to be pruned".into()),
            Some(taker) => {
                (Fate::Deleted, format!("depends on the order: pruned if {key} runs before {taker} adopts it"))
            }
            None if is_outdated => {
                (Fate::Deleted, format!("pruned by {key}, whose own spec changes in this commit too"))
            }
            None => (Fate::Deleted, "no longer rendered".into()),
        }
    }
}

fn is_same_spec(known: &Value, rendered: &Value) -> bool {
    let steering = [
        "path",
        "prune",
        "suspend",
        "force",
        "targetNamespace",
        "namePrefix",
        "nameSuffix",
        "patches",
        "components",
        "postBuild",
    ];
    steering.iter().all(|field| {
        known[field] == rendered[field]
            || [&known[field], &rendered[field]].iter().all(|it| it.is_null() || **it == false)
    })
}

/// Why an object that stays in the inventory is destroyed all the same.
fn recreation(run: &Run, live: &Whole, rendered: &Value) -> Option<&'static str> {
    let is_forced = run.kustomization.spec.force || super::has_marker(&live.meta, "force", "enabled");
    let immutable = [
        "/spec/selector/matchLabels",
        "/spec/volumeClaimTemplates",
        "/spec/serviceName",
        "/spec/storageClassName",
        "/roleRef",
    ];
    let changes = |pointer: &&str| {
        rendered.pointer(pointer).zip(live.json.pointer(pointer)).is_some_and(|(new, old)| {
            !crate::sources::contains(old, new) || (pointer.ends_with("matchLabels") && old != new)
        })
    };
    if live.resource.group == HELM && release_identity(&live.json) != release_identity(rendered) {
        return Some("uninstalled and installed anew: its release name, target or storage namespace, or chart changes");
    }
    (is_forced && immutable.iter().any(changes)).then_some("recreated: an immutable field changes while force is on")
}
