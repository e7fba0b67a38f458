//! Drives the whole console by keystrokes, on a terminal in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::Value;
use tenure::areas::SettingsFile;
use tenure::console::{App, Launch, Request, SourceFlags, Theme};
use tenure::engine::{Engine, Link, Registry};
use tenure::sandbox::Demo;
use tenure::sources::{Cluster, ContextSelection, Sources, open_contexts};

use super::{Home, PATIENCE, RUNTIME};

pub struct Console {
    app: App,
    pub terminal: Terminal<TestBackend>,
    _demo: Option<Demo>,
}

fn registry(home: &Home) -> Arc<Registry> {
    tenure::areas::registry(SettingsFile::load(&home.folders()).unwrap().with_rules(&[]).unwrap())
}

impl Console {
    fn new(engine: Arc<Engine>, view: &'static str) -> Self {
        Self::launched(engine, view, SourceFlags::default())
    }

    fn launched(engine: Arc<Engine>, view: &'static str, flags: SourceFlags) -> Self {
        let theme = Theme::for_engine(&engine).unwrap();
        let launch = Launch { start: Link::to(view), warnings: Vec::new(), flags, contexts: None };
        let app = App::new(engine, RUNTIME.handle(), theme, launch);
        Self { app, terminal: Terminal::new(TestBackend::new(120, 40)).unwrap(), _demo: None }
    }

    pub fn on_clusters(home: &Home, registry: Arc<Registry>, clusters: Vec<Cluster>, view: &'static str) -> Self {
        let (sources, key) = Sources::of_clusters(clusters);
        Self::new(Engine::new(registry, sources, Some(key), home.folders()), view)
    }

    pub fn demo(home: &Home, view: &'static str) -> Self {
        let demo = Demo::start(SettingsFile::load(&home.folders()).unwrap(), RUNTIME.handle()).unwrap();
        let (registry, clusters) = (demo.registry.clone(), demo.clusters(&[]).unwrap());
        Self { _demo: Some(demo), ..Self::on_clusters(home, registry, clusters, view) }
    }

    pub fn demo_with_apic(home: &Home, view: &'static str) -> Self {
        let demo = Demo::start(SettingsFile::default(), RUNTIME.handle()).unwrap();
        let (sources, key) = Sources::of_clusters(demo.clusters(&[]).unwrap());
        let engine = Engine::new(demo.registry.clone(), sources.with_apic(demo.apic().ok()), Some(key), home.folders());
        let flags = SourceFlags { access: vec!["--demo".into()], contexts: Vec::new() };
        Self { _demo: Some(demo), ..Self::launched(engine, view, flags) }
    }

    pub fn with(home: &Home, choice: ContextSelection, view: &'static str) -> Self {
        let choice = ContextSelection { kubeconfig: Some(home.kubeconfig.clone().into()), ..choice };
        Self::on_clusters(home, registry(home), open_contexts(&choice, RUNTIME.handle()).unwrap().0, view)
    }

    /// On the kubeconfig's current context.
    pub fn open(home: &Home, view: &'static str) -> Self {
        Self::with(home, ContextSelection::default(), view)
    }

    pub fn on_objects(home: &Home, objects: &[Value], view: &'static str) -> Self {
        let path = home.write("dump.json", objects.iter().map(Value::to_string).collect::<String>());
        let registry = registry(home);
        let sources = Sources::of_files(&[path], &registry.kinds()).unwrap();
        Self::new(Engine::new(registry, sources, None, home.folders()), view)
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        self
    }

    pub fn screen(&mut self) -> String {
        self.app.catch_up();
        let frame = self.terminal.draw(|frame| self.app.draw(frame)).unwrap();
        let rows = frame.buffer.content.chunks(usize::from(frame.area.width).max(1));
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n").collect()
    }

