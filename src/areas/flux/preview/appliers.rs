//! HelmReleases and other objects that apply things themselves, and so can destroy without being deleted.

use serde_json::Value;

use super::merge::Merge;
use super::resource_sets::RESOURCE_SET;
use crate::areas::flux::helm::ReleaseIdentity;
use crate::areas::flux::merged::changes_spec;
use crate::areas::flux::{HELM, KUSTOMIZE, SOURCE, inventory_of};
use crate::engine::{Result, if_allowed};
use crate::sources::{Key, ObjectRef, RawObject, Scope};

impl Merge<'_> {
    /// The HelmReleases that helm-controller will uninstall and install anew, each with why.
    pub fn reinstalled_releases(&mut self) -> Result<Vec<(RawObject, String)>> {
        let mut reinstalled = Vec::new();
        let Some(releases) = if_allowed(self.live.list_raw(HELM, "HelmRelease", &Scope::default()))? else {
            self.unknown.push("HelmReleases may not be listed, so none was judged".into());
            return Ok(reinstalled);
        };
        for now in releases {
            let (name, next) = (now.reference(), self.state.rendered.get(&now.reference()).unwrap_or(&now.json));
            let chart = self.changed_chart(&now, next)?;
            let identity =
                ["releaseName", "targetNamespace", "storageNamespace"].map(|field| next["spec"][field].to_string());
            if identity.iter().chain(&chart).any(|it| it.contains("${")) {
                self.unknown.push(format!("{name} names its release or chart by a variable whose value is not known"));
            } else if next["spec"]["suspend"] == true {
                continue;
            } else if ReleaseIdentity::of(&now.json) != ReleaseIdentity::of(next) {
                reinstalled.push((now, "its release name, or its target or storage namespace, changes".into()));
            } else if let Some(chart) =
                chart.filter(|_| next["spec"]["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate")
            {
                reinstalled.push((now, format!("its chart becomes {chart}")));
            }
        }
        Ok(reinstalled)
    }

    /// The chart's new name, if the merge points the release at another than the one that is installed.
    fn changed_chart(&self, now: &RawObject, next: &Value) -> Result<Option<String>> {
        let rendered = chart_source(next).and_then(|source| self.state.rendered.get(&source));
        if rendered.is_none()
            && chart_source(next) == chart_source(&now.json)
            && chart_name(next, None) == chart_name(&now.json, None)
        {
            return Ok(None);
        }
        let live =
            |release: &Value| Result::<_>::Ok(self.live.find_all(&chart_source(release))?.pop().map(|it| it.json));
        let before = chart_name(&now.json, live(&now.json)?.as_ref());
        let after = chart_name(next, rendered.cloned().or(live(next)?).as_ref());
        let installed = now.json["status"]["history"][0]["chartName"].as_str();
        Ok(after.filter(|after| Some(after) != before.as_ref() && Some(after.as_str()) != installed))
    }

    /// What any other applier, such as a FluxInstance, makes of a new spec is not known.
    pub fn note_other_appliers(&mut self) -> Result<()> {
        let is_custom = |it: &&ObjectRef| {
            it.group.contains('.') && !it.group.ends_with(".k8s.io") && ![KUSTOMIZE, HELM, SOURCE].contains(&&*it.group)
        };
        let others = self.state.rendered.keys().filter(is_custom);
        let others = others.filter(|it| !["ArtifactGenerator", RESOURCE_SET].contains(&&*it.kind));
        for now in self.readable(others)?.found.into_values() {
            let name = now.reference();
            if inventory_of(&now).objects().next().is_some() && changes_spec(&now, &self.state.rendered[&name]) {
                self.unknown
                    .push(format!("{name} changes, and tenure cannot tell what it then prunes from its inventory"));
            }
        }
        Ok(())
    }
}

/// The object that says which chart a release has, if the release does not say so itself.
fn chart_source(release: &Value) -> Option<ObjectRef> {
    let reference = &release["spec"]["chartRef"];
    let namespace = reference["namespace"].as_str().or(release["metadata"]["namespace"].as_str())?;
    Some(ObjectRef::new(SOURCE, reference["kind"].as_str()?, Key::new(namespace, reference["name"].as_str()?)))
}

/// A chart's name is the last part of its OCI repository, and by custom that of its folder.
fn chart_name(release: &Value, source: Option<&Value>) -> Option<String> {
    let spec = source.map_or(&release["spec"]["chart"]["spec"], |source| &source["spec"]);
    spec["chart"].as_str().or(spec["url"].as_str())?.trim_end_matches('/').rsplit('/').next().map(Into::into)
}
