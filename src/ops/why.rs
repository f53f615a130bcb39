//! `why`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::ecosystem::deb::{Closure, ESSENTIAL};
use crate::ecosystem::python::project_of;
use crate::lockfile::LockedVariant;
use crate::resolve::pins::{Line, Trace, Traces};
use crate::types::error::{Error, Result, list};

/// One thing of that name. A package and a `.deb` can have the same.
#[derive(Serialize)]
pub struct Answer {
    pub kind: &'static str,
    pub name: String,
    pub version: Option<String>,
    /// Each leads from the thing itself back to a line of the image.
    pub chains: Vec<Vec<Link>>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub says: String,
    /// A dependency between two `.deb` files stands on no line.
    pub file: Option<String>,
    pub line: Option<usize>,
}

pub fn why(traces: &Traces, view: LockedVariant<'_>, name: &str) -> Result<Vec<Answer>> {
    let trace = |view: LockedVariant<'_>| &traces[&(view.variant.clone(), view.platform)];
    let found = answers(view, trace(view), name);
    if !found.is_empty() {
        return Ok(found);
    }
    let error = Error::failed(format!("the variant `{}` has no package, .deb or variable `{name}`", view.variant));
    let others: BTreeSet<_> = view
        .lock
        .views()
        .filter(|other| !answers(*other, trace(*other), name).is_empty())
        .map(|other| other.variant)
        .collect();
    if !others.is_empty() {
        return Err(error.help(format!("ask with --variant about one that has: {}", list(others))));
    }
    let packages = view.environment.packages.keys().map(|name| &**name);
    let variables = trace(view).variables.iter().map(|(name, _)| name.as_str());
    Err(error.suggest(name, packages.chain(variables).chain(view.lock.debs.values().map(|deb| deb.name.as_str()))))
}

fn answers(view: LockedVariant<'_>, trace: &Trace, name: &str) -> Vec<Answer> {
    let answer = |kind: &'static str, name: &str, version: Option<String>, chains: Vec<Vec<Link>>| {
        (!chains.is_empty()).then(|| Answer { kind, name: name.to_owned(), version, chains })
    };
    let mut answers = Vec::new();

    let providers = view.lock.providers(view.environment);
    if let Some(package) = view.environment.packages.get_key_value(name).map(|(name, _)| name).or(providers.get(name)) {
        let lines = trace.packages.iter().filter(|(asked, _)| asked == package);
        let version = view.package(package).inputs.version.to_string();
        answers.extend(answer("package", package, Some(version), lines.map(|(_, line)| chain(trace, line)).collect()));
    }

    let mut debs: BTreeMap<(&str, &str), BTreeSet<Vec<Link>>> = BTreeMap::new();
    for id in view.deb_sets() {
        let set = &view.lock.deb_sets[id];
        let members = || view.lock.debs_of(set);
        let providing = || members().find(|deb| deb.provided().any(|provided| provided == name));
        let Some(deb) = members().find(|deb| deb.name == name).or_else(providing) else { continue };
        let installed = Closure::new(&view.lock.installed(id).into_values().collect::<Vec<_>>(), view.platform);
        for request in &set.requests {
            let path = if request == ESSENTIAL { Some(Vec::new()) } else { installed.path(request, &deb.name) };
            let Some(path) = path else { continue };
            let depends = || {
                path.windows(2).rev().map(|pair| Link {
                    says: format!("{} depends on {}", pair[0], pair[1]),
                    file: None,
                    line: None,
                })
            };
            let lines = trace.requests.iter().filter(|(asked, _)| asked == request);
            debs.entry((&deb.name, &deb.version))
                .or_default()
                .extend(lines.map(|(_, line)| depends().chain(chain(trace, line)).collect()));
        }
    }
    for ((name, version), chains) in debs {
        let mut chains = Vec::from_iter(chains);
        chains.sort_by_key(Vec::len);
        // One line can ask for several packages that all need this one. The shortest way is enough.
        let mut lines = BTreeSet::new();
        chains.retain(|chain| lines.insert(chain.iter().find_map(|link| link.file.clone().zip(link.line))));
        answers.extend(answer("deb", name, Some(version.to_owned()), chains));
    }

    if let Some((image, deb)) =
        view.base_image().and_then(|(image, base)| Some((image, base.debs.iter().find(|deb| deb.name == name)?)))
    {
        let link = Link { says: format!("the base image {image} has it"), file: None, line: None };
        answers.extend(answer("deb", name, Some(deb.version.clone()), vec![vec![link]]));
    }

    let sets = view.wheel_sets(&view.stages());
    if let Some((set, wheel)) =
        sets.iter().rev().find_map(|set| Some((set, set.wheels.iter().find(|wheel| wheel.name == project_of(name))?)))
    {
        let mut chains: Vec<_> =
            trace.wheels.iter().filter(|(asked, _)| *asked == wheel.name).map(|(_, line)| chain(trace, line)).collect();
        // The resolver does not say which requirement has brought in another.
        let says = format!("it comes with the Python requirements {}", list(&set.requirements.requests));
        chains.extend(chains.is_empty().then(|| vec![Link { says, file: None, line: None }]));
        answers.extend(answer("wheel", &wheel.name, Some(wheel.version.clone()), chains));
    }

    let lines = trace.variables.iter().filter(|(variable, _)| variable == name);
    answers.extend(answer("variable", name, None, lines.map(|(_, line)| chain(trace, line)).collect()));
    answers
}

/// A line, then the line that brought in its recipe, and so on.
fn chain(trace: &Trace, line: &Line) -> Vec<Link> {
    let cause =
        |line: &&Line| trace.packages.iter().find(|(name, _)| Some(name) == line.by.as_ref()).map(|(_, line)| line);
    let link = |line: &Line| Link {
        says: line.says.clone(),
        file: Some(line.origin.file().to_owned()),
        line: Some(line.origin.line()),
    };
    std::iter::successors(Some(line), cause).map(link).collect()
}
