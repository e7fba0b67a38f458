use crate::support::*;

#[test]
fn every_view_at_80_by_24() {
    let home = Home::new();
    let mut console = Console::demo(&home, "overview");
    // Kinds load one by one, and a gauge counts as unknown what it cannot judge yet.
    console.resize(80, 24).shows("3 errors").hides("unknown").snapshot("overview");
    let views = [
        "tenants",
        "tenant blue",
        "namespaces",
        "kustomizations",
        "intermediates",
        "shoots",
        "seeds",
        "findings",
        "rules",
        "audit",
        "helmreleases",
        "sources",
        "inventory release=analytics/warehouse",
        "plans",
    ];
    for view in views {
        console.command(view).hides("so far").snapshot(&view.split(" release").next().unwrap().replace(' ', "-"));
    }
    console.press("?").snapshot("help");
}

#[test]
fn a_wide_terminal_shows_details_beside_the_table() {
    Console::demo(&Home::new(), "shoots")
        .resize(160, 20)
        .shows("Shoots [9]")
        .filter("pay")
        .press("j j")
        .snapshot("shoots-wide");
}

#[test]
fn the_delete_wizard_from_refusal_through_break_glass() {
    let home = Home::new();
    let mut console = Console::demo(&home, "intermediates");
    console.resize(80, 24).shows("Intermediates [30]");
    console.filter("description 5l82l internal").press("m").snapshot("menu").press("esc ctrl-d");
    console.shows("Refused on demo-eu").resize(100, 30).snapshot("delete-refused");
    console
        .press("b")
        .shows("BREAK GLASS")
        .resize(80, 24)
        .types("release is wedged")
        .press("tab")
        .types("internal-helm")
        .snapshot("break-glass");
    console.press("tab enter").shows("Done").hides("unfinished").snapshot("delete-done");
}

#[test]
fn a_selected_row_is_reversed_but_for_its_bar() {
    let home = Home::new();
    let mut console = Console::demo(&home, "overview");
    console.shows("3 errors").filter("restricted.shoots").shows("4 fine");
    let cells = &console.terminal.backend().buffer().content;
    let is_reversed = |sign| {
        cells.iter().any(|cell| cell.symbol() == sign && cell.modifier.contains(ratatui::style::Modifier::REVERSED))
    };
    assert_eq!(["R", "█", "▒"].map(is_reversed), [true, false, false]);
}
