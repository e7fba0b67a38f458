//! Kubeconfigs as tools write them and as people edit them, given to both kubectl and tenure.

mod bench;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;

use self::bench::{Bench, Case, base64, jwt};
use crate::support::pki::{self, Issued, Request, authority, for_host, request};
use crate::support::*;

const EXEC_V1: &str = "client.authentication.k8s.io/v1";
const EXEC_BETA: &str = "client.authentication.k8s.io/v1beta1";

fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c", "preferences": {},
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    })
}

fn case(cluster: Value, user: Value) -> Case {
    Case::of(yaml_serde::to_string(&kubeconfig(cluster, user)).unwrap())
}

fn token(name: &str) -> Value {
    json!({"token": format!("{name}-token")})
}

fn certificate(issued: &Issued) -> Value {
    json!({"client-certificate-data": base64(issued.pem()), "client-key-data": base64(issued.key_pem())})
}

/// A plugin that prints this status if the shell's condition holds.
fn plugin(version: &str, condition: &str, status: Value) -> Value {
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    json!({"exec": {
        "apiVersion": version, "interactiveMode": "IfAvailable", "command": "sh",
        "args": ["-c", format!("{condition} && printf %s \"$CREDENTIAL\"")],
        "env": [{"name": "CREDENTIAL", "value": credential}],
    }})
}

