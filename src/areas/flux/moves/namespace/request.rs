//! Which namespaces go to which tenant: from the command line, or from a reorganisation's file.

use itertools::Itertools;
use serde::Deserialize;

use super::Move;
use crate::areas::tenancy::check_name;
use crate::areas::tenancy::rbac::Subject;
use crate::engine::Result;
use crate::misuse;
use crate::sources::read_documents;
use crate::text::Str;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reorganisation {
    moves: Vec<MoveRequest>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MoveRequest {
    pub namespaces: Vec<Str>,
    pub to: Str,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    users: Vec<String>,
    #[serde(default)]
    pub revoke: Vec<String>,
}

impl MoveRequest {
    /// The people who are named to gain access.
    pub fn joining(&self) -> Vec<Subject> {
        self.groups.iter().map(|it| Subject::group(it)).chain(self.users.iter().map(|it| Subject::user(it))).collect()
    }
}

impl Move {
    pub(super) fn requests(&self) -> Result<Vec<MoveRequest>> {
        let mut requests = match &self.file {
            Some(file) => read_documents(file)?.into_iter().flat_map(|it: Reorganisation| it.moves).collect(),
            None => self.named()?,
        };
        for request in &mut requests {
            check_name("tenant", &request.to)?;
            request.namespaces = request.namespaces.iter().unique().cloned().collect();
            request.revoke.extend(self.revoke.clone());
        }
        requests.retain(|it| !it.namespaces.is_empty());
        if requests.is_empty() {
            misuse!("no namespace is named; give their names, or a file with `moves: [{{namespaces: [a], to: T}}]`");
        }
        match requests.iter().flat_map(|it| &it.namespaces).duplicates().next() {
            Some(twice) => misuse!("namespace {twice} is in two moves; name it once"),
            None => Ok(requests),
        }
    }

    fn named(&self) -> Result<Vec<MoveRequest>> {
        let mut requests: Vec<MoveRequest> = Vec::new();
        for name in &self.names {
            let Some((name, to)) = name.split_once('=').or(self.to.as_deref().map(|to| (name.as_str(), to))) else {
                misuse!("say which tenant {name} goes to, with --to or as {name}=TENANT");
            };
            match requests.iter_mut().find(|it| it.to == to) {
                Some(request) => request.namespaces.push(name.into()),
                None => requests.push(MoveRequest {
                    namespaces: vec![name.into()],
                    to: to.into(),
                    ..MoveRequest::default()
                }),
            }
        }
        match &mut requests[..] {
            [only] => (only.groups, only.users) = (self.group.clone(), self.user.clone()),
            [_, _, ..] if !self.group.is_empty() || !self.user.is_empty() => {
                misuse!("--group and --user would go to several tenants; name each one's people in a file, with -f")
            }
            _ => {}
        }
        Ok(requests)
    }
}
