//! Writing to the two streams.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use crossterm::style::{ContentStyle, Stylize};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::Value;

use crate::engine::{
    Columns, Error, Gap, Result, Row, StyledText, Tone, markdown_text, to_yaml, write_csv, write_markdown,
};
use crate::text::sanitize_json;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Csv,
    Markdown,
}

fn write_styled(out: &mut dyn Write, page: &StyledText, terminal: bool) -> io::Result<()> {
    let plain = ContentStyle::new();
    let coloured = terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    page.0.iter().try_for_each(|line| {
        let style = match line.tone {
            _ if !coloured => plain,
            Tone::Bad => plain.dark_red(),
            Tone::Warn | Tone::Unknown => plain.dark_yellow(),
            Tone::Good => plain.dark_green(),
            Tone::Heading => plain.bold(),
            Tone::Busy | Tone::Plain | Tone::Muted => plain,
        };
        writeln!(out, "{}", style.apply(line.text()))
    })
}

pub fn say(tone: Tone, text: &str) {
    remark(StyledText::default().block(tone, "", text));
}

pub fn remark(page: &StyledText) {
    // With standard error gone there is nobody to tell, and a change must still run to its end.
    let _ = write_styled(&mut io::stderr().lock(), page, io::stderr().is_terminal());
}

/// Kinds that are unseen for one reason, as all of an unreachable source's are, share a line.
pub fn say_gaps(gaps: &[Gap]) {
    for (Gap { source, reason, .. }, kinds) in Gap::by_cause(gaps) {
        say(Tone::Warn, &format!("could not see: {source}: {kinds}: {reason}"));
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn emit(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Incomplete(format!("standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print(page: &StyledText) -> Result<()> {
    emit(|out| write_styled(out, page, io::stdout().is_terminal()))
}

impl Format {
    pub fn is_structured(self) -> bool {
        matches!(self, Self::Json | Self::Yaml)
    }

    /// A pull request's comment is only standard output, so in Markdown what a person must know goes there too.
    pub fn repeat_in_markdown(self, remarks: &StyledText, gaps: &[Gap]) -> Result<()> {
        let remarks = remarks.0.iter().map(|line| line.text().to_string());
        let mut lines =
            remarks.chain(gaps.iter().map(|gap| format!("UNKNOWN: {}", gap.reason))).filter(|_| self == Self::Markdown);
        emit(|out| lines.try_for_each(|line| writeln!(out, "\n{}", markdown_text(&line))))
    }

    pub fn print_value(self, value: &Value) -> Result<()> {
        let text =
            if self == Self::Yaml { to_yaml(value) } else { sanitize_json(&format!("{value:#}\n")).into_owned() };
        emit(|out| out.write_all(text.as_bytes()))
    }

    pub fn print_rows(self, columns: &[&str], rows: &[Row], sources: usize) -> Result<()> {
        match self {
            Self::Table | Self::Markdown if rows.is_empty() => Ok(()),
            Self::Table => print(&Columns::new(columns, rows, sources).align(rows)),
            Self::Markdown => emit(|out| write_markdown(out, columns, rows)),
            Self::Csv => emit(|out| write_csv(out, columns, rows)),
            Self::Json | Self::Yaml => self.print_value(&rows.iter().map(|row| row.to_json(columns)).collect()),
        }
    }
}

/// Shows that work goes on, on a terminal only, until it is dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(message: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("a valid template");
        let spinner = Self(SPINNERS.add(ProgressBar::new_spinner().with_style(style)));
        spinner.set(message);
        if std::io::stderr().is_terminal() {
            spinner.0.enable_steady_tick(Duration::from_millis(120));
        }
        spinner
    }

    pub fn set(&self, message: &str) {
        self.0.set_message(crate::text::sanitize(message).into_owned());
    }

    pub fn say(&self, tone: Tone, text: &str) {
        self.0.suspend(|| say(tone, text));
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        SPINNERS.remove(&self.0);
    }
}

static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Keeps spinners off the terminal while a credential plugin has it.
pub fn lend_terminal(is_lent: bool) {
    SPINNERS.clear().ok();
    SPINNERS.set_draw_target(if is_lent { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() });
}
