//! Finds what is wrong with a proposal, and explains a search that failed.

use std::collections::{BTreeMap, BTreeSet};

use super::blame::Blame;
use super::supports::{self, Unmet, Unsupported};
use super::walk::Proposal;
use super::{Decisions, Incompatibilities, Node, Requirement, Scope, Target};
use crate::types::condition::Scalar;
use crate::types::document::Origin;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;
use crate::types::version::VersionReq;

const MAX_PLACES: usize = 10;

#[derive(Default)]
pub(super) struct Conflict {
    pub decisions: Decisions,
    /// The lines that disagree.
    sides: Vec<(Origin, String)>,
    /// One line for the whole error, if this conflict says more than that versions differ.
    headline: Option<String>,
    way_out: Option<String>,
    note: Option<String>,
    /// The package whose versions are worth listing.
    about: Option<Name>,
}

fn side(proposal: &Proposal, target: &Target<'_>, requirement: &Requirement) -> (Origin, String) {
    (requirement.origin(target).key("version"), requirement.describe(target, &proposal.nodes))
}

/// For each dead end, the decisions that led into it, and the earlier conflicts that closed it.
pub(super) fn dead_ends(
    proposal: &Proposal,
    blame: &Blame<'_>,
    incompatibilities: &Incompatibilities,
) -> Result<Vec<(Conflict, BTreeSet<usize>)>> {
    let conflicts = proposal.dead_ends.iter().map(|end| {
        let mut decisions = end.incompatibility.decisions.clone();
        decisions.extend(blame.requirement(proposal, &end.requirement)?);
        decisions.extend(proposal.decided([&end.requirement.name]));
        decisions.remove(&end.name);
        let sides = vec![side(proposal, blame.target, &end.requirement)];
        Ok((Conflict { decisions, sides, ..Conflict::default() }, end.incompatibility.conflicts.clone()))
    });
    let mut conflicts: Vec<(Conflict, BTreeSet<usize>)> = conflicts.collect::<Result<_>>()?;

    // Dead ends can blame each other, when a condition looks at a later decision. Then what led into them is at fault.
    if conflicts.iter().all(|(conflict, _)| incompatibilities.seen.contains(&conflict.decisions)) {
        let mut decisions: Decisions = conflicts.iter().flat_map(|(conflict, _)| conflict.decisions.clone()).collect();
        decisions.retain(|name, _| proposal.dead_ends.iter().all(|end| end.name != *name));
        let causes = conflicts.iter().flat_map(|(_, causes)| causes.clone()).collect();
        let sides = conflicts.drain(..).flat_map(|(conflict, _)| conflict.sides).collect();
        conflicts.push((Conflict { decisions, sides, ..Conflict::default() }, causes));
    }
    Ok(conflicts)
}

pub(super) fn find(proposal: &Proposal, blame: &Blame<'_>) -> Result<Vec<Conflict>> {
    let mut conflicts = Vec::new();
    for node in proposal.nodes.values() {
        let check = Check { proposal, blame, target: blame.target, node };
        // A version that nobody wants has no other conflicts worth telling.
        let unwanted = check.versions()?;
        if unwanted.is_empty() {
            conflicts.extend(check.options()?);
            conflicts.extend(check.conflicts()?);
            conflicts.extend(check.supports()?);
            conflicts.extend(check.builds());
        }
        conflicts.extend(unwanted);
    }
    Ok(conflicts)
}

/// A value for an option, where it stands, and the requirement that it is part of unless it is image-wide.
type Demand<'a> = (&'a Scalar, Origin, Option<&'a Requirement>);

struct Check<'a> {
    proposal: &'a Proposal,
    blame: &'a Blame<'a>,
    target: &'a Target<'a>,
    node: &'a Node,
}

