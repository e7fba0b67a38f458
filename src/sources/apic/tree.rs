//! Managed objects, held flat by DN, and their nested form on the wire.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Dn;
use super::attributes::{SECRET, as_stored, is_configurable};
use super::dn::rn_of;
use crate::text::Str;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ManagedObject {
    pub class: Str,
    pub dn: Dn,
    pub attributes: BTreeMap<Str, Str>,
}

impl ManagedObject {
    /// Panics unless the class is one whose naming is known and the attributes name it.
    pub fn under(parent: &Dn, class: &str, attributes: &[(&str, &str)]) -> Self {
        let attributes = attributes.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let rn = rn_of(class, &attributes).expect("a known class with its naming attributes");
        Self { class: class.into(), dn: parent.child(&rn), attributes }
    }

    /// Empty if absent.
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", Str::as_str)
    }

    pub fn name(&self) -> &str {
        self.get("name")
    }

    pub fn with(mut self, attribute: &str, value: &str) -> Self {
        self.attributes.insert(attribute.into(), value.into());
        self
    }

    /// For a relation by name: the attribute that holds the target's name, and that name.
    fn named_target(&self) -> Option<(&Str, &Str)> {
        self.attributes.iter().find(|(key, _)| key.starts_with("tn") && key.ends_with("Name"))
    }

    /// Whether its class has this right after its package, as `fvRsBd` has `Rs`.
    fn is_of_family(&self, family: &str) -> bool {
        let name = self.class.trim_start_matches(|c: char| !c.is_ascii_uppercase());
        name.strip_prefix(family).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
    }

    pub fn is_relation(&self) -> bool {
        self.is_of_family("Rs")
    }

    /// The APIC records each relation at its target too, as a child that gives the DN of whoever refers.
    pub fn referrer(&self) -> Option<Dn> {
        (self.is_of_family("Rt") && !self.get("tDn").is_empty()).then(|| Dn::new(self.get("tDn")))
    }

    /// Made by the APIC itself, and so nobody's configuration.
    pub fn is_implicit(&self) -> bool {
        let is_unconfigurable = self.attributes.contains_key("modTs") && !self.attributes.contains_key("annotation");
        // The APIC makes an EPG's relation to its bridge domain, but a person fills in the name.
        let is_untouched = self.named_target().map_or(self.get("uid") == "0", |(_, name)| name.is_empty());
        self.get("annotation").is_empty() && (is_unconfigurable || is_untouched || self.referrer().is_some())
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        SECRET.into_iter().filter(|secret| !self.get(secret).is_empty())
    }

    pub fn redacted(&self) -> Self {
        self.secrets().fold(self.clone(), |shown, secret| shown.with(secret, "<redacted>"))
    }

    /// What can be posted to make it again, but for its secrets.
    pub fn configuration(&self) -> Self {
        let is_resolved = |key: &str| key == "tDn" && self.named_target().is_some();
        let mut kept = self.clone();
        kept.attributes
            .retain(|key, _| is_configurable(&self.class, key) && !SECRET.contains(&key.as_str()) && !is_resolved(key));
        kept
    }

    /// Whether it has every attribute of `wanted`. Secrets are never read back, so they do not count.
    pub fn fulfils(&self, wanted: &Self) -> bool {
        wanted.attributes.iter().all(|(key, value)| {
            SECRET.contains(&key.as_str()) || as_stored(key, self.get(key)) == as_stored(key, value)
        })
    }
}

/// `{"class": {"attributes": {...}, "children": [...]}}`
#[derive(Deserialize)]
pub struct Node(BTreeMap<Str, NodeBody>);

#[derive(Deserialize)]
struct NodeBody {
    #[serde(default)]
    attributes: BTreeMap<Str, Str>,
    #[serde(default)]
    children: Vec<Node>,
}

impl Node {
    pub fn is_error(&self) -> bool {
        self.0.contains_key("error")
    }

    /// The object alone, for replies such as errors and logins that have no DN.
    pub fn top(self) -> impl Iterator<Item = ManagedObject> {
        self.0.into_iter().map(|(class, body)| ManagedObject { class, dn: Dn::default(), attributes: body.attributes })
    }

    /// Adds the object and all inside it to `flat`, parents first.
    pub fn flatten(self, parent: &Dn, flat: &mut Vec<ManagedObject>) -> Result<(), String> {
        for (class, NodeBody { mut attributes, children }) in self.0 {
            let rn = attributes.remove("rn").map(String::from).filter(|rn| !rn.is_empty());
            let dn = attributes.remove("dn").filter(|dn| !dn.is_empty()).map(Dn::new);
            let dn = dn.or_else(|| Some(parent.child(&rn.or_else(|| rn_of(&class, &attributes))?)));
            let dn = dn.ok_or_else(|| format!("an object of class {class} has no name"))?;
            flat.push(ManagedObject { class, dn: dn.clone(), attributes });
            children.into_iter().try_for_each(|child| child.flatten(&dn, flat))?;
        }
        Ok(())
    }
}

