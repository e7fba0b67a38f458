//! Runs k9s on the console's terminal, or kubectl where there is no k9s.

use std::io;
use std::process::Command;

use crate::engine::shell_words;
use crate::text::sanitize;

/// The arguments for each program.
pub struct PodViewer {
    pub k9s: Vec<String>,
    pub kubectl: Vec<String>,
}

impl PodViewer {
    /// Returns when the user comes back.
    pub(super) fn run(&self) -> io::Result<()> {
        let status = match Command::new("k9s").args(&self.k9s).status() {
            Ok(status) if status.success() => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                println!("$ kubectl {}", shell_words(&self.kubectl));
                // A container can log anything, escape sequences included.
                Command::new("kubectl").args(&self.kubectl).stdin(std::process::Stdio::inherit()).output().map(
                    |output| {
                        let printed = [output.stdout, output.stderr].concat();
                        String::from_utf8_lossy(&printed)
                            .lines()
                            .for_each(|line| println!("{}", sanitize(&line.replace('\t', "  "))));
                    },
                )
            }
            other => other.map(drop),
        };
        status?;
        println!("Press enter to go back to tenure.");
        io::stdin().read_line(&mut String::new()).map(drop)
    }
}
