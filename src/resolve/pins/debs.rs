//! The tree of deb sets: the base, toolchains on it, and each stage's own requests on those.

use std::collections::BTreeSet;

use serde_json::json;

use super::context::Context;
use super::{Deriver, scripts};
use crate::ecosystem::deb::{Deb, Flavour, Problem, Repository, SourceList, normalise_request};
use crate::ecosystem::distro::Distro;
use crate::lockfile::{DebSet, Steps};
use crate::manifest::kit::Part;
use crate::manifest::spec::{Conditional, System};
use crate::resolve::versions::{Node, Scope, Target};
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::template::Template;

/// Shared sets come from the distribution alone, so that adding a repository leaves them as they are.
static NO_REPOSITORIES: BTreeSet<Repository> = BTreeSet::new();

/// Whose set it is.
#[derive(Clone, Copy)]
enum User<'a> {
    Stage(&'a str),
    /// Or `dev`, if there is none. With the flavour that it wants.
    Package(Option<&'a Name>, Option<Flavour>),
}

/// The image's CUDA: its package's, or else its base image's.
fn cuda(scope: Scope<'_>) -> Option<Flavour> {
    let is_cuda = |node: &&Node| node.release.provides.iter().chain([&node.recipe.name]).any(|name| &**name == "cuda");
    let version = match scope.nodes.values().find(is_cuda) {
        Some(node) => &node.version,
        None => &scope.target.base_image?.env.get("CUDA_VERSION")?.parse().ok()?,
    };
    Some(Flavour::of_cuda(version))
}

fn source_list<'a>(target: &Target<'a>) -> SourceList<'a> {
    let (base, repositories) = (&target.variant.base, &NO_REPOSITORIES);
    SourceList {
        distro: target.distro,
        suite: target.suite_name,
        components: &base.components,
        keys: &base.keys,
        repositories,
    }
}

impl<'a> Deriver<'a> {
    pub(super) fn base(&mut self, target: &Target<'_>) -> Result<String> {
        if target.distro == Distro::Ubuntu {
            self.use_part(Part::Ubuntu);
        }
        let (Some(name), Some(image)) = (&target.variant.base.image, target.base_image) else {
            return self.named_set(target, "base", None, &target.suite.base);
        };
        let inputs = (
            scripts(self.kit, "debs"),
            self.use_part(Part::Image),
            image.manifest,
            image.oci_manifest().to_bytes(),
            &image.env,
        );
        let set = DebSet {
            key: Digest::of_document(&inputs),
            stage: "base".parse().ok(),
            parent: None,
            image: Some(name.clone()),
            distro: image.distro,
            suite: image.suite.clone(),
            platform: target.platform,
            requests: BTreeSet::new(),
            waves: Vec::new(),
        };
        let id = format!("base-{}", Digest::of_document(&(name, target.platform)).short());
        self.lock.deb_sets.insert(id.clone(), set);
        Ok(id)
    }

    /// The sets of the seed, and of what else it takes to unpack the base.
    pub(super) fn seed(&mut self, target: &Target<'_>, base: &str) -> Result<(String, Option<String>)> {
        let seed = &self.kit.debs.seed;
        match (target.base_image, target.distro) {
            // Not on top of the image, which may have it installed already.
            (Some(_), _) => Ok((self.named_set(target, "seed", None, seed)?, None)),
            (None, Distro::Debian) => Ok((self.named_set(target, "seed", Some(base), seed)?, None)),
            (None, Distro::Ubuntu) => {
                let (unpacker, components) = (self.kit.ubuntu()?.unpacker, &BTreeSet::new());
                let debian =
                    SourceList { distro: Distro::Debian, suite: &unpacker.suite, components, ..source_list(target) };
                let seed = self.set(target, debian, User::Stage("seed"), None, seed)?;
                Ok((seed, Some(self.set(target, debian, User::Stage("unpacker"), None, &unpacker.debs)?)))
            }
        }
    }

