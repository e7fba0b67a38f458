//! Planting secrets and hostile text, and searching for them in all that the product shows or stores.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Home, Output};

/// A spreadsheet formula, a window title, a cleared screen, a C1 control, and text turned right to left.
pub const HOSTILE: &str = "=evil()\x1b]0;x\x07\x1b[2J\r\u{9b}\u{202e}\u{2066}";
const SECRET: &str = "LEAKED";

/// A secret that says where it was planted.
pub fn secret(place: &str) -> String {
    format!("{SECRET}-{place}")
}

pub fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

pub fn url_with_secret(place: &str) -> String {
    format!("https://bot:{}@127.0.0.1:1/x", secret(place))
}

/// What a controller or a server might say.
pub fn message(place: &str) -> String {
    format!("{HOSTILE} cannot reach {}", url_with_secret(place))
}

#[derive(Default)]
pub struct Sweep {
    seen: String,
    faults: Vec<String>,
}

impl Sweep {
    pub fn text(&mut self, place: &str, text: &str) {
        let steers = |c: char| c.is_control() || ['\u{202e}', '\u{2066}'].contains(&c);
        let is_faulty = |line: &&str| line.contains(SECRET) || line.contains(&encoded(SECRET)) || line.contains(steers);
        self.faults.extend(text.split('\n').filter(is_faulty).map(|line| format!("{place}: {line:?}")));
        self.seen += text;
    }

    fn csv(&mut self, place: &str, text: &str) {
        for record in csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap) {
            let formulas = record.iter().filter(|cell| cell.trim_start().starts_with(['=', '+', '-', '@']));
            self.faults.extend(formulas.map(|cell| format!("{place}: the formula {cell:?}")));
        }
    }

    pub fn output(&mut self, line: &str, output: Output) -> Output {
        self.text(line, &output.out);
        self.text(line, &output.err);
        output
    }

    /// Runs a command that prints rows, in every format.
    pub fn exports(&mut self, line: &str, run: impl Fn(&str) -> Output) {
        for format in ["table", "json", "yaml", "csv"] {
            let line = format!("{line} -o {format}");
            let output = self.output(&line, run(&line));
            assert!([0, 1, 4].contains(&output.code), "{line}: {}", output.err);
            if format == "csv" {
                self.csv(&line, &output.out);
            }
        }
    }

    /// Runs a change as a dry run, in every format that a plan has.
    pub fn plans(&mut self, line: &str, run: impl Fn(&str) -> Output) {
        for format in ["table", "json", "yaml"] {
            let line = format!("{line} --dry-run -o {format}");
            self.output(&line, run(&line)).says("Verdicts");
        }
    }

    /// The audit log, the journal, snapshots and saved tables.
    pub fn state(&mut self, home: &Home) {
        for file in walkdir::WalkDir::new(home.path("state")).into_iter().flatten().filter(|it| it.path().is_file()) {
            let (name, text) = (file.path().display().to_string(), home.read(file.path()));
            self.text(&name, &text);
            if name.ends_with(".csv") {
                self.csv(&name, &text);
            }
        }
    }

    pub fn has_seen(&self, text: &str) -> bool {
        self.seen.contains(text)
    }

    /// `witnesses` are harmless texts from beside what was planted, which show that the sweep went there.
    #[track_caller]
    pub fn is_clean(&self, witnesses: &[&str]) {
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        assert_eq!(witnesses.iter().filter(|it| !self.has_seen(it)).collect::<Vec<_>>(), [&""; 0]);
    }
}
