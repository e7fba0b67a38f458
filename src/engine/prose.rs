//! Text with a meaning, for either front end to colour. It is made inert on the way in.

use crate::text::inert;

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
        Self { tone, text: inert(text.as_ref()).into_owned() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prose(pub Vec<Line>);

impl Prose {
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

    /// Breaks long lines, keeping each one's indent.
    pub fn wrapped(&self, width: usize) -> Self {
        let wrap = |line: &Line| {
            let indent = " ".repeat((line.text.len() - line.text.trim_start().len()).min(width / 2));
            let hanging = if indent.is_empty() { indent } else { indent + "  " };
            let options = textwrap::Options::new(width.max(1))
                .subsequent_indent(&hanging)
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

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend(other.0.iter().cloned());
        self
    }
}

impl std::fmt::Display for Prose {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{}", line.text))
    }
}