    pub(super) fn downloader(&mut self, image: Scope<'_>, base: &str, has_git: bool) -> Result<String> {
        let mut requests = self.kit.debs.downloader.clone();
        if has_git {
            self.use_part(Part::Git);
            for request in self.kit.git()?.downloader {
                self.trace.request(image, &request, "to fetch", image.target.variant.base_origin());
                requests.insert(request);
            }
        }
        self.named_set(image.target, "downloader", Some(base), &requests)
    }

    pub(super) fn toolchain(&mut self, target: &Target<'_>, base: &str, system: Option<System>) -> Result<String> {
        self.kit.toolchains(system).try_fold(base.to_owned(), |parent, (name, requests)| {
            self.named_set(target, &format!("tools-{name}"), Some(&parent), requests)
        })
    }

    /// A list of `.deb` packages in a recipe or an image.
    pub(super) fn requests(
        &mut self,
        context: &Context<'_>,
        list: &[Conditional<Template>],
        origin: &Origin,
        purpose: &str,
    ) -> Result<BTreeSet<String>> {
        let mut requests = BTreeSet::new();
        for (template, origin) in context.scope.select(list, origin)? {
            let request = normalise_request(&context.text(template, &origin)?, context.scope.target.platform);
            let request = request.map_err(|why| origin.invalid(why))?;
            self.trace.request(context.scope, &request, purpose, origin);
            requests.insert(request);
        }
        Ok(requests)
    }

    /// What it takes to unpack and patch. `origin` is the table that has the sources.
    pub(super) fn unpackers(&mut self, scope: Scope<'_>, steps: &Steps, origin: &Origin) -> BTreeSet<String> {
        let kit = self.kit;
        let unpackers = steps.sources.iter().filter_map(|source| kit.unpackers.get(&source.format)).flatten();
        let patchers = kit.debs.patch.iter().filter(|_| !steps.patches.is_empty());
        let mut requests = BTreeSet::new();
        for (request, key) in
            unpackers.map(|request| (request, "sources")).chain(patchers.map(|request| (request, "patches")))
        {
            if requests.insert(request.clone()) {
                self.trace.request(scope, request, &format!("for its {key}"), origin.key(key));
            }
        }
        requests
    }

    pub(super) fn named_set(
        &mut self,
        target: &Target<'_>,
        stage: &str,
        parent: Option<&str>,
        requests: &BTreeSet<String>,
    ) -> Result<String> {
        self.set(target, source_list(target), User::Stage(stage), parent, requests)
    }

    /// The set of the scope's package, or else of `dev`.
    pub(super) fn own_set(
        &mut self,
        scope: Scope<'_>,
        parent: &str,
        requests: &BTreeSet<String>,
        repositories: &BTreeSet<Repository>,
    ) -> Result<String> {
        if requests.is_empty() {
            return Ok(parent.to_owned());
        }
        // Only vendors' repositories have flavours. Without one, variants that differ in CUDA share their sets.
        let cuda = if repositories.is_empty() { None } else { cuda(scope) };
        let user = User::Package(scope.own.map(|node| &node.recipe.name), cuda);
        self.set(scope.target, SourceList { repositories, ..source_list(scope.target) }, user, Some(parent), requests)
    }

