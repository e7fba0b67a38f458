//! The flags that belong to no one command.

use std::path::PathBuf;

use clap::{ArgMatches, Args};
use itertools::Itertools;

use super::output::{Format, lend_terminal};
use crate::console::SourceFlags;
use crate::engine::{Link, Registry, Result};
use crate::misuse;
use crate::sources::{ContextSelection, Identity};

/// Flags that may stand before or after any subcommand.
#[derive(Args, Default)]
#[command(next_help_heading = "Sources and output")]
pub struct Global {
    /// A subcommand was given, so the console does not take the terminal.
    #[arg(skip)]
    pub is_command: bool,
    /// Use this kubeconfig instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Use this context; repeat it for several
    #[arg(long, value_name = "NAME")]
    pub context: Vec<String>,
    /// Use every context
    #[arg(long)]
    pub all_contexts: bool,
    /// Impersonate this user
    #[arg(long = "as", value_name = "USER")]
    pub as_user: Option<String>,
    /// With --as, impersonate this group too; repeatable
    #[arg(long, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// Read YAML or JSON files, folders or - instead of clusters; repeatable
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Add your own rules, from a file or folder of ValidatingAdmissionPolicies and bindings; repeatable
    #[arg(long, value_name = "PATH")]
    pub rules: Vec<PathBuf>,
    /// Use this APIC, with ACI_USERNAME and ACI_PASSWORD or ACI_PRIVATE_KEY; repeat it for each controller
    #[arg(long, value_name = "URL")]
    pub apic: Vec<String>,
    /// Trust this authority, or this very certificate, for the APIC
    #[arg(long, value_name = "FILE")]
    pub apic_ca: Option<PathBuf>,
    /// Trust the APIC certificate with this fingerprint; repeatable
    #[arg(long, value_name = "SHA256")]
    pub apic_fingerprint: Vec<String>,
    /// Use a made-up platform, held in memory
    #[arg(long)]
    pub demo: bool,
    /// Refuse every change
    #[arg(long)]
    pub readonly: bool,
    /// The format of data [default: table]
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Log each step, and with -vv each request, to standard error and the log file
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// Log to this file, and not to tenure.log in the state folder
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
}

impl Global {
    pub fn source_flags(&self) -> SourceFlags {
        fn each(flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
            values.into_iter().flat_map(|value| [flag.into(), value.to_string()]).collect()
        }
        let access = [
            Vec::from_iter(self.demo.then(|| "--demo".into())),
            each("--kubeconfig", self.kubeconfig.iter().map(|path| path.display())),
            each("--as", &self.as_user),
            each("--as-group", &self.as_group),
            each("--from", self.from.iter().map(|path| path.display())),
            each("--rules", self.rules.iter().map(|path| path.display())),
            each("--apic", &self.apic),
            each("--apic-ca", self.apic_ca.iter().map(|path| path.display())),
            each("--apic-fingerprint", &self.apic_fingerprint),
        ];
        let contexts = if self.all_contexts { vec!["--all-contexts".into()] } else { each("--context", &self.context) };
        SourceFlags { access: access.concat(), contexts }
    }

    pub fn contexts(&self) -> ContextSelection {
        let groups: Vec<&str> = self.as_group.iter().map(String::as_str).collect();
        ContextSelection {
            kubeconfig: self.kubeconfig.clone(),
            contexts: self.context.clone(),
            all_contexts: self.all_contexts,
            impersonate: self.as_user.as_ref().map(|user| Identity::user(user, &groups)),
            readonly: Vec::new(),
            lend_terminal: self.is_command.then_some(lend_terminal),
        }
    }

    pub fn names_a_cluster(&self) -> bool {
        self.demo || self.from.is_empty() && self.contexts().has_any()
    }

    /// clap's own global flags keep only the last level's values, which would silently drop a `--context`.
    pub fn gather(root: &ArgMatches) -> Result<Self> {
        fn once<T: PartialEq>(flag: &str, outer: Option<T>, inner: Option<T>) -> Result<Option<T>> {
            match (outer, inner) {
                (Some(outer), Some(inner)) if outer != inner => misuse!("{flag} is given twice"),
                (outer, inner) => Ok(inner.or(outer)),
            }
        }
        let mut levels = std::iter::successors(Some(root), |matches| Some(matches.subcommand()?.1));
        let all = levels.try_fold(Self::default(), |outer, matches| {
            let inner: Self = super::parsed(matches)?;
            Result::<Self>::Ok(Self {
                is_command: root.subcommand().is_some(),
                kubeconfig: once("--kubeconfig", outer.kubeconfig, inner.kubeconfig)?,
                context: [outer.context, inner.context].concat(),
                all_contexts: outer.all_contexts || inner.all_contexts,
                as_user: once("--as", outer.as_user, inner.as_user)?,
                as_group: [outer.as_group, inner.as_group].concat(),
                from: [outer.from, inner.from].concat(),
                rules: [outer.rules, inner.rules].concat(),
                apic: [outer.apic, inner.apic].concat(),
                apic_ca: once("--apic-ca", outer.apic_ca, inner.apic_ca)?,
                apic_fingerprint: [outer.apic_fingerprint, inner.apic_fingerprint].concat(),
                demo: outer.demo || inner.demo,
                readonly: outer.readonly || inner.readonly,
                verbose: outer.verbose.saturating_add(inner.verbose),
                log_file: once("--log-file", outer.log_file, inner.log_file)?,
                output: once("--output", outer.output, inner.output)?,
            })
        })?;
        match () {
            () if all.demo && !all.from.is_empty() => misuse!("give --demo or --from, not both"),
            () if !all.from.is_empty() && (all.all_contexts || !all.context.is_empty()) => {
                misuse!("--from is read instead of any context; give one or the other")
            }
            () if all.demo && !all.apic.is_empty() => misuse!("give --demo or --apic, not both"),
            () if all.all_contexts && !all.context.is_empty() => misuse!("give --context or --all-contexts, not both"),
            () if all.as_user.is_none() && !all.as_group.is_empty() => misuse!("--as-group needs --as"),
            () => Ok(all),
        }
    }
}

/// Where the console opens.
#[derive(Args)]
pub struct ConsoleFlags {
    /// Open the console on this view
    #[arg(long, value_name = "NAME")]
    pub view: Option<String>,
    /// Open the console on this namespace
    #[arg(short, long)]
    pub namespace: Option<String>,
}

impl ConsoleFlags {
    pub fn link(&self, registry: &Registry) -> Result<Link> {
        let name = self.view.as_deref().unwrap_or("overview");
        let Some(table) = registry.table(name) else {
            misuse!("--view {name}: no such view; there is {}", registry.tables().map(|table| table.name).join(", "))
        };
        Ok(self.namespace.iter().fold(Link::to(table.name), |link, namespace| link.within(namespace)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wizard_is_told_the_sources_and_the_person_that_the_console_was_given() {
        let access = "--kubeconfig prod.yaml --as kim --as-group ops --apic https://127.0.0.1:1 --apic-ca ca.pem";
        let matches = crate::cli::command().get_matches_from(format!("tenure --context a {access}").split(' '));
        let flags = Global::gather(&matches).expect("the flags agree").source_flags();
        assert_eq!((flags.access.join(" "), flags.contexts.join(" ")), (access.into(), "--context a".into()));
    }
}
