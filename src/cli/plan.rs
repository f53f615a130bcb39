//! `envgen plan`, and a plan as text and as Markdown.

use super::args::{PlanArgs, TableFormat};
use super::report::{self, columns};
use super::table::{markdown_rows, printable};
use super::{Answer, all_locked};
use crate::build::GlobalContext;
use crate::build::unit::BuildUnit;
use crate::host::git::Revision;
use crate::ops;
use crate::plan::{Plan, Step};
use crate::types::error::{Result, list};

const NOTHING: &str = "There is nothing to build or test.\n";

pub fn run(gctx: &GlobalContext<'_>, args: &PlanArgs, ask_stores: bool) -> Result<Answer> {
    if ask_stores {
        gctx.stores.require_registry()?;
    }
    let since = args.since.as_deref().map(|name| Revision::find(&gctx.workspace.root, name)).transpose()?;
    let options = ops::plan::Options {
        since: since.as_ref(),
        ask_stores,
        nightly: args.nightly,
        ship: !ask_stores,
        publish: None,
    };
    let images = all_locked(gctx.workspace, args.image.as_deref())?;
    let plan = ops::plan::plan(gctx, &BuildUnit::all(gctx.workspace, &images)?, options)?;
    let text = match if args.output.json { TableFormat::Json } else { args.format } {
        TableFormat::Text => text(&plan),
        TableFormat::Markdown => markdown(&plan),
        TableFormat::Json => report::json(&plan),
    };
    Ok(text.into())
}

/// What, for which variants, and why.
fn rows(plan: &Plan) -> Vec<Vec<String>> {
    let row = |kind: &str, step: &Step| {
        let words = [
            Some(kind.to_owned()),
            step.name.as_ref().map(ToString::to_string),
            step.version.as_ref().map(ToString::to_string),
        ];
        let users = step.users.iter().map(|id| id.strip_suffix("-amd64").unwrap_or(id));
        vec![words.into_iter().flatten().collect::<Vec<_>>().join(" "), list(users), step.reason.clone()]
    };
    let lists = [
        ("package", &plan.packages),
        ("environment", &plan.environments),
        ("project", &plan.projects),
        ("suite", &plan.suites),
    ];
    let steps = lists.into_iter().flat_map(|(kind, steps)| steps.iter().map(move |step| row(kind, step)));
    let published = plan.jobs.publish.iter().map(|job| {
        let id = job.id.strip_suffix("-amd64").unwrap_or(&job.id);
        ["publish", id, "this build is not published"].map(str::to_owned).into()
    });
    steps.chain(published).collect()
}

fn summary(plan: &Plan) -> String {
    let count =
        |steps: &[Step], noun: &str| format!("{} {noun}{}", steps.len(), if steps.len() == 1 { "" } else { "s" });
    let (packages, environments) = (count(&plan.packages, "package"), count(&plan.environments, "environment"));
    format!(
        "To do: {packages}, {environments}, {} and {}.\n",
        count(&plan.projects, "project"),
        count(&plan.suites, "suite")
    )
}

pub fn text(plan: &Plan) -> String {
    if plan.is_empty() {
        return NOTHING.to_owned();
    }
    // The reason goes before the variants, whose list can be long.
    let row = |row: &Vec<String>| [0, 2, 1].map(|column| printable(&row[column])).into();
    columns(&rows(plan).iter().map(row).collect::<Vec<_>>()) + &summary(plan)
}

pub fn markdown(plan: &Plan) -> String {
    if plan.is_empty() {
        return NOTHING.to_owned();
    }
    let header = ["What", "For", "Why"].map(str::to_owned).into();
    format!("{}\n{}", summary(plan), markdown_rows(&[vec![header], rows(plan)].concat()))
}
