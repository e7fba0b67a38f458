//! The terminal UI. It draws only on change, builds only visible rows, and never waits on the network.

mod actions;
mod app;
mod contexts;
mod draw;
mod events;
mod filter;
mod gaps;
mod hand_over;
mod help;
mod input;
mod jump;
mod keys;
mod layers;
mod matrix;
mod menu;
mod menu_items;
mod page;
mod pod_viewer;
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
use rustix::process::Signal;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

pub use app::Contexts;
pub use app::{App, Launch, Request};
pub use help::reference as key_reference;
pub use theme::Theme;
pub use wizard::SourceFlags;

use crate::engine::{Engine, Error, Result, Tone};
use crate::misuse;

/// Why the console lets go of the terminal.
enum Interruption {
    Quit,
    LogIn(String),
    HandOver(pod_viewer::PodViewer),
    Suspend,
    /// It was stopped without warning, and the shell has reset the terminal since.
    Continued,
}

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
            Interruption::Quit => return Ok(()),
            Interruption::LogIn(source) => app.log_in(&source),
            Interruption::HandOver(program) => program
                .run()
                .unwrap_or_else(|error| app.tell(Tone::Bad, format!("Neither k9s nor kubectl ran: {error}"))),
            // SIGTSTP is being caught, so it would not stop anything.
            Interruption::Suspend => _ = rustix::process::kill_process(rustix::process::getpid(), Signal::STOP),
            Interruption::Continued => {}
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

fn event_loop(app: &mut App, terminal: &mut DefaultTerminal, runtime: &Runtime) -> io::Result<Interruption> {
    let _context = runtime.enter();
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    // Catching SIGINT also keeps a ctrl-c for k9s or kubectl from ending the console.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (mut suspend, mut resume) = (signal(Signal::TSTP.as_raw().into())?, signal(Signal::CONT.as_raw().into())?);
    let mut ending = Interruption::Quit;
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
                _ = interrupt.recv() => None,
                _ = suspend.recv() => {
                    ending = Interruption::Suspend;
                    None
                }
                _ = resume.recv() => {
                    ending = Interruption::Continued;
                    None
                }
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
            _ if next.is_none() => return Ok(ending),
            Some(Request::Quit) => return Ok(Interruption::Quit),
            Some(Request::LogIn(source)) => return Ok(Interruption::LogIn(source)),
            Some(Request::HandOver(program)) => return Ok(Interruption::HandOver(program)),
            Some(Request::Copy(text)) => {
                execute!(io::stdout(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))?
            }
            None => {}
        }
    }
}
