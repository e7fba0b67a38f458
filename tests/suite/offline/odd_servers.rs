//! Kubeconfigs of any shape, and servers that are not Kubernetes.

use proptest::prelude::*;
use tenure::sources::{ContextSelection, open_contexts};

use crate::support::*;

#[test]
fn a_reply_that_no_api_server_gives_is_a_gap() {
    let status = json!({"kind": "Status", "code": 404, "message": "not found"}).to_string();
    for (code, body) in [
        (404, "404 page not found\n".to_owned()),
        (404, status),
        (200, "{}".into()),
        (200, "<html>Sign in</html>".into()),
        (204, String::new()),
        (302, String::new()),
        (403, "<html>Blocked</html>".into()),
    ] {
        let server = serve(move |_| (code, body.clone().into()));
        let home = Home::with_kubeconfig(&json!({
            "current-context": "odd",
            "clusters": [{"name": "odd", "cluster": {"server": server}}],
            "contexts": [{"name": "odd", "context": {"cluster": "odd"}}],
        }));
        for line in ["check", "get shoots", "doctor", "delete cm/a -n b --dry-run"] {
            let output = home.run(line).omits("not installed");
            assert_eq!(output.code, 4, "{code} {line}: {}{}", output.out, output.err);
        }
    }
}

const FIELDS: [&str; 22] = [
    "/current-context",
    "/clusters",
    "/clusters/0",
    "/clusters/0/cluster",
    "/clusters/0/cluster/server",
    "/clusters/0/cluster/proxy-url",
    "/clusters/0/cluster/tls-server-name",
    "/clusters/0/cluster/certificate-authority-data",
    "/clusters/0/cluster/extensions",
    "/contexts/0/name",
    "/contexts/0/context",
    "/contexts/0/context/namespace",
    "/users/0",
    "/users/0/user/token",
    "/users/0/user/tokenFile",
    "/users/0/user/username",
    "/users/0/user/client-certificate-data",
    "/users/0/user/client-key-data",
    "/users/0/user/auth-provider",
    "/users/0/user/exec",
    "/users/0/user/as",
    "/users/0/user/as-user-extra",
];

fn odd_value() -> impl Strategy<Value = Value> {
    // Whatever is taken for an address stays on loopback, where nothing listens on port 1.
    let address = "(https?://|socks5://|HTTPS://|x://|)(k:p@)?(127\\.0\\.0\\.1|\\[::1\\]):(1|99999|x)[/?#]?[ -~é]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        "([ %<>^|\\x00\\n][a-zé=/.]{0,5}[%<>^|])?".prop_map(Value::from),
        address.prop_map(Value::from),
        Just(json!({"name": "oidc", "config": {"id-token": "a.eyJleHAiOjFlMzAwfQ.c"}})),
    ];
    let key = prop::sample::select(&["name", "config", "env", "user", "cluster", "\n"][..]).prop_map(String::from);
    leaf.prop_recursive(2, 8, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_kubeconfig_panics_or_has_its_token_quoted(
        edits in prop::collection::vec((prop::sample::select(&FIELDS[..]), odd_value()), 1..4),
        cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
    ) {
        // It listens, so that the settings for TLS are used too.
        static SERVER: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("https://{}", listener.local_addr().unwrap());
            std::thread::spawn(move || listener.incoming().for_each(drop));
            url
        });
        let mut config = json!({
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": *SERVER, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "u", "user": {"password": "hunter2"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        });
        for (place, value) in edits {
            let (parent, key) = place.rsplit_once('/').unwrap();
            match config.pointer_mut(parent) {
                Some(Value::Object(fields)) => drop(fields.insert(key.into(), value)),
                Some(Value::Array(items)) => items.insert(0, value),
                _ => {}
            }
        }
        let (home, text) = (Home::new(), config.to_string().into_bytes());
        let kubeconfig = Some(home.write("kubeconfig", &text[..cut.map_or(text.len(), |it| it.index(text.len()))]));
        let said = match open_contexts(&ContextSelection { kubeconfig, ..Default::default() }, RUNTIME.handle()) {
            Ok((clusters, _)) => clusters[0].wait(clusters[0].identity()).unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        prop_assert!(!said.is_empty() && !said.contains("hunter2"), "{}", said);
    }
}
