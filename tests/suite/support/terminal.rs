//! The real binary's console on a pseudo-terminal, which a tmux server of its own provides.

use std::process::Command;
use std::time::{Duration, Instant};

use super::{Home, PATIENCE, eventually};

pub struct Terminal<'a> {
    home: &'a Home,
}

impl<'a> Terminal<'a> {
    /// The console leads the terminal's session, and so is sent SIGHUP.
    pub fn open(home: &'a Home, arguments: &str) -> Self {
        Self::running(home, arguments, "exec sh console.sh")
    }

    /// Below a shell that outlives the terminal and passes no signal on, as some wrappers do.
    pub fn open_in_wrapper(home: &'a Home, arguments: &str) -> Self {
        Self::running(home, arguments, "trap '' HUP; sh console.sh; true")
    }

    /// As a job of an interactive shell, which finds programs in the home's `bin` first.
    pub fn in_shell(home: &'a Home, arguments: &str) -> Self {
        home.write("rc", "set -m; PATH=$PWD/bin:$PATH; PROMPT_COMMAND='unset PROMPT_COMMAND; sh console.sh'");
        Self::running(home, arguments, "exec bash --rcfile rc -i")
    }

    fn running(home: &'a Home, arguments: &str, script: &str) -> Self {
        let binary = shlex::try_quote(env!("CARGO_BIN_EXE_tenure")).unwrap();
        home.write("console.sh", format!("echo $$ >pid; exec {binary} {arguments}"));
        let terminal = Self { home };
        terminal.tmux(&["new-session", "-d", "-x", "160", "-y", "40", "sh", "-c", script]).exits(0);
        eventually("the console starts", || home.read("pid").ends_with('\n'));
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> super::Output {
        let mut tmux = Command::new("tmux");
        for (name, value) in self.home.command("").get_envs() {
            match value {
                Some(value) => tmux.env(name, value),
                None => tmux.env_remove(name),
            };
        }
        Home::output(tmux.current_dir(self.home.path("")).args(["-u", "-S", "tmux", "-f", "/dev/null"]).args(arguments))
    }

    /// Keys as tmux names them, separated by spaces. Any other word is typed.
    pub fn press(&self, keys: &str) -> &Self {
        keys.split(' ').for_each(|key| drop(self.tmux(&["send-keys", key]).exits(0)));
        self
    }

    pub fn command(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", &format!(":{text}")]).exits(0);
        self.press("Enter")
    }

    pub fn signal(&self, name: &str) -> &Self {
        Home::output(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.home.read("pid"))]));
        self
    }

    #[track_caller]
    fn until(&self, text: &str, is_shown: bool) -> &Self {
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]).exits(0).out;
            if screen.contains(text) == is_shown {
                return self;
            }
            assert!(start.elapsed() < PATIENCE, "waited for {text:?} to come or go in\n{screen}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.until(text, true)
    }

    #[track_caller]
    pub fn hides(&self, text: &str) -> &Self {
        self.until(text, false)
    }

    pub fn hang_up(&self) {
        self.tmux(&["kill-server"]).exits(0);
    }

    /// A process that has ended may be left a zombie, where nothing reaps orphans.
    pub fn is_running(&self) -> bool {
        let state = Home::output(Command::new("ps").args(["-o", "stat=", "-p", self.home.read("pid").trim()]));
        state.code == 0 && !state.out.trim().starts_with('Z')
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal("KILL");
        }
        self.tmux(&["kill-server"]);
    }
}
