//! SIGKILL at every write of every operation. `support/kills.rs` says what must hold.

/// Makes a test of each case, and lists their command lines in `LINES`.
macro_rules! cases {
    ($($(#[$attribute:meta])* $name:ident: $line:expr, $recoveries:expr, $scene:expr;)*) => {
        pub const LINES: &[&str] = &[$($line),*];
        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                Case { line: $line, recoveries: $recoveries, scene: || Box::new($scene) }.survives();
            }
        )*
    };
}

mod apic;
mod cluster;
mod moves;
mod sandbox;

use crate::support::kills::Recovery;

const RESUMED: &[Recovery] = &[Recovery::Resume];
const EITHER: &[Recovery] = &[Recovery::Resume, Recovery::Rerun];

#[test]
fn every_operation_has_a_case() {
    let lines = [apic::LINES, cluster::LINES, moves::LINES, sandbox::LINES].concat();
    let registry = tenure::areas::registry(Default::default());
    let operations = registry.commands().filter(|command| command.is_operation()).map(|command| command.name);
    let has_case = |name: &&str| lines.iter().any(|line| line.starts_with(&format!("{name} ")));
    assert_eq!(operations.filter(|name| !has_case(name)).collect::<Vec<_>>(), [""; 0]);
}
