//! `plan`.

use std::collections::BTreeMap;

use super::history::History;
use crate::build::GlobalContext;
use crate::build::store::CacheTag;
use crate::build::unit::BuildUnit;
use crate::host::git::Revision;
use crate::lockfile::Stage;
use crate::manifest::image::Image;
use crate::plan::{Plan, Todo};
use crate::resolve::pins::Derived;
use crate::types::error::Result;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Gives the reasons. Unless the stores are asked, it also tells what has been done.
    pub since: Option<&'a Revision>,
    pub ask_stores: bool,
    pub nightly: bool,
    /// Whether `runtime` and `artifacts` are planned.
    pub ship: bool,
    /// Whether publishing is planned, and under which release's name.
    pub publish: Option<Option<&'a str>>,
}

/// `done` says whether a slot is filled.
pub fn todo(
    unit: &BuildUnit<'_>,
    options: Options<'_>,
    mut done: impl FnMut(&CacheTag) -> Result<bool>,
) -> Result<Todo> {
    let (view, mut suites) = (unit.view, Vec::new());
    for (name, suite) in &view.environment.suites {
        if (options.nightly || suite.schedule.is_none()) && !done(&unit.passed(name))? {
            suites.push(name.clone());
        }
    }
    let mut publish = false;
    if let Some(release) = options.publish.filter(|_| unit.may_be_published()) {
        for cache_tag in
            unit.published(release).into_iter().map(|(_, cache_tag)| cache_tag).chain(unit.uploaded(release))
        {
            publish = publish || !done(&cache_tag)?;
        }
    }

    let has_project = view.environment.project.is_some();
    let ship = options.ship && has_project && !done(&unit.shipped())?;
    let mut goals = vec![Stage::Dev];
    if !suites.is_empty() || ship || has_project && (publish || !done(&unit.compiled())?) {
        goals.push(Stage::Build);
    }
    let mut have = |stage: &Stage| {
        BuildUnit::stand_ins(stage).try_fold(false, |found, stage| Ok(found || done(&unit.cache_tag(&stage))?))
    };
    let mut stages = view.work(&goals, &mut have)?;
    // Whoever compiles the project ships it too.
    stages.extend((ship && !stages.contains(&Stage::Build)).then_some(Stage::Artifacts));
    Ok(Todo { stages, suites, publish })
}

pub fn plan(gctx: &GlobalContext<'_>, images: &[(Image, Derived)], options: Options<'_>) -> Result<Plan> {
    let history = options.since.map(|revision| History::read(gctx, revision, images)).transpose()?;
    let otherwise = if options.ask_stores { "it is not in the registry" } else { "it has not been built" };

    let (mut plan, mut asked) = (Plan::default(), BTreeMap::new());
    for (image, derived) in images {
        for unit in BuildUnit::all(gctx.workspace, image, derived)? {
            let then = history.as_ref().map(|history| history.then(&unit)).transpose()?;
            let todo = if options.ask_stores {
                todo(&unit, options, |cache_tag| match asked.get(&(cache_tag.to_string(), cache_tag.key)) {
                    Some(found) => Ok(*found),
                    None => Ok(*asked
                        .entry((cache_tag.to_string(), cache_tag.key))
                        .or_insert(gctx.stores.find(cache_tag)?.is_some())),
                })?
            } else {
                todo(&unit, options, |cache_tag| Ok(then.as_ref().is_some_and(|then| then.has_done(cache_tag.key))))?
            };
            let past = then.as_ref().map(|then| &then.past);
            plan.add(&image.name, unit.view, unit.files, &todo, past, otherwise);
        }
    }
    Ok(plan)
}
