use proptest::prelude::*;
use tenure::engine::audit::{AuditLog, Record};

use crate::support::*;

const LOG: &str = "state/tenure/audit.jsonl";

fn append(home: &Home, user: &str) {
    let record = Record {
        id: uuid::Uuid::new_v4().to_string().into(),
        user: user.into(),
        time: jiff::Timestamp::now(),
        ..Record::default()
    };
    AuditLog::in_folder(&home.folders().state).append(&record).unwrap();
}

fn with_log(records: usize) -> Home {
    let home = Home::new();
    (0..records).for_each(|n| append(&home, &format!("user-{n}")));
    home
}

fn edit_lines(home: &Home, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = home.read(LOG).lines().map(|line| format!("{line}\n")).collect();
    edit(&mut lines);
    home.write(LOG, lines.concat());
}

#[test]
fn verify_names_the_line_that_was_edited_removed_or_reordered() {
    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, &str); 7] = [
        (|lines| lines[1] = lines[1].replace("user-1", "user-9"), "line 2 was edited"),
        (|lines| lines[3] = lines[3].replace("user-3", "user-9"), "line 4 was edited"),
        (|lines| drop(lines.remove(0)), "line 1 holds record 2"),
        (|lines| drop(lines.remove(2)), "line 3 holds record 4"),
        (|lines| drop(lines.pop()), "line 4 was removed"),
        (|lines| lines.swap(1, 2), "line 2 holds record 3"),
        (|lines| lines.clear(), "line 1 was removed"),
    ];
    for (edit, fault) in edits {
        let home = with_log(4);
        home.run("audit verify").exits(0).says("intact, 4 records");
        edit_lines(&home, edit);
        home.run("audit verify").exits(1).says(fault);
        home.run("audit list -o json").exits(1).says("chain broken").says(fault);
    }
}

#[test]
fn later_records_do_not_cover_up_a_removed_end() {
    let home = with_log(3);
    edit_lines(&home, |lines| drop(lines.pop()));
    append(&home, "later");
    home.run("audit verify").exits(1).says("line 3");
}

#[test]
fn a_missing_head_or_log_is_a_break_and_having_neither_is_not() {
    Home::new().run("audit verify").exits(0).says("0 records");
    for file in [LOG, "state/tenure/audit.head"] {
        let home = with_log(2);
        std::fs::remove_file(home.path(file)).unwrap();
        home.run("audit verify").exits(1);
    }
}