pub struct Use {
    pub user: Dn,
    /// The use ends when this is deleted: the relation or, if that cannot be seen, the user.
    pub through: Dn,
    pub target: Dn,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FabricTree(BTreeMap<Dn, ManagedObject>);

impl FabricTree {
    /// The objects in a node's JSON, whose parent is given.
    pub fn flatten(node: &Value, parent: &Dn) -> Result<Vec<ManagedObject>, String> {
        let mut flat = Vec::new();
        Node::deserialize(node).map_err(|error| error.to_string())?.flatten(parent, &mut flat)?;
        Ok(flat)
    }

    pub fn get(&self, dn: &Dn) -> Option<&ManagedObject> {
        self.0.get(dn)
    }

    pub fn has(&self, dn: &Dn) -> bool {
        self.0.contains_key(dn)
    }

    /// In order of DN, so each parent comes before its children.
    pub fn iter(&self) -> impl Iterator<Item = &ManagedObject> {
        self.0.values()
    }

    pub fn of_class<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a ManagedObject> {
        self.iter().filter(move |mo| mo.class == class)
    }

    pub fn below(&self, dn: &Dn) -> impl Iterator<Item = &ManagedObject> + use<'_> {
        // `0` is the character after `/`.
        self.0.range(Dn::new(format!("{dn}/"))..Dn::new(format!("{dn}0"))).map(|(_, mo)| mo)
    }

    pub fn subtree(&self, dn: &Dn) -> impl Iterator<Item = &ManagedObject> + use<'_> {
        self.get(dn).into_iter().chain(self.below(dn))
    }

    pub fn children(&self, dn: &Dn) -> impl Iterator<Item = &ManagedObject> + use<'_> {
        let depth = dn.depth() + 1;
        self.below(dn).filter(move |mo| mo.dn.depth() == depth)
    }

    pub fn insert(&mut self, mo: ManagedObject) {
        self.0.insert(mo.dn.clone(), mo);
    }

    pub fn remove(&mut self, dn: &Dn) {
        let doomed: Vec<_> = self.subtree(dn).map(|mo| mo.dn.clone()).collect();
        doomed.iter().for_each(|dn| drop(self.0.remove(dn)));
    }

    /// What a relation points at. One by name looks in its own tenant, then in `common`.
    pub fn target_of(&self, relation: &ManagedObject) -> Option<&ManagedObject> {
        let resolved = Some(relation).filter(|it| it.is_relation()).map(|it| self.get(&Dn::new(it.get("tDn"))))?;
        let Some((key, name)) = relation.named_target().filter(|_| resolved.is_none()) else { return resolved };
        // `tnFvBDName` names an `fvBD`.
        let class = &key["tn".len()..key.len().max(7) - "Name".len()];
        let class = format!("{}{}", class.get(..1)?.to_lowercase(), class.get(1..)?);
        let rn = rn_of(&class, &[("name".into(), name.clone())].into())?;
        [relation.dn.tenant_name()?, "common"].into_iter().find_map(|tenant| self.get(&Dn::tenant(tenant).child(&rn)))
    }

    /// Each use of an object that `is_of_interest`. The APIC's own record of referrers is taken too, so a user of any
    /// class is found, and one that cannot be read counts.
    pub fn uses(&self, is_of_interest: impl Fn(&Dn) -> bool) -> Vec<Use> {
        let use_in = |mo: &ManagedObject| {
            let Some(user) = mo.referrer() else {
                let target = self.target_of(mo).filter(|it| !mo.is_implicit() && is_of_interest(&it.dn))?;
                return Some(Use { user: mo.dn.parent(), through: mo.dn.clone(), target: target.dn.clone() });
            };
            let target = Some(mo.dn.parent()).filter(&is_of_interest)?;
            let shows_its_relation =
                self.children(&user).any(|it| self.target_of(it).is_some_and(|to| to.dn == target));
            let is_the_apics = self.get(&user).is_some_and(ManagedObject::is_implicit);
            (!shows_its_relation && !is_the_apics).then(|| Use { through: user.clone(), user, target })
        };
        self.iter().filter_map(use_in).collect()
    }

    /// An object with its descendants, down to `levels`. The APIC wants attributes before children.
    pub fn nested(&self, mo: &ManagedObject, levels: usize) -> Value {
        self.node(mo, ("dn", mo.dn.as_str()), levels)
    }

    fn node(&self, mo: &ManagedObject, (key, name): (&str, &str), levels: usize) -> Value {
        let mut body = json!({"attributes": mo.attributes});
        body["attributes"][key] = name.into();
        if levels > 0 && self.below(&mo.dn).next().is_some() {
            body["children"] = self.children(&mo.dn).map(|it| self.node(it, ("rn", it.dn.rn()), levels - 1)).collect();
        }
        json!({mo.class.as_str(): body})
    }
}

impl FromIterator<ManagedObject> for FabricTree {
    fn from_iter<I: IntoIterator<Item = ManagedObject>>(objects: I) -> Self {
        Self(objects.into_iter().map(|mo| (mo.dn.clone(), mo)).collect())
    }
}

impl Extend<ManagedObject> for FabricTree {
    fn extend<I: IntoIterator<Item = ManagedObject>>(&mut self, objects: I) {
        objects.into_iter().for_each(|mo| self.insert(mo));
    }
}
