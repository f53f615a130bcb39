//! What an image's stages ask of the solvers. The deb sets form a tree: the base, toolchains on it, and each stage's own
//! requests on those. Security fixes are grafted on top of what is shipped.

use std::collections::BTreeSet;

use crate::ecosystem::conda;
use crate::ecosystem::deb::{Flavour, Repository, SourceList};
use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::Requirements;
use crate::lockfile::{self, CondaSet, DebQuestion, Role, System, User};
use crate::manifest::build_system::BuildSystem;
use crate::manifest::tools::TOOLS;
use crate::resolve::advice::Indexes;
use crate::resolve::versions::{Node, Scope, Target};
use crate::types::document::Origin;
use crate::types::name::{Name, RelativePath};
use crate::types::version::Version;

#[derive(Default)]
pub struct Questions {
    /// Each after its parent, and each once.
    pub debs: Vec<AskedDebs>,
    ids: BTreeSet<String>,
    /// One for each stage that has Python.
    pub wheels: Vec<AskedWheels>,
    /// Each once.
    pub conda: Vec<AskedConda>,
    has_grafts: bool,
}

/// A question, and what it takes to put it to the solver.
pub struct AskedDebs {
    pub id: String,
    pub question: DebQuestion,
    /// Files with the keys that sign the distribution's indexes, in place of its own.
    pub keys: Vec<RelativePath>,
    /// With their keys.
    pub repositories: BTreeSet<Repository>,
    pub flavour: Option<Flavour>,
    /// The first stage that asks.
    pub user: User,
    /// That stage's `[apt]` and its name, unless the requests are envgen's own.
    pub blame: Option<(Origin, String)>,
}

impl AskedDebs {
    pub fn sources(&self) -> SourceList<'_> {
        let System { distro, suite, components, .. } = &self.question.system;
        SourceList { distro: *distro, suite, components, keys: &self.keys, repositories: &self.repositories }
    }
}

pub struct AskedWheels {
    pub user: User,
    pub requirements: Requirements,
    /// The deb set that has the interpreter.
    pub debs: String,
    pub glibc: Version,
    /// What the names of wheels start with that hold another copy of one of the variant's packages.
    pub copies: Vec<(String, Name, Version)>,
    pub cuda: Option<Version>,
    /// The projects that the stage's own wheel is compiled against.
    pub builds_with: BTreeSet<String>,
    pub origin: Origin,
}

pub struct AskedConda {
    pub question: conda::Question,
    pub role: Role,
    /// The first that asks.
    pub variant: Name,
    /// A package that a changed question wants as new as it allows, whatever was pinned.
    pub newest: Option<String>,
    /// Those of that variant's packages.
    pub sources: Vec<(Name, conda::Source)>,
    pub indexes: Indexes,
    /// The line that decides the glibc.
    pub glibc: Origin,
}

fn user(target: &Target<'_>, package: Option<&Node>) -> User {
    let package = package.map(|node| node.recipe.name.clone());
    User { variant: target.name.clone(), platform: target.platform, package }
}

/// From the distribution alone.
fn plain(target: &Target<'_>, parent: Option<&str>, requests: BTreeSet<String>) -> AskedDebs {
    let Indexes { system, keys } = target.indexes();
    let parent = parent.map(str::to_owned);
    AskedDebs {
        id: String::new(),
        question: DebQuestion { system, parent, repositories: BTreeSet::new(), flavour: None, requests, graft: false },
        keys,
        repositories: BTreeSet::new(),
        flavour: None,
        user: user(target, None),
        blame: None,
    }
}

/// Each method that asks for `.deb` files returns the set's ID.
impl Questions {
    pub fn with_grafts(has_grafts: bool) -> Self {
        Self { has_grafts, ..Self::default() }
    }

    fn add(&mut self, stage: Option<&str>, asked: AskedDebs) -> String {
        let id = asked.question.id(stage);
        if self.ids.insert(id.clone()) {
            self.debs.push(AskedDebs { id: id.clone(), ..asked });
        }
        id
    }

    /// A set that many stages share. It ignores the repositories, so that adding one leaves it as it is.
    pub(super) fn shared(
        &mut self,
        target: &Target<'_>,
        stage: &str,
        parent: Option<&str>,
        requests: &BTreeSet<String>,
    ) -> String {
        self.add(Some(stage), plain(target, parent, requests.clone()))
    }

    pub(super) fn base(&mut self, target: &Target<'_>) -> String {
        let requests = if target.base_image.is_some() { &BTreeSet::new() } else { &target.suite.base };
        self.shared(target, "base", None, requests)
    }

