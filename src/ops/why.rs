//! `why`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde::Serialize;

use crate::ecosystem::conda;
use crate::ecosystem::deb::{Closure, Deb, ESSENTIAL};
use crate::ecosystem::python::{Wheel, project_of};
use crate::lockfile::PinnedFile;
use crate::resolve::Locked;
use crate::resolve::LockedVariant;
use crate::resolve::trace::{Line, Trace};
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
    /// A dependency between two files of an index stands on no line.
    pub file: Option<String>,
    pub line: Option<usize>,
}

pub fn why(locked: &Locked, variant: LockedVariant<'_>, name: &str) -> Result<Vec<Answer>> {
    let found = answers(variant, name);
    if !found.is_empty() {
        return Ok(found);
    }
    let error = Error::failed(format!("the variant `{}` has no package, .deb or variable `{name}`", variant.name));
    let others: BTreeSet<_> =
        locked.variants().filter(|other| !answers(*other, name).is_empty()).map(|other| other.name).collect();
    if !others.is_empty() {
        return Err(error.help(format!("ask with --variant about one that has: {}", list(others))));
    }
    let packages = variant.environment.packages.keys().map(|name| &**name);
    let variables = variant.environment.trace.variables.iter().map(|(name, _)| name.as_str());
    Err(error.suggest(name, packages.chain(variables).chain(locked.lock.solved().into_iter().map(|(_, name, _)| name))))
}

fn answers(variant: LockedVariant<'_>, name: &str) -> Vec<Answer> {
    let (trace, mut answers) = (&variant.environment.trace, Vec::new());
    let mut answer = |kind: &'static str, name: &str, version: Option<&str>, chains: Vec<Vec<Link>>| {
        if !chains.is_empty() {
            answers.push(Answer { kind, name: name.to_owned(), version: version.map(str::to_owned), chains });
        }
    };
    if let Some(package) = variant.find_package(name) {
        let lines = trace.packages.iter().filter(|(asked, _)| *asked == package.name);
        answer(
            "package",
            &package.name,
            Some(&package.version.to_string()),
            lines.map(|(_, line)| chain(trace, line)).collect(),
        );
    }

    let files = variant.solved_files();
    let names: Vec<&str> = variant.lock.compilers_called(name).chain([name]).collect();
    let mut named = Vec::from_iter(files.iter().copied().filter(|file| names.iter().any(|name| is_named(*file, name))));
    if !named.iter().any(|file| matches!(file, PinnedFile::Deb(_))) {
        let provides =
            |file: &PinnedFile<'_>| matches!(file, PinnedFile::Deb(deb) if deb.provided().any(|one| one == name));
        named.extend(files.into_iter().filter(provides));
    }
    // A base image can have the very version that another stage downloads.
    let by_version: BTreeMap<_, _> =
        named.into_iter().filter_map(|file| Some(((file.package()?, file.download().is_none()), file))).collect();
    for (((kind, name, version), _), file) in by_version {
        let chains = match file {
            PinnedFile::Deb(deb) => deb_chains(variant, deb),
            PinnedFile::Wheel(wheel) => wheel_chains(variant, wheel),
            PinnedFile::Conda(package) => conda_chains(variant, package),
            PinnedFile::Source(_) | PinnedFile::Checkout(_) | PinnedFile::Blob(..) => continue,
        };
        answer(kind, name, Some(version), chains);
    }

    let lines = trace.variables.iter().filter(|(variable, _)| variable == name);
    answer("variable", name, None, lines.map(|(_, line)| chain(trace, line)).collect());
    answers
}

fn is_named(file: PinnedFile<'_>, name: &str) -> bool {
    match file {
        PinnedFile::Wheel(wheel) => wheel.name == project_of(name),
        _ => file.package().is_some_and(|(_, own, _)| own == name),
    }
}

impl Link {
    fn without_line(says: String) -> Self {
        Self { says, file: None, line: None }
    }
}

