//! Seeded repositories and changes to them: overlays, components, patches, variables, nested Kustomizations,
//! renames and markers.

use std::collections::BTreeMap;

use crate::support::gitops::sync;
use crate::support::objects::object;
use crate::support::*;

pub const TYPES: [&str; 6] = [
    "kustomize.toolkit.fluxcd.io/v1 Kustomization",
    "v1 Namespace",
    "v1 ConfigMap",
    "v1 Secret",
    "v1 ServiceAccount",
    "apps/v1 Deployment",
];
const NAMES: [&str; 6] = ["plain", "at-${SITE}", "in-${ZONE:=a}", "by-${SITE:0:1}", "at-eu", "at-us"];
const MARKERS: [&str; 4] = ["", "", "prune", "reconcile"];

#[derive(Clone)]
struct Manifest {
    of: &'static str,
    id: usize,
    name: &'static str,
    marker: &'static str,
}

#[derive(Clone)]
struct App {
    id: usize,
    name: String,
    /// Whether the Kustomization `nested` applies it, and not the root.
    is_nested: bool,
    manifests: Vec<Manifest>,
    /// Merged into its Kustomization's spec.
    spec: Value,
    /// Merged into its overlay's kustomization.yaml.
    overlay: Value,
}

/// Every app installs into `@flux`, or into `@extra`.
#[derive(Clone)]
pub struct Repository {
    apps: Vec<App>,
    site: &'static str,
    has_extra: bool,
    last_id: usize,
}

impl Repository {
    pub fn new(dice: &mut Dice) -> Self {
        let mut repository = Self { apps: Vec::new(), site: "eu", has_extra: true, last_id: 0 };
        (0..3).for_each(|_| repository.add_app(dice));
        (0..4).for_each(|_| _ = repository.change(dice));
        repository
    }

    fn next_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    fn manifest(&mut self, dice: &mut Dice) -> Manifest {
        Manifest {
            of: dice.pick(&TYPES[2..]),
            id: self.next_id(),
            name: dice.pick(&NAMES),
            marker: dice.pick(&MARKERS),
        }
    }

    fn add_app(&mut self, dice: &mut Dice) {
        let (id, manifests) = (self.next_id(), (0..3).map(|_| self.manifest(dice)).collect());
        let (spec, overlay) = (json!({}), json!({}));
        self.apps.push(App { id, name: format!("app{id}"), is_nested: dice.below(2) == 0, manifests, spec, overlay });
    }

