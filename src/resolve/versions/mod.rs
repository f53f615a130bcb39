//! Chooses a version and options for each package of a variant.
//!
//! The search proposes a graph, checks it, and learns from each conflict a set of decisions that cannot stand together.
//! The next proposal avoids every such set. It ends with a graph without conflicts, or with the empty set.
//!
//! A general solver does not fit: a `when` can ask whether a package is absent, and an option has its default unless
//! somebody asks for another value. Both depend on the whole graph, so [`walk`] repeats until it stops changing.

mod blame;
mod cards;
mod conflicts;
mod offers;
mod scope;
mod supports;
mod target;
mod toolchain;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

use self::blame::Blame;
use self::conflicts::Conflict;
pub use self::offers::choose;
pub use self::scope::Scope;
pub use self::target::Target;
use crate::ecosystem::conda;
use crate::manifest::recipe::{Dependency, Kind, Recipe, Release};
use crate::types::condition::Scalar;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::version::{Version, VersionReq};

const MAX_PROPOSALS: usize = 20_000;

pub type Nodes = BTreeMap<Name, Node>;

/// One package of the graph.
#[derive(Clone, Debug)]
pub struct Node {
    pub recipe: Rc<Recipe>,
    pub version: Version,
    pub release: Rc<Release>,
    /// If its version is of a range, the files on conda-forge that have it.
    pub builds: Vec<conda::Package>,
    pub options: BTreeMap<Name, Scalar>,
    /// Who wants it. The first one brought it in.
    pub requirements: Vec<Requirement>,
    /// The package that each of its dependencies means, by the name that the recipe uses.
    pub dependencies: BTreeMap<Name, (Name, Kind)>,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.recipe.name, self.version)
    }
}

/// A line that asks for a package, by its own name or one that it provides.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub name: Name,
    /// `None` is the image.
    pub by: Option<(Name, Rc<Release>)>,
}

impl Requirement {
    fn dependency(&self) -> Option<&Dependency> {
        self.by.as_ref().map(|(_, release)| &release.dependencies[&self.name])
    }

    fn wants<'a>(&'a self, target: &Target<'a>) -> (&'a VersionReq, &'a BTreeMap<Name, Scalar>) {
        match self.dependency() {
            Some(dependency) => (&dependency.version, &dependency.options),
            None => {
                let request = &target.variant.packages[&self.name];
                (&request.version, &request.options)
            }
        }
    }

    fn accepts(&self, target: &Target<'_>, recipe: &Recipe, version: &Version) -> bool {
        self.wants(target).0.matches(version) && !self.passes_over(target, recipe, version)
    }

    /// Whether this is a pre-release that nobody has asked for. The image can ask on behalf of every recipe.
    fn passes_over(&self, target: &Target<'_>, recipe: &Recipe, version: &Version) -> bool {
        if !version.is_pre_release() || target.preinstalled(recipe).is_some() {
            return false;
        }
        let of_image = target.variant.packages.get(&recipe.name).map(|request| &request.version);
        let is_named =
            of_image.into_iter().chain([self.wants(target).0]).any(|wanted| wanted.names_pre_release_of(version));
        let has_release = !recipe.ranges.is_empty() || !recipe.releases.keys().all(Version::is_pre_release);
        !is_named && has_release
    }

    /// The requirement in words: `app 1.2 needs zlib >=1.3`.
    pub fn describe(&self, target: &Target<'_>, nodes: &Nodes) -> String {
        format!("{} {} {}", self.requirer(nodes), self.name, self.wants(target).0).trim_end_matches(" *").to_owned()
    }

    fn requirer(&self, nodes: &Nodes) -> String {
        self.by.as_ref().map_or_else(|| "the image asks for".to_owned(), |(by, _)| format!("{} needs", nodes[by]))
    }

    pub fn origin(&self, target: &Target<'_>) -> Origin {
        match &self.by {
            Some((_, release)) => release.origin.key("dependencies").key(&self.name),
            None => target.variant.origin.key("packages").key(&self.name),
        }
    }
}

/// What was decided for a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Choice {
    Version(Version),
    Provider(Name),
}

type Decisions = BTreeMap<Name, Choice>;

/// Decisions that cannot all stand, and the conflicts that show it.
#[derive(Default)]
struct Incompatibility {
    decisions: Decisions,
    conflicts: BTreeSet<usize>,
}

#[derive(Default)]
struct Incompatibilities {
    all: Vec<Incompatibility>,
    by_decision: BTreeMap<(Name, Choice), Vec<usize>>,
    seen: BTreeSet<Decisions>,
}

impl Incompatibilities {
    /// Says whether the incompatibility is new.
    fn learn(&mut self, incompatibility: Incompatibility) -> bool {
        if !self.seen.insert(incompatibility.decisions.clone()) {
            return false;
        }
        for decision in incompatibility.decisions.clone() {
            self.by_decision.entry(decision).or_default().push(self.all.len());
        }
        self.all.push(incompatibility);
        true
    }

    /// An incompatibility that rules out this choice, given the decisions so far.
    fn against(&self, name: &Name, choice: &Choice, decided: &Decisions) -> Option<&Incompatibility> {
        let incompatibilities =
            self.by_decision.get(&(name.clone(), choice.clone()))?.iter().map(|index| &self.all[*index]);
        let stands = |(other, choice): (&Name, &Choice)| other == name || decided.get(other) == Some(choice);
        incompatibilities
            .filter(|incompatibility| incompatibility.decisions.iter().all(stands))
            .min_by_key(|incompatibility| incompatibility.decisions.len())
    }
}