#[test]
fn a_torn_last_line_is_set_aside_and_the_chain_goes_on() {
    let home = with_log(2);
    home.write(LOG, home.read(LOG) + r#"{"format":1,"seq":3,"ti"#);
    home.run("audit verify").exits(0).says("left by a crash");
    append(&home, "later");
    home.run("audit verify").exits(0).says("3 records");
    assert!(home.read("state/tenure/audit.torn").contains(r#""seq":3"#));
}

#[test]
fn a_crash_between_the_record_and_the_head_breaks_nothing() {
    let home = with_log(2);
    let head = home.read("state/tenure/audit.head");
    append(&home, "crashed");
    home.write("state/tenure/audit.head", head);
    home.run("audit verify").exits(0);
    append(&home, "later");
    home.run("audit verify").exits(0).says("4 records");
}

#[test]
fn several_processes_keep_one_chain() {
    let home = Home::new();
    let refuse = || {
        home.command("--demo --readonly --context demo-eu delete ns shop")
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut process in (0..8).map(|_| refuse()).collect::<Vec<_>>() {
        assert_eq!(process.wait().unwrap().code(), Some(3));
    }
    home.run("--demo audit verify").exits(0).says("8 records");
}

#[test]
fn a_colleagues_log_without_its_head_is_unproved_and_an_edited_one_is_broken() {
    let (home, colleague) = (Home::new(), with_log(3));
    home.write("copy.jsonl", colleague.read(LOG));
    home.run("audit list --merge copy.jsonl").exits(0).says("end unproved");
    edit_lines(&colleague, |lines| lines.swap(0, 1));
    home.write("copy.jsonl", colleague.read(LOG));
    home.run("audit list --merge copy.jsonl").exits(1).says("chain broken");
}

#[test]
fn the_list_filters_and_merges_colleagues_logs() {
    let (home, colleague) = (Home::new(), with_log(2));
    let target = "--demo delete desc internal-helm -n clusternet-5l82l";
    home.run(target).exits(3);
    home.run(&format!("{target} --break-glass intermediate-protected --reason '=wedged' --confirm internal-helm"))
        .exits(0);
    let rows = |flags: &str| {
        home.run(&format!("--demo audit list --local -o json {flags}")).exits(0).json().as_array().unwrap().len()
    };
    let merge = format!("--merge {0},{0}", colleague.path(LOG).display());
    let counts = [
        "",
        "--break-glass",
        "--user ops@example.com",
        "--user kim",
        "--target 5l82l",
        "--target shop",
        "--since 1h",
        "--until 1h",
        &merge,
    ];
    assert_eq!(counts.map(rows), [2, 1, 2, 0, 2, 0, 2, 0, 4]);
    home.run("--demo audit list -o csv --break-glass").says(",'=wedged,");
    home.run("audit list --since yesterday-ish").exits(2).says("is not a time");
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_changed_byte_breaks_the_chain(at in any::<prop::sample::Index>(), flip in 1u8..) {
        let home = with_log(3);
        let mut bytes = home.read(LOG).into_bytes();
        // The final line break is no part of any record.
        let at = at.index(bytes.len() - 1);
        bytes[at] ^= flip;
        home.write(LOG, bytes);
        prop_assert!(AuditLog::in_folder(&home.folders().state).verify().unwrap().is_err());
    }
}

#[test]
fn an_emptied_log_or_head_shows_that_there_was_one() {
    for [emptied, removed] in [[LOG, "state/tenure/audit.head"], ["state/tenure/audit.head", LOG]] {
        let home = with_log(2);
        home.write(emptied, "");
        std::fs::remove_file(home.path(removed)).unwrap();
        home.run("audit verify").exits(1);
        append(&home, "later");
        home.run("audit verify").exits(1);
    }
}

#[test]
fn a_record_added_without_the_head_does_not_cover_up_a_removed_end() {
    let home = with_log(3);
    edit_lines(&home, |lines| drop(lines.pop()));
    std::fs::remove_file(home.path("state/tenure/audit.head")).unwrap();
    (0..2).for_each(|_| append(&home, "later"));
    home.run("audit verify").exits(1).says("line 3 was added while the chain's head was missing");
    // That fault must not hide a worse one after it.
    edit_lines(&home, |lines| lines[3] = lines[3].replace("later", "other"));
    home.run("audit verify").exits(1).says("line 4 was edited");
}

#[test]
fn a_removed_log_is_not_intact_while_the_journal_shows_that_there_was_one() {
    let lab = Lab::new(vec![objects::config_map("default/one"), objects::config_map("default/two")]);
    lab.run("delete configmap one").unwrap();
    for file in [LOG, "state/tenure/audit.head"] {
        std::fs::remove_file(lab.home.path(file)).unwrap();
    }
    lab.home.run("audit verify").exits(1).says("shows that there were records").omits("intact");
    lab.home.run("audit list").exits(1).says("chain broken");
    lab.run("delete configmap two").unwrap();
    lab.home.run("audit verify").exits(1).says("line 1 was added while");
}

#[test]
fn a_record_holds_the_digest_of_the_plan_that_was_shown_and_what_was_lost() {
    let lab = Lab::new(vec![objects::namespace("shop", ""), objects::config_map("shop/settings")]);
    let digest = lab.begin("delete namespace shop", None).unwrap().judge().unwrap().document.digest();
    lab.run("delete namespace shop").unwrap();
    assert_eq!(lab.home.outcomes(), ["intent", "done"]);
    for record in lab.home.audit() {
        assert_eq!(record["planDigest"], digest);
        assert_eq!(record["lost"], json!(["Namespace shop", "ConfigMap shop/settings"]));
    }
    assert_eq!(lab.home.last_operation().approval.unwrap().plan.digest(), digest);
    assert_eq!(lab.home.run("audit list --target shop/settings -o json").json().as_array().unwrap().len(), 1);
}

#[test]
fn a_damaged_journal_entry_is_a_gap_that_hides_no_other() {
    let (lab, proxy) = Lab::with_proxy(vec![merged(
        objects::config_map("default/held"),
        json!({"metadata": {"finalizers": ["a/b"]}}),
    )]);
    lab.home.run("delete configmap held --confirm held --wait 0").exits(4);
    let record = lab.home.last_operation();
    let newer = merged(json!(record), json!({"format": 99})).to_string();
    let escaping = merged(json!(record), json!({"id": "../../outside"})).to_string();
    for (content, cause) in
        [("", "not an operation's record"), ("{}", "no format"), (&newer, "newer tenure"), (&escaping, "impossible")]
    {
        lab.home.write("state/tenure/journal/damaged.json", content);
        for view in ["ops list", "get overview"] {
            lab.home.run(view).exits(4).says(record.short_id()).says("damaged.json").says(cause);
        }
        lab.home.run("ops resume --confirm held --wait 0").exits(4).says("held by finalizer a/b");
        lab.home.run("ops resume ffff").exits(4).says("damaged.json");
    }
    drop(proxy);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_password_in_a_url_is_hidden_whatever_it_holds(
        scheme in "https|http|ssh|oci|postgres",
        user in "[a-z]{0,6}(@example\\.com)?",
        password in "[!-~]{0,6}SECRET[!-~]{0,6}|[a-z/][ -?A-~]{0,6}SECRET",
        place in "git\\.test(:8443)?(/[a-z]{1,5}){0,2}",
    ) {
        let text = format!("cannot clone {scheme}://{user}:{password}@{place} today");
        prop_assert_eq!(tenure::text::sanitize(&text), format!("cannot clone {scheme}://<redacted>@{place} today"));
    }
}