impl Bench {
    fn as_tools_write_them(&mut self) {
        let (ca, plain) = (&self.authority.clone(), self.cluster(json!({})));
        let client = |name, key| Request { key, ..request(name, Some(ca)) }.issue();
        let with_key =
            |issued: &Issued, key: String| merged(certificate(issued), json!({"client-key-data": base64(key)}));

        let kind = client("kind", pki::rsa(2048));
        self.connects(
            "kind",
            case(plain.clone(), with_key(&kind, pki::text(kind.key.rsa().unwrap().private_key_to_pem()))),
        );
        let k3s = request("k3s", Some(ca)).issue();
        let user = with_key(&k3s, pki::text(k3s.key.ec_key().unwrap().private_key_to_pem()));
        self.connects(
            "k3s",
            case(plain.clone(), merged(user, json!({"client-certificate-data": base64(k3s.pem() + &ca.pem())}))),
        );
        let v1 = Request { is_v1: true, key: pki::rsa(2048), ..request("microk8s", Some(ca)) }.issue();
        self.connects("MicroK8s", case(plain.clone(), certificate(&v1)));
        let extension =
            json!([{"name": "cluster_info", "extension": {"provider": "minikube.sigs.k8s.io", "version": "v1"}}]);
        let files =
            json!({"certificate-authority-data": null, "certificate-authority": "m/ca.crt", "extensions": extension});
        let minikube = case(self.cluster(files), json!({"client-certificate": "m/c.crt", "client-key": "m/c.key"}));
        let minikube =
            minikube.with_file("m/ca.crt", self.plane.files.read("tls.crt")).with_file("m/c.crt", kind.pem());
        self.connects("minikube", minikube.with_file("m/c.key", kind.key_pem()));

        let expiring = json!({"token": "operator-token", "expirationTimestamp": "2999-01-01T00:00:00Z"});
        let eks = merged(plugin(EXEC_BETA, "true", expiring.clone()), json!({"exec": {"interactiveMode": null}}));
        self.connects("EKS", case(plain.clone(), eks));
        let has = |text: &str| format!("echo \"$KUBERNETES_EXEC_INFO\" | grep -q '{text}'");
        let informed = json!({"exec": {"provideClusterInfo": true, "installHint": "Install it"}});
        self.connects(
            "GKE",
            case(plain.clone(), merged(plugin(EXEC_BETA, &has(&self.plane.url()), expiring), informed.clone())),
        );
        self.connects("AKS admin", case(plain.clone(), merged(certificate(&kind), token("operator"))));
        let kubelogin =
            json!({"exec": {"apiVersion": EXEC_BETA, "command": "./bin/kubelogin", "env": null, "args": null}});
        let printed = json!({"apiVersion": EXEC_BETA, "kind": "ExecCredential", "status": token("operator")});
        self.connects(
            "AKS",
            case(plain.clone(), kubelogin).with_file("bin/kubelogin", format!("#!/bin/sh\necho '{printed}'")),
        );
        let mut openshift = kubeconfig(
            self.cluster(json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true})),
            token("admin"),
        );
        (openshift["current-context"], openshift["contexts"][0]["name"]) =
            (json!("p/api-c:6443/kube:admin"), json!("p/api-c:6443/kube:admin"));
        self.connects("OpenShift", Case::of(openshift.to_string()));
        let rancher = Proxy::with_tls(&self.plane);
        rancher.on(|seen| {
            let (Some(path), user) = (seen.url.strip_prefix("/k8s/clusters/c-1").map(String::from), seen.token.clone())
            else {
                return Fate::Reply(404, json!({}));
            };
            Fate::Rewrite(Box::new(move |request| {
                request.uri = path.parse().unwrap();
                request.headers.insert("impersonate-user", user.parse().unwrap());
                request.headers.insert("impersonate-group", "operators".parse().unwrap());
            }))
        });
        let below = json!({"server": format!("{}/k8s/clusters/c-1/", rancher.url), "insecure-skip-tls-verify": true});
        self.connects("Rancher", case(below, json!({"token": "kubeconfig-u-1:abc"})));
        let pair = json!({"clientCertificateData": k3s.pem(), "clientKeyData": k3s.key_pem()});
        self.connects("Teleport", case(self.named("kube.test", ca), plugin(EXEC_BETA, "true", pair.clone())));
        let shoot =
            json!([{"name": "client.authentication.k8s.io/exec", "extension": {"shootRef": {"name": "fraud"}}}]);
        let gardenlogin = merged(plugin(EXEC_V1, &has("\"config\":{\"shootRef\""), pair), informed);
        self.connects("gardenlogin", case(self.cluster(json!({"extensions": shoot})), gardenlogin));

        let issuer = serve_json(|head, _| match head.starts_with("GET /.well-known/openid-configuration") {
            true => {
                let host = head.lines().find_map(|it| it.to_lowercase().strip_prefix("host: ").map(String::from));
                (200, json!({"token_endpoint": format!("http://{}/token", host.unwrap())}))
            }
            false => (200, json!({"access_token": "a", "token_type": "Bearer", "id_token": jwt(4_000_000_000)})),
        });
        for (name, expiry) in [("oidc", 4_000_000_000), ("oidc, expired", 1)] {
            let config =
                json!({"client-id": "k", "idp-issuer-url": issuer, "id-token": jwt(expiry), "refresh-token": "r"});
            self.connects(name, case(plain.clone(), json!({"auth-provider": {"name": "oidc", "config": config}})));
        }
        let keys = [
            ("RSA-1024", pki::rsa(1024)),
            ("P-521", pki::ec(Nid::SECP521R1)),
            ("Ed25519", PKey::generate_ed25519().unwrap()),
        ];
        for (name, key) in keys {
            self.connects(name, case(plain.clone(), certificate(&client(name, key))));
        }
        let parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
        let both = format!("Bag Attributes\n{parameters}{}{}", k3s.key_pem(), k3s.pem()).replace('\n', "\r\n");
        let one_file = json!({"client-certificate": "both.pem", "client-key": "both.pem"});
        self.connects("one file with key and certificate", case(plain.clone(), one_file).with_file("both.pem", both));
        self.connects(
            "certificate before plugin",
            case(plain.clone(), merged(plugin(EXEC_V1, "true", token("operator")), certificate(&k3s))),
        );
        self.refuses("does not belong", case(plain, with_key(&k3s, kind.key_pem())));
    }

    fn as_people_edit_them(&mut self) {
        let plain = self.cluster(json!({}));
        let whole = kubeconfig(plain.clone(), token("admin"));
        let text = yaml_serde::to_string(&whole).unwrap();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        self.connects("UTF-16", Case::of(utf16));
        self.connects("BOM and CRLF", Case::of(format!("\u{feff}{}", text.replace('\n', "\r\n"))));
        self.connects("a repeated key", Case::of(format!("current-context: old\n{text}")));
        self.connects(
            "no kind",
            Case::of(merged(whole.clone(), json!({"kind": null, "apiVersion": null})).to_string()),
        );
        let mut unused = whole.clone();
        let mut add = |list: &str, entry| unused[list].as_array_mut().unwrap().push(entry);
        add("contexts", json!({"context": {"user": "u"}}));
        add("clusters", json!({"name": "half", "cluster": {"certificate-authority": "/missing"}}));
        add("users", json!({"name": "old", "user": {"auth-provider": {"name": "gcp", "config": null}}}));
        add("users", json!({"name": "none", "user": null}));
        self.connects("unused, half-written entries", Case::of(unused.to_string()));

        let empty = json!({"client-certificate-data": "", "client-key": "", "username": "", "password": "", "as": ""});
        let no_proxy = self.cluster(json!({"proxy-url": "", "tls-server-name": "", "certificate-authority": ""}));
        self.connects("empty fields", case(no_proxy, merged(token("admin"), empty)));
        let wrapped = textwrap::fill(plain["certificate-authority-data"].as_str().unwrap(), 76) + "\n";
        self.connects(
            "wrapped base64",
            case(self.cluster(json!({"certificate-authority-data": wrapped})), token("admin")),
        );
        let from_file = |user| case(plain.clone(), merged(user, json!({"tokenFile": "t"})));
        self.connects("a token file with a newline", from_file(json!({})).with_file("t", "operator-token\n"));
        self.connects("token file before token", from_file(token("admin")).with_file("t", "operator-token"));
        self.connects("token, as its file is gone", from_file(token("admin")));
        self.connects(
            "token before plugin",
            case(plain.clone(), merged(plugin(EXEC_V1, "true", token("operator")), token("admin"))),
        );
        self.connects(
            "a key without a certificate",
            case(plain.clone(), merged(token("admin"), json!({"client-key": "gone"}))),
        );
        let posing =
            json!({"as": "kim", "as-uid": "7", "as-groups": ["operators"], "as-user-extra": {"a.b/c": ["d e"]}});
        self.connects("impersonation", case(plain.clone(), merged(token("admin"), posing)));

        let first = json!({"current-context": "", "users": [{"name": "u", "user": {"tokenFile": "t"}}]}).to_string();
        let several =
            Case::of(&text).with_file("a/config", first).with_file("a/t", "operator-token").with_file("empty", "");
        self.connects("several files", several.with_variable("KUBECONFIG", ":~/gone:~/empty:~/a/config:~/kubeconfig"));
        self.connects(
            "the default place",
            Case::of("").with_file(".kube/config", &text).with_variable("KUBECONFIG", ""),
        );
        let clear = Proxy::new(&self.plane);
        let bare = json!({"server": clear.url.strip_prefix("http://")});
        self.connects("a server without a scheme", case(bare, token("operator")));
        assert_eq!(clear.requests(|seen| !seen.token.is_empty()), [""; 0], "a token was sent in the clear");

        self.refuses("need `as` too", case(plain.clone(), merged(token("admin"), json!({"as-groups": ["a"]}))));
        self.refuses("tokenFile", from_file(json!({})));
        self.refuses(
            "Install it",
            case(
                plain.clone(),
                json!({"exec": {"apiVersion": EXEC_BETA, "command": "gone", "installHint": "Install it"}}),
            ),
        );
        self.refuses(
            "session has expired",
            case(plain.clone(), plugin(EXEC_V1, "echo session has expired >&2; false", json!({}))),
        );
        self.refuses(
            "cannot be used with",
            case(self.cluster(json!({"insecure-skip-tls-verify": true})), token("admin")),
        );
    }

    fn through_proxies(&mut self) {
        let tunnel = tunnel_to(self.plane.url().replace("https://", ""));
        // Only the proxy knows this name, and a proxy from the environment is never used for loopback.
        let far = merged(self.named("", &self.authority), json!({"server": "https://kube.test"}));
        let by = |proxy: String| case(merged(far.clone(), json!({"proxy-url": proxy})), token("admin"));
        let with_login = format!("http://kim:p%40ss@{tunnel}");
        self.connects("proxy-url, whatever NO_PROXY says", by(with_login.clone()).with_variable("NO_PROXY", "*"));
        self.connects("SOCKS5", by(format!("socks5://{tunnel}")));
        let other_port =
            by(String::new()).with_variable("https_proxy", &with_login).with_variable("NO_PROXY", "kube.test:1");
        self.connects("https_proxy", other_port);
        self.connects(
            "loopback",
            case(self.cluster(json!({})), token("admin")).with_variable("HTTPS_PROXY", "http://127.0.0.1:1"),
        );
        self.refuses("proxy http://127.0.0.1:1", by("http://127.0.0.1:1".into()));
        self.refuses("proxy-url is not", by("ftp://127.0.0.1:1".into()));
    }
}

