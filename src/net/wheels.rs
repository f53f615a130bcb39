//! From requirements to pinned wheels: the resolver gives versions, and the index's pages give the files.

use std::sync::Mutex;

use url::Url;

use super::pypi::Link;
use super::resolver::{Resolver, Unresolved, Versions};
use super::{Attempts, Fetcher};
use crate::ecosystem::python::{Problem, Wheel};
use crate::host::parallel::for_each;
use crate::host::progress::Event;
use crate::types::error::{Error, Result, list};
use crate::types::location::{Location, Registry};

/// An index's address, and whether it stands for PyPI.
type Index = (String, bool);

const UNREACHABLE: &str = "check the network and the indexes; only the PyPI mirror can have a password";

impl Fetcher<'_> {
    pub fn wheels(&self, problem: &Problem<'_>) -> Result<Vec<Wheel>> {
        let Problem { interpreter, requirements, .. } = problem;
        let main = self.main_index(problem)?;
        (self.progress)(Event::Status(&format!(
            "Resolving {} for Python {}",
            list(&requirements.requests),
            interpreter.python
        )));
        let scratch = self.cache.scratch()?;
        let resolver =
            Resolver { interpreter, requirements, index: &main.0, folder: scratch.path(), cache: &self.cache.python() };
        let versions =
            keeping_pins(&resolver, problem)?.map_err(|unresolved| self.explain_resolver(problem, unresolved))?;

        let wheels = Mutex::new(Vec::new());
        for_each(&Vec::from_iter(versions), |(name, version)| {
            let wheel = self.wheel(problem, &main, name, version)?;
            wheels.lock().into_iter().for_each(|mut wheels| wheels.push(wheel.clone()));
            Ok(())
        })?;
        Ok(wheels.into_inner().unwrap_or_default())
    }

    /// The resolver contacts the indexes by itself, so all of them are checked here.
    fn main_index(&self, Problem { requirements, .. }: &Problem<'_>) -> Result<Index> {
        if self.http.offline {
            return Err(Error::failed("new Python requirements cannot be resolved offline")
                .help("run this once without --offline"));
        }
        let main = match (&requirements.index, self.mirrors.get(Registry::Pypi)) {
            (Some(url), _) => (url.clone(), false),
            (None, Some(mirror)) => (mirror.to_string(), true),
            (None, None) => {
                return Err(Error::failed(self.mirrors.why_none(Registry::Pypi)).help("set ENVGEN_MIRROR_PYPI"));
            }
        };
        for url in requirements.index.iter().chain(&requirements.extra_indexes).filter_map(|url| Url::parse(url).ok()) {
            let refused = |why: String| Error::failed(format!("the index {url} cannot be asked: {why}"));
            self.http.may_contact(&url).map_err(|failure| failure.into_error(refused))?;
        }
        Ok(main)
    }

    /// The first of the extra indexes that has a project, or else the main one.
    fn index_of(&self, problem: &Problem<'_>, main: &Index, name: &str) -> Result<Index> {
        for url in &problem.requirements.extra_indexes {
            let unknown = |why: String| {
                Error::failed(format!("the index {url} does not say whether it has {name}: {why}")).help(UNREACHABLE)
            };
            if self.has_project(url, name).map_err(|failure| failure.into_error(unknown))? {
                return Ok((url.clone(), false));
            }
        }
        Ok(main.clone())
    }

    fn wheel(&self, problem: &Problem<'_>, main: &Index, name: &str, version: &str) -> Result<Wheel> {
        let (mut attempts, allowed) = (Attempts::default(), problem.requirements.hashes.get(name));
        let (index, is_pypi) = self.index_of(problem, main, name)?;
        let shown = Url::parse(&index).map(|url| self.mirrors.show(&url)).unwrap_or_default();
        let links = attempts.record(&shown, self.project_files(&index, name, is_pypi))?.unwrap_or_default();
        let best = problem.interpreter.choose(version, links.iter().map(|link| link.name.as_str()));
        let mut fitting: Vec<Link> = best.into_iter().map(|index| links[index].clone()).collect();
        // A file that is added to a release moves no pin.
        fitting.sort_by_key(|link| problem.pinned.iter().all(|wheel| Some(wheel.sha256) != link.sha256));
        for Link { name: file, url, sha256 } in fitting {
            let location = if is_pypi { format!("pypi:{name}/{file}") } else { url.to_string() };
            let location: Location = location.parse().map_err(Error::failed)?;
            let sha256 = sha256.map_or_else(|| self.pin(std::slice::from_ref(&location)), Ok)?;
            if allowed.is_none_or(|allowed| allowed.contains(&sha256)) {
                return Ok(Wheel { name: name.to_owned(), version: version.to_owned(), sha256, location });
            }
            attempts.notes.push(format!("{file} is {sha256}, which no --hash allows"));
        }
        Err(Error::failed(format!("no wheel of {name} {version} can be pinned from {shown}"))
            .notes(attempts.notes)
            .help("check the index and any --hash, or ask for another version"))
    }

    fn explain_resolver(&self, problem: &Problem<'_>, unresolved: Unresolved) -> Error {
        let requests = list(&problem.requirements.requests);
        match unresolved {
            Unresolved::Invalid(why) => {
                Error::invalid(format!("one of these Python requirements is not valid: {requests}"))
                    .note(self.mirrors.mask(&why))
                    .help("write it as in `numpy>=1.26; python_version >= '3.9'`")
            }
            Unresolved::Failure(why) => Error::failed(format!("the Python requirements {requests} cannot be resolved"))
                .note(self.mirrors.mask(&why))
                .help(UNREACHABLE),
            Unresolved::Conflict(why) => {
                let mut error = Error::failed(format!("no wheels meet the Python requirements {requests}"))
                    .note(self.mirrors.mask(&why));
                if !problem.requirements.extra_indexes.is_empty() {
                    error = error
                        .note("a name comes only from the first index that has it, the extra ones first and in order");
                }
                error.note("only the PyPI mirror can have a password").help(
                    "loosen a requirement. A project with only a source archive is refused, since that can download \
                     what no digest covers: ask for the real wheel, and name the index that holds it in `extra-indexes`",
                )
            }
        }
    }
}

/// Moves only the pins that it must: each one that a free choice would not keep is tried on its own.
fn keeping_pins(resolver: &Resolver<'_>, problem: &Problem<'_>) -> Result<Result<Versions, Unresolved>> {
    let pins = problem.pinned.iter().rev().filter(|wheel| !problem.newest.contains(&wheel.name));
    let mut pins: Versions = pins.map(|wheel| (wheel.name.clone(), wheel.version.clone())).collect();
    if problem.newest.is_empty() && !pins.is_empty() {
        match resolver.resolve(&pins)? {
            Err(Unresolved::Conflict(_)) => {}
            settled => return Ok(settled),
        }
    }
    let mut best = match resolver.resolve(&Versions::new())? {
        Ok(versions) => versions,
        unsolvable => return Ok(unsolvable),
    };
    let mut kept = best.clone();
    kept.retain(|name, version| problem.newest.contains(name) || pins.get(name) == Some(version));
    // Restoring one pin can bring back a project that the free choice did not have.
    while let Some(name) =
        pins.keys().find(|name| best.get(*name).is_some_and(|chosen| *chosen != pins[*name])).cloned()
    {
        kept.extend(pins.remove_entry(&name));
        match resolver.resolve(&kept)? {
            Ok(versions) => best = versions,
            Err(Unresolved::Conflict(_)) => drop(kept.remove(&name)),
            failure => return Ok(failure),
        }
    }
    Ok(Ok(best))
}