    /// Makes one change, and says which.
    pub fn change(&mut self, dice: &mut Dice) -> &'static str {
        let [at, other] = [(); 2].map(|()| dice.below(self.apps.len()));
        let (fresh, new, can_shrink) = (self.next_id(), self.manifest(dice), self.apps.len() > 2);
        let (has_extra, app) = (self.has_extra, &mut self.apps[at]);
        let (chosen, has_several) = (dice.below(app.manifests.len()), app.manifests.len() > 1);
        let toggle = |fields: &mut Value, name: &str, value: Value| {
            let value = Some(value).filter(|it| fields[name] != *it);
            json_patch::merge(fields, &json!({name: value}));
        };
        let deletion = json!({"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}, "$patch": "delete"});
        let patch = json!([{"target": {"kind": dice.pick(&["ConfigMap", "Secret"])}, "patch": deletion.to_string()}]);
        let change = dice.pick(&CHANGES);
        match change {
            "add an object" => app.manifests.push(new),
            "remove an object" if has_several => drop(app.manifests.remove(chosen)),
            "rename an object" => app.manifests[chosen].name = new.name,
            "mark an object" => app.manifests[chosen].marker = new.marker,
            "move an object" if has_several => {
                let moved = app.manifests.remove(chosen);
                self.apps[other].manifests.push(moved);
            }
            "overlay's prefix" => toggle(&mut app.overlay, "namePrefix", json!("o-")),
            "overlay's patch" => toggle(&mut app.overlay, "patches", patch),
            "overlay's generator" => {
                app.overlay["configMapGenerator"] =
                    json!([{"name": format!("made{}", app.id), "literals": [format!("a={fresh}")]}])
            }
            "prefix" => toggle(&mut app.spec, dice.pick(&["namePrefix", "nameSuffix"]), json!("x")),
            "patch" => toggle(&mut app.spec, "patches", patch),
            "component" => toggle(&mut app.spec, "components", json!(["../component"])),
            "path" => {
                toggle(&mut app.spec, "path", json!(format!("./apps/{}/{}", app.id, dice.pick(&["base", "bare"]))))
            }
            "inline variable" => {
                toggle(&mut app.spec, "postBuild", json!({"substitute": {dice.pick(&["ZONE", "SITE"]): "us"}}))
            }
            "prune" => toggle(&mut app.spec, "prune", json!(false)),
            "deletion policy" => toggle(&mut app.spec, "deletionPolicy", json!(dice.pick(&["Orphan", "Delete"]))),
            "target namespace" if has_extra => toggle(&mut app.spec, "targetNamespace", json!("@extra")),
            "remove the namespace" if has_extra => {
                self.apps
                    .iter_mut()
                    .for_each(|app| json_patch::merge(&mut app.spec, &json!({"targetNamespace": null})));
                self.has_extra = false;
            }
            "shared variable" => self.site = if self.site == "eu" { "us" } else { "eu" },
            "rename an app" => app.name = format!("app{fresh}"),
            "nest an app" => app.is_nested = !app.is_nested,
            "remove an app" if can_shrink => drop(self.apps.remove(at)),
            "add an app" => self.add_app(dice),
            _ => return self.change(dice),
        }
        change
    }

    pub fn files(&self) -> BTreeMap<String, String> {
        let variables = object("v1 ConfigMap", "@flux/@vars", json!({"data": {"SITE": self.site}}));
        let mut files = BTreeMap::from([
            ("clusters/vars.yaml".into(), variables.to_string()),
            ("clusters/nested.yaml".into(), sync("nested", "nested", "")),
            ("nested/keep.yaml".into(), object("v1 ConfigMap", "@flux/keep", json!({})).to_string()),
        ]);
        files.extend(
            self.has_extra
                .then(|| ("clusters/extra.yaml".into(), object("v1 Namespace", "@extra", json!({})).to_string())),
        );
        for App { id, name, is_nested, manifests, spec, overlay } in &self.apps {
            let usual = json!({"targetNamespace": "@flux", "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "@vars"}]}});
            let kustomization = yaml(&sync(name, &format!("apps/{id}/prod"), "").replace('@', "FLEET-"));
            let kustomization = merged(kustomization, json!({"spec": merged(usual, spec.clone())}));
            let parent = if *is_nested { "nested" } else { "clusters" };
            files.insert(format!("{parent}/{name}.yaml"), kustomization.to_string().replace("FLEET-", "@"));

            let all: String = manifests.iter().map(|it| format!("---\n{}\n", it.content())).collect();
            let fixed = object("v1 ServiceAccount", &format!("fixed{id}"), json!({}));
            let optional = object("v1 ServiceAccount", &format!("optional{id}"), json!({}));
            let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["one.yaml"]});
            let own = [
                ("base/all.yaml", format!("{all}---\n{fixed}\n")),
                ("base/kustomization.yaml", json!({"resources": ["all.yaml"], "nameSuffix": "-b"}).to_string()),
                ("bare/deep/all.yaml", format!("{all}---\n{fixed}\n")),
                ("prod/kustomization.yaml", merged(json!({"resources": ["../base"]}), overlay.clone()).to_string()),
                ("component/kustomization.yaml", component.to_string()),
                ("component/one.yaml", optional.to_string()),
            ];
            files.extend(own.map(|(path, text)| (format!("apps/{id}/{path}"), text)));
        }
        files
    }
}

const CHANGES: [&str; 23] = [
    "add an object",
    "remove an object",
    "remove an object",
    "rename an object",
    "mark an object",
    "move an object",
    "overlay's prefix",
    "overlay's patch",
    "overlay's generator",
    "prefix",
    "patch",
    "component",
    "path",
    "inline variable",
    "prune",
    "deletion policy",
    "target namespace",
    "remove the namespace",
    "shared variable",
    "rename an app",
    "nest an app",
    "remove an app",
    "add an app",
];

impl Manifest {
    fn content(&self) -> Value {
        let marker = format!("kustomize.toolkit.fluxcd.io/{}", self.marker);
        let annotations = (!self.marker.is_empty()).then(|| json!({marker: "disabled"}));
        let pods = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let spec =
            self.of.ends_with("Deployment").then(|| json!({"selector": {"matchLabels": {"a": "b"}}, "template": pods}));
        let rest = json!({"metadata": {"annotations": annotations}, "spec": spec});
        object(self.of, &format!("o{}-{}", self.id, self.name), rest)
    }
}
