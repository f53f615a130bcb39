//! From requirements to pinned wheels: the resolver gives versions, and the index's pages give the files.

use fs_err as fs;
use tempfile::NamedTempFile;

use super::Fetcher;
use super::pypi::{Indexes, Listed, UNREACHABLE};
use super::resolver::{Resolver, Unresolved, Versions};
use crate::ecosystem::python::{Problem, Wheel, project_of};
use crate::host::parallel::{self, for_each};
use crate::host::progress::Event;
use crate::types::error::{Error, Result, list};

impl Fetcher<'_> {
    pub fn wheels(&self, problem: &Problem<'_>) -> Result<Vec<Wheel>> {
        let Problem { interpreter, requirements, .. } = problem;
        if self.http.offline {
            return Err(Error::failed("new Python requirements cannot be resolved offline")
                .help("run this once without --offline"));
        }
        let (indexes, uv) = (&self.indexes(requirements)?, &self.uv()?);
        (self.progress)(Event::Status(&format!(
            "Resolving {} for Python {}",
            list(&requirements.requests),
            interpreter.python
        )));
        let scratch = self.cache.scratch()?;
        // uv's cache holds the addresses that it has asked, and CI services store and share caches.
        let cache = &if indexes.may_hold_secret() { scratch.path().to_owned() } else { self.cache.python() };
        // For the same reason, this is not in the cache.
        let netrc = NamedTempFile::new()?;
        fs::write(&netrc, self.http.logins.of_netrc().to_netrc())?;
        let (folder, netrc) = (scratch.path(), netrc.path());
        let resolver = Resolver { uv, interpreter, requirements, indexes, folder, cache, netrc };
        let mut outcome = keeping_pins(&resolver, problem)?;
        // uv does not wait for a busy index, and takes one that refuses it for one without the project.
        if let Err(Unresolved::Conflict(_) | Unresolved::Failure(_)) = outcome {
            let projects = Vec::from_iter(requirements.requests.iter().map(|request| project_of(request)));
            for_each(&projects, |project| self.project_files(indexes, project).map(drop))?;
            outcome = keeping_pins(&resolver, problem)?;
        }
        let versions = outcome.map_err(|unresolved| self.explain_resolver(problem, unresolved))?;
        parallel::map(&Vec::from_iter(versions), |(name, version)| self.wheel(problem, indexes, name, version))
    }

    fn wheel(&self, problem: &Problem<'_>, indexes: &Indexes<'_>, name: &str, version: &str) -> Result<Wheel> {
        let (files, allowed) = (self.project_files(indexes, name)?, problem.requirements.hashes.get(name));
        let best = problem.interpreter.choose(version, files.iter().map(|file| file.name.as_str()));
        let mut fitting: Vec<&Listed> = best.into_iter().map(|index| &files[index]).collect();
        // A file that is added to a release moves no pin.
        fitting.sort_by_key(|file| problem.pinned.iter().all(|wheel| Some(wheel.sha256) != file.sha256));
        let mut refused = Vec::new();
        for Listed { name: file, location, sha256 } in fitting {
            let sha256 = sha256.map_or_else(|| self.pin(std::slice::from_ref(location)).map(|pin| pin.sha256), Ok)?;
            if allowed.is_none_or(|allowed| allowed.contains(&sha256)) {
                let (name, version, location) = (name.to_owned(), version.to_owned(), location.clone());
                return Ok(Wheel { name, version, sha256, location });
            }
            refused.push(format!("{file} is {sha256}, which no --hash allows"));
        }
        Err(Error::failed(format!("no wheel of {name} {version} can be pinned"))
            .notes(refused)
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
                error.help(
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