impl Check<'_> {
    /// The decisions under which this requirement reaches this version.
    fn reach(&self, requirement: &Requirement) -> Result<Decisions> {
        let mut decisions = self.blame.requirement(self.proposal, requirement)?;
        decisions.extend(self.proposal.decided([&requirement.name, &self.node.recipe.name]));
        Ok(decisions)
    }

    fn versions(&self) -> Result<Vec<Conflict>> {
        let Node { recipe, version, requirements, .. } = self.node;
        let mut conflicts = Vec::new();
        for requirement in requirements.iter().filter(|requirement| !requirement.accepts(self.target, recipe, version))
        {
            let (wanted, node, name) = (requirement.wants(self.target).0, self.node, &recipe.name);
            let note = if wanted.matches(version) {
                Some(format!("{node} is a pre-release: to take it, write {name} = \"={version}\" under [packages]"))
            } else if wanted.named().is_some_and(|named| named != version && named.truncated(2) == *version) {
                Some(format!("the recipe does not tell the updates of {version} apart: write {name} = \"{version}\""))
            } else {
                None
            };
            conflicts.push(Conflict {
                decisions: self.reach(requirement)?,
                sides: vec![side(self.proposal, self.target, requirement)],
                note,
                about: Some(recipe.name.clone()),
                ..Conflict::default()
            });
        }
        Ok(conflicts)
    }

    fn options(&self) -> Result<Vec<Conflict>> {
        let (node, variant) = (self.node, self.target.variant);
        let mut demands: BTreeMap<&Name, Vec<Demand<'_>>> = BTreeMap::new();
        for requirement in &node.requirements {
            for (name, value) in requirement.wants(self.target).1 {
                demands.entry(name).or_default().push((
                    value,
                    requirement.origin(self.target).key("options").key(name),
                    Some(requirement),
                ));
            }
        }
        for (name, value) in variant.options.iter().filter(|(name, _)| node.options.contains_key(*name)) {
            let demands = demands.entry(name).or_default();
            // The image's entry for one package overrides what it sets for all.
            if !demands.iter().any(|(.., requirement)| requirement.is_some_and(|requirement| requirement.by.is_none()))
            {
                demands.push((value, variant.origin.key("options").key(name), None));
            }
        }

        let mut conflicts = Vec::new();
        for (name, demands) in demands {
            for (value, origin, _) in &demands {
                let Some(option) = node.release.options.get(name) else {
                    return Err(origin
                        .invalid(format!("{node} has no option `{name}`"))
                        .suggest(name, node.options.keys()));
                };
                option.check(name, value, origin)?;
            }
            let Some(other) = demands.iter().find(|(value, ..)| *value != demands[0].0) else { continue };
            let mut conflict = Conflict {
                headline: Some(format!("{} is wanted with two values of `{name}`", node.recipe.name)),
                way_out: Some(format!("an image has one {}: make both sides agree", node.recipe.name)),
                ..Conflict::default()
            };
            for (value, origin, requirement) in [&demands[0], other] {
                let requirer = requirement
                    .map_or("the image asks for".to_owned(), |requirement| requirement.requirer(&self.proposal.nodes));
                conflict.sides.push((origin.clone(), format!("{requirer} {name} = {value}")));
                conflict
                    .decisions
                    .extend(requirement.map(|requirement| self.reach(requirement)).transpose()?.unwrap_or_default());
            }
            conflicts.push(conflict);
        }
        Ok(conflicts)
    }

    fn conflicts(&self) -> Result<Vec<Conflict>> {
        let Node { recipe, release, .. } = self.node;
        let scope = Scope { target: self.target, nodes: &self.proposal.nodes, own: Some(self.node) };
        let mut conflicts = Vec::new();
        for (index, conflict) in release.conflicts.iter().enumerate() {
            let origin = release.origin.key("conflicts").key(index);
            if !scope.holds(Some(&conflict.when), || origin.clone())? {
                continue;
            }
            let others =
                conflict.when.words().into_iter().filter_map(|word| self.proposal.nodes.get(word.split('.').next()?));
            let mut sides = vec![(origin.key("when"), conflict.reason.clone())];
            sides.extend(others.map(|other| side(self.proposal, self.target, &other.requirements[0])));
            let variant = self.target.variant;
            let set_for_all = conflict.when.words().into_iter().filter_map(|word| variant.options.get_key_value(word));
            for (name, value) in set_for_all.filter(|(name, value)| self.node.options.get(*name) == Some(value)) {
                let label =
                    format!("the image sets {name} = {value} for all; an entry for {} can override that", recipe.name);
                sides.push((variant.origin.key("options").key(name), label));
            }
            conflicts.push(Conflict {
                decisions: self.blame.condition(self.proposal, &recipe.name, release, Some(&conflict.when))?,
                sides,
                headline: Some(format!("{} cannot be used when `{}`: {}", self.node, conflict.when, conflict.reason)),
                way_out: Some(format!("change the image so that `{}` no longer holds", conflict.when)),
                ..Conflict::default()
            });
        }
        Ok(conflicts)
    }

    /// A version from conda-forge must have a file for the image's CUDA and glibc.
    fn builds(&self) -> Option<Conflict> {
        let (node, target) = (self.node, self.target);
        node.builds.first()?;
        let cuda = Scope { target, nodes: &self.proposal.nodes, own: None }.cuda();
        let (version, owner) = (cuda.as_ref().map(|(version, _)| version), cuda.as_ref().and_then(|(_, owner)| *owner));
        let unmet: Vec<Unmet> =
            node.builds.iter().map(|file| supports::unmet(file, version, target)).collect::<Option<_>>()?;
        // A file that fails only on glibc comes nearest.
        let Unmet { is_cuda, given, needed } = unmet.into_iter().min_by_key(|unmet| unmet.is_cuda)?;
        let other = match owner {
            Some(cuda) if is_cuda => side(self.proposal, target, &cuda.requirements[0]),
            _ if is_cuda => (target.variant.base_origin(), format!("the base image has {given}")),
            _ => (target.glibc_origin(), format!("the image has {given}")),
        };
        Some(Conflict {
            decisions: self.proposal.decided([node].into_iter().chain(owner).map(|node| &node.recipe.name)),
            sides: vec![other, side(self.proposal, target, &node.requirements[0])],
            headline: Some(format!("{node} does not support {given}")),
            way_out: Some(format!("ask for another version of {}, or change the other side", node.recipe.name)),
            note: Some(format!("{node} needs {needed}")),
            about: Some(node.recipe.name.clone()),
        })
    }

    fn supports(&self) -> Result<Vec<Conflict>> {
        let (node, target) = (self.node, self.target);
        let conflict = |Unsupported { key, supported, given, origin, way_out }| Conflict {
            decisions: self.proposal.decided([&node.recipe.name]),
            sides: vec![
                (origin, format!("the image has {given}")),
                (node.release.origin.key("supports").key(key), format!("{node} supports {supported}")),
            ],
            headline: Some(format!("{node} does not support {given}")),
            way_out: Some(format!("{way_out}, or ask for another version of {}", node.recipe.name)),
            about: Some(node.recipe.name.clone()),
            note: None,
        };
        Ok(supports::check(&node.release.supports, target)?.into_iter().map(conflict).collect())
    }
}

