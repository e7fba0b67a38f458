//! The parts of the manual that repeat the code.

use std::path::Path;

use regex::Regex;

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = std::fs::read_dir(root.join("docs")).unwrap().map(|file| file.unwrap().path());
    let files = files.chain([root.join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    files.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_rules_page_has_each_rule_with_its_severity_and_waiver() {
    let page = include_str!("../../../docs/rules.md");
    let registry = tenure::areas::registry(Default::default());
    for rule in registry.rules() {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{}` |", rule.id))).expect(rule.id);
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        assert_eq!((cells[2], cells[4] == "yes"), (rule.severity.word(), rule.waivable), "{row}");
    }
    assert_eq!(page.lines().filter(|line| line.starts_with("| `")).count(), registry.rules().count());
}

#[test]
fn the_keys_page_has_the_same_tables_as_help() {
    let row = Regex::new(r"(?m)^\| (`.*`) \| (.*) \|$").unwrap();
    let written = include_str!("../../../docs/keys.md").split("\n## ").skip(1).map(|section| {
        let entries = row.captures_iter(section).map(|row| (row[1].replace('`', ""), row[2].replace('`', "")));
        (section.lines().next().unwrap(), entries.collect::<Vec<_>>())
    });
    let bound = tenure::console::key_reference(&tenure::areas::registry(Default::default()));
    let bound = bound
        .into_iter()
        .map(|it| (it.title, it.entries.into_iter().map(|(keys, help)| (keys, help.into())).collect()));
    itertools::assert_equal(written, bound);
}

#[test]
fn every_link_leads_to_a_file_and_every_command_parses() {
    let (link, command) =
        (Regex::new(r"\]\(([^)#:]+)[)#]").unwrap(), Regex::new(r"(?m)^tenure( [^#|>&\n]*)?").unwrap());
    let mut commands = 0;
    for (path, text) in pages() {
        for target in link.captures_iter(&text) {
            assert!(path.with_file_name(&target[1]).exists(), "{}: {}", path.display(), &target[1]);
        }
        let text = text.replace("\\\n", " ");
        for line in text.split("```sh").skip(1).flat_map(|block| command.find_iter(block.split("```").next().unwrap()))
        {
            let parsed = tenure::cli::command().try_get_matches_from(shlex::split(line.as_str()).unwrap());
            assert!(
                parsed.as_ref().map_or_else(|error| !error.use_stderr(), |_| true),
                "{}: {parsed:?}",
                line.as_str()
            );
            commands += 1;
        }
    }
    assert!(commands > 20);
}

/// An example is one command on the demo, and then some lines that it prints. `…` stands for what is left out.
#[test]
fn every_example_prints_what_the_manual_shows() {
    let example = Regex::new(r"```sh\ntenure (--demo [^\n]*)\n```\n\n```text\n([^`]*)```").unwrap();
    let volatile = Regex::new(r"\b[0-9a-f]{8}\b|\d{4}-\d\d-\d\dT[\d:]+Z").unwrap();
    let plain = |text: &str| volatile.replace_all(text, "#").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut examples = 0;
    for (path, text) in pages() {
        for found in example.captures_iter(&text.replace("\\\n", " ")) {
            let output = crate::support::Home::new()
                .run(&found[1].replace("docs/", concat!(env!("CARGO_MANIFEST_DIR"), "/docs/")));
            let printed = plain(&(output.out + &output.err));
            for line in found[2].lines().map(|line| plain(line.trim_end_matches('…'))) {
                assert!(
                    printed.contains(&line),
                    "{}: {} does not print {line:?} in {printed}",
                    path.display(),
                    &found[1]
                );
            }
            examples += 1;
        }
    }
    assert!(examples > 15);
}
