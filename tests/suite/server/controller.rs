use std::io::{Read, Write};
use std::process::Child;

use tenure::sandbox::stand_ins::clusternet::children;

use crate::support::objects::*;
use crate::support::*;

pub struct Controller {
    process: Child,
    home: Home,
    port: u16,
}

impl Controller {
    /// Runs under nothing but the exported RBAC.
    pub fn start(plane: &Plane) -> Self {
        let (home, port) = (plane.home(), free_port());
        plane.admin().apply_all(&home.run("enforce export --controller tenure:test").exits(0).out);
        let log = std::fs::File::create(home.path("log")).unwrap();
        Self {
            process: home
                .command(&format!("--context controller controller --health 127.0.0.1:{port}"))
                .stderr(log)
                .spawn()
                .unwrap(),
            home,
            port,
        }
    }

    pub fn says(&self, text: &str) {
        eventually(text, || self.home.read("log").contains(text));
    }

    pub fn get(&self, path: &str) -> String {
        let (mut stream, mut reply) = (std::net::TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn is_ready(&self) -> bool {
        self.get("/readyz").starts_with("HTTP/1.1 200")
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_leader_binds_new_namespaces_repairs_edits_and_hands_over() {
    let plane = Plane::start(&[tenure::sandbox::System::Clusternet]);
    let (admin, blue, home) = (plane.admin(), plane.user("blue"), plane.home());
    let [.., description, release] = plant_tree(&admin, "watched");
    home.run("enforce install --yes").exits(0);
    home.run("tenant create blue --group blue-team --yes").exits(0);
    let first = Controller::start(&plane);
    first.says("leading");
    let second = Controller::start(&plane);
    second.says("standing by");
    eventually("both are ready", || first.is_ready() && second.is_ready());

    let is_bound = |name| blue.can("create", "", "secrets", name);
    assert_eq!(blue.post(&namespace("one", "blue")).0, 201);
    eventually("one is bound", || is_bound("one"));
    let binding = object("rbac.authorization.k8s.io/v1 RoleBinding", "one/tenure:tenant:blue:admin", json!({}));
    admin.patch(&binding, json!({"subjects": [{"kind": "Group", "name": "green-team"}]}));
    eventually("the edit is repaired", || admin.find(&binding).unwrap()["subjects"][0]["name"] == "blue-team");
    assert!(!second.home.read("log").contains("RoleBinding"));

    plane.user("clusternet").delete(&release);
    admin.create(children(&description).remove(0));
    eventually("an Event tells of the recreation", || {
        admin.get("/api/v1/namespaces/watched-child/events").1.to_string().contains("proven")
    });

    std::process::Command::new("kill").arg(first.process.id().to_string()).status().unwrap();
    second.says("leading");
    let by_hand = admin.create(object(
        "rbac.authorization.k8s.io/v1 RoleBinding",
        "one/by-hand",
        json!({"roleRef": {"kind": "ClusterRole", "name": "view"}}),
    ));
    admin.patch(&namespace("one", ""), json!({"metadata": {"labels": {TENANT: null}}}));
    eventually("a namespace that left is unbound", || !is_bound("one"));
    assert!(admin.is_intact(&by_hand));
    second.home.run("audit verify").exits(0).omits(" 0 records");
}

#[test]
#[ignore = "needs a control plane"]
fn a_pass_that_cannot_see_everything_does_nothing() {
    Plane::shared().home().run("--context viewer controller --once").exits(4).says("waiting for namespaces: forbidden");
}
