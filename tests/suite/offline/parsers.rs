use proptest::prelude::*;
use tenure::areas::flux::inventory;
use tenure::engine::Share;
use tenure::sources::{Key, ListStream, ObjectRef, prefix};
use tenure::text::{sanitize, sanitize_json};

use crate::support::*;

fn stream(body: &[u8], chunk: usize) -> serde_json::Result<(Vec<Value>, String)> {
    let mut list = ListStream::new(prefix::<Value>);
    body.chunks(chunk).try_for_each(|chunk| list.push(chunk))?;
    list.finish().map(|(items, meta)| (items, meta.resource_version))
}

#[test]
fn a_null_list_is_empty_and_anything_else_is_no_list() {
    assert_eq!(stream(br#"{"items":null,"metadata":{"resourceVersion":"7"}}"#, 5).unwrap(), (vec![], "7".into()));
    for body in ["", "{}", "<html>", r#"{"kind":"Status"}"#, r#"{"items":[]}{"#] {
        assert!(stream(body.as_bytes(), 5).is_err(), "{body}");
    }
}

#[test]
fn inventory_ids_read_as_flux_reads_them() {
    let role = ObjectRef::new("rbac.authorization.k8s.io", "ClusterRole", Key::global("team:view"));
    assert_eq!(inventory::parse("_team__view_rbac.authorization.k8s.io_ClusterRole"), Some(role));
    assert_eq!(
        inventory::parse("shop_my_web__Service"),
        Some(ObjectRef::new("", "Service", Key::new("shop", "my_web")))
    );
    assert_eq!(inventory::parse("shop_web"), None);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_list_decodes_the_same_however_it_is_cut(
        texts in prop::collection::vec((".{0,12}", 0..9000usize), 0..40),
        chunk in 1..70_000usize,
        pretty in any::<bool>(),
        lost in 1..200usize,
    ) {
        let item = |(text, times): &(String, usize)| json!({"a": text.repeat(*times), "items": ["]}", {"b": 1}]});
        let items: Vec<Value> = texts.iter().map(item).collect();
        let list = json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": "42"}});
        let body = if pretty { format!("{list:#}") } else { list.to_string() }.into_bytes();
        prop_assert_eq!(stream(&body, chunk).unwrap(), (items, "42".to_owned()));
        prop_assert!(stream(&body[..body.len().saturating_sub(lost)], chunk).is_err());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn inventory_ids_survive_the_round_trip(
        namespace in "[a-z-]{0,5}",
        name in "[a-z]{1,3}([_:.][a-z]{1,3}){0,3}",
        kind in "[A-Z][a-z]{1,6}",
    ) {
        let object = ObjectRef::new("rbac.authorization.k8s.io", &kind, Key::new(&namespace, &name));
        prop_assert_eq!(inventory::parse(&inventory::id(&object)), Some(object));
    }

    #[test]
    fn inert_text_holds_nothing_that_steers_a_terminal(text in "(.|[\\x00-\\x1f\\x7f-\\x9f\u{202e}\u{2066}])*") {
        let steers = |c: char| c.is_control() || ['\u{202e}', '\u{2066}'].contains(&c);
        prop_assert!(!sanitize(&text).contains(steers));
        let escaped = sanitize_json(&json!(text).to_string()).into_owned();
        prop_assert!(!escaped.contains(steers));
        prop_assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }

    #[test]
    fn a_bar_fits_and_never_rounds_a_fault_away(
        (good, bad, unknown) in (0..100_000usize, 0..50usize, 0..50usize),
        width in 1..40usize,
    ) {
        let widths = Share { good, bad, unknown }.widths(width);
        prop_assert!(widths.iter().sum::<usize>() <= width);
        prop_assert_eq!(widths[1] > 0, bad > 0);
    }
}
