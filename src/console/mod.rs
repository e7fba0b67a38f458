//! The terminal UI. It draws only on change, builds only visible rows, and never waits on the network.

mod actions;
mod app;
mod draw;
mod events;
mod filter;
mod gaps;
mod help;
mod input;
mod jump;
mod keys;
mod layers;
mod matrix;
mod menu;
mod menu_items;
mod page;
mod prepared;
mod prompt;
mod sorting;
mod task;
mod theme;
mod view;
mod wizard;
mod worker;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, EventStream,
};
use crossterm::execute;
use futures::{FutureExt, StreamExt};
use ratatui::DefaultTerminal;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

pub use app::{App, Launch, Request};
pub use help::reference as key_reference;
pub use theme::Theme;
pub use wizard::SourceFlags;

use crate::engine::{Engine, Error, Result};
use crate::misuse;

pub fn run(engine: Arc<Engine>, runtime: &Runtime, launch: Launch) -> Result<()> {
    let theme = Theme::for_engine(&engine)?;
    if !io::stdout().is_terminal() {
        misuse!("the console needs a terminal; `tenure get` and `tenure check` print the same tables");
    }
    let mut app = App::new(engine.clone(), runtime.handle(), theme, launch);
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        release_terminal();
        report_panic(panic);
        // A background thread's panic would otherwise leave a frozen console that looks live.
        std::process::exit(101);
    }));
    loop {
        let outcome = take_terminal().and_then(|mut terminal| {
            let outcome = event_loop(&mut app, &mut terminal, runtime);
            // Dropping it would print to a terminal that may have hung up.
            std::mem::forget(terminal);
            outcome
        });
        release_terminal();
        match outcome.map_err(|error| Error::Incomplete(format!("terminal: {error}")))? {
            Some(source) => app.log_in(&source),
            None => return Ok(()),
        }
    }
}

fn take_terminal() -> io::Result<DefaultTerminal> {
    crossterm::terminal::enable_raw_mode()?;
    execute!(io::stdout(), crossterm::terminal::EnterAlternateScreen, EnableMouseCapture, EnableBracketedPaste)?;
    ratatui::Terminal::new(ratatui::backend::CrosstermBackend::new(io::stdout()))
}

fn release_terminal() {
    // After a hang-up there is no terminal left to restore.
    let _ = execute!(io::stdout(), DisableBracketedPaste, DisableMouseCapture, crossterm::cursor::Show);
    let _ = ratatui::try_restore();
}

/// Runs until the user quits, or asks to log in to the source that it returns.
fn event_loop(app: &mut App, terminal: &mut DefaultTerminal, runtime: &Runtime) -> io::Result<Option<String>> {
    let _context = runtime.enter();
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut events = EventStream::new();
    let mut dirty = true;
    loop {
        if dirty {
            terminal.draw(|frame| app.draw(frame))?;
        }
        let ticking = app.shows_a_clock();
        let mut next = runtime.block_on(async {
            tokio::select! {
                event = events.next() => event.map(Some),
                () = app.woken() => Some(None),
                () = tokio::time::sleep(Duration::from_secs(1)), if ticking => Some(None),
                _ = hangup.recv() => None,
                _ = terminate.recv() => None,
            }
        });
        dirty = matches!(next, Some(None));
        // All that is queued is handled before the next frame, which is what keeps it from confirming anything.
        while let Some(Some(event)) = next {
            dirty |= app.handle(event?);
            next = match runtime.block_on(futures::future::poll_immediate(events.next().boxed_local())) {
                Some(event) => event.map(Some),
                None => Some(None),
            };
        }
        app.catch_up();
        match app.take_request() {
            _ if next.is_none() => return Ok(None),
            Some(Request::Quit) => return Ok(None),
            Some(Request::LogIn(source)) => return Ok(Some(source)),
            Some(Request::Copy(text)) => {
                execute!(io::stdout(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))?
            }
            None => {}
        }
    }
}
