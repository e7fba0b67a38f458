//! The console on 10,000 shoots in the in-memory API, while 500 of them change each second.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::Value;
use tenure::console::{App, Launch, Theme};
use tenure::engine::{Engine, Link};
use tenure::sandbox::{Api, System, crds};
use tenure::settings::Folders;
use tenure::sources::{Cluster, Sources};
use tokio::runtime::Runtime;

use crate::Result;

const TICK: Duration = Duration::from_millis(20);
const CHANGES_PER_TICK: usize = 10;
const PERIODS: u32 = 5;

pub fn run(objects: &[Value], length: Duration, runtime: &Runtime) -> Result {
    let _context = runtime.enter();
    let (folder, registry) = (tempfile::tempdir()?, tenure::areas::registry(Default::default()));
    let api = Api::new(&registry);
    crds(System::Gardener).into_iter().chain(objects.iter().cloned()).for_each(|object| drop(api.plant(object)));
    let (sources, _) =
        Sources::of_clusters(vec![Cluster::of_client("garden", "in memory", api.client("admin"), runtime.handle())]);
    let engine =
        Engine::new(registry, sources, None, Folders { config: folder.path().into(), state: folder.path().into() });
    let launch = Launch { start: Link::to("shoots"), warnings: Vec::new(), flags: Default::default() };
    let mut app = App::new(engine.clone(), runtime.handle(), Theme::for_engine(&engine)?, launch);
    let mut terminal = Terminal::new(TestBackend::new(160, 45))?;
    while !terminal.backend().to_string().contains("[10000]") {
        std::thread::sleep(TICK);
        app.catch_up();
        terminal.draw(|frame| app.draw(frame))?;
    }

    let mut changes = objects.iter().filter(|object| object["kind"] == "Shoot").cycle().enumerate();
    // Each round moves about, types a filter and drops it.
    let typed = "jjjk/s988".chars().map(KeyCode::Char);
    let mut keys = typed.chain([KeyCode::Esc, KeyCode::PageDown]).cycle();
    for _ in 0..PERIODS {
        let (start, mut latencies) = (Instant::now(), Vec::new());
        for (tick, key) in (1..=(length / PERIODS).div_duration_f64(TICK) as u32).zip(&mut keys) {
            for (n, shoot) in changes.by_ref().take(CHANGES_PER_TICK) {
                let mut shoot = shoot.clone();
                shoot["spec"]["seedName"] = format!("seed-{}", n % 47).into();
                api.plant(shoot);
            }
            let pressed = Instant::now();
            app.handle(Event::Key(key.into()));
            app.catch_up();
            terminal.draw(|frame| app.draw(frame))?;
            latencies.push(pressed.elapsed());
            std::thread::sleep((TICK * tick).saturating_sub(start.elapsed()));
        }
        latencies.sort();
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("unknown").trim();
        let at = |percent: usize| latencies.get(latencies.len() * percent / 100).copied().unwrap_or_default();
        println!("key to frame: median {:.1?}, p99 {:.1?}; memory with the API's: {memory}", at(50), at(99));
    }
    Ok(())
}
