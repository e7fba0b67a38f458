//! A tour of the problems, each leading to the view in which the demo shows it.

use crate::cells;
use crate::engine::{Area, Link, Query, Result, Row, StoreView, Table, Tone};

static TABLE: Table = Table {
    name: "tour",
    title: "Tour",
    about: "New here? The problems that tenure solves",
    columns: &["NAME", "JOB", "VIEW"],
    spare: &["VIEW"],
    rows,
    ..Table::DEFAULT
};

struct Stop {
    name: &'static str,
    job: &'static str,
    problem: &'static str,
    trial: &'static str,
    view: &'static str,
}

const STOPS: [Stop; 6] = [
    Stop {
        name: "On call",
        job: "Find out why a tenant's application is down",
        problem: "A HelmRelease fails, and the cause is three objects further down.",
        trial: "press enter on the failing HelmRelease, then m to reconcile it.",
        view: "overview",
    },
    Stop {
        name: "Flux tenants",
        job: "Give a running system to another team",
        problem: "Moving a system's files in Git makes Flux prune it, and RBAC cannot fence a tenant's namespaces.",
        trial: "select search, press m and choose namespace move.",
        view: "namespaces",
    },
    Stop {
        name: "Clusternet",
        job: "Keep generated objects from being deleted",
        problem: "Deleting a Base, Description or HelmRelease reinstalls the application in the child cluster.",
        trial: "press ctrl-d on a Description to see the refusal, then b to break glass.",
        view: "intermediates",
    },
    Stop {
        name: "Service Catalog",
        job: "Say once who gets which plan of a broker",
        problem: "Limiting a plan to 100 namespaces takes 100 brokers.",
        trial: "press enter on a plan for the matrix, and space to toggle a cell.",
        view: "plans",
    },
    Stop {
        name: "Gardener",
        job: "Keep restricted shoots on compliant seeds",
        problem: "A shoot with an access restriction ends up on a seed or in a region that does not offer it.",
        trial: "press ctrl-z for the faults, then m on a shoot and choose shoot migrate.",
        view: "shoots",
    },
    Stop {
        name: "Cisco APIC",
        job: "Remove one cluster from a shared ACI tenant",
        problem: "Unprovisioning a cluster from a shared tenant deletes what is not its own.",
        trial: "select lab, press m and choose apic unprovision to see exactly what would go.",
        view: "apic",
    },
];

pub fn area() -> Area {
    Area { tables: vec![&TABLE], overview_link: Some(&TABLE), ..Area::named("tour") }
}

fn rows(_: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let row = |stop: &Stop| {
        let mut row = Row::named("", stop.name).cells(cells![stop.name, stop.job, stop.view]);
        row.notes.line(Tone::Plain, stop.problem);
        row.notes.line(Tone::Heading, format!("Enter opens the view, and esc comes back. There, {}", stop.trial));
        row.leading_to(Link::to(stop.view))
    };
    Ok(STOPS.iter().map(row).collect())
}
