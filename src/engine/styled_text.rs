//! Text with a meaning, for either front end to colour. It is made inert on the way in.

use unicode_width::UnicodeWidthStr;

use crate::text::sanitize;

/// A last column is not wrapped into less than this.
const LEAST_COLUMN: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tone {
    Bad,
    Warn,
    Unknown,
    Busy,
    Good,
    #[default]
    Plain,
    Muted,
    Heading,
}

impl Tone {
    /// A status never rests on colour alone.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Bad => "✗ ",
            Self::Warn => "! ",
            Self::Unknown => "? ",
            Self::Busy => "◐ ",
            Self::Good => "✓ ",
            Self::Plain | Self::Muted | Self::Heading => "",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub tone: Tone,
    text: String,
}

impl Line {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self { tone, text: sanitize(text.as_ref()).into_owned() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn indent(&self) -> usize {
        self.text.len() - self.text.trim_start().len()
    }

    /// Where the text after its last gap of two spaces starts.
    fn last_column(&self) -> Option<usize> {
        self.text.trim().rfind("  ").map(|gap| self.text[..self.indent() + gap + 2].width())
    }

    /// A line of columns goes on under its last column, and an indented one a little further in.
    fn hanging_indent(&self, width: usize) -> usize {
        let indent = self.indent();
        match self.last_column().filter(|column| column + LEAST_COLUMN <= width) {
            Some(column) => column,
            None if indent == 0 => 0,
            None => indent.min(width / 2) + 2,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StyledText(pub Vec<Line>);

impl StyledText {
    pub fn line(&mut self, tone: Tone, text: impl AsRef<str>) -> &mut Self {
        self.0.push(Line::new(tone, text));
        self
    }

    /// Text whose line breaks are meant.
    pub fn block(&mut self, tone: Tone, indent: &str, text: &str) -> &mut Self {
        self.0.extend(text.lines().map(|line| Line::new(tone, format!("{indent}{line}"))));
        self
    }

    pub fn heading(&mut self, tone: Tone, text: impl AsRef<str>) -> &mut Self {
        if !self.0.is_empty() {
            self.line(Tone::Plain, "");
        }
        self.line(tone, text)
    }

    /// A heading and its lines, or nothing if there are none.
    pub fn section(&mut self, heading: &str, lines: impl IntoIterator<Item = (Tone, String)>) -> &mut Self {
        for (index, (tone, line)) in lines.into_iter().enumerate() {
            if index == 0 {
                self.heading(Tone::Heading, heading);
            }
            self.line(tone, format!("  {line}"));
        }
        self
    }

    /// Breaks long lines at spaces, so that names and paths stay whole.
    pub fn wrapped(&self, width: usize) -> Self {
        let wrap = |line: &Line| {
            let hanging = " ".repeat(line.hanging_indent(width));
            let options = textwrap::Options::new(width.max(1))
                .subsequent_indent(&hanging)
                .word_separator(textwrap::WordSeparator::AsciiSpace)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            textwrap::wrap(&line.text, options)
                .into_iter()
                .map(|text| Line { tone: line.tone, text: text.into() })
                .collect::<Vec<_>>()
        };
        Self(
            self.0
                .iter()
                .flat_map(|line| if line.text.len() <= width { vec![line.clone()] } else { wrap(line) })
                .collect(),
        )
    }

    /// The least width at which wrapping keeps columns in line.
    pub fn narrowest(&self) -> usize {
        let least = |line: &Line| Some(line.text.width().min(line.last_column()? + LEAST_COLUMN));
        self.0.iter().filter_map(least).max().unwrap_or(0)
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend(other.0.iter().cloned());
        self
    }
}

impl std::fmt::Display for StyledText {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{}", line.text))
    }
}
