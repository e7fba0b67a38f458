//! Runs kubectl and tenure on one kubeconfig. The API server's audit log says who each connected as.

use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::support::pki::Issued;
use crate::support::*;

pub fn base64(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}

pub fn jwt(expiry: i64) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

pub struct Bench {
    pub plane: Plane,
    pub authority: Issued,
    /// The cases so far in which tenure did not do as it should, and the number of all.
    pub wrong: Vec<String>,
    pub tried: usize,
}

pub struct Case {
    home: Home,
    variables: Vec<(&'static str, String)>,
}

impl Case {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self { home: Home::new(), variables: Vec::new() }.with_file("kubeconfig", text)
    }

    pub fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.home.write(name, content);
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        self
    }

    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.replace('~', self.home.path("").to_str().unwrap())));
        self
    }

    fn run(&self, mut command: Command) -> Output {
        for name in ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "ALL_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.env("KUBECONFIG", &self.home.kubeconfig).env("HOME", self.home.path("")).stdin(Stdio::null());
        // Relative paths must be taken from the kubeconfig's folder, and not from here.
        Home::output(command.current_dir("/").envs(self.variables.clone()))
    }

    fn tenure(&self) -> Output {
        self.run(self.home.command("get namespaces"))
    }

    fn kubectl(&self) -> Output {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["auth", "whoami"]);
        self.run(kubectl)
    }
}

impl Bench {
    /// The server shows each of these certificates to whoever asks for its name.
    pub fn new(authority: Issued, shown: &[(&str, String, &Issued)]) -> Self {
        let plane = Plane::start(&[]);
        let mut flags = "--client-ca-file ca.crt".to_owned();
        plane.files.write("ca.crt", authority.pem());
        plane
            .files
            .write("tokens.csv", plane.files.read("tokens.csv") + &jwt(4_000_000_000) + ",oidc,oidc,operators\n");
        for (name, chain, issued) in shown {
            plane.files.write(&format!("{name}.pem"), issued.pem() + chain + &issued.key_pem());
            flags += &format!(" --tls-sni-cert-key {name}.pem,{name}.pem:{name}");
        }
        plane.add_flags(&flags);
        Self { plane, authority, wrong: Vec::new(), tried: 0 }
    }

    pub fn cluster(&self, patch: Value) -> Value {
        merged(self.plane.kubeconfig()["clusters"][0]["cluster"].clone(), patch)
    }

    pub fn named(&self, name: &str, trusted: &Issued) -> Value {
        self.cluster(json!({"tls-server-name": name, "certificate-authority-data": base64(trusted.pem())}))
    }

    /// Who the server takes a program for, when that asks who it is.
    fn seen_as(&self, program: &str, run: impl FnOnce() -> Output) -> Result<Value, String> {
        let (earlier, output) = (self.plane.audit_log().len(), run());
        if output.code != 0 {
            return Err(output.out + &output.err);
        }
        let is_it = |it: &Value| {
            it["objectRef"]["resource"] == "selfsubjectreviews"
                && it["userAgent"].as_str().unwrap().starts_with(program)
        };
        let find = || self.plane.audit_log().into_iter().skip(earlier).find(is_it);
        eventually("the audit log has it", || find().is_some());
        let record = find().unwrap();
        Ok(json!([record["user"]["username"], record["user"]["groups"], record["impersonatedUser"]]))
    }

    #[track_caller]
    pub fn connects(&mut self, name: &str, case: Case) {
        // kubectl goes second, as it may write to the kubeconfig.
        let (ours, theirs) = (self.seen_as("tenure", || case.tenure()), self.seen_as("kubectl", || case.kubectl()));
        self.tried += 1;
        if ours != theirs || theirs.is_err() {
            self.wrong.push(format!("{name}: tenure {ours:?}, kubectl {theirs:?}"));
        }
    }

    pub fn refuses(&mut self, cause: &str, case: Case) {
        let (ours, theirs) = (case.tenure(), case.kubectl());
        if ![2, 4].contains(&ours.code) || !format!("{}{}", ours.out, ours.err).contains(cause) || theirs.code == 0 {
            self.wrong.push(format!("{cause}: tenure {} {}{}, kubectl {}", ours.code, ours.out, ours.err, theirs.err));
        }
    }
}
