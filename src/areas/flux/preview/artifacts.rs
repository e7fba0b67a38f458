//! The files that each of Flux's sources will hold once the checkouts are merged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;
use serde_json::Value;

use crate::areas::flux::GENERATORS;
use crate::areas::flux::SOURCE;
use crate::areas::flux::merged::{MergedState, differing_fields};
use crate::areas::flux::repo::{RepoError, RepoResult, WorkTree, clean};
use crate::engine::Result;
use crate::sources::{Key, ObjectRef};

/// How deep sources may include each other.
const DEEPEST: usize = 5;
/// The fields of a source that say where its files come from, and those that say which of them it keeps.
const LOCATING: [&str; 7] = ["url", "ref", "endpoint", "bucketName", "prefix", "layerSelector", "recurseSubmodules"];
const SELECTING: [&str; 3] = ["ignore", "include", "sparseCheckout"];

pub enum Artifact {
    /// `lacking` has the folders that it gets from sources whose files were not given.
    Known {
        files: WorkTree,
        lacking: Vec<PathBuf>,
        /// It is one Git checkout, cut as it was for the commits before.
        is_checkout: bool,
    },
    /// Its files were not given, and the change does not touch them.
    Untouched,
    Unknown(String),
}

pub struct Artifacts<'a> {
    /// The checkout that stands for each source.
    pub given: &'a BTreeMap<ObjectRef, WorkTree>,
    pub state: &'a MergedState<'a>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Artifacts<'_> {
    pub fn of(&self, source: &ObjectRef) -> Result<Artifact> {
        self.at_depth(source, 0)
    }

    fn at_depth(&self, source: &ObjectRef, depth: usize) -> Result<Artifact> {
        if depth > DEEPEST {
            return Ok(Artifact::Unknown(format!("{source} includes itself")));
        }
        if source.kind == "ExternalArtifact" && !self.given.contains_key(source) {
            return self.generated(source, depth);
        }
        let (now, next) =
            (self.state.live.find(source)?.map(|it| it.json), self.state.merged(source)?.unwrap_or_default());
        let changes = |fields: &[&str]| {
            now.as_ref()
                .map_or_else(Vec::new, |now| differing_fields(&now["spec"], &next["spec"], |it| fields.contains(&it)))
        };
        if let Some(field) = changes(&LOCATING).first() {
            return Ok(Artifact::Unknown(format!(
                "{source} changes spec.{field}, so other files than these will be applied"
            )));
        }
        let mut included = Vec::new();
        for include in items(&next["spec"]["include"]) {
            let name = text(&include["repository"]["name"]);
            let other = ObjectRef::new(SOURCE, "GitRepository", Key::new(&source.key.namespace, name));
            let to = clean(include["toPath"].as_str().unwrap_or(name));
            included.push((self.at_depth(&other, depth + 1)?, clean(text(&include["fromPath"])), to));
        }
        let Some(checkout) = self.given.get(source) else {
            let is_touched =
                !changes(&SELECTING).is_empty() || included.iter().any(|(it, ..)| !matches!(it, Artifact::Untouched));
            let why = || format!("the change reaches {source}, whose own files were not given");
            return Ok(if is_touched { Artifact::Unknown(why()) } else { Artifact::Untouched });
        };
        let (mut files, mut lacking) = (checkout.shipped_by(&next["spec"]), Vec::new());
        let is_checkout = source.kind == "GitRepository"
            && checkout.root.join(".git").exists()
            && included.is_empty()
            && changes(&SELECTING).is_empty();
        for (other, from, to) in included {
            match other {
                Artifact::Known { files: other, lacking: none, .. } if none.is_empty() => {
                    let copy = |file: &PathBuf| {
                        files.copy_from(&other, file, &to.join(file.strip_prefix(&from).unwrap_or(file)))
                    };
                    if let Err(why) = other.under(&from).iter().try_for_each(copy) {
                        return Ok(Artifact::Unknown(why.to_string()));
                    }
                }
                _ => lacking.push(to),
            }
        }
        Ok(Artifact::Known { files, lacking, is_checkout })
    }

    /// What source-watcher makes of an ArtifactGenerator.
    fn generated(&self, source: &ObjectRef, depth: usize) -> Result<Artifact> {
        let recipe = |generator: &Value| {
            items(&generator["spec"]["artifacts"]).find(|it| it["name"] == *source.key.name).cloned()
        };
        let all = self.state.all_merged(GENERATORS, "ArtifactGenerator")?;
        let found = all
            .iter()
            .filter(|(it, _)| it.key.namespace == source.key.namespace)
            .find_map(|(name, it)| Some((name, it, recipe(it)?)));
        let Some((name, generator, recipe)) = found else {
            return Ok(Artifact::Unknown(format!(
                "no ArtifactGenerator names {source}; say what it holds with --source"
            )));
        };
        let mut inputs = BTreeMap::new();
        for input in items(&generator["spec"]["sources"]) {
            let alias = format!("@{}/", text(&input["alias"]));
            if items(&recipe["copy"]).any(|copy| text(&copy["from"]).starts_with(&alias)) {
                let key = Key::new(input["namespace"].as_str().unwrap_or(&name.key.namespace), text(&input["name"]));
                inputs.insert(alias, self.at_depth(&ObjectRef::new(SOURCE, text(&input["kind"]), key), depth + 1)?);
            }
        }
        let now = self.state.live.find(name)?;
        let is_as_it_was =
            now.is_none_or(|now| differing_fields(&now.json["spec"], &generator["spec"], |_| true).is_empty());
        if is_as_it_was && inputs.values().all(|it| matches!(it, Artifact::Untouched)) {
            return Ok(Artifact::Untouched);
        }
        let mut files = WorkTree::empty();
        Ok(match items(&recipe["copy"]).try_for_each(|copy| run_copy(&mut files, &inputs, copy)) {
            Ok(()) => Artifact::Known { files, lacking: Vec::new(), is_checkout: false },
            Err(why) => Artifact::Unknown(format!("{name}: {why}")),
        })
    }
}

