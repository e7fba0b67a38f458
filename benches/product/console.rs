//! The console on the in-memory API and an in-memory terminal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tempfile::TempDir;
use tenure::console::{App, Launch, Theme};
use tenure::engine::{Engine, Link};
use tenure::sandbox::Api;
use tenure::settings::Folders;
use tenure::sources::{Cluster, Sources};
use tokio::runtime::Runtime;

use crate::binary::mebibytes;
use crate::{Result, TABLES, landscape};

const TICK: Duration = Duration::from_millis(20);
const CHANGES_PER_TICK: usize = 10;
const PERIODS: u32 = 5;

struct Console {
    app: App,
    terminal: Terminal<TestBackend>,
    _home: TempDir,
}

impl Console {
    /// With every kind loaded and followed.
    fn open(api: &Api, view: &'static str, runtime: &Runtime) -> Result<Self> {
        let _context = runtime.enter();
        let (home, registry) = (tempfile::tempdir()?, tenure::areas::registry(Default::default()));
        let cluster = Cluster::of_client("sandbox", "in memory", api.client("admin"), runtime.handle());
        let folders = Folders { config: home.path().into(), state: home.path().into() };
        let engine = Engine::new(registry, Sources::of_clusters(vec![cluster]).0, None, folders);
        let launch = Launch { start: Link::to(view), warnings: Vec::new(), flags: Default::default(), contexts: None };
        let app = App::new(engine.clone(), runtime.handle(), Theme::for_engine(&engine)?, launch);
        let mut console = Self { app, terminal: Terminal::new(TestBackend::new(160, 45))?, _home: home };
        while !has_loaded(&engine) {
            std::thread::sleep(TICK);
        }
        console.settle()?;
        Ok(console)
    }

    fn draw(&mut self) -> Result {
        self.app.catch_up();
        self.terminal.draw(|frame| self.app.draw(frame))?;
        Ok(())
    }

    /// How long the key takes to reach a frame.
    fn press(&mut self, key: KeyCode) -> Result<Duration> {
        let pressed = Instant::now();
        self.app.handle(Event::Key(key.into()));
        self.draw()?;
        Ok(pressed.elapsed())
    }

    /// Waits until the view is complete.
    fn settle(&mut self) -> Result {
        self.draw()?;
        while ["[loading]", "so far]"].iter().any(|word| self.terminal.backend().to_string().contains(word)) {
            std::thread::sleep(Duration::from_millis(2));
            self.draw()?;
        }
        Ok(())
    }
}

fn has_loaded(engine: &Arc<Engine>) -> bool {
    let (kinds, sources) = (engine.registry.kinds(), engine.sources.store().snapshot());
    sources.iter().all(|source| kinds.iter().all(|kind| source.collection(kind).state.gap_reason().is_none()))
}

/// Moves about, types a filter and drops it.
fn keys() -> impl Iterator<Item = KeyCode> + Clone {
    "jjjk/s988".chars().map(KeyCode::Char).chain([KeyCode::Esc, KeyCode::PageDown])
}

pub fn views(scale: usize, runtime: &Runtime) -> Result {
    let mut console = Console::open(&landscape::api(landscape::objects(scale)), "audit", runtime)?;
    for table in TABLES {
        format!(":{}", table.replace("--of ", "of="))
            .chars()
            .try_for_each(|c| console.press(KeyCode::Char(c)).map(drop))?;
        let asked = Instant::now();
        let opening = console.press(KeyCode::Enter)?;
        console.settle()?;
        let complete = asked.elapsed().as_secs_f64();
        let sorted = keys().chain("NNA".chars().map(KeyCode::Char));
        let slowest =
            sorted.map(|key| console.press(key)).collect::<Result<Vec<_>>>()?.into_iter().fold(opening, Ord::max);
        println!("{complete:8.3} s to complete, slowest key {:5.1} ms  {table}", slowest.as_secs_f64() * 1e3);
    }
    Ok(())
}

/// The Shoots view while 500 shoots change each second.
pub fn churn(length: Duration, runtime: &Runtime) -> Result {
    let (api, garden) = (landscape::api(landscape::objects(1)), landscape::garden(1));
    let mut console = Console::open(&api, "shoots", runtime)?;
    let mut changes = garden.iter().filter(|object| object["kind"] == "Shoot").cycle().enumerate();
    let mut keys = keys().cycle();
    for _ in 0..PERIODS {
        let (start, mut latencies) = (Instant::now(), Vec::new());
        for (tick, key) in (1..=(length / PERIODS).div_duration_f64(TICK) as u32).zip(&mut keys) {
            for (n, shoot) in changes.by_ref().take(CHANGES_PER_TICK) {
                let mut shoot = shoot.clone();
                shoot["spec"]["seedName"] = format!("seed-{}", n % 47).into();
                api.plant(shoot);
            }
            latencies.push(console.press(key)?);
            std::thread::sleep((TICK * tick).saturating_sub(start.elapsed()));
        }
        latencies.sort();
        let memory = mebibytes(std::process::id(), "VmRSS");
        let at = |percent: usize| latencies.get(latencies.len() * percent / 100).copied().unwrap_or_default();
        println!("key to frame: median {:.1?}, p99 {:.1?}; {memory} MiB with the API's", at(50), at(99));
    }
    Ok(())
}
