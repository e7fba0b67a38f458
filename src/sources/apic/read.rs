//! Reading the fabric: in ordered pages, checked against the APIC's own count.

use std::collections::HashSet;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use http::Method;
use itertools::Itertools;

use super::{Apic, Dn, FabricTree, ManagedObject};
use crate::sources::ApiError;

const PAGE: usize = 1000;
/// How often a list is started afresh because it changed between pages.
const ATTEMPTS: usize = 3;
/// How many requests for single objects are under way at once. More would meet the APIC's throttle.
const AT_ONCE: usize = 4;
/// These classes, with everything inside them, hold all that a cluster can own.
const ROOTS: [&str; 11] = [
    "firmwareCtrlrRunning",
    "fvTenant",
    "vmmDomP",
    "physDomP",
    "l3extDomP",
    "fvnsVlanInstP",
    "fvnsMcastAddrInstP",
    "infraAttEntityP",
    "infraSetPol",
    "aaaUser",
    "vmmInjectedClusterInfo",
];

fn says(error: &ApiError, text: &str) -> bool {
    matches!(error, ApiError::Status { code: 400, message } if message.to_lowercase().contains(text))
}

impl Apic {
    /// All of the configuration that matters here, or an error.
    pub async fn fabric(&self) -> Result<FabricTree, ApiError> {
        let mut objects = Vec::new();
        for class in ROOTS {
            match self.whole(format!("class/{class}"), String::new(), class.into()).await {
                // The class came with APIC 5.0.
                Err(error) if class == "vmmInjectedClusterInfo" && says(&error, "class") => {}
                listed => objects.extend(listed?),
            }
        }
        let tree: FabricTree = objects.into_iter().collect();
        // The APIC leaves out silently what an account may not see. Only one that sees everything sees these.
        match ["common", "infra"].into_iter().find(|tenant| !tree.has(&Dn::tenant(tenant))) {
            None => Ok(tree),
            Some(tenant) => Err(ApiError::Status {
                code: 403,
                message: format!("{} cannot see tenant {tenant}, and needs the security domain `all`", self.user()),
            }),
        }
    }

    /// One object, down to `depth`: `no`, `children` or `full`. Empty if it does not exist.
    pub async fn object(&self, dn: &Dn, depth: &str) -> Result<FabricTree, ApiError> {
        let reply = self.request(Method::GET, &format!("mo/{dn}"), &format!("rsp-subtree={depth}"), "").await?;
        Ok(reply.objects.into_iter().collect())
    }

    /// Those of the objects that exist, each with its children.
    pub async fn with_children(&self, dns: &[Dn]) -> Result<FabricTree, ApiError> {
        self.each(dns, "rsp-subtree=children").await
    }

    /// The subtrees, with only what the APIC lets be configured.
    pub async fn configuration(&self, roots: &[Dn]) -> Result<FabricTree, ApiError> {
        self.each(roots, "rsp-subtree=full&rsp-prop-include=config-only").await
    }

    /// Every object of a class, without children.
    pub async fn of_class(&self, class: &str) -> Result<Vec<ManagedObject>, ApiError> {
        self.list(&format!("class/{class}"), "", class, PAGE).await
    }

    async fn each(&self, dns: &[Dn], query: &str) -> Result<FabricTree, ApiError> {
        let read =
            async |dn| Ok::<_, ApiError>(self.request(Method::GET, &format!("mo/{dn}"), query, "").await?.objects);
        Ok(stream::iter(dns).map(read).buffered(AT_ONCE).try_concat().await?.into_iter().collect())
    }

    /// Objects of one class with their subtrees. What is too big for one reply is read a level at a time.
    fn whole(&self, path: String, scope: String, class: String) -> BoxFuture<'_, Result<Vec<ManagedObject>, ApiError>> {
        async move {
            for size in [PAGE, PAGE / 50] {
                match self.list(&path, &format!("{scope}rsp-subtree=full&"), &class, size).await {
                    Err(error) if says(&error, "too big") => {}
                    listed => return listed,
                }
            }
            let mut objects = self.list(&path, &scope, &class, PAGE).await?;
            for dn in objects.iter().map(|mo| mo.dn.clone()).collect_vec() {
                objects.extend(self.children(format!("mo/{dn}")).await?);
            }
            Ok(objects)
        }
        .boxed()
    }

    /// Children of mixed classes cannot be ordered, so their pages only show which classes to list.
    async fn children(&self, path: String) -> Result<Vec<ManagedObject>, ApiError> {
        let (mut objects, mut classes, mut seen) = (Vec::new(), HashSet::new(), 0);
        let mut page = 0;
        loop {
            let query = format!("query-target=children&page-size={PAGE}&page={page}");
            let sample = self.request(Method::GET, &path, &query, "").await?;
            for class in sample
                .objects
                .iter()
                .map(|mo| mo.class.to_string())
                .filter(|it| classes.insert(it.clone()))
                .collect_vec()
            {
                let scope = format!("query-target=children&target-subtree-class={class}&");
                let listed = self.whole(path.clone(), scope, class.clone()).await?;
                seen += listed.iter().filter(|mo| mo.class == class).count();
                objects.extend(listed);
            }
            page += 1;
            match () {
                () if seen >= sample.total => return Ok(objects),
                () if page * PAGE >= sample.total => return Err(incomplete(&path, seen, sample.total)),
                () => {}
            }
        }
    }

    async fn list(&self, path: &str, scope: &str, class: &str, size: usize) -> Result<Vec<ManagedObject>, ApiError> {
        let mut gap_reason = (0, 0);
        for _ in 0..ATTEMPTS {
            let (mut objects, mut totals, mut results) = (Vec::new(), HashSet::new(), 0);
            for page in 0.. {
                let query = format!("{scope}order-by={class}.dn|asc&page-size={size}&page={page}");
                let reply = self.request(Method::GET, path, &query, "").await?;
                totals.insert(reply.total);
                objects.extend(reply.objects);
                results += reply.results;
                gap_reason.1 = reply.total;
                if reply.results == 0 || results >= reply.total {
                    break;
                }
            }
            gap_reason.0 = objects.iter().filter(|mo| mo.class == class).map(|mo| &mo.dn).unique().count();
            if totals.len() == 1 && gap_reason.0 >= gap_reason.1 {
                return Ok(objects);
            }
        }
        Err(incomplete(path, gap_reason.0, gap_reason.1))
    }
}

fn incomplete(path: &str, seen: usize, total: usize) -> ApiError {
    ApiError::Garbled(format!("the APIC's list of {path} is incomplete or keeps changing: it gave {seen} of {total}"))
}