    /// Keys by name, separated by spaces, with no frame drawn between them.
    pub fn queue(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            let (modifiers, name) =
                name.strip_prefix("ctrl-").map_or((KeyModifiers::NONE, name), |rest| (KeyModifiers::CONTROL, rest));
            let named = [
                ("enter", KeyCode::Enter),
                ("esc", KeyCode::Esc),
                ("tab", KeyCode::Tab),
                ("space", KeyCode::Char(' ')),
                ("down", KeyCode::Down),
                ("up", KeyCode::Up),
                ("right", KeyCode::Right),
                ("home", KeyCode::Home),
                ("pagedown", KeyCode::PageDown),
            ];
            let code = named
                .iter()
                .find(|(known, _)| *known == name)
                .map_or_else(|| KeyCode::Char(name.parse().unwrap()), |(_, code)| *code);
            self.app.handle(Event::Key(KeyEvent::new(code, modifiers)));
        }
        self
    }

    /// The same, at a person's pace.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        keys.split(' ').for_each(|key| drop(self.queue(key).screen()));
        self
    }

    pub fn types(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            self.app.handle(Event::Key(KeyCode::Char(c).into()));
        }
        self.screen();
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.app.handle(Event::Paste(text.into()));
        self
    }

    pub fn command(&mut self, text: &str) -> &mut Self {
        self.press(":").types(text).press("enter")
    }

    pub fn filter(&mut self, text: &str) -> &mut Self {
        self.press("/ ctrl-u").types(text).press("enter")
    }

    /// Opens the action menu's item with this label.
    #[track_caller]
    pub fn choose(&mut self, label: &str) -> &mut Self {
        self.press("m");
        for _ in 0..20 {
            if self.screen().contains(&format!("▌{label}  ")) {
                return self.press("enter");
            }
            self.press("down");
        }
        panic!("no {label} in\n{}", self.screen());
    }

    /// Approves the plan on screen, with the target's name where one is given.
    #[track_caller]
    pub fn confirm(&mut self, name: &str) -> &mut Self {
        self.shows("[ Confirm ]").types(name).press("tab enter")
    }

    /// Approves every stage, to the operation's end.
    #[track_caller]
    pub fn finish(&mut self, name: &str) -> &mut Self {
        let mut has_consented = false;
        loop {
            let screen = self
                .until("a question or the end", |it| {
                    it.contains("▌[ ") || it.contains("› result") || it.contains("› form")
                })
                .screen();
            if !screen.contains("[ Confirm ]") {
                assert!(screen.contains("✓ Done"), "{screen}");
                return self;
            }
            assert!(!std::mem::replace(&mut has_consented, true), "it asks a second time:\n{screen}");
            self.confirm(if screen.contains("Type ") { name } else { "" });
        }
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        let start = Instant::now();
        while !holds(&self.screen()) {
            assert!(start.elapsed() < PATIENCE, "never shown: {what}\n{}", self.screen());
            let _ =
                RUNTIME.block_on(async { tokio::time::timeout(Duration::from_millis(200), self.app.woken()).await });
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn hides(&mut self, text: &str) -> &mut Self {
        self.until(&format!("a screen without {text}"), |screen| !screen.contains(text))
    }

    /// What the key puts on the clipboard.
    #[track_caller]
    pub fn copied_by(&mut self, key: &str) -> String {
        match self.press(key).app.take_request() {
            Some(Request::Copy(text)) => text,
            _ => panic!("nothing was copied on\n{}", self.screen()),
        }
    }

    /// The row under the cursor.
    pub fn current(&mut self) -> String {
        self.screen().lines().find(|line| line.starts_with("│▌")).unwrap_or_default().to_owned()
    }

    pub fn snapshot(&mut self, name: &str) -> &mut Self {
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots"));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.add_filter(
            r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
            "00000000-0000-0000-0000-000000000000",
        );
        settings.add_filter(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "2000-01-01T00:00:00Z");
        settings.add_filter(r"/\S*tenure-demo-\w+ *", "CHECKOUT ");
        let screen = self.hides("loading").screen();
        settings.bind(|| insta::assert_snapshot!(name, screen));
        self
    }
}
