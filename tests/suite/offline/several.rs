//! Several clusters at once.

use crate::support::*;

#[test]
fn a_view_of_one_context_counts_that_one_alone() {
    let mut console = Console::demo(&Home::new(), "overview");
    console.shows("shoot-region-restriction").shows("Compliance");
    console.command("overview @demo-eu").shows(" in demo-eu ").shows("intermediate-recreated");
    console.hides("shoot-region-restriction");
    console.command("tenants").filter("^blue").shows("3 Shoots");
    console.command("tenants @demo-eu").shows(" in demo-eu ").filter("^blue").shows("Kustomization").hides("3 Shoots");
}

#[test]
fn an_answer_says_which_cluster_it_is_about() {
    let home = Home::new();
    home.run("--demo shoot whatif --seed aws-eu1").says("In demo-garden:");
    home.run("--demo --context demo-garden shoot whatif --seed aws-eu1").omits("In demo-garden:");
}

#[test]
fn a_narrowed_table_names_the_source_that_lacks_its_kind() {
    let home = Home::new();
    home.run("--demo get shoots --source demo-eu").exits(0).says("demo-eu has no shoots");
    home.run("--demo get shoots --source demo-ue").exits(2).says("no source is named demo-ue");
}
