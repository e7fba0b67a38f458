//! The diagnostic log that `-v` and `--log-file` turn on.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::Global;
use crate::settings::Folders;
use crate::sources::BadInput;
use crate::text::sanitize;

/// The console owns the terminal, so there the log goes to the file alone.
pub fn start(global: &Global, folders: &Folders, is_console: bool) -> Result<(), BadInput> {
    if global.verbose == 0 && global.log_file.is_none() {
        return Ok(());
    }
    let path = global.log_file.clone().unwrap_or_else(|| folders.state.join("tenure.log"));
    let file = Arc::new(open(&path).map_err(|error| BadInput::new(path.display(), error))?);
    let to_terminal = global.verbose > 0 && !is_console;
    let writer = move || SanitizingWriter { file: file.clone(), to_terminal };
    // Libraries log headers and bodies, which hold credentials, so only this crate's events are let through.
    let own = Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), if global.verbose > 1 { Level::DEBUG } else { Level::INFO });
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    tracing_subscriber::registry().with(format.with_filter(own)).init();
    tracing::info!("tenure {}", env!("CARGO_PKG_VERSION"));
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(Path::new(".")))?;
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// Is given one event per write, and keeps it to one line that cannot steer a terminal or show a URL's password.
struct SanitizingWriter {
    file: Arc<File>,
    to_terminal: bool,
}

impl Write for SanitizingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", sanitize(String::from_utf8_lossy(event).trim_end()));
        self.file.write_all(line.as_bytes())?;
        if self.to_terminal {
            io::stderr().write_all(line.as_bytes())?;
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
