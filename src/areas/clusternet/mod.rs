//! Clusternet: the objects that it generates between a Subscription and a child cluster's workloads.

mod cascade;
mod health;
mod kinds;
mod protection;
mod recreation;
mod reinstall;
mod settings;
mod table;
mod tree;

pub use kinds::{
    APPS, Base, CONTROLLER, CREATED_BY, Description, FINALIZER, Feed, HelmChart, HelmRelease, KINDS, ManagedCluster,
    PARENT_UID, SUBSCRIPTION_NAMESPACE, SUBSCRIPTION_UID, Subscription, parent_uid,
};
pub use settings::ClusternetSettings;

use crate::areas::tenancy::rbac;
use crate::engine::{Area, SecretFields, StoreQuery};
use crate::settings::Settings;
use crate::sources::Object;

pub fn area(settings: &Settings) -> Area {
    Area {
        kinds: KINDS,
        secrets: &[
            SecretFields { group: APPS, kinds: &["Description"], paths: &["spec.raw", "spec.chartRaw"] },
            SecretFields { group: APPS, kinds: &["HelmRelease"], paths: &["spec.overrides", "status.notes"] },
            SecretFields { group: APPS, kinds: &["Localization", "Globalization"], paths: &["spec.overrides.*.value"] },
            SecretFields { group: APPS, kinds: &["Manifest"], paths: &["template"] },
        ],
        rules: vec![
            protection::protected(settings),
            protection::still_wanted(settings),
            recreation::rule(),
            health::missing(),
            health::stale_binding(),
            health::stuck(),
            health::duplicate(),
            health::lost(),
        ],
        tables: vec![&table::TABLE],
        resources: Some(StoreQuery { kinds: KINDS, answer: table::resources }),
        cascade: cascade::losses,
        finalizers: &["apps.clusternet.io/"],
        deletion: reinstall::deletion,
        impact: cascade::impact,
        owner: |source, object| {
            let uid = parent_uid(&object.downcast::<Base>()?.metadata, "Subscription")?;
            source.all::<Subscription>().find(|it| it.metadata.uid == uid).map(Object::reference)
        },
        gauges: table::gauges,
        // Patching is for `release`, and for a reinstall.
        operator_rights: || {
            vec![rbac::rule(APPS, &["subscriptions", "bases", "descriptions", "helmreleases"], &["patch", "delete"])]
        },
        reconciler: Some(recreation::RECONCILER),
        ..Area::named("clusternet")
    }
}
