//! `:ctx`: switching, adding and closing contexts while the console runs.

use itertools::Itertools;

use super::app::{App, Contexts};
use super::layers::Layer;
use super::menu::{Menu, MenuAction, MenuItem};
use super::theme::Theme;
use crate::engine::{Link, Result, Tone};
use crate::misuse;

impl App {
    fn open_contexts(&self) -> Vec<String> {
        self.store.engine.sources.clusters().map(|cluster| cluster.name.to_string()).collect()
    }

    fn catalog(&self) -> Result<&dyn Contexts> {
        self.contexts.as_deref().map_or_else(|| misuse!("--from is read instead of any context"), Ok)
    }

    pub(super) fn context_names(&self) -> Vec<String> {
        self.catalog().and_then(Contexts::names).unwrap_or_default()
    }

    pub(super) fn list_contexts(&mut self, cursor: usize) -> Result<()> {
        let open = self.open_contexts();
        let item = |name: String| {
            let about =
                if open.contains(&name) { "✓ open; space closes it" } else { "enter switches to it; space adds it" };
            MenuItem::new(crate::text::sanitize(&name), about, MenuAction::Context(name.clone()))
        };
        let items = self.catalog()?.names()?.into_iter().map(item).collect();
        self.layer = Some(Layer::Menu(Menu { title: "Contexts".into(), items, cursor }));
        Ok(())
    }

    pub(super) fn toggle_context(&mut self, name: &str, cursor: usize) {
        let sign = if self.open_contexts().iter().any(|open| open == name) { '-' } else { '+' };
        if let Err(error) = self.choose_contexts(&[format!("{sign}{name}")]).and_then(|()| self.list_contexts(cursor)) {
            self.tell(Tone::Bad, error.to_string());
        }
    }

    /// A bare name replaces the open contexts. `+NAME` adds one, and `-NAME` closes one.
    pub(super) fn choose_contexts(&mut self, words: &[String]) -> Result<()> {
        let (open, is_signed) = (self.open_contexts(), |word: &String| word.starts_with(['+', '-']));
        let mut wanted = if words.iter().all(is_signed) { open.clone() } else { Vec::new() };
        for word in words {
            match word.strip_prefix('-') {
                Some(name) if !open.iter().any(|it| it == name) => misuse!("No context called {name} is open"),
                Some(name) => wanted.retain(|it| it != name),
                None => wanted.push(word.strip_prefix('+').unwrap_or(word).into()),
            }
        }
        let wanted = wanted.into_iter().unique().collect_vec();
        if wanted.is_empty() {
            misuse!("One context has to stay open");
        }
        // Nothing is closed unless all that is new can be opened.
        let new: Vec<_> =
            wanted.iter().filter(|it| !open.contains(it)).map(|it| self.catalog()?.open(it)).try_collect()?;
        let engine = self.store.engine.clone();
        open.iter().filter(|it| !wanted.contains(it)).for_each(|name| engine.sources.close(name));
        new.into_iter().for_each(|cluster| engine.sources.open(cluster));

        self.flags.contexts = wanted.iter().flat_map(|name| ["--context".into(), name.clone()]).collect();
        self.store = engine.store_view(engine.sources.store().snapshot());
        // Rows of a closed context must not stay on screen under another's name.
        let mut link = self.trail.first().unwrap_or(&self.view).link.clone();
        link.query.terms.remove(Link::SOURCE.name);
        self.switch_to(link);
        self.theme = Theme::for_engine(&engine)?;
        let twins = engine.sources.clusters().map(|it| it.server.clone()).duplicates().next();
        let caveat = twins.map(|server| format!("; {server} is open twice, and totals count it twice"));
        self.tell(
            if caveat.is_some() { Tone::Warn } else { Tone::Good },
            format!("Now on {}{}", wanted.join(", "), caveat.unwrap_or_default()),
        );
        Ok(())
    }
}
