//! `recipes/NAME/recipe.toml`.

use std::collections::BTreeMap;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::conda::name_of;
use crate::ecosystem::cpe::Cpe;
use crate::manifest::script::Script;
use crate::manifest::shorthand::OneOrMore;
use crate::manifest::spec::{Build, Conditional, Repository, Runtime, Source, TestSuite};
use crate::types::condition::{Condition, Scalar};
use crate::types::document::{Document, Origin, Table, drop_removed, overlay};
use crate::types::error::{Error, Result, list};
use crate::types::name::{Name, RelativePath, Variable};
use crate::types::template::Template;
use crate::types::version::{Operator, Version, VersionReq};

/// The files of a folder, by their paths in it.
pub type Folder = BTreeMap<String, Vec<u8>>;

pub const FILE_NAME: &str = "recipe.toml";

const IN_BASE: &str = "in-base";

#[derive(Debug)]
pub struct Recipe {
    pub name: Name,
    pub built_in: bool,
    pub folder: Folder,
    /// The recipe without any version's own table. A version that an image adds is built this way.
    pub common: Rc<Release>,
    pub releases: BTreeMap<Version, Rc<Release>>,
    pub ranges: Vec<Range>,
}

/// A table under `[versions]` for those that conda-forge has of a package.
#[derive(Debug)]
pub struct Range {
    pub versions: VersionReq,
    /// The first of its sources from there.
    pub package: String,
    pub release: Rc<Release>,
}

/// One version of a recipe: its table under `[versions]`, laid over the rest of the file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Release {
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub license: String,
    /// Its name in the databases of vulnerabilities.
    pub cpe: Option<Cpe>,
    pub redistributable: Option<bool>,
    /// `false`: it is chosen only if no other version fits.
    pub preferred: Option<bool>,
    /// What `lock` says when it is chosen.
    pub warning: Option<Template>,
    #[serde(default)]
    pub provides: Vec<Name>,
    #[serde(default)]
    pub uses_gpu: bool,
    #[serde(default)]
    pub sources: Vec<Source>,
    #[serde(default)]
    pub patches: Vec<Conditional<RelativePath>>,
    #[serde(default)]
    pub files: Vec<Conditional<RelativePath>>,
    #[serde(default)]
    pub options: BTreeMap<Name, OptionSpec>,
    #[serde(default)]
    pub dependencies: BTreeMap<Name, Dependency>,
    #[serde(default)]
    pub conflicts: Vec<Conflict>,
    #[serde(default)]
    pub supports: Supports,
    #[serde(default)]
    pub apt: Apt,
    #[serde(default)]
    pub conda: Conda,
    pub python: Option<Python>,
    pub build: Build,
    #[serde(default)]
    pub exports: Exports,
    pub check: Option<Check>,
    #[serde(default)]
    pub tests: BTreeMap<Name, TestSuite>,
    #[serde(default)]
    pub runtime: Runtime,
    /// What it installs, as in `-lNAME`, where its own name does not tell. `audit` points to the recipe by these.
    #[serde(default)]
    pub libraries: Vec<String>,
    /// What the names of the wheels that hold another copy of it start with.
    #[serde(default)]
    pub wheels: Vec<String>,
    /// For a base image that has it, the table `[in-base]` is laid over the rest.
    pub found: Option<Found>,
    #[serde(skip)]
    pub origin: Origin,
}

