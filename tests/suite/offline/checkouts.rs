//! The YAML files of a checkout, as people save them.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tenure::areas::flux::repo::{FieldEdit, WorkTree};
use tenure::sources::{Checkout, Commit, Sources, from_value};

use crate::support::objects::kustomization;
use crate::support::*;

const FILE: &str = "kind: A # one\nteam: blue\n---\n# two\nkind: B\n";

fn tree_of(home: &Home, content: impl AsRef<[u8]>) -> WorkTree {
    home.write("repo/a.yaml", content);
    WorkTree::read(&home.path("repo")).unwrap()
}

fn edited(content: impl AsRef<[u8]>) -> Result<String, String> {
    let (home, path) = (Home::new(), Path::new("a.yaml"));
    let mut tree = tree_of(&home, content);
    tree.edit(path, 0, &FieldEdit::Field { path: vec!["team".into()], value: json!("green") })
        .map_err(|error| error.to_string())?;
    Ok(String::from_utf8(tree.edits[path].clone().unwrap()).unwrap())
}

fn declared_kinds(content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let all = from_value(&kustomization("a/all", json!({"path": "./"}), &[])).unwrap();
    let home = Home::new();
    Ok(tree_of(&home, content)
        .declarations(&all)
        .map_err(|error| error.to_string())?
        .iter()
        .map(|it| it.object.kind.to_string())
        .collect())
}

fn utf16(text: &str) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn an_edit_changes_no_other_byte() {
    for text in [
        FILE.replace('\n', "\r\n"),
        format!("\u{feff}{FILE}"),
        FILE.replace("two\n", "two\r\n"),
        FILE.replacen('\n', "\r\n", 2),
        FILE.trim_end().into(),
        format!("{FILE}\n\n"),
        FILE.replace("---\n", "...\n%YAML 1.1\n---\n"),
    ] {
        assert_eq!(edited(&text), Ok(text.replace("blue", "green")));
        assert_eq!(declared_kinds(&text), Ok(vec!["A".into(), "B".into()]));
    }
}

#[test]
fn utf_16_is_read_and_never_rewritten() {
    assert_eq!(declared_kinds(utf16(FILE)), Ok(vec!["A".into(), "B".into()]));
    assert_eq!(edited(utf16(FILE)), Err("a.yaml: only UTF-8 can be edited; save the file as UTF-8".into()));
}

#[test]
fn no_document_is_passed_over_and_a_fault_has_its_line_in_the_file() {
    for (text, cause) in [
        (FILE.replace('\n', "\r"), "several documents"),
        (FILE.replace("---", "..."), "several documents"),
        (format!("{FILE}kind: C\n"), "line 6"),
    ] {
        let error = declared_kinds(text).unwrap_err();
        assert!(error.starts_with("a.yaml: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_commit_keeps_a_files_mode_and_a_revert_restores_every_byte() {
    let (home, text) = (Home::new(), "a: |+\r\n  kept \n\n\n");
    let checkout = Checkout { root: home.path("repo") };
    std::fs::set_permissions(home.write("repo/a.yaml", text), Permissions::from_mode(0o755)).unwrap();
    for line in
        ["init", "config core.autocrlf false", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"]
    {
        checkout.git(&line.split(' ').collect::<Vec<_>>()).unwrap();
    }
    let (base, files) = (checkout.head().unwrap(), vec![("a.yaml".into(), Some("b: 1".into()))]);
    let commit = Commit { checkout: checkout.clone(), base, message: "Edit".into(), files };
    commit.make(&Sources::of_clusters(Vec::new()).1, "kim").unwrap();
    assert!(checkout.git(&["ls-tree", "HEAD"]).unwrap().starts_with("100755"));

    let mut tree = WorkTree::read(&checkout.root).unwrap();
    tree.revert("HEAD").unwrap();
    assert_eq!(tree.edits[Path::new("a.yaml")].as_deref(), Some(text.as_bytes()));
}

#[test]
#[ignore = "needs kustomize or kubectl"]
fn a_list_of_the_wrong_shape_is_not_rendered_as_empty() {
    for (list, cause) in [("resources: a.yaml", "resources must be a list"), ("- a.yaml", "must be a mapping")] {
        let home = Home::new();
        home.write("repo/kustomization.yaml", list);
        let error = tree_of(&home, FILE)
            .render(&kustomization("a/all", json!({"path": "./"}), &[]), &Default::default())
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("kustomization.yaml: ") && error.contains(cause), "{error}");
    }
}