fn deb_chains(variant: LockedVariant<'_>, deb: &Deb) -> Vec<Vec<Link>> {
    let (lock, trace) = (variant.lock, &variant.environment.trace);
    if !deb.has_file() {
        let image = variant.base_image().into_iter();
        return image.map(|(image, _)| vec![Link::without_line(format!("the base image {image} has it"))]).collect();
    }
    let mut chains: BTreeSet<Vec<Link>> = BTreeSet::new();
    for id in variant.deb_sets() {
        let set = &lock.deb_sets[id];
        if !lock.debs_of(set).any(|member| (&member.name, &member.version) == (&deb.name, &deb.version)) {
            continue;
        }
        if set.question.graft {
            let says = "it is a security fix, which `update --security` has taken";
            chains.insert(vec![Link::without_line(says.to_owned())]);
            continue;
        }
        let installed = Closure::new(&lock.installed(id).into_values().collect::<Vec<_>>(), variant.platform);
        for request in &set.question.requests {
            let path = if request == ESSENTIAL { Some(Vec::new()) } else { installed.path(request, &deb.name) };
            let Some(path) = path else { continue };
            let lines = trace.requests.iter().filter(|(asked, _)| asked == request);
            chains.extend(lines.map(|(_, line)| dependencies(&path).chain(chain(trace, line)).collect()));
        }
    }
    let mut chains = Vec::from_iter(chains);
    chains.sort_by_key(Vec::len);
    // One line can ask for several packages that all need this one. The shortest way is enough.
    let mut lines = BTreeSet::new();
    chains.retain(|chain| lines.insert(chain.iter().find_map(|link| link.file.clone().zip(link.line))));
    chains
}

fn wheel_chains(variant: LockedVariant<'_>, wheel: &Wheel) -> Vec<Vec<Link>> {
    let trace = &variant.environment.trace;
    let lines = trace.wheels.iter().filter(|(asked, _)| *asked == wheel.name);
    let mut chains: Vec<_> = lines.map(|(_, line)| chain(trace, line)).collect();
    // The resolver does not say which requirement has brought in another.
    if chains.is_empty()
        && let Some((_, set)) = variant.wheel_sets().find(|(_, set)| set.wheels.contains(wheel))
    {
        let requests = list(&set.requirements.requests);
        chains.push(vec![Link::without_line(format!("it comes with the Python requirements {requests}"))]);
    }
    chains
}

fn conda_chains(variant: LockedVariant<'_>, package: &conda::Package) -> Vec<Vec<Link>> {
    let (trace, mut chains) = (&variant.environment.trace, BTreeSet::new());
    for set in variant.environment.conda.sets.values().map(|id| &variant.lock.conda_sets[id]) {
        if set.installer.as_ref() == Some(package) {
            chains.insert(vec![Link::without_line("it installs the conda packages".to_owned())]);
        }
        if set.get(&package.name).is_none_or(|own| own.version != package.version) {
            continue;
        }
        for (spec, line) in trace.conda.iter().filter(|(spec, _)| set.question.specs().any(|own| own == spec)) {
            let is_unpacked =
                |source: &conda::Source| source.spec == *spec && source.files(&set.packages).contains(&package);
            if set.question.requests.contains(spec) || set.question.sources.iter().any(is_unpacked) {
                let path = conda::path(&set.packages, spec.name(), &package.name);
                chains.extend(path.map(|path| dependencies(&path).chain(chain(trace, line)).collect::<Vec<_>>()));
            }
        }
    }
    let mut chains = Vec::from_iter(chains);
    chains.sort_by_key(Vec::len);
    chains
}

/// A path of dependencies, from its end back to its start.
fn dependencies(path: &[impl Display]) -> impl Iterator<Item = Link> {
    path.windows(2).rev().map(|pair| Link::without_line(format!("{} depends on {}", pair[0], pair[1])))
}

fn chain(trace: &Trace, line: &Line) -> Vec<Link> {
    let link = |line: &Line| Link {
        says: line.says.clone(),
        file: Some(line.origin.file().to_owned()),
        line: Some(line.origin.line()),
    };
    trace.chain(line).map(link).collect()
}
