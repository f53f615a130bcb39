//! Proposes a graph: the most wanted choice for each name that no incompatibility rules out.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::offers::Candidate;
use super::{
    Choice, Decisions, Incompatibilities, Incompatibility, Node, Nodes, Preferences, Requirement, Scope, Target,
};
use crate::manifest::recipe::Recipe;
use crate::types::condition::Scalar;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::version::Version;

const MAX_ROUNDS: usize = 100;

#[derive(Default)]
pub(super) struct Proposal {
    pub nodes: Nodes,
    pub decisions: Decisions,
    pub dead_ends: Vec<DeadEnd>,
}

/// A name for which every choice is ruled out. The walk takes one anyway, so that conditions see a whole graph.
pub(super) struct DeadEnd {
    pub name: Name,
    pub requirement: Requirement,
    /// The incompatibilities against all of its choices, merged.
    pub incompatibility: Incompatibility,
}

/// Each round takes conditions and options from the round before.
pub(super) fn propose(
    target: &Target<'_>,
    preferences: &Preferences,
    fixed: &BTreeMap<Name, Version>,
    incompatibilities: &Incompatibilities,
) -> Result<Proposal> {
    let mut previous = Proposal::default();
    for _ in 0..MAX_ROUNDS {
        let walk = Walk {
            target,
            preferences,
            fixed,
            incompatibilities,
            previous: &previous.nodes,
            proposal: Proposal::default(),
        };
        let proposal = walk.run()?;
        let settled = |(name, node): (&Name, &Node)| {
            let before = previous.nodes.get(name);
            before.is_some_and(|before| before.options == node.options && before.dependencies == node.dependencies)
        };
        let looks_back = |node: &Node| {
            node.release.dependencies.values().any(|dependency| dependency.when.is_some())
                || node.requirements.iter().skip(1).any(|requirement| !requirement.wants(target).1.is_empty())
        };
        // Where nothing was taken from the round before, another would give the same.
        let is_final = previous.nodes.is_empty() && !proposal.nodes.values().any(looks_back);
        if is_final || proposal.decisions == previous.decisions && proposal.nodes.iter().all(settled) {
            return Ok(proposal);
        }
        previous = proposal;
    }
    Err(Error::invalid(format!("the conditions in the variant `{}` contradict each other", target.name))
        .help("look for a dependency whose `when` stops holding once the dependency is there"))
}

struct Walk<'a> {
    target: &'a Target<'a>,
    preferences: &'a Preferences,
    fixed: &'a BTreeMap<Name, Version>,
    incompatibilities: &'a Incompatibilities,
    previous: &'a Nodes,
    proposal: Proposal,
}