pub(super) fn explain<'a>(target: &Target<'_>, conflicts: impl Iterator<Item = &'a Conflict>) -> Error {
    let conflicts: Vec<&Conflict> = conflicts.collect();
    let about: BTreeSet<&Name> = conflicts.iter().filter_map(|conflict| conflict.about.as_ref()).collect();
    // What a version does not support says more than why another version was no way round it.
    let lead =
        conflicts.iter().filter(|conflict| conflict.headline.is_some()).min_by_key(|conflict| conflict.about.is_none());
    let headline = lead.and_then(|conflict| conflict.headline.clone());
    let mut error =
        Error::failed(headline.unwrap_or_else(|| format!("no choice of versions for {} fits", list(&about))));

    let mut seen = BTreeSet::new();
    let sides = conflicts.iter().flat_map(|conflict| &conflict.sides).filter(|(_, label)| seen.insert(label));
    for (index, (origin, label)) in sides.enumerate() {
        error =
            if index < MAX_PLACES { error.at(origin.place(label)) } else { error.note(format!("{origin}: {label}")) };
    }
    error = error.note(format!("in the variant `{}`, for {}", target.name, target.platform));
    for recipe in about.into_iter().filter_map(|name| target.catalog.get(name).ok()?) {
        if let Some(version) = target.preinstalled(&recipe) {
            let label = format!("the base image has {} {version}, and an image holds only one", recipe.name);
            error = error.at(target.variant.base_origin().place(label));
            continue;
        }
        let candidates = target.offers.candidates(&recipe, &VersionReq::default());
        let versions: BTreeSet<_> = candidates.into_iter().map(|candidate| candidate.version).collect();
        error = error.note(format!("{} has the versions {}", recipe.name, list(versions)));
        if target.catalog.has_newer(&recipe) {
            error = error
                .note(format!("the lock holds an older recipe for {}: `envgen update` takes the new one", recipe.name));
        }
    }
    error = error.notes(conflicts.iter().filter_map(|conflict| conflict.note.clone()).collect::<BTreeSet<_>>());
    let way_out = lead.and_then(|conflict| conflict.way_out.clone());
    error.help(
        way_out
            .unwrap_or_else(|| "loosen a requirement, or add a version with `sources` in its [packages] entry".into()),
    )
}
