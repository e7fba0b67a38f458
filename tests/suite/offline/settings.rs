use tenure::areas::SettingsFile;
use tenure::settings::Settings;

use crate::support::*;

const PAGE: &str = include_str!("../../../docs/settings.md");

fn load(text: &str) -> Result<SettingsFile, String> {
    let home = Home::new();
    home.settings(text);
    SettingsFile::load(&home.folders()).map_err(|error| error.to_string())
}

#[test]
fn the_settings_page_has_an_example_that_loads_and_every_key() {
    let example = load(PAGE.split("```toml").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    let settings = Settings::from(example.clone());
    assert!(settings.is_readonly("prod-eu") && !settings.is_readonly("prod-us"));

    let mut all = json!(SettingsFile::default());
    all["contexts.NAME"] = json!(example.contexts["prod-eu"]);
    let mut keys = Vec::new();
    for (key, value) in all.as_object().unwrap() {
        match value.as_object() {
            Some(section) => keys.extend(section.keys().map(|inner| format!("{key}.{inner}"))),
            None => keys.push(key.clone()),
        }
    }
    let mut documented: Vec<_> = PAGE.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    keys.sort();
    documented.sort();
    assert_eq!(documented, keys);
}

#[test]
fn a_name_that_nothing_can_have_is_refused_with_its_key() {
    for (text, cause) in [
        ("tenancy.label = ''", "tenancy.label: \"\" is not a label's key"),
        ("tenancy.label = 'team '", "tenancy.label"),
        ("tenancy.system-namespaces = ['vault, istio']", "\"vault, istio\" is not one namespace's name"),
        ("tenancy.protected-keys = ['example.com/*']", "no wildcard"),
        ("clusternet.generated = ['example.com/Widget']", "plural.group"),
        ("gardener.legacy-labels = { 'eu=true' = 'eu' }", "gardener.legacy-labels"),
        ("[contexts.prod]\nread-only = true", "unknown field `read-only`"),
        ("theme = 'dark'\nreadonly =\u{a0}true", "line 2 has a no-break space"),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains("config.toml") && error.contains(cause), "{error}");
    }
    assert_eq!(
        json!(load(&Settings::from(SettingsFile::default()).for_controller).unwrap()),
        json!(SettingsFile::default())
    );
}

#[test]
fn a_checkout_may_lie_under_the_home_folder() {
    let checkouts = load("flux.checkouts = ['~/git', '/srv/~']").unwrap().flux.checkouts;
    assert_eq!(checkouts, [std::env::home_dir().unwrap().join("git"), "/srv/~".into()]);
}

#[test]
fn a_read_only_context_with_a_misspelt_name_is_pointed_out() {
    let context = |name| json!({"name": name, "context": {"cluster": "far"}});
    let home = Home::with_kubeconfig(&json!({
        "clusters": [{"name": "far", "cluster": {"server": "http://127.0.0.1:1"}}],
        "contexts": [context("prod-eu"), context("prod-1"), context("prod-2")],
    }));
    home.settings("contexts = { prod-ue.readonly = true, prod-1.readonly = true, elsewhere.readonly = true }");
    home.run("--context prod-eu get namespaces").says("prod-eu is not read-only: the settings name prod-ue");
    home.run("--context prod-2 get namespaces").exits(4).omits("not read-only");
}
