//! The real binary's console, on a pseudo-terminal.

use crate::support::objects::*;
use crate::support::*;

fn exits_on_hang_up(terminal: &Terminal) {
    terminal.shows("admin ✓ live");
    assert!(terminal.is_running());
    terminal.hang_up();
    eventually("the console exits", || !terminal.is_running());
}

#[test]
#[ignore = "needs a control plane and tmux"]
fn the_console_exits_when_its_terminal_hangs_up() {
    exits_on_hang_up(&Terminal::open(&Plane::shared().home(), "--view namespaces"));
}

#[test]
#[ignore = "needs a control plane and tmux"]
fn the_console_exits_when_its_terminal_is_gone_and_no_signal_says_so() {
    exits_on_hang_up(&Terminal::open_in_wrapper(&Plane::shared().home(), "--view namespaces"));
}

#[test]
#[ignore = "needs a control plane and tmux"]
fn while_packets_are_dropped_rows_are_stale_and_nothing_is_written_and_afterwards_no_ghost_is_left() {
    let (admin, proxy) = (Plane::shared().admin(), Proxy::new(Plane::shared()));
    let sync = |name: &str| kustomization(&format!("dropped/{name}"), json!({}), &[]);
    let chosen = admin.create_all([namespace("dropped", ""), sync("chosen"), sync("ghost")]).remove(1);
    let home = proxy.home();
    let terminal = Terminal::open(&home, "--view kustomizations -n dropped");
    terminal.shows("ghost").shows("proxied ✓ live").press("C-d").shows("Type chosen");

    proxy.freeze();
    admin.delete(&sync("ghost"));
    terminal.shows("proxied ! stale").press("chosen Tab").shows("▌[ Confirm ]").press("Enter");
    terminal.shows("did not answer in time");
    assert_eq!(proxy.requests(|seen| seen.is_write), [""; 0]);
    terminal.press("Escape").shows("ghost").shows("proxied ! stale");

    proxy.on(|_| Fate::Pass);
    terminal.hides("ghost").shows("chosen").shows("proxied ✓ live");
    assert!(terminal.is_running() && admin.is_intact(&chosen));
}
