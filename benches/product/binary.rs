//! Runs the release binary in a home of its own, and prints its time and peak memory.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Result;

pub const PASSWORD: &str = "benchmark";
const LONG: Duration = Duration::from_secs(10);

pub struct Binary {
    home: TempDir,
    source_flags: String,
}

impl Binary {
    pub fn new(source_flags: &str) -> Result<Self> {
        Ok(Self { home: tempfile::tempdir()?, source_flags: source_flags.into() })
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn write(&self, name: &str, content: impl ToString) -> Result {
        Ok(std::fs::write(self.home().join(name), content.to_string())?)
    }

    /// The median of three runs, or one run if that is long.
    pub fn time(&self, command: &str) -> Result {
        self.report(command, 3)
    }

    /// For a change, which is not there to make a second time.
    pub fn time_once(&self, command: &str) -> Result {
        self.report(command, 1)
    }

    fn report(&self, command: &str, runs: usize) -> Result {
        let mut figures = vec![self.run(command)?];
        while figures.len() < runs && figures[0].0 < LONG {
            figures.push(self.run(command)?);
        }
        figures.sort();
        let (time, mebibytes) = figures[figures.len() / 2];
        println!("{:8.3} s {mebibytes:6} MiB  {command}", time.as_secs_f64());
        Ok(())
    }

    fn run(&self, command: &str) -> Result<(Duration, u64)> {
        let (home, errors) = (self.home(), self.home().join("stderr"));
        let mut tenure = Command::new(env!("CARGO_BIN_EXE_tenure"));
        tenure.args(command.split(' ').chain(self.source_flags.split_whitespace())).current_dir(home);
        tenure.env("XDG_STATE_HOME", home).env("XDG_CONFIG_HOME", home).env("KUBECONFIG", home.join("kubeconfig"));
        tenure.env("ACI_USERNAME", "admin").env("ACI_PASSWORD", PASSWORD).env_remove("ACI_PRIVATE_KEY");
        tenure.env("NO_PROXY", "127.0.0.1").stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&errors)?);
        let (start, mut peak) = (Instant::now(), 0);
        let mut child = tenure.spawn()?;
        let status = loop {
            peak = peak.max(mebibytes(child.id(), "VmHWM"));
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        };
        // Only `check` is meant to find something.
        if status.code() != Some(i32::from(command == "check")) {
            return Err(format!("{command}: {status}: {}", std::fs::read_to_string(errors)?).into());
        }
        Ok((start.elapsed(), peak))
    }
}

/// A figure of a process's memory, or 0 where there is no Linux `/proc`.
pub fn mebibytes(process: u32, figure: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with(figure)).unwrap_or_default();
    line.split_whitespace().find_map(|word| word.parse::<u64>().ok()).unwrap_or(0) / 1024
}
