//! Leader election on a Lease. Expiry is counted on this process's own clock, so skew between hosts does not matter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{sleep, timeout};

use crate::sources::{ApiError, Cluster};

const NAME: &str = "tenure-controller";
const TERM: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A leader that cannot renew within this stands down well before its term ends.
const RENEW_DEADLINE: Duration = Duration::from_secs(5);

pub struct Lease {
    cluster: Arc<Cluster>,
    namespace: String,
    holder: String,
}

impl Lease {
    pub fn new(cluster: Arc<Cluster>, namespace: &str) -> Self {
        let holder = format!("{}_{}", std::env::var("HOSTNAME").unwrap_or_default(), uuid::Uuid::new_v4());
        Self { cluster, namespace: namespace.into(), holder }
    }

    async fn api(&self) -> Result<Api<api::Lease>, ApiError> {
        Ok(Api::namespaced(self.cluster.connect().await?, &self.namespace))
    }

    /// Keeps `leading` true while this process holds the lease, and tells of every change.
    pub async fn contend(self: Arc<Self>, leading: Arc<AtomicBool>, notices: UnboundedSender<String>) {
        let (mut observed, mut told) = ((None, Instant::now()), String::new());
        loop {
            let outcome =
                timeout(RENEW_DEADLINE, self.acquire(&mut observed)).await.unwrap_or_else(|late| Err(late.into()));
            leading.store(outcome == Ok(true), Ordering::Relaxed);
            let notice = match outcome {
                Ok(true) => "leading".into(),
                Ok(false) => "standing by".into(),
                Err(error) => format!("cannot hold Lease {}/{NAME}: {error}", self.namespace),
            };
            if notice != told && notices.send(notice.clone()).is_ok() {
                told = notice;
            }
            sleep(RENEW_EVERY).await;
        }
    }

    async fn acquire(&self, observed: &mut (Option<String>, Instant)) -> Result<bool, ApiError> {
        let api = self.api().await?;
        let existing = api.get_opt(NAME).await?;
        let mut lease = existing.clone().unwrap_or_default();
        if lease.metadata.resource_version != observed.0 {
            *observed = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        let holder = spec.holder_identity.replace(self.holder.clone()).unwrap_or_default();
        if holder != self.holder {
            if !holder.is_empty() && observed.1.elapsed() < TERM {
                return Ok(false);
            }
            (spec.acquire_time, spec.lease_transitions) =
                (now.clone(), Some(spec.lease_transitions.map_or(0, |count| count + 1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(TERM.as_secs() as i32));
        lease.metadata.name = Some(NAME.into());
        let written = match existing {
            Some(_) => api.replace(NAME, &Default::default(), &lease).await,
            None => api.create(&Default::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => Ok(written.map(|_| true)?),
        }
    }

    /// Lets a standby take over at once. If this fails, the lease simply runs out.
    pub async fn resign(&self) {
        let release = async {
            let api = self.api().await?;
            let mut lease = api.get(NAME).await?;
            if lease.spec.as_mut().and_then(|spec| spec.holder_identity.take()).as_ref() == Some(&self.holder) {
                api.replace(NAME, &Default::default(), &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        let _ = timeout(RENEW_DEADLINE, release).await;
    }
}
