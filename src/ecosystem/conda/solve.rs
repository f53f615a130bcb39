//! Puts a question to rattler's solver, with only that part of the index which could be in the answer.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rattler_conda_types::{
    GenericVirtualPackage, MatchSpec, Matches as _, PackageName, PackageRecord, RepoDataRecord, VersionWithSource,
};
use rattler_solve::resolvo::Solver;
use rattler_solve::{SolveError, SolverImpl as _, SolverTask};
use serde::{Deserialize, Serialize};

use super::spec::{self, Spec, name_of};
use super::{CONDA, Package, Record, Source, closure};
use crate::types::error::{Error, Result};
use crate::types::platform::Platform;

/// Gives the files of one name.
type Index<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<Record>>;

/// Its digest is in users' locks, so a new field must be left out when it has its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub platform: Platform,
    /// The virtual packages that differ between images, each with its version.
    pub system: BTreeMap<String, String>,
    /// What is installed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub requests: BTreeSet<Spec>,
    /// What recipes unpack.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sources: BTreeSet<Source>,
    /// These hold for a package that something else brings in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub constraints: BTreeSet<Spec>,
}

#[derive(Default)]
pub struct Preferences<'a> {
    /// They move only if there is no answer otherwise.
    pub pinned: Vec<&'a Package>,
    /// What other sets have. Of two with one name, the first counts.
    pub elsewhere: Vec<&'a Package>,
    /// To be as new as possible, even if pins must move for that.
    pub newest: BTreeSet<&'a str>,
}

pub struct Unsolvable {
    /// They cannot all be met, and any fewer of them can.
    pub specs: Vec<Spec>,
    /// In the solver's words.
    pub reason: String,
}

impl Question {
    /// Those of its requests and sources.
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.requests.iter().chain(self.sources.iter().map(|source| &source.spec))
    }

    /// What is installed or unpacked of an answer.
    fn used(&self, solved: &[Package]) -> Vec<Package> {
        let installed = closure(solved, self.requests.iter().map(Spec::name), |_| false);
        let used = installed.into_iter().chain(self.sources.iter().flat_map(|source| source.files(solved)));
        let by_name: BTreeMap<&str, &Package> = used.map(|package| (package.name.as_str(), package)).collect();
        by_name.into_values().cloned().collect()
    }

    fn virtual_packages(&self) -> Vec<GenericVirtualPackage> {
        let package = |name: &str, version: &str, build: &str| {
            let name = PackageName::new_unchecked(name);
            Some(GenericVirtualPackage { name, version: version.parse().ok()?, build_string: build.parse().ok()? })
        };
        let plain =
            CONDA.virtual_packages.iter().chain(&self.system).map(|(name, version)| package(name, version, "0"));
        plain.chain([package("__archspec", "1", &CONDA.platforms[&self.platform].archspec)]).flatten().collect()
    }
}

/// The files, sorted by name.
pub fn solve(
    question: &Question,
    preferences: &Preferences<'_>,
    index: Index<'_>,
) -> Result<Result<Vec<Package>, Unsolvable>> {
    let Preferences { pinned, elsewhere, newest } = preferences;
    let mut names = HashSet::new();
    let favoured = pinned.iter().chain(elsewhere).filter(|package| !newest.contains(&*package.name));
    let favoured = favoured.filter(|package| names.insert(&package.name));
    let favoured: Vec<_> = favoured.filter_map(|&package| convert(package.clone().into())).collect();

    let (optional, required): (Vec<_>, Vec<_>) = question.sources.iter().partition(|source| source.optional);
    let mut specs: Vec<&Spec> = question.requests.iter().chain(required.iter().map(|source| &source.spec)).collect();
    let roots = question.specs().map(Spec::to_string);
    let candidates = candidates(roots.chain(pinned.iter().flat_map(|package| package.depends.clone())), index)?;
    let problem = Problem { question, candidates, favoured };

    let mut constraints: Vec<String> = question.constraints.iter().map(Spec::to_string).collect();
    let mut best = match problem.solve(&specs, &constraints, true)? {
        Ok(solved) => solved,
        Err(_) => return problem.explain(specs).map(Err),
    };
    // Each wish is granted if it can stand with those before it.
    let (had, lacked): (Vec<&Source>, _) =
        optional.into_iter().partition(|source| pinned.iter().any(|package| package.name == source.spec.name()));
    let mut wishes: Vec<Wish<'_>> = had.iter().map(|source| Wish::Source(&source.spec)).collect();
    if !newest.is_empty() {
        let wanted = [&specs[..], &Vec::from_iter(had.iter().map(|source| &source.spec))].concat();
        let free = problem.solve(&wanted, &constraints, false)?.unwrap_or_default();
        wishes.extend(free.into_iter().filter(|package| newest.contains(&*package.name)).map(Wish::File));
    }
    wishes.extend(pinned.iter().filter(|package| !newest.contains(&*package.name)).map(|&one| Wish::File(one.clone())));
    wishes.extend(lacked.iter().map(|source| Wish::Source(&source.spec)));
    for wish in wishes {
        let counts = (specs.len(), constraints.len());
        match wish {
            Wish::Source(spec) => specs.push(spec),
            Wish::File(file) => {
                constraints.push(format!("{} =={} {}", file.name, file.version, file.build()));
                if best.iter().all(|package| package.name != file.name || package.sha256 == file.sha256) {
                    continue;
                }
            }
        }
        match problem.solve(&specs, &constraints, true)? {
            Ok(solved) => best = solved,
            Err(_) => {
                specs.truncate(counts.0);
                constraints.truncate(counts.1);
            }
        }
    }
    Ok(Ok(question.used(&best)))
}