impl Release {
    /// What its modules import. `None` if it installs none.
    pub fn python_to_run(&self) -> Option<&[Conditional<Template>]> {
        let listed = self.python.as_ref().and_then(|python| python.run.as_deref());
        listed.or(self.build.makes_wheels().then_some(&[]))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionSpec {
    pub default: Scalar,
    #[serde(default)]
    pub description: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Scalar>,
}

impl OptionSpec {
    pub fn check(&self, name: &Name, value: &Scalar, origin: &Origin) -> Result<()> {
        let same_type = std::mem::discriminant(value) == std::mem::discriminant(&self.default);
        if same_type && (self.values.is_empty() || self.values.contains(value)) {
            return Ok(());
        }
        let expected = match self.default {
            _ if same_type => format!("one of {}", list(&self.values)),
            Scalar::Bool(_) => "true or false, without quotes".to_owned(),
            Scalar::Number(_) => "a whole number, without quotes".to_owned(),
            Scalar::Text(_) => "a string".to_owned(),
        };
        Err(origin.invalid(format!("the option `{name}` cannot be `{value}`")).help(format!("write {expected}")))
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    #[serde(default)]
    pub version: VersionReq,
    #[serde(default)]
    pub options: BTreeMap<Name, Scalar>,
    #[serde(default)]
    pub kind: Kind,
    pub when: Option<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Goes wherever the package goes.
    #[default]
    Run,
    /// Is there only while the package is built.
    Build,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conflict {
    pub when: Condition,
    pub reason: String,
}

/// What a version works with, outside the graph of recipes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Supports {
    pub gcc: Option<VersionReq>,
    pub clang: Option<VersionReq>,
    pub glibc: Option<VersionReq>,
    pub driver: Option<VersionReq>,
    /// An architecture must meet one of these.
    pub architectures: Option<Vec<VersionReq>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apt {
    pub build: Vec<Conditional<Template>>,
    pub run: Vec<Conditional<Template>>,
    /// Like `build`, for those whose code ends up in the package. A security fix of one rebuilds it.
    pub embed: Vec<Conditional<Template>>,
    pub repositories: Vec<Repository>,
}

/// Match specs of conda-forge.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conda {
    pub build: Vec<Conditional<Template>>,
    pub run: Vec<Conditional<Template>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Python {
    pub build: Vec<Conditional<Template>>,
    /// A package that has this, even empty, installs Python modules.
    pub run: Option<Vec<Conditional<Template>>>,
}

/// How a base image shows that it has the package already.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Found {
    /// What the name of an installed `.deb` package starts with.
    pub deb: OneOrMore<String>,
    /// The variable that holds the version. Without it, that package's own version counts.
    pub variable: Option<Variable>,
}

/// What the package gives to everything that is built on it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Exports {
    pub env: BTreeMap<Variable, Template>,
    pub apt: Vec<Conditional<Template>>,
    /// Packages that name the same view are also one tree of links, in `{{view}}`.
    pub view: Option<Name>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Check {
    pub script: Script,
    #[serde(default)]
    pub driver_stubs: bool,
}

impl Recipe {
    fn document(name: &Name, folder: &Folder, built_in: bool) -> Result<Document> {
        let path = format!("{}/{name}/{FILE_NAME}", if built_in { "<built-in>" } else { "recipes" });
        Document::new(&path, folder.get(FILE_NAME).ok_or_else(|| Error::invalid(format!("{path} is missing")))?)
    }

    pub fn parse(name: Name, folder: Folder, built_in: bool) -> Result<Self> {
        let document = Self::document(&name, &folder, built_in)?;
        let mut root = document.table()?;
        root.get_mut().remove(IN_BASE);
        document.expand_requirements(&mut root, "dependencies")?;
        let versions = document.take_tables(&mut root, "versions")?;

        // `versions` has been taken out, so it is not among the keys that would be suggested.
        if let Some((key, _)) = root.get_ref().get_key_value("version") {
            return Err(document.error(key.span(), "unknown key `version`").help("did you mean `versions`?"));
        }
        let common = Release::read(&document, root.clone(), vec![Vec::new()])?;
        let (mut releases, mut ranges) = (BTreeMap::new(), Vec::new());
        for (key, mut table) in versions {
            let (text, invalid) = (key.get_ref(), |why: String| document.error(key.span(), why));
            if table.get_ref().keys().any(|key| key.get_ref().starts_with(|c: char| c.is_ascii_digit())) {
                let error = document.error(key.span(), "the dots of a version split it into tables");
                return Err(error.help("put it in quotes: [versions.\"1.2.3\"]"));
            }
            document.expand_requirements(&mut table, "dependencies")?;
            let mut merged = root.clone();
            overlay(merged.get_mut(), table.get_ref());
            let release =
                Release::read(&document, merged, vec![vec!["versions".to_owned(), text.clone()], Vec::new()])?;
            if !text.starts_with(['*', '<', '>', '!']) {
                releases.insert(text.parse().map_err(invalid)?, release);
                continue;
            }
            let spec = release.sources.iter().find_map(|source| source.conda.as_ref()).ok_or_else(|| {
                invalid("nothing says which versions this range has".to_owned())
                    .help("list the versions, or add a source such as { conda = \"NAME\" }")
            })?;
            let package = name_of(&spec.to_string()).to_lowercase();
            ranges.push(Range { versions: text.parse().map_err(invalid)?, package, release });
        }
        if releases.is_empty() && ranges.is_empty() {
            return Err(document
                .error(0..0, "the recipe has no version")
                .help("add a table such as [versions.\"1.0\"]"));
        }
        Ok(Self { name, built_in, folder, common, releases, ranges })
    }

    /// Those of its versions and ranges, and the common one.
    pub fn all_releases(&self) -> impl Iterator<Item = &Rc<Release>> {
        self.releases.values().chain(self.ranges.iter().map(|range| &range.release)).chain([&self.common])
    }

    /// The version that a base image has, if it has one.
    pub fn version_in(&self, base: &BaseImage) -> Option<Version> {
        let Found { deb, variable } = self.common.found.as_ref()?;
        let deb =
            base.debs.iter().rfind(|installed| deb.items().iter().any(|start| installed.name.starts_with(start)))?;
        variable
            .as_ref()
            .and_then(|variable| base.env.get(&**variable)?.parse().ok())
            .or_else(|| deb.upstream_version())
    }

    /// For the version of a base image: the nearest listed one that is not older, `[in-base]`, and then each table of
    /// `[in-base.before]` that it comes before. Only the tables of its own major release count.
    pub fn in_base(&self, version: &Version) -> Result<Rc<Release>> {
        let is_related = |other: &Version| other.number(0) == version.number(0);
        let related = || self.releases.keys().filter(|known| is_related(known) && !self.releases[*known].uses_gpu);
        let nearest = related().find(|known| known.number(1) >= version.number(1)).or_else(|| related().next_back());

        let document = Self::document(&self.name, &self.folder, self.built_in)?;
        let mut root = document.table()?;
        let mut tables = Vec::new();
        for (key, table) in document.take_tables(&mut root, "versions")? {
            let is_nearest = nearest.is_some_and(|nearest| nearest.to_string() == *key.get_ref());
            tables.extend(is_nearest.then(|| (vec!["versions".to_owned(), key.into_inner()], table)));
        }
        if let Some(mut own) = document.take_table(&mut root, IN_BASE)? {
            let mut steps = BTreeMap::new();
            for (key, table) in document.take_tables(&mut own, "before")? {
                let step: Version = key.get_ref().parse().map_err(|why| document.error(key.span(), why))?;
                steps.insert(step, (vec![IN_BASE.to_owned(), "before".to_owned(), key.into_inner()], table));
            }
            steps.retain(|step, _| is_related(step) && Operator::Less.holds(version, step));
            tables.extend([(vec![IN_BASE.to_owned()], own)].into_iter().chain(steps.into_values().rev()));
        }
        let mut layers = vec![Vec::new()];
        document.expand_requirements(&mut root, "dependencies")?;
        for (path, mut table) in tables {
            document.expand_requirements(&mut table, "dependencies")?;
            overlay(root.get_mut(), table.get_ref());
            layers.insert(0, path);
        }
        Release::read(&document, root, layers)
    }

    /// `libopencv_core.so.3.4` is opencv's, and `libcublasLt.so.12` is cublas's.
    pub fn has_library(&self, file_name: &str) -> bool {
        let starts = |name: &str| {
            let rest = file_name.strip_prefix("lib").and_then(|rest| rest.strip_prefix(name.trim_start_matches("lib")));
            rest.is_some_and(|rest| rest.starts_with(|c: char| matches!(c, '.' | '_') || c.is_ascii_uppercase()))
        };
        starts(&self.name) || self.common.libraries.iter().any(|name| starts(name))
    }

    pub fn provides(&self, name: &str) -> bool {
        self.common.provides.iter().any(|provided| **provided == *name)
    }
}

impl Release {
    fn read(document: &Document, mut table: Table<'_>, layers: Vec<Vec<String>>) -> Result<Rc<Self>> {
        for key in ["dependencies", "exports", "tests"] {
            drop_removed(&mut table, key);
        }
        let release = Self { origin: document.origin(layers), ..document.read(table)? };
        for (name, option) in &release.options {
            option.check(name, &option.default, &release.origin.key("options").key(name))?;
        }
        Ok(Rc::new(release))
    }
}
