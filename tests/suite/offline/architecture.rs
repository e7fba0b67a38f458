use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;

/// Each layer may name only those before it, and the front ends not each other.
const LAYERS: [&[&str]; 6] =
    [&["text"], &["sources", "settings"], &["engine"], &["areas"], &["console", "controller", "sandbox"], &["cli"]];

/// Every path that a file names from the crate's root, with `use` groups opened.
fn imports(code: &str) -> Vec<String> {
    let mut found = Vec::new();
    for capture in Regex::new(r"crate::((?:\w+::)*)(\w+|\{[^;]*\})").unwrap().captures_iter(code) {
        let names = capture[2].split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty());
        found.extend(names.map(|name| format!("{}{name}", &capture[1])));
    }
    found
}

fn violations(file: &Path, code: &str) -> Vec<String> {
    let parts: Vec<String> = file.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).collect();
    let rank = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    let is_wrong = |import: &String| {
        let path: Vec<&str> = import.split("::").collect();
        match (parts[0].as_str(), path[0]) {
            ("areas", "areas") => {
                parts.len() > 2 && ![parts[1].as_str(), "tenancy"].contains(path.get(1).unwrap_or(&""))
            }
            ("settings", "sources") => false,
            // A stand-in that shared the product's logic could not disagree with it.
            ("sandbox", _) if parts[1] == "stand_ins" => import != "sources::Key" && !import.starts_with("sandbox::"),
            (from, to) => from != to && rank(to).is_some() && rank(to) >= rank(from),
        }
    };
    let mut wrong: Vec<String> = imports(code).into_iter().filter(is_wrong).collect();
    let is_between_areas = parts[0] == "areas" && parts.len() == 2;
    // `super` must not be a way round.
    let climbs =
        parts.len() - usize::from(parts.last().is_some_and(|it| it == "mod")) - usize::from(parts[0] == "areas");
    wrong.extend(
        Some("super::".repeat(climbs.max(1)))
            .filter(|escape| parts.len() > 1 && parts[1] != "mod" && !is_between_areas && code.contains(escape)),
    );
    if rank(&parts[0]) < rank("console") {
        wrong.extend(["ratatui", "crossterm"].into_iter().filter(|terminal| code.contains(terminal)).map(String::from));
    }
    wrong
}

/// Each source file's path below `src`, and its text.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("main.rs"));
    let read = |file: PathBuf| (file.strip_prefix(&root).unwrap().into(), std::fs::read_to_string(&file).unwrap());
    let sources = files.map(read).collect_vec();
    assert!(sources.len() > 50);
    sources
}

fn captured(pattern: &str, code: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(code).map(|it| it[1].to_owned()).collect()
}

#[test]
fn imports_point_one_way() {
    for (file, code) in sources() {
        let wrong = violations(&file, &code);
        assert!(wrong.is_empty(), "{} imports {wrong:?}", file.display());
    }
}

/// The words of areas and their systems in a text, also where they are part of a longer name.
fn systems_named(code: &str) -> Vec<String> {
    let registry = tenure::areas::registry(Default::default());
    // "platform" is also a plain word. The import check keeps the engine from that area.
    let areas = registry.areas.iter().map(|area| area.name).filter(|name| *name != "platform");
    let systems = ["apic", "fabric", "epg", "kustomization", "capsule", "shoot", "seed", "broker", "helm"];
    let forbidden = areas.chain(systems).collect_vec();
    let words = captured(r"([A-Z]+\b|[A-Z]?[a-z]+|[A-Z]+)", code).into_iter().map(|word| word.to_lowercase());
    words.filter(|word| forbidden.contains(&word.as_str()) || forbidden.contains(&word.trim_end_matches('s'))).collect()
}

#[test]
fn the_engine_names_no_area_and_no_apic() {
    for code in ["Step::Apic(edit)", "fn lost_in_apic()", "// An APIC offers none.", "FluxSettings", "all_shoots"] {
        assert_eq!(systems_named(code).len(), 1, "{code}");
    }
    for (file, code) in
        sources().iter().filter(|(file, _)| file.starts_with("engine") || file == Path::new("settings.rs"))
    {
        assert_eq!(systems_named(code), [""; 0], "in {}", file.display());
    }
}

#[test]
fn the_console_imports_no_area_but_tenancy() {
    for (file, code) in sources().iter().filter(|(file, _)| file.starts_with("console")) {
        assert!(captured(r"areas::(\w+)", code).iter().all(|area| area == "tenancy"), "{}", file.display());
    }
}

#[test]
fn modules_export_by_name() {
    for (file, code) in sources() {
        assert_eq!(captured(r"(?m)^(pub\S* use .*\*|use (super|crate)::.*\*);", &code), [""; 0], "{}", file.display());
    }
}

#[test]
fn no_two_types_share_a_name() {
    let defined = |(file, code): &(PathBuf, String)| {
        let names = captured(r"(?m)^(?:pub\S* )?(?:struct|enum|trait) (\w+)", code);
        names.into_iter().map(|name| (name, file.clone())).collect_vec()
    };
    let mut shared = sources().iter().flat_map(defined).into_group_map();
    shared.retain(|_, files| files.len() > 1);
    assert!(shared.is_empty(), "{shared:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let edges = |(file, code): &(PathBuf, String)| {
        let module = if file.ends_with("mod.rs") { file.parent().unwrap().into() } else { file.with_extension("") };
        let siblings = captured(r"super::(\w+)::", code).into_iter().map(|it| module.with_file_name(it)).collect_vec();
        (module, siblings)
    };
    let mut left: BTreeMap<PathBuf, Vec<PathBuf>> = sources().iter().map(edges).collect();
    assert!(left.values().flatten().count() > 100);
    while let Some(leaf) = left.iter().find(|(_, uses)| uses.iter().all(|it| !left.contains_key(it))) {
        left.remove(&leaf.0.clone());
    }
    assert!(left.is_empty(), "{:#?}", left.keys());
}

/// Areas cannot import each other, so they link by name, which the compiler does not check.
#[test]
fn every_link_names_a_view() {
    let registry = tenure::areas::registry(Default::default());
    let linked = sources().iter().flat_map(|(_, code)| captured(r#"Link::to\("([^"]+)"\)"#, code)).collect_vec();
    assert!(linked.len() > 5);
    for name in linked.iter().map(String::as_str).chain(registry.commands().flat_map(|it| it.tables).copied()) {
        assert!(registry.table(name).is_some() || name == "tour", "{name}");
    }
}

#[test]
fn the_import_check_can_fail() {
    for (file, code) in [
        ("engine/rule.rs", "use crate::areas::flux::Kustomization;"),
        ("areas/flux/tables.rs", "use crate::areas::{gardener, tenancy};"),
        ("areas/flux/tables.rs", "use super::super::gardener::Shoot;"),
        ("console/app.rs", "use crate::{engine, sandbox};"),
        ("sandbox/stand_ins/flux/mod.rs", "use crate::areas::flux::is_prunable_by;"),
        ("engine/table/cell.rs", "use ratatui::style::Style;"),
    ] {
        assert!(!violations(Path::new(file), code).is_empty(), "{code}");
    }
}
