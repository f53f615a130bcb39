//! Which versions of a package a stage prefers, and which it does not take unasked.

use std::cmp::Reverse;

use super::relation::{Alternatives, Candidate};
use super::{Flavour, Index, Priority};

pub struct Policy<'a> {
    pub index: &'a Index,
    pub requests: &'a [Alternatives],
    pub cuda: Option<Flavour>,
}

impl Policy<'_> {
    /// Those in the index: from the highest priority to the lowest, and then from new to old.
    pub fn listed(&self, name: &str) -> Vec<Candidate> {
        let parse = |deb| Candidate::new(deb, self.index.platform).ok();
        let mut listed: Vec<Candidate> = self.index.debs(name).into_iter().filter_map(parse).collect();
        listed.sort_by(|a, b| b.version.cmp(&a.version));
        listed.sort_by_cached_key(|candidate| Reverse(self.index.priority(&candidate.deb)));
        listed
    }

    /// Moves those of the image's flavour to the front. A version without a flavour is as good as the best with one.
    pub fn prefer_flavour(&self, versions: &mut [Candidate]) {
        let Some(cuda) = self.cuda else { return };
        let distance = |candidate: &Candidate| Some(Flavour::of(&candidate.deb)?.distance(cuda));
        let best = versions.iter().filter_map(distance).min();
        versions.sort_by_key(|candidate| distance(candidate).or(best));
    }

    /// Sorts them, and returns the place of the first that the requests allow.
    pub fn best(&self, versions: &mut [Candidate]) -> Option<usize> {
        self.prefer_flavour(versions);
        let objections = self.objections(&Vec::from_iter(&*versions), None);
        versions.iter().zip(objections).position(|(own, objection)| objection.is_none() && self.meets_requests(own))
    }

    /// Whether it meets each request for its name.
    fn meets_requests(&self, candidate: &Candidate) -> bool {
        self.requests.iter().all(|request| match &request[..] {
            [relation] if relation.name == candidate.deb.name => candidate.satisfies(relation),
            _ => true,
        })
    }

    /// For each of the versions of one package, why it cannot be taken, if it cannot.
    ///
    /// As in apt, a version is no candidate while one of a higher priority meets the requests and is no downgrade.
    pub fn objections(&self, versions: &[&Candidate], installed: Option<&Candidate>) -> Vec<Option<String>> {
        let priority = |candidate: &Candidate| match installed {
            Some(installed) if candidate.version == installed.version => {
                self.index.priority(&candidate.deb).max(Some(Priority::Installed))
            }
            _ => self.index.priority(&candidate.deb),
        };
        let mut best = None;
        for candidate in versions.iter().copied().chain(installed) {
            let is_downgrade = installed.is_some_and(|installed| candidate.version < installed.version);
            if !is_downgrade && self.meets_requests(candidate) && self.wrong_flavour(candidate).is_none() {
                best = best.max(priority(candidate));
            }
        }
        let objection = |candidate: &&Candidate| match priority(candidate) {
            Some(priority) if Some(priority) < best => {
                let (name, version) = (&candidate.deb.name, &candidate.deb.version);
                Some(format!("its repository is NotAutomatic: to take it, ask for `{name}={version}`"))
            }
            _ => self.wrong_flavour(candidate),
        };
        versions.iter().map(objection).collect()
    }

    /// Another major version of CUDA is taken only if a request spells it out.
    fn wrong_flavour(&self, candidate: &Candidate) -> Option<String> {
        let (cuda, own) = (self.cuda?, Flavour::of(&candidate.deb)?);
        let asked = self.requests.iter().flatten().filter_map(|relation| Flavour::find(&relation.to_string()));
        let is_wanted = asked.chain([cuda]).any(|wanted| wanted.major == own.major);
        (!is_wanted).then(|| format!("it is built for {own}, and the image has {cuda}"))
    }
}