impl Walk<'_> {
    fn run(mut self) -> Result<Proposal> {
        let mut requirements: VecDeque<Requirement> =
            self.target.variant.packages.keys().map(|name| Requirement { name: name.clone(), by: None }).collect();
        // Virtual names wait, since a provider may come in under its own name.
        let mut waiting = VecDeque::new();
        loop {
            let (requirement, recipe) = if let Some(requirement) = requirements.pop_front() {
                let Some(recipe) = self.target.catalog.get(&requirement.name)? else {
                    waiting.push_back(requirement);
                    continue;
                };
                (requirement, recipe)
            } else if let Some(requirement) = waiting.pop_front() {
                let recipe = self.provider(&requirement)?;
                (requirement, recipe)
            } else {
                return Ok(self.proposal);
            };

            if let (Some((by, _)), Some(dependency)) = (&requirement.by, requirement.dependency())
                && let Some(by) = self.proposal.nodes.get_mut(by)
            {
                by.dependencies.insert(requirement.name.clone(), (recipe.name.clone(), dependency.kind));
            }
            if let Some(node) = self.proposal.nodes.get_mut(&recipe.name) {
                node.requirements.push(requirement);
            } else {
                let node = self.node(recipe, requirement)?;
                requirements.extend(self.requirements_of(&node)?);
                self.proposal.nodes.insert(node.recipe.name.clone(), node);
            }
        }
    }

    /// Returns the index of the choice that is taken.
    fn decide(&mut self, name: &Name, choices: &[Choice], requirement: &Requirement) -> usize {
        let decisions = &self.proposal.decisions;
        if let Some(index) = decisions.get(name).and_then(|taken| choices.iter().position(|choice| choice == taken)) {
            return index;
        }
        let against: Vec<&Incompatibility> =
            choices.iter().map_while(|choice| self.incompatibilities.against(name, choice, decisions)).collect();
        if against.len() == choices.len() {
            let incompatibility = Incompatibility {
                decisions: against.iter().flat_map(|incompatibility| incompatibility.decisions.clone()).collect(),
                conflicts: against
                    .iter()
                    .flat_map(|incompatibility| incompatibility.conflicts.iter().copied())
                    .collect(),
            };
            self.proposal.dead_ends.push(DeadEnd {
                name: name.clone(),
                requirement: requirement.clone(),
                incompatibility,
            });
        }
        let index = against.len() % choices.len();
        self.proposal.decisions.insert(name.clone(), choices[index].clone());
        index
    }

    fn provider(&mut self, requirement: &Requirement) -> Result<Rc<Recipe>> {
        let mut providers = self.target.catalog.meanings(&requirement.name)?;
        if providers.is_empty() {
            return Err(self.target.catalog.unknown(&requirement.name, &requirement.origin(self.target)));
        }
        let wanted = self.preferences;
        providers.sort_by_key(|recipe| {
            let name = &recipe.name;
            let (present, chosen) =
                (self.proposal.nodes.contains_key(name), wanted.providers.get(&requirement.name) == Some(name));
            [present, chosen, wanted.pinned.contains_key(name), wanted.elsewhere.contains_key(name)].map(|yes| !yes)
        });
        let choices: Vec<Choice> = providers.iter().map(|recipe| Choice::Provider(recipe.name.clone())).collect();
        Ok(providers.swap_remove(self.decide(&requirement.name, &choices, requirement)))
    }

    fn node(&mut self, recipe: Rc<Recipe>, requirement: Requirement) -> Result<Node> {
        let mut candidates = self.candidates(&recipe, &requirement)?;
        if let Some(index) = candidates.iter().position(|one| self.fixed.get(&recipe.name) == Some(&one.version)) {
            candidates = vec![candidates.swap_remove(index)];
        }
        let Preferences { pinned, elsewhere, .. } = self.preferences;
        candidates.sort_by_key(|one| {
            let is = |versions: &BTreeMap<Name, Version>| versions.get(&recipe.name) == Some(&one.version);
            [requirement.accepts(self.target, &recipe, &one.version), is(pinned), one.is_preferred(), is(elsewhere)]
                .map(|yes| !yes)
        });
        let choices: Vec<Choice> = candidates.iter().map(|one| Choice::Version(one.version.clone())).collect();
        let Candidate { version, release, builds } =
            candidates.swap_remove(self.decide(&recipe.name, &choices, &requirement));

        let requirements = self.previous.get(&recipe.name).map_or(&[][..], |node| &node.requirements);
        let value = |name: &Name, default: &Scalar| {
            let asked = [&requirement]
                .into_iter()
                .chain(requirements)
                .find_map(|requirement| requirement.wants(self.target).1.get(name));
            asked.or(self.target.variant.options.get(name)).unwrap_or(default).clone()
        };
        let options =
            release.options.iter().map(|(name, option)| (name.clone(), value(name, &option.default))).collect();
        Ok(Node {
            recipe,
            version,
            release,
            builds,
            options,
            requirements: vec![requirement],
            dependencies: BTreeMap::new(),
        })
    }

    /// Never empty. An image that brings its own sources has only their version.
    fn candidates(&self, recipe: &Recipe, requirement: &Requirement) -> Result<Vec<Candidate>> {
        let (target, variant) = (self.target, self.target.variant);
        if let Some(version) = target.preinstalled(recipe) {
            return Ok(vec![Candidate::listed(&version, &recipe.in_base(&version)?)]);
        }
        let Some(request) = variant.packages.get(&recipe.name).filter(|request| request.sources.is_some()) else {
            let wanted = requirement.wants(target).0;
            return Some(target.offers.candidates(recipe, wanted)).filter(|all| !all.is_empty()).ok_or_else(|| {
                Error::failed(format!("conda-forge has no {} {wanted} for {}", recipe.name, target.platform))
                    .at(requirement.origin(target).place(""))
                    .help("ask for another version, or add one with `sources` in its [packages] entry")
            });
        };
        let version = request.version.named().ok_or_else(|| {
            let error = variant.origin.key("packages").key(&recipe.name).invalid("these sources have no version");
            error.help("say which one they are: version = \"1.2.3\"")
        })?;
        Ok(vec![Candidate::listed(version, recipe.releases.get(version).unwrap_or(&recipe.common))])
    }

    fn requirements_of(&self, node: &Node) -> Result<Vec<Requirement>> {
        let scope = Scope { target: self.target, nodes: self.previous, own: Some(node) };
        let mut requirements = Vec::new();
        for (name, dependency) in &node.release.dependencies {
            let requirement =
                Requirement { name: name.clone(), by: Some((node.recipe.name.clone(), node.release.clone())) };
            if scope.holds(dependency.when.as_ref(), || requirement.origin(self.target))? {
                requirements.push(requirement);
            }
        }
        Ok(requirements)
    }
}