#[test]
#[ignore = "needs a control plane and kubectl"]
fn tenure_connects_as_the_same_user_wherever_kubectl_does_and_trusts_no_more() {
    let ca = Request { is_authority: true, key: pki::rsa(2048), ..request("ca", None) }.issue();
    let between = authority("between", Some(&ca));
    let old_ca = Request { is_v1: true, key: pki::rsa(1024), ..request("old", None) }.issue();
    let usual = for_host("kube.test", Some(&ca)).issue();
    let chained = for_host("chained.test", Some(&between)).issue();
    let own = Request { is_authority: true, ..for_host("own.test", None) }.issue();
    let small = Request { key: pki::rsa(1024), ..for_host("small.test", Some(&old_ca)) }.issue();
    let expired = Request { is_expired: true, ..for_host("expired.test", Some(&ca)) }.issue();
    let nameless = request("nameless.test", Some(&ca)).issue();
    let weak = Request { digest: MessageDigest::sha1(), ..for_host("weak.test", Some(&ca)) }.issue();
    let forged = for_host("forged.test", Some(&usual)).issue();
    let shown = [
        ("kube.test", String::new(), &usual),
        ("other.test", String::new(), &usual),
        ("chained.test", between.pem(), &chained),
        ("own.test", String::new(), &own),
        ("small.test", String::new(), &small),
        ("expired.test", String::new(), &expired),
        ("nameless.test", String::new(), &nameless),
        ("weak.test", String::new(), &weak),
        ("forged.test", usual.pem(), &forged),
    ];
    let mut bench = Bench::new(ca.clone(), &shown);
    bench.as_tools_write_them();
    bench.as_people_edit_them();
    bench.through_proxies();
    for (name, trusted) in [
        ("kube.test", &usual),
        ("chained.test", &ca),
        ("chained.test", &between),
        ("own.test", &own),
        ("small.test", &old_ca),
    ] {
        bench.connects(name, case(bench.named(name, trusted), token("admin")));
    }
    for (name, trusted, cause) in [
        ("kube.test", &own, "unable to get local issuer"),
        ("other.test", &usual, "hostname mismatch"),
        ("expired.test", &expired, "has expired"),
        ("nameless.test", &ca, "hostname mismatch"),
        ("weak.test", &ca, "too weak"),
        ("forged.test", &ca, "not trusted"),
        ("forged.test", &usual, "not trusted"),
    ] {
        bench.refuses(cause, case(bench.named(name, trusted), token("admin")));
    }
    bench.refuses("not trusted", case(bench.cluster(json!({"certificate-authority-data": null})), token("admin")));
    assert!(bench.wrong.is_empty() && bench.tried >= 40, "of {}:\n{}", bench.tried, bench.wrong.join("\n"));
}

#[test]
#[ignore = "needs a control plane and tmux"]
fn plugins_ask_on_the_terminal_one_at_a_time() {
    let mut config = Plane::shared().kubeconfig();
    for at in [0, 1] {
        let ask = format!("mkdir turn && printf 'Code {at}: ' >&2 && read code && rmdir turn && test $code = 42");
        config["users"][at]["user"] = plugin(EXEC_V1, &ask, config["users"][at]["user"].clone());
    }
    let home = Home::with_kubeconfig(&config);
    let terminal = Terminal::open(&home, "--context admin --context operator get namespaces >listed");
    terminal.shows("Code 0:").hides("Code 1:").press("42 Enter").shows("Code 1:").press("42 Enter");
    eventually("both are listed", || home.read("listed").matches("kube-system").count() == 2);
}
