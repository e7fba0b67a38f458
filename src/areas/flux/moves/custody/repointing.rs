//! Showing that the repository which a source is pointed at renders what the old one did.

use itertools::Itertools;
use serde_json::json;

use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::checkouts::{Checkouts, find, is_same, render};
use crate::areas::flux::moves::object_edit::{ObjectEdit, strings};
use crate::areas::flux::repo::{FieldEdit, WorkTree};
use crate::engine::{Error, LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{Checkout, Object, ObjectRef, RawObject, Scope, contains};
use crate::text::truncated_list;

/// Refuses to point a source at a repository that renders other objects, and tells the checkouts of the new URLs.
pub fn check_repointed(live: &LiveReader, switches: &[ObjectEdit], checkouts: &mut Checkouts) -> Result<Vec<Section>> {
    let mut differing = Vec::new();
    for edit in switches {
        let ObjectEdit::Change { object: source, edit: FieldEdit::Field { path, value }, .. } = edit else { continue };
        let Some(url) = value.as_str().filter(|_| *path == strings(&["spec", "url"])) else { continue };
        checkouts.repointed.insert(source.clone(), url.into());
        let Some(now) = live.find(source)?.filter(|it| it.json["spec"]["url"] != url) else { continue };
        let reference = &now.json["spec"]["ref"];
        let Some(branch) = [&reference["tag"], &reference["branch"]]
            .into_iter()
            .find_map(|it| it.as_str())
            .filter(|_| ["commit", "name", "semver"].iter().all(|it| reference[it].is_null()))
        else {
            refuse!("{source} follows no plain branch or tag, so what {url} would give it cannot be shown");
        };
        let folder = live.remembered(format!("{url} {branch}"), || {
            let folder = tempfile::tempdir().map_err(Error::io("temporary folder"))?;
            Checkout::shallow_clone(url, branch, folder.path())?;
            Ok(folder)
        })?;
        let tree = WorkTree::read(folder.path())?.shipped_by(&now.json["spec"]);
        for user in live.list::<Kustomization>(&Scope::default())?.iter().filter(|it| it.source() == *source) {
            let (key, applied) = (user.metadata.key(), user.objects().collect_vec());
            let manifest = live.require(&user.reference())?.json;
            let rendered =
                render(live, &tree, &manifest).or_else(|why| refuse!("{key} cannot be rendered from {url}: {why}"))?;
            let lost = applied.iter().filter(|it| find(&rendered, it).is_none()).map(|it| format!("lacks {it}"));
            let is_new = |it: &&ObjectRef| !applied.iter().any(|object| is_same(it, object));
            let faults = truncated_list(lost.chain(rendered.keys().filter(is_new).map(|it| format!("adds {it}"))));
            if !faults.is_empty() {
                refuse!("{url} does not render the same objects for {key}: it {faults}");
            }
            let comparable = live.find_all(applied.iter().filter(|it| it.kind != "Secret"))?;
            let differs = |it: &&RawObject| {
                find(&rendered, &it.reference())
                    .is_some_and(|new| !contains(&it.json, &json!({"spec": new["spec"], "data": new["data"]})))
            };
            differing.extend(comparable.iter().filter(differs).map(RawObject::reference));
        }
    }
    Ok(vec![Section::new(Tone::Warn, "The new repository may change these, and recreates none", differing)])
}
