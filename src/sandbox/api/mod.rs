//! An in-memory Kubernetes API behind the real `kube::Client`: CRUD, watch, dry run, finalizers, owner cascade and
//! `shoots/binding`. Callers may do all, others what a RoleBinding lets them, and admission asks the engine.

mod admission;
mod objects;
mod routes;

use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::engine::Registry;
use objects::Objects;

#[derive(Clone)]
pub struct Api {
    objects: Arc<Mutex<Objects>>,
    registry: Arc<Registry>,
}

/// An HTTP status and its message.
type Refusal = (u16, String);

impl Api {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self { objects: Arc::new(Mutex::new(Objects::new())), registry: registry.clone() }
    }

    /// Stores an object as it is, with its status and its age, and returns it with its UID.
    pub fn plant(&self, object: Value) -> Value {
        self.objects.lock().put(object)
    }

    /// Needs a tokio runtime.
    pub fn client(&self, user: &str) -> kube::Client {
        let (api, user) = (self.clone(), user.to_owned());
        let service = tower::service_fn(move |request| {
            let (api, user) = (api.clone(), user.clone());
            async move { Ok::<_, Infallible>(api.answer(&user, request).await) }
        });
        kube::Client::new(service, "default")
    }
}