    fn set(
        &mut self,
        target: &Target<'_>,
        sources: SourceList<'_>,
        user: User<'_>,
        parent: Option<&str>,
        requests: &BTreeSet<String>,
    ) -> Result<String> {
        let platform = target.platform;
        let (stage, cuda) = match user {
            User::Stage(stage) => (Some(stage), None),
            User::Package(_, cuda) => (None, cuda),
        };
        let parent_key = parent.map(|id| self.lock.deb_sets[id].key);
        let mut question =
            vec![json!(sources.suite), json!(sources.components), json!(platform), json!(parent_key), json!(requests)];
        question.extend(sources.repositories.iter().map(|repository| json!(repository)));
        question.extend(cuda.map(|cuda| json!(cuda.to_string())));
        // One image can have two names, and each set leads back to one of them.
        question.extend(target.variant.base.image.iter().map(|name| json!(name)));
        let id = format!("{}-{}", stage.unwrap_or("debs"), Digest::of_document(&question).short());
        if self.lock.deb_sets.contains_key(&id) {
            return Ok(id);
        }

        let key_of = |waves: &[Vec<Deb>]| {
            let digests: Vec<Vec<Digest>> =
                waves.iter().map(|wave| wave.iter().filter_map(|deb| deb.sha256).collect()).collect();
            match parent_key {
                Some(parent) if waves.is_empty() => parent,
                Some(parent) => Digest::of_document(&(parent, digests)),
                None if sources.distro == Distro::Debian => Digest::of_document(&(scripts(self.kit, "debs"), digests)),
                None => Digest::of_document(&(scripts(self.kit, "debs"), scripts(self.kit, "ubuntu"), digests)),
            }
        };
        // A set that no longer has its key has been damaged, perhaps by a merge.
        let waves = match self.answered(&id).filter(|waves| key_of(waves) == self.old.deb_sets[&id].key) {
            Some(waves) => waves,
            None => {
                let pinned = if self.upgrade.all_debs { Vec::new() } else { self.pinned(target, sources.suite, user) };
                let installed = parent.map(|id| self.lock.installed(id).into_values().collect()).unwrap_or_default();
                let newest = &self.upgrade.debs;
                self.outside.debs(sources, &Problem { platform, requests, installed, pinned, newest, cuda })?
            }
        };
        let key = key_of(&waves);
        let set = DebSet {
            key,
            stage: stage.map(str::parse).transpose().map_err(Error::invalid)?,
            parent: parent.map(str::to_owned),
            image: None,
            distro: sources.distro,
            suite: sources.suite.clone(),
            platform,
            requests: requests.clone(),
            waves: waves.into_iter().map(|wave| wave.into_iter().map(|deb| self.record(deb)).collect()).collect(),
        };
        self.lock.deb_sets.insert(id.clone(), set);
        Ok(id)
    }

    /// Returns the file's entry in `debs`.
    fn record(&mut self, deb: Deb) -> String {
        let mut id = deb.id();
        // Two archives can give one name and version to different files.
        if let Some(digest) =
            deb.sha256.filter(|_| self.lock.debs.get(&id).is_some_and(|other| other.sha256 != deb.sha256))
        {
            id = format!("{id}_{}", digest.short());
        }
        // One file can be in two of a distribution's indexes. The older record stays, since other sets may rest on it.
        let is_same =
            |old: &&Deb| old.sha256 == deb.sha256 && old.snapshot.and(deb.snapshot).is_some() && old.has_file();
        let deb = self.old.debs.get(&id).filter(is_same).cloned().unwrap_or(deb);
        self.lock.debs.entry(id.clone()).or_insert(deb);
        id
    }

    /// The old lock's answer to the same question, if it still pins all of it.
    fn answered(&self, id: &str) -> Option<Vec<Vec<Deb>>> {
        let pinned = |deb: &&Deb| deb.has_file() && !self.upgrade.all_debs && !self.upgrade.debs.contains(&deb.name);
        let wave = |wave: &Vec<String>| wave.iter().map(|id| self.old.debs.get(id).filter(pinned).cloned()).collect();
        self.old.deb_sets.get(id)?.waves.iter().map(wave).collect()
    }

    /// The old lock's files for this suite and platform: first those that this very stage had.
    fn pinned(&self, target: &Target<'_>, suite: &Name, user: User<'_>) -> Vec<&'a Deb> {
        let old = self.old;
        let before = old.variants.get(target.name).and_then(|platforms| platforms.get(&target.platform));
        let own = before.and_then(|environment| match user {
            User::Package(Some(name), _) => Some(&old.packages.get(environment.packages.get(name)?)?.deb_set),
            _ => Some(&environment.dev),
        });
        let mut sets: Vec<(&String, &DebSet)> = old.deb_sets.iter().collect();
        sets.retain(|(_, set)| set.suite == *suite && set.platform == target.platform);
        sets.sort_by_key(|(id, set)| match user {
            User::Stage(stage) => set.stage.as_deref() != Some(stage),
            User::Package(..) => Some(*id) != own,
        });
        sets.into_iter().flat_map(|(_, set)| old.debs_of(set)).collect()
    }
}
