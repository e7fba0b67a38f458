//! CEL's `authorizer`, answered from access reviews.

use std::fmt;
use std::sync::Arc;

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError, Value};

use crate::engine::Error;
use crate::sources::Access;

/// Answers `authorizer` checks, or says why it cannot.
pub type Authorizer = Arc<dyn Fn(&Access) -> crate::engine::Result<bool> + Send + Sync>;

/// The value that `authorizer.group(..).resource(..).check(..).allowed()` passes along.
#[derive(Clone)]
pub struct ResourceCheck {
    ask: Authorizer,
    access: Access,
}

impl ResourceCheck {
    /// Without an authorizer, every check fails.
    pub fn start(authorizer: Option<Authorizer>) -> Value {
        let offline =
            || Arc::new(|_: &Access| Err(Error::Incomplete("rights cannot be checked offline".into()))) as Authorizer;
        Value::Opaque(Arc::new(Self { ask: authorizer.unwrap_or_else(offline), access: Access::default() }))
    }

    pub fn declare(root: &mut Context) -> Result<(), cel::DeclarationError> {
        type AccessField = fn(&mut Access) -> &mut crate::text::Str;
        let parts: [(&str, AccessField); 6] = [
            ("subresource", |access| &mut access.subresource),
            ("group", |access| &mut access.group),
            ("resource", |access| &mut access.resource),
            ("namespace", |access| &mut access.namespace),
            ("name", |access| &mut access.name),
            ("check", |access| &mut access.verb),
        ];
        for (function, part) in parts {
            root.add_function(function, move |This(this): This<Value>, text: Arc<String>| {
                let mut check = Self::of(&this)?.clone();
                *part(&mut check.access) = text.as_str().into();
                Ok::<_, ExecutionError>(Value::Opaque(Arc::new(check)))
            })?;
        }
        root.add_function("allowed", |This(this): This<Value>| {
            let check = Self::of(&this)?;
            (check.ask)(&check.access)
                .map(Value::Bool)
                .map_err(|cause| ExecutionError::function_error("allowed", cause))
        })
    }

    fn of(value: &Value) -> Result<&Self, ExecutionError> {
        let check = if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None };
        check.ok_or_else(|| ExecutionError::unsupported_target_type(value.clone()))
    }
}

impl Opaque for ResourceCheck {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.ResourceCheck"
    }
}

impl PartialEq for ResourceCheck {
    fn eq(&self, other: &Self) -> bool {
        self.access == other.access
    }
}

impl Eq for ResourceCheck {}

impl fmt::Debug for ResourceCheck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.access.fmt(f)
    }
}
