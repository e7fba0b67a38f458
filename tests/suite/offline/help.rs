use clap::Command;

fn check(command: &Command, line: &str) {
    match command.get_after_help().map(ToString::to_string).filter(|text| text.starts_with("Example:")) {
        Some(text) => {
            let example = text.trim_start_matches("Example:").trim();
            assert!(example.starts_with(line), "the example of `{line}` is `{example}`");
            let words = shlex::split(example.split(['>', '|']).next().unwrap()).unwrap();
            tenure::cli::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        None => {
            assert!(command.has_subcommands(), "`{line} --help` has no example");
            command.get_subcommands().for_each(|inner| check(inner, &format!("{line} {}", inner.get_name())));
        }
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    check(&tenure::cli::command(), "tenure");
}
