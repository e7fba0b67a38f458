//! A real control plane on loopback: etcd, the API server, the garbage collector and the namespace controller.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tenure::engine::approval::ApprovalLedger;
use tenure::sandbox::stand_ins::{Kube, key_of};
use tenure::sandbox::{System, crds};

use super::{Home, RUNTIME, eventually, free_port, pki};

/// Context, user name and group.
const USERS: [(&str, &str, &str); 8] = [
    ("admin", "admin", "system:masters"),
    ("operator", "operator", "operators"),
    ("blue", "blue", "blue-team"),
    ("green", "green", "green-team"),
    ("viewer", "viewer", "viewers"),
    ("oncall", "oncall", "sre"),
    ("clusternet", tenure::areas::clusternet::CONTROLLER, "operators"),
    ("controller", "system:serviceaccount:tenure-system:tenure-controller", "system:serviceaccounts"),
];
pub const SYSTEMS: [System; 5] = [System::Flux, System::Capsule, System::Clusternet, System::Gardener, System::Catalog];

/// A server that dies with the test process, even from a static: its shell waits for the pipe to close.
struct Server(Child);

impl Server {
    fn start(home: &Home, program: &str, arguments: &str) -> Self {
        let script = format!("{program} {arguments} >>{program}.log 2>&1 & read _; kill -9 $!; wait");
        Self(
            Command::new("sh")
                .args(["-c", &script])
                .current_dir(home.path(""))
                // Many servers share few cores. By default, Go spends them on collecting garbage and waking threads.
                .envs([("GOMAXPROCS", "1"), ("GOGC", "400"), ("GOMEMLIMIT", "600MiB")])
                .envs([("KUBECONFIG", home.path("kubeconfig")), ("HOME", home.path("")), ("TMPDIR", home.path(""))])
                .stdin(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

pub struct Plane {
    others: Mutex<Vec<Server>>,
    api: Mutex<Option<Server>>,
    ports: [u16; 3],
    pub files: Home,
}

impl Plane {
    /// One without policies, for tests that keep to names of their own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Plane> = LazyLock::new(|| Plane::start(&SYSTEMS));
        &SHARED
    }

    /// One with every policy denying.
    pub fn enforced() -> &'static Self {
        static ENFORCED: LazyLock<Plane> = LazyLock::new(|| {
            let plane = Plane::start(&SYSTEMS);
            super::objects::plant_probe_material(&plane.admin());
            plane.home().run("--context operator enforce install --yes").exits(0);
            plane
        });
        &ENFORCED
    }

    /// One of its own with Clusternet, on which `enforce install` was run with these flags. The approvals' CRD is there
    /// from the start, so that no test waits for the server to notice it.
    pub fn for_a_team(flags: &str) -> Self {
        let plane = Self::with_crds([crds(System::Clusternet), vec![ApprovalLedger::crd()]].concat());
        super::objects::plant_tree(&plane.admin(), "probe");
        plane.home().run(&format!("enforce install {flags} --yes")).exits(0);
        plane
    }

    /// A state folder of its own, with this context as the current one.
    pub fn home_of(&self, context: &str) -> Home {
        Home::with_kubeconfig(&super::merged(self.kubeconfig(), json!({"current-context": context})))
    }

    pub fn start(systems: &[System]) -> Self {
        // With the product's own CRD there from the start, no test waits for the server to notice it.
        let own = systems.iter().any(|it| matches!(it, System::Catalog)).then(tenure::areas::catalog::crd);
        Self::with_crds(
            systems
                .iter()
                .flat_map(|system| crds(*system))
                .chain(own)
                .chain([tenure::engine::operation_crd()])
                .collect(),
        )
    }

    pub fn with_crds(crds: Vec<Value>) -> Self {
        let files = Home::in_target();
        let ports = [(); 3].map(|()| free_port());
        let serving = pki::for_host("127.0.0.1", None).issue();
        files.write("sa.key", serving.key_pem());
        files.write("sa.pub", serving.key.public_key_to_pem().unwrap());
        files.write("tls.crt", serving.pem());
        files.write("tls.key", serving.key_pem());
        files.write(
            "tokens.csv",
            USERS.map(|(token, user, group)| format!("{token}-token,{user},{user},{group}\n")).concat(),
        );
        let rules = json!([{"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]}]);
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": rules,
        });
        files.write("audit.json", policy.to_string());

        let [client, peer, _] = ports.map(|port| format!("http://127.0.0.1:{port}"));
        // The data need not outlive the machine, and a lone member need not wait long to elect itself.
        let arguments = format!(
            "--listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} \
             --unsafe-no-fsync --heartbeat-interval 50 --election-timeout 250"
        );
        let etcd = Server::start(&files, "etcd", &arguments);
        let plane = Self { others: vec![etcd].into(), api: Mutex::default(), ports, files };
        plane.files.write("kubeconfig", plane.kubeconfig().to_string());
        plane.start_api();

        let admin = plane.admin();
        admin.bind("operators", "cluster-admin", "operators");
        plane.install(crds);
        // Started last, so that the garbage collector knows every kind from its first look.
        let arguments = "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
            --use-service-account-credentials \
            --service-account-private-key-file sa.key --controllers garbagecollector,namespace,clusterrole-aggregation";
        plane.run("kube-controller-manager", arguments);
        eventually("roles are aggregated", || {
            admin.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin").1["rules"][0].is_object()
        });
        plane
    }

    /// Keeps a controller running, as the admin, for as long as the plane.
    pub fn run(&self, program: &str, arguments: &str) {
        self.others.lock().unwrap().push(Server::start(&self.files, program, arguments));
    }

    pub fn start_api(&self) {
        let [etcd, _, port] = self.ports;
        let arguments = format!(
            "--etcd-servers http://127.0.0.1:{etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {port} --endpoint-reconciler-type none \
             --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv \
             --authorization-mode RBAC --service-account-issuer https://localhost --service-account-key-file sa.pub \
             --service-account-signing-key-file sa.key --service-cluster-ip-range 10.96.0.0/16 \
             --audit-policy-file audit.json --audit-log-path audit.log --enable-priority-and-fairness=false {}",
            self.files.read("flags")
        );
        *self.api.lock().unwrap() = Some(Server::start(&self.files, "kube-apiserver", &arguments));
        let admin = self.admin();
        eventually("the API server is ready", || admin.get("/readyz").0 == 200);
    }

    /// Restarts the API server with more flags. Paths in them start from `files`.
    pub fn add_flags(&self, flags: &str) {
        self.files.write("flags", flags);
        self.kill_api();
        self.start_api();
    }

    pub fn kill_api(&self) {
        self.api.lock().unwrap().take();
    }

    pub fn install(&self, crds: Vec<Value>) {
        let admin = self.admin();
        for crd in crds.iter().map(|crd| admin.create(crd.clone())).collect::<Vec<_>>() {
            let path = format!(
                "/apis/{}/{}",
                crd["spec"]["group"].as_str().unwrap(),
                crd["status"]["storedVersions"][0].as_str().unwrap()
            );
            let is_listed = |it: &Value| it["name"] == crd["spec"]["names"]["plural"];
            eventually("the CRD is served", || {
                admin.get(&path).1["resources"].as_array().is_some_and(|all| all.iter().any(is_listed))
            });
        }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.ports[2])
    }

    pub fn kubeconfig(&self) -> Value {
        let cluster = json!({
            "server": self.url(),
            "certificate-authority-data": BASE64_STANDARD.encode(self.files.read("tls.crt")),
        });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": USERS.map(|(name, ..)| json!({"name": name, "user": {"token": format!("{name}-token")}})),
            "contexts": USERS.map(|(name, ..)| json!({"name": name, "context": {"cluster": "local", "user": name}})),
        })
    }

