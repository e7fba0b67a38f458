//! What all wizards share: the form, going back, and the command line that does the same.

use crate::support::*;

#[test]
fn the_plan_is_for_what_the_form_says_and_not_for_the_row_it_began_with() {
    let home = Home::new();
    let mut console = Console::demo_with_apic(&home, "apic");
    console.shows("context demo-eu").filter("^lab").choose("apic unprovision");
    console.press("up ctrl-u").types("us").press("enter").shows("Unprovision cluster us").press("esc esc");
    console.command("apic unprovision").types("lab").press("enter").shows("Unprovision cluster lab");
}

#[test]
fn a_form_leads_to_what_is_missing_and_back_keeps_what_was_typed() {
    let home = Home::new();
    let mut console = Console::demo(&home, "namespaces");
    console.shows("Namespaces [23]").command("namespace create trial").press("enter").shows("fill in \"context\"");
    console.press("right right").shows("--context demo-us").press("right right enter").shows("fill in \"tenant\"");
    console.types("blue").press("enter").shows("Confirm on demo-eu").press("ctrl-r").types("ticket 7").press("esc");
    console.shows("› form").shows("ticket 7").shows("namespace create trial --tenant blue --context demo-eu");
    console.press("enter").finish("");
    assert_eq!(home.audit()[0]["reason"], "ticket 7");
}

#[test]
fn the_prompt_never_drops_an_argument_that_it_does_not_know() {
    let home = Home::new();
    let mut console = Console::demo(&home, "shoots");
    console.shows("Shoots [9]").command("tenure shoot remediate --dry-run").shows("unexpected argument '--dry-run'");
    console.command("findings -n crm").shows("A view takes no -n").shows("Shoots [9]");
    console.command("shoot remediate @nowhere").press("enter").shows("nowhere cannot take this");
}

#[test]
fn the_command_line_of_a_review_runs_as_it_is_copied() {
    let home = Home::new();
    let mut console = Console::demo_with_apic(&home, "intermediates");
    console.shows("Intermediates [30]").filter("description 5l82l internal").press("ctrl-d").shows("Refused on");
    let waiver = console.press("b").shows("BREAK GLASS").types("it's wedged").copied_by("ctrl-y");
    let removal =
        console.press("esc").command("apic unprovision lab").press("enter").shows("Type lab:").copied_by("ctrl-y");
    assert_eq!(removal, "tenure apic unprovision lab --demo --confirm lab");

    let shell = Home::new();
    for line in [waiver, removal] {
        shell.run(line.strip_prefix("tenure ").unwrap()).exits(0);
    }
    let records = shell.demo_audit();
    assert_eq!(records.iter().map(|it| &it["outcome"]).collect::<Vec<_>>(), ["intent", "done", "intent", "done"]);
    assert_eq!(records[0]["reason"], "it's wedged");
}

#[test]
fn a_move_that_has_begun_is_resumed_and_undone_and_not_begun_again() {
    let home = Home::new();
    let mut console = Console::demo(&home, "namespaces");
    console.shows("Namespaces [23]").command("namespace move search --to green @demo-eu").press("enter");
    console.confirm("search").press("esc").shows("it from :ops").shows("Stage 1 of 6");
    // An undo that is planned before Flux has made the account would rightly ask again once it exists.
    console.press("enter").command("serviceaccounts search").shows("green");
    console.command("ops").shows("1 unfinished").shows("Move namespace search");
    assert!(console.choose("ops resume").shows("[ Confirm ]").copied_by("ctrl-y").starts_with("tenure ops resume "));
    console.press("esc").choose("ops undo").finish("search").shows("unchanged").press("enter").shows("undone");
}

#[test]
fn an_answer_too_wide_for_its_columns_is_listed_row_by_row() {
    let home = Home::new();
    let mut console = Console::demo(&home, "shoots");
    console.shows("Shoots [9]").choose("shoot targets").press("enter").shows("SEED     ELIGIBLE");
    console.resize(60, 24).shows("eligible: ✓ yes; region: eu-west-1").hides("ELIGIBLE");
}

#[test]
fn the_matrix_opens_on_the_chosen_plan_and_esc_first_takes_toggles_back() {
    let home = Home::new();
    let mut console = Console::demo(&home, "plans");
    console.shows("Plans [6]").press("j j enter").shows("postgres/small for blue");
    console.press("t /").types("sho").press("enter space").shows("Toggled: namespace:shop=postgres/small");
    console.press("?").shows("The plan matrix").press("esc").shows("1 cell to revoke");
    console.press("esc").hides("1 cell").shows("Plans by namespace").press("6").shows("Shoots [9]");
}

#[test]
fn an_apic_can_be_asked_but_takes_no_operation_that_is_for_a_cluster() {
    let home = Home::new();
    let mut console = Console::demo_with_apic(&home, "apic");
    console.shows("context demo-eu").command("doctor @demo-apic").press("enter").shows("reachable").press("enter");
    console.command("enforce install @demo-apic").press("enter").shows("demo-apic cannot take this");
}

#[test]
fn an_unprovisioning_offers_its_restore_in_place_of_an_undo() {
    let home = Home::new();
    let mut console = Console::demo_with_apic(&home, "apic");
    console.shows("context demo-eu").command("apic unprovision lab").press("enter").finish("lab").press("enter");
    console
        .command("ops")
        .shows("✓ done")
        .filter("unprovision")
        .choose("apic restore")
        .shows("Restore")
        .shows("[ Confirm ]");
}

#[test]
fn a_paste_that_arrives_in_pieces_does_not_confirm() {
    let home = Home::new();
    let mut console = Console::demo(&home, "shoots");
    console.shows("Shoots [9]").command("shoot migrate ledger -n garden-pay @demo-garden").press("enter");
    console.shows("[ Confirm ]").queue("tab").types(&"z".repeat(1023)).press("enter").shows("Shoots [9]");
    assert_eq!(home.outcomes(), [""; 0]);
}

#[test]
fn a_context_narrows_a_view_to_its_rows() {
    let home = Home::new();
    let mut console = Console::demo(&home, "findings");
    console.shows("Findings [11]").command("findings @demo-us").shows("Findings [3]").shows("in demo-us");
    console.command("findings @demo").shows("No source called demo is open");
}