enum Wish<'a> {
    /// That an optional source is there.
    Source(&'a Spec),
    /// That its name has this file, if it is there.
    File(Package),
}

/// The files that match one of these specs, or one that those files depend on, and so on.
fn candidates(roots: impl Iterator<Item = String>, index: Index<'_>) -> Result<Vec<RepoDataRecord>> {
    let (mut found, mut taken) = (Vec::new(), HashSet::new());
    let mut seen: HashSet<String> = roots.collect();
    let mut fresh: Vec<String> = seen.iter().cloned().collect();
    while !fresh.is_empty() {
        let mut by_name: BTreeMap<String, Vec<MatchSpec>> = BTreeMap::new();
        for text in fresh.drain(..) {
            by_name.entry(name_of(&text).to_lowercase()).or_default().extend(spec::parse(&text));
        }
        for (name, specs) in by_name {
            for record in index(&name)? {
                let sha256 = record.package.sha256;
                if !taken.contains(&sha256)
                    && let Some(record) = convert(record)
                    && specs.iter().any(|spec| spec.matches(&record.package_record))
                {
                    let depends = record.package_record.depends.iter();
                    let new: Vec<String> = depends.filter(|spec| !seen.contains(*spec)).cloned().collect();
                    seen.extend(new.iter().cloned());
                    fresh.extend(new);
                    taken.insert(sha256);
                    found.push(record);
                }
            }
        }
    }
    Ok(found)
}

/// The solver hands `url` back unread, so that holds the digest.
fn convert(Record { package, build_number, timestamp, has_features }: Record) -> Option<RepoDataRecord> {
    let (name, version) =
        (PackageName::new_unchecked(&*package.name), package.version.parse::<VersionWithSource>().ok()?);
    let mut record = PackageRecord::new(name, version, package.build().parse().ok()?);
    record.build_number = build_number;
    record.timestamp = serde_json::from_value(timestamp.into()).ok();
    record.track_features = Vec::from_iter(has_features.then(|| "any".to_owned()));
    record.subdir = package.subdir().to_owned();
    let identifier = package.location.file_name().parse().ok()?;
    (record.depends, record.constrains, record.license) = (package.depends, package.constrains, Some(package.license));
    Some(RepoDataRecord {
        package_record: record,
        identifier,
        url: format!("sha256:{}", package.sha256).parse().ok()?,
        channel: None,
    })
}

fn convert_back(RepoDataRecord { package_record: record, identifier, url, .. }: RepoDataRecord) -> Option<Package> {
    Some(Package {
        name: record.name.as_source().to_owned(),
        version: record.version.as_str().into_owned(),
        location: format!("conda-forge:{}/{identifier}", record.subdir).parse().ok()?,
        sha256: url.path().parse().ok()?,
        license: record.license?,
        depends: record.depends,
        constrains: record.constrains,
    })
}

struct Problem<'a> {
    question: &'a Question,
    candidates: Vec<RepoDataRecord>,
    favoured: Vec<RepoDataRecord>,
}

impl Problem<'_> {
    fn solve(&self, specs: &[&Spec], constraints: &[String], favours: bool) -> Result<Result<Vec<Package>, String>> {
        let task = SolverTask {
            specs: specs.iter().flat_map(|text| spec::parse(text)).collect(),
            constraints: constraints.iter().flat_map(|text| spec::parse(text)).collect(),
            virtual_packages: self.question.virtual_packages(),
            locked_packages: if favours { self.favoured.iter().collect() } else { Vec::new() },
            ..SolverTask::from_iter([&self.candidates])
        };
        match Solver.solve(task) {
            Ok(solved) => Ok(Ok(solved.records.into_iter().filter_map(convert_back).collect())),
            Err(SolveError::Unsolvable(reasons)) => Ok(Err(reasons.join("\n"))),
            Err(error) => Err(Error::failed(format!("conda-forge's index cannot be used: {error}"))
                .help("try again later, or name another mirror in ENVGEN_MIRROR_CONDA_FORGE")),
        }
    }

    /// Drops each spec without which there is still no answer.
    fn explain(&self, requests: Vec<&Spec>) -> Result<Unsolvable> {
        let constraints = self.question.constraints.iter().map(|spec| (spec, false));
        let mut all: Vec<(&Spec, bool)> = requests.into_iter().map(|spec| (spec, true)).chain(constraints).collect();
        let attempt = |all: &[(&Spec, bool)]| {
            let (requests, constraints): (Vec<_>, Vec<_>) = all.iter().partition(|(_, is_request)| *is_request);
            let requests: Vec<&Spec> = requests.into_iter().map(|&(spec, _)| spec).collect();
            let constraints: Vec<String> = constraints.into_iter().map(|(spec, _)| spec.to_string()).collect();
            Ok::<_, Error>(self.solve(&requests, &constraints, true)?.err())
        };
        for index in (0..all.len()).rev() {
            let dropped = all.remove(index);
            if attempt(&all)?.is_none() {
                all.insert(index, dropped);
            }
        }
        let reason = attempt(&all)?.unwrap_or_default();
        Ok(Unsolvable { specs: all.into_iter().map(|(spec, _)| spec.clone()).collect(), reason })
    }
}
