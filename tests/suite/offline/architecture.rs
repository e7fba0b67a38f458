use std::path::Path;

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
                parts[1] != "mod" && ![parts[1].as_str(), "tenancy"].contains(path.get(1).unwrap_or(&""))
            }
            ("settings", "sources") => false,
            (from, to) => from != to && rank(to).is_some() && rank(to) >= rank(from),
        }
    };
    let mut wrong: Vec<String> = imports(code).into_iter().filter(is_wrong).collect();
    // `super` must not be a way round.
    let climbs =
        parts.len() - usize::from(parts.last().is_some_and(|it| it == "mod")) - usize::from(parts[0] == "areas");
    wrong.extend(
        Some("super::".repeat(climbs.max(1)))
            .filter(|escape| parts.len() > 1 && parts[1] != "mod" && code.contains(escape)),
    );
    if rank(&parts[0]) < rank("console") {
        wrong.extend(["ratatui", "crossterm"].into_iter().filter(|terminal| code.contains(terminal)).map(String::from));
    }
    wrong
}

#[test]
fn imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("main.rs")).collect();
    assert!(files.len() > 50);
    for file in files {
        let wrong = violations(file.strip_prefix(&root).unwrap(), &std::fs::read_to_string(&file).unwrap());
        assert!(wrong.is_empty(), "{} imports {wrong:?}", file.display());
    }
}

#[test]
fn the_import_check_can_fail() {
    for (file, code) in [
        ("engine/rule.rs", "use crate::areas::flux::Kustomization;"),
        ("areas/flux/tables.rs", "use crate::areas::{gardener, tenancy};"),
        ("areas/flux/tables.rs", "use super::super::gardener::Shoot;"),
        ("console/app.rs", "use crate::{engine, sandbox};"),
        ("engine/table/cell.rs", "use ratatui::style::Style;"),
    ] {
        assert!(!violations(Path::new(file), code).is_empty(), "{code}");
    }
}
