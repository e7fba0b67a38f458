//! Objects of one kind, named as for kubectl.

use itertools::Itertools;

use super::PinnedObject;
use crate::engine::{Form, LiveReader, Result, Row};
use crate::sources::{Key, Resource, qualified};
use crate::{misuse, refuse};

#[derive(clap::Args)]
pub struct Selection {
    /// As kubectl spells it: shoot, deploy, helmreleases.apps.clusternet.io
    kind: String,
    /// NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Their namespace, if it is not the context's
    #[arg(short, long)]
    namespace: Option<String>,
    /// The UIDs that were on screen
    #[arg(long, hide = true)]
    uid: Vec<String>,
}

impl Selection {
    pub fn form(rows: &[&Row]) -> Option<Form> {
        let (group, kind) = rows.iter().map(|row| (&row.object.group, &row.object.kind)).all_equal_value().ok()?;
        let form = Form::default().with("kind", qualified(&kind.to_lowercase(), group));
        let named = rows.iter().fold(form, |form, row| form.with("names", &row.object.key));
        (!kind.is_empty())
            .then(|| rows.iter().filter(|row| !row.uid.is_empty()).fold(named, |form, row| form.with("uid", &row.uid)))
    }

    pub fn resolve(self, live: &LiveReader) -> Result<Vec<PinnedObject>> {
        self.resolve_among(live, |_| true)
    }

    pub fn resolve_among(mut self, live: &LiveReader, is_wanted: fn(&Resource) -> bool) -> Result<Vec<PinnedObject>> {
        // As for kubectl, KIND/NAME is followed by more of the same.
        if let Some((kind, first)) = self.kind.clone().split_once('/') {
            let bare = |name: &String| match name.split_once('/') {
                Some((other, _)) if other != kind => misuse!("{name} is not {kind}/NAME; give one kind at a time"),
                Some((_, name)) => Ok(name.to_owned()),
                None => Ok(name.clone()),
            };
            self.names = std::iter::once(Ok(first.into())).chain(self.names.iter().map(bare)).collect::<Result<_>>()?;
            self.kind = kind.into();
        }
        let resource = live.resource_spelled(&self.kind, is_wanted)?;
        if self.names.is_empty() {
            misuse!("say which {}", resource.kind);
        }
        let pin = |name: &String| {
            let key = if resource.namespaced { live.key(name, self.namespace.as_deref())? } else { Key::global(name) };
            let raw_object = live.require(&resource.named(key))?;
            if !self.uid.is_empty() && !self.uid.iter().any(|uid| raw_object.meta.uid == uid) {
                refuse!("{} was recreated since it was selected", raw_object.reference());
            }
            Ok(PinnedObject::of(&raw_object))
        };
        Ok(self.names.iter().map(pin).collect::<Result<Vec<_>>>()?.into_iter().unique_by(|it| it.uid.clone()).collect())
    }
}