pub struct Resolution {
    pub nodes: Nodes,
    /// Each package comes after its dependencies.
    pub order: Vec<Name>,
}

/// The versions that a resolution should have if it can.
#[derive(Default)]
pub struct Preferences {
    /// To be as new as possible, even if pins must move for that.
    pub newest: BTreeSet<Name>,
    /// The variant's pins.
    pub pinned: BTreeMap<Name, Version>,
    /// The package that each virtual name was pinned to.
    pub providers: BTreeMap<Name, Name>,
    /// What other variants use. Taking the same version shares its build.
    pub elsewhere: BTreeMap<Name, Version>,
}

/// Moves only the pins that it must. What has no pin is as new as the pins allow.
fn resolve(target: &Target<'_>, preferences: &Preferences) -> Result<Resolution> {
    let mut fixed = BTreeMap::new();
    let mut best = search(target, preferences, &fixed)?;

    // A search gives way on whichever package it meets last. So each wish that it has not met is tried on its own.
    let mut wishes: Vec<(&Name, Version)> = Vec::new();
    for (name, node) in
        preferences.newest.iter().filter_map(|name| best.nodes.get_key_value(name).map(|(_, node)| (name, node)))
    {
        let candidates = target.offers.candidates(&node.recipe, node.requirements[0].wants(target).0);
        wishes.extend(candidates.into_iter().map(|candidate| (name, candidate.version)));
    }
    wishes.extend(preferences.pinned.iter().map(|(name, version)| (name, version.clone())));
    for (name, version) in wishes {
        let has = |resolution: &Resolution| resolution.nodes.get(name).map(|node| node.version == version);
        if fixed.contains_key(name) || has(&best).is_none() {
            continue;
        }
        fixed.insert(name.clone(), version.clone());
        if has(&best) == Some(false) {
            match search(target, preferences, &fixed) {
                Ok(better) if has(&better) == Some(true) => best = better,
                _ => drop(fixed.remove(name)),
            }
        }
    }
    Ok(best)
}

/// A package in `fixed` gets no other version, as long as its recipe has that one.
fn search(target: &Target<'_>, preferences: &Preferences, fixed: &BTreeMap<Name, Version>) -> Result<Resolution> {
    let mut incompatibilities = Incompatibilities::default();
    let mut conflicts: Vec<Conflict> = Vec::new();
    let blame = Blame::new(target);
    for _ in 0..MAX_PROPOSALS {
        let proposal = walk::propose(target, preferences, fixed, &incompatibilities)?;
        let found = match proposal.dead_ends.is_empty() {
            true => {
                conflicts::find(&proposal, &blame)?.into_iter().map(|conflict| (conflict, BTreeSet::new())).collect()
            }
            false => conflicts::dead_ends(&proposal, &blame, &incompatibilities)?,
        };
        if found.is_empty() {
            return Ok(Resolution { order: order(target, &proposal.nodes)?, nodes: proposal.nodes });
        }
        let mut progress = false;
        for (conflict, mut causes) in found {
            let decisions = conflict.decisions.clone();
            causes.insert(conflicts.len());
            conflicts.push(conflict);
            if decisions.is_empty() {
                return Err(conflicts::explain(target, causes.iter().map(|index| &conflicts[*index])));
            }
            progress |= incompatibilities.learn(Incompatibility { decisions, conflicts: causes });
        }
        if !progress {
            return Err(conflicts::explain(target, conflicts.iter()));
        }
    }
    Err(Error::failed(format!("gave up on the variant `{}` after {MAX_PROPOSALS} sets of versions", target.name))
        .help("narrow the versions under [packages]"))
}

fn order(target: &Target<'_>, nodes: &Nodes) -> Result<Vec<Name>> {
    let mut graph = DiGraphMap::<&Name, &Name>::new();
    for (name, node) in nodes {
        graph.add_node(name);
        for (asked, (dependency, _)) in &node.dependencies {
            graph.add_edge(name, dependency, asked);
        }
    }
    let components = kosaraju_scc(&graph);
    for component in &components {
        let Some(&start) = component.iter().min() else { continue };
        let Some(next) = graph.neighbors(start).find(|next| component.contains(next)) else { continue };
        let (_, way_back) = astar(&graph, next, |node| node == start, |_| 1, |_| 0).unwrap_or_default();
        let cycle: Vec<&Name> = [start].into_iter().chain(way_back).collect();
        let names: Vec<&str> = cycle.iter().map(|name| &***name).collect();
        let more = if names.len() > 20 { format!(" -> {} more", names.len() - 20) } else { String::new() };
        let mut error =
            Error::invalid(format!("dependency cycle: {}{more}", names[..names.len().min(20)].join(" -> ")));
        for pair in cycle.windows(2).take(8) {
            let origin = nodes[pair[0]].release.origin.key("dependencies").key(graph[(pair[0], pair[1])]);
            error = error.at(origin.place(format!("{} needs {}", pair[0], pair[1])));
        }
        return Err(error.note(format!("in the variant `{}`", target.name)).help("remove one of these dependencies"));
    }
    Ok(components.into_iter().flatten().cloned().collect())
}

#[cfg(test)]
mod tests;
