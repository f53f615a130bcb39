//! Finds what is wrong with a proposal, and explains a search that failed.

use std::collections::{BTreeMap, BTreeSet};

use super::blame::Blame;
use super::walk::Proposal;
use super::{Decisions, Incompatibilities, Node, Requirement, Scope, Target};
use crate::types::condition::Scalar;
use crate::types::document::Origin;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;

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
            let is_in_range = requirement.wants(self.target).0.matches(version);
            conflicts.push(Conflict {
                decisions: self.reach(requirement)?,
                sides: vec![side(self.proposal, self.target, requirement)],
                note: is_in_range.then(|| {
                    format!(
                        "{} is a pre-release: to take it, write {} = \"={version}\" under [packages]",
                        self.node, recipe.name
                    )
                }),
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

    fn supports(&self) -> Result<Vec<Conflict>> {
        let (node, Target { variant, distro, suite_name, suite, .. }) = (self.node, self.target);
        let supports = &node.release.supports;
        let (base, gpu) = (variant.base_origin(), variant.origin.key("gpu"));
        let mut conflicts = Vec::new();
        let mut refuse = |key: &str, supported: String, given: String, origin: Origin, way_out: &str| {
            conflicts.push(Conflict {
                decisions: self.proposal.decided([&node.recipe.name]),
                sides: vec![
                    (origin, format!("the image has {given}")),
                    (node.release.origin.key("supports").key(key), format!("{node} supports {supported}")),
                ],
                headline: Some(format!("{node} does not support {given}")),
                way_out: Some(format!("{way_out}, or ask for another version of {}", node.recipe.name)),
                about: Some(node.recipe.name.clone()),
                note: None,
            });
        };

        if let Some(glibc) = supports.glibc.as_ref().filter(|glibc| !glibc.matches(&suite.glibc)) {
            let given = format!("glibc {} ({distro} {suite_name})", suite.glibc);
            refuse("glibc", format!("glibc {glibc}"), given, base.clone(), "use another suite");
        }
        if let Some(gcc) = supports.gcc.as_ref().filter(|gcc| self.target.gcc(gcc).is_none()) {
            let offered = format!("GCC {} ({distro} {suite_name})", list(&suite.gcc));
            let (given, origin, way_out) = match &variant.gpu.gcc {
                Some(forced) if gcc.matches(forced) => {
                    let error = gpu.key("gcc").invalid(format!("there is no GCC {forced}, only {offered}"));
                    return Err(error.help("remove `gcc` to get one that fits"));
                }
                Some(forced) => (format!("GCC {forced}"), gpu.key("gcc"), "remove `gcc` to get one that fits"),
                None => (offered, base, "use another suite"),
            };
            refuse("gcc", format!("GCC {gcc}"), given, origin, way_out);
        }
        if let (Some(supported), Some(driver)) = (&supports.driver, &variant.gpu.driver)
            && !supported.matches(driver)
        {
            refuse(
                "driver",
                format!("driver {supported}"),
                format!("driver {driver}"),
                gpu.key("driver"),
                "upgrade the driver",
            );
        }
        for (index, (number, given)) in self.target.architectures.iter().enumerate() {
            if let Some(supported) =
                supports.architectures.as_ref().filter(|all| !all.iter().any(|one| one.matches(number)))
            {
                // A comma parts the alternatives here, so it cannot also join the bounds of one.
                let alternatives =
                    supported.iter().map(|one| one.to_string().trim_start_matches('=').replace(", ", " and "));
                let origin = gpu.key("architectures").key(index);
                refuse(
                    "architectures",
                    format!("sm {}", list(alternatives)),
                    given.clone(),
                    origin,
                    "drop that architecture",
                );
            }
        }
        Ok(conflicts)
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
        error = error.note(format!("{} has the versions {}", recipe.name, list(recipe.releases.keys())));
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