    /// The set that `runtime` is on, if that is not the base.
    pub(super) fn runtime_base(&mut self, target: &Target<'_>) -> Option<String> {
        let mut asked = plain(target, None, BTreeSet::new());
        let image = target.variant.runtime.base.clone()?;
        if asked.question.system.image.replace(image) == target.variant.runtime.base {
            return None;
        }
        Some(self.add(Some("runtime-base"), asked))
    }

    /// The sets of the seed, and of what else it takes to unpack the base.
    pub(super) fn seed(&mut self, target: &Target<'_>, base: &str) -> (String, Option<String>) {
        let mut of_debian = |stage: &str, requests: &BTreeSet<String>| {
            let mut asked = plain(target, None, requests.clone());
            let system = &mut asked.question.system;
            (system.distro, system.suite, system.components) =
                (Distro::Debian, TOOLS.unpacker.suite.clone(), BTreeSet::new());
            self.add(Some(stage), asked)
        };
        match (target.base_image, target.distro) {
            (None, Distro::Ubuntu) => {
                (of_debian("seed", &TOOLS.debs.seed), Some(of_debian("unpacker", &TOOLS.unpacker.debs)))
            }
            (None, Distro::Debian) => (self.shared(target, "seed", Some(base), &TOOLS.debs.seed), None),
            // Not on top of the image, which may have it installed already.
            (Some(_), _) => (self.shared(target, "seed", None, &TOOLS.debs.seed), None),
        }
    }

    pub(super) fn toolchain(&mut self, target: &Target<'_>, base: &str, system: Option<&BuildSystem>) -> String {
        let mut top = base.to_owned();
        for (name, requests) in system.into_iter().flat_map(BuildSystem::toolchains) {
            top = self.shared(target, &format!("tools-{name}"), Some(&top), requests);
        }
        top
    }

    /// For the scope's package, or else for the image.
    pub(super) fn own_debs(
        &mut self,
        scope: Scope<'_>,
        parent: &str,
        requests: BTreeSet<String>,
        repositories: &BTreeSet<Repository>,
    ) -> String {
        if requests.is_empty() {
            return parent.to_owned();
        }
        let mut asked = plain(scope.target, Some(parent), requests);
        // Only vendors' repositories have flavours. Without one, variants that differ in CUDA share their sets.
        if !repositories.is_empty() {
            (asked.repositories, asked.flavour) =
                (repositories.clone(), scope.cuda().map(|(version, _)| Flavour::of_cuda(&version)));
            asked.question.flavour = asked.flavour.map(|flavour| flavour.to_string());
            for Repository { url, suite, components, .. } in repositories.iter().cloned() {
                asked.question.repositories.insert(lockfile::Repository { url, suite, components });
            }
        }
        asked.user = user(scope.target, scope.own);
        asked.blame = Some((scope.origin().key("apt"), scope.own.map_or("`dev`".to_owned(), Node::to_string)));
        self.add(None, asked)
    }

    /// The security fixes for a stage's set: of the packages in `only`, or else of all.
    pub(super) fn graft(&mut self, scope: Scope<'_>, stage: &str, parent: String, only: BTreeSet<String>) -> String {
        if !self.has_grafts {
            return parent;
        }
        let mut asked = plain(scope.target, Some(&parent), only);
        (asked.question.graft, asked.user) = (true, user(scope.target, scope.own));
        self.add(Some(&format!("security-{stage}")), asked)
    }

    pub(super) fn conda(&mut self, asked: AskedConda) -> String {
        let id = CondaSet::id(&asked.question);
        if self.ids.insert(id.clone()) {
            self.conda.push(asked);
        }
        id
    }

    /// For the scope's package, or else for `dev`.
    pub(super) fn wheels(
        &mut self,
        scope: Scope<'_>,
        debs: &str,
        requirements: Requirements,
        builds_with: BTreeSet<String>,
    ) {
        let mut copies = Vec::new();
        for (name, node) in scope.nodes {
            copies.extend(node.release.wheels.iter().map(|start| (start.clone(), name.clone(), node.version.clone())));
        }
        self.wheels.push(AskedWheels {
            user: user(scope.target, scope.own),
            requirements,
            debs: debs.to_owned(),
            glibc: scope.target.suite.glibc.clone(),
            copies,
            builds_with,
            cuda: scope.cuda().map(|(version, _)| version),
            origin: scope.origin().key("python"),
        });
    }
}