fn glob(pattern: &str) -> RepoResult<GlobMatcher> {
    let built = GlobBuilder::new(pattern).literal_separator(true).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| RepoError::Unsafe(error.to_string()))
}

/// One of a generator's copies, which work much as `cp` does.
fn run_copy(artifact: &mut WorkTree, inputs: &BTreeMap<String, Artifact>, copy: &Value) -> RepoResult<()> {
    let fail = |why: &str| RepoError::Unsafe(format!("the copy from {} {why}", text(&copy["from"])));
    let input = inputs.iter().find_map(|(alias, input)| Some((text(&copy["from"]).strip_prefix(alias)?, input)));
    let (from, files) = match input {
        Some((from, Artifact::Known { files, lacking, .. })) if lacking.is_empty() => (from, files),
        Some((_, Artifact::Unknown(why))) => return Err(fail(&format!("is not known: {why}"))),
        _ => return Err(fail("needs files that were not given")),
    };
    if !["", "Overwrite"].contains(&text(&copy["strategy"])) {
        return Err(fail("has a strategy that tenure does not model"));
    }
    let (to, is_glob) =
        (text(&copy["to"]).trim_start_matches("@artifact"), |part: &str| part.contains(['*', '?', '[']));
    let (root, destination) = (clean(from.split('/').take_while(|part| !is_glob(part)).join("/")), clean(to));
    let (matcher, excluded): (_, Vec<_>) =
        (glob(from)?, items(&copy["exclude"]).map(|it| glob(text(it))).try_collect()?);
    // A pattern that matches a folder takes all that is in it.
    let mut chosen = files
        .under(&root)
        .into_iter()
        .filter(|file| !is_glob(from) || file.ancestors().any(|it| matcher.is_match(it)))
        .peekable();
    chosen.peek().ok_or_else(|| fail("matches no file, so the artifact would not be made"))?;
    for file in chosen {
        let below = |folder: &Path| file.strip_prefix(folder).unwrap_or(&file).to_owned();
        let spellings = [file.clone(), below(&root), file.file_name().unwrap_or_default().into()];
        let place = match () {
            () if excluded.iter().any(|pattern| spellings.iter().any(|it| pattern.is_match(it))) => continue,
            () if let Some(folder) = from.strip_suffix("/**") => destination.join(below(Path::new(folder))),
            () if is_glob(from) => destination.join(&file),
            () if file == root
                && !to.ends_with('/')
                && (artifact.is_file(&destination) || !artifact.exists(&destination)) =>
            {
                destination.clone()
            }
            () => destination.join(below(root.parent().unwrap_or(&root))),
        };
        artifact.copy_from(files, &file, &place)?;
    }
    Ok(())
}
