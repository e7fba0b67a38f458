//! Colours. Every status also has a sign and a word, so all of them are optional.

use ratatui::style::{Color, Style};
use serde::Deserialize;

use crate::engine::{Engine, Result, Tone};
use crate::misuse;
use crate::settings::Folders;
use crate::sources::read_toml;

const BUILT_IN: [(&str, &str); 4] = [
    ("terminal", include_str!("../../themes/terminal.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
];

/// The default has no colour at all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Theme {
    background: Color,
    text: Color,
    muted: Color,
    border: Color,
    accent: Color,
    good: Color,
    warn: Color,
    bad: Color,
    busy: Color,
    selection: Color,
}

impl Theme {
    /// The first open context that has a theme of its own decides, so that production can look different.
    pub fn for_engine(engine: &Engine) -> Result<Self> {
        let settings = &engine.registry.settings;
        let own = engine.sources.clusters().find_map(|cluster| settings.contexts.get(&cluster.name)?.theme.as_ref());
        Self::named(own.or(settings.theme.as_ref()).map_or("terminal", String::as_str), &engine.folders)
    }

    pub fn named(name: &str, folders: &Folders) -> Result<Self> {
        let path = folders.config.join("themes").join(format!("{name}.toml"));
        let theme = match BUILT_IN.iter().find(|(known, _)| *known == name) {
            _ if path.exists() => read_toml(&path)?,
            Some((_, text)) => toml::from_str(text).expect("a built-in theme is valid"),
            None => misuse!(
                "theme {name} is not built in ({}), and there is no {}",
                Self::built_in().join(", "),
                path.display()
            ),
        };
        Ok(if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) { Self::default() } else { theme })
    }

    pub fn built_in() -> [&'static str; 4] {
        BUILT_IN.map(|(name, _)| name)
    }

    pub fn base(&self) -> Style {
        Style::new().fg(self.text).bg(self.background)
    }

    pub fn tone(&self, tone: Tone) -> Style {
        let style = Style::new();
        match tone {
            Tone::Bad => style.fg(self.bad).bold(),
            Tone::Warn | Tone::Unknown => style.fg(self.warn),
            Tone::Busy => style.fg(self.busy),
            Tone::Good => style.fg(self.good),
            Tone::Plain => style.fg(self.text),
            Tone::Muted if self.muted == Color::Reset => style.fg(self.text).dim(),
            Tone::Muted => style.fg(self.muted),
            Tone::Heading => style.fg(self.accent).bold(),
        }
    }

    pub fn border(&self) -> Style {
        if self.border == Color::Reset { self.tone(Tone::Muted) } else { Style::new().fg(self.border) }
    }

    /// Reversed, a bar's full part would look like its empty one.
    pub fn selected_bar(&self) -> Style {
        if self.selection == Color::Reset { Style::new() } else { self.selected() }
    }

    /// Laid over a row's own colours.
    pub fn selected(&self) -> Style {
        if self.selection == Color::Reset {
            self.base().reversed().not_dim()
        } else {
            Style::new().bg(self.selection).bold()
        }
    }
}