    pub fn home(&self) -> Home {
        Home::with_kubeconfig(&self.kubeconfig())
    }

    pub fn user(&self, context: &str) -> User {
        let options = kube::config::KubeConfigOptions { context: Some(context.into()), ..Default::default() };
        let kubeconfig = serde_json::from_value(self.kubeconfig()).unwrap();
        RUNTIME.block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            (config.default_retry, config.proxy_url) = (false, None);
            User(Kube(config.try_into().unwrap()))
        })
    }

    pub fn admin(&self) -> User {
        self.user("admin")
    }

    /// The API server's own record of writes.
    pub fn audit_log(&self) -> Vec<Value> {
        self.files.read("audit.log").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

/// Plain requests, as kubectl would send them.
#[derive(Clone)]
pub struct User(pub Kube);

pub type Reply = (u16, Value);

impl User {
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", format).body(body.into()).unwrap();
        RUNTIME.block_on(async {
            let Ok(response) = self.0.0.send(request).await else { return (0, Value::Null) };
            let code = response.status().as_u16();
            (
                code,
                serde_json::from_slice(&response.into_body().collect().await.unwrap().to_bytes()).unwrap_or_default(),
            )
        })
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &Value::Null)
    }

    pub fn collection(&self, object: &Value) -> String {
        self.0.api_of(object).resource_url().to_owned()
    }

    pub fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection(object), key_of(object).name)
    }

    pub fn post(&self, object: &Value) -> Reply {
        self.send("POST", &self.collection(object), object)
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Reply {
        self.send("PATCH", &self.path(object), &patch)
    }

    pub fn delete(&self, object: &Value) -> Reply {
        self.send("DELETE", &self.path(object), &Value::Null)
    }

    /// Creates the object with its status, and returns it as stored.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.find(&RUNTIME.block_on(self.0.create(&object)).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
        objects.into_iter().map(|object| self.create(object)).collect()
    }

    pub fn find(&self, object: &Value) -> Option<Value> {
        let (code, found) = self.get(&self.path(object));
        assert!([200, 404].contains(&code), "{found}");
        (code == 200).then_some(found)
    }

    pub fn set_status(&self, object: &Value, status: Value) {
        RUNTIME.block_on(self.0.set_status(object, status)).unwrap();
    }

    /// Whether this very object still exists, and is not being deleted.
    pub fn is_intact(&self, object: &Value) -> bool {
        self.find(object).is_some_and(|now| {
            now["metadata"]["uid"] == object["metadata"]["uid"] && now["metadata"]["deletionTimestamp"].is_null()
        })
    }

    /// The UID of each object that is not being deleted, by kind and key, where the key starts with `prefix`.
    pub fn census(&self, types: &[&str], prefix: &str) -> BTreeMap<String, Value> {
        let list = |of: &&str| RUNTIME.block_on(self.0.list(of.split_once(' ').unwrap())).unwrap();
        let all = types.iter().flat_map(list).filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        let ours = all.filter(|it| key_of(it).to_string().starts_with(prefix));
        ours.map(|it| (format!("{} {}", it["kind"].as_str().unwrap(), key_of(&it)), it["metadata"]["uid"].clone()))
            .collect()
    }

    pub fn can(&self, verb: &str, group: &str, resource: &str, namespace: &str) -> bool {
        let spec =
            json!({"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace}});
        self.send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &json!({"spec": spec})).1["status"]
            ["allowed"]
            == true
    }

    pub fn bind(&self, name: &str, role: &str, group: &str) {
        let rest =
            json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "Group", "name": group}]});
        self.create(super::objects::object("rbac.authorization.k8s.io/v1 ClusterRoleBinding", name, rest));
    }

    /// Gives a group these rules, cluster-wide.
    pub fn grant(&self, name: &str, group: &str, rules: Value) {
        self.create(super::objects::object("rbac.authorization.k8s.io/v1 ClusterRole", name, json!({"rules": rules})));
        self.bind(name, name, group);
    }

    pub fn apply_all(&self, yaml: &str) {
        for object in serde_saphyr::from_multiple::<Value>(yaml).unwrap() {
            let (code, reply) = self.post(&object);
            assert!([201, 409].contains(&code), "{reply}");
        }
    }
}
