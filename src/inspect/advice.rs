//! From a failed build's log to the line that would mend it. The signs are in `advice.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::manifest::libraries::Library;
use crate::types::document::built_in;
use crate::types::error::masked;

static SIGNS: LazyLock<Signs> = LazyLock::new(|| built_in(include_str!("advice.toml")));

#[derive(Deserialize)]
struct Signs {
    ignored: String,
    signs: Vec<Sign>,
}

#[derive(Deserialize)]
struct Sign {
    kind: Kind,
    patterns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Network,
    Cmake,
    Meson,
    Package,
    Header,
    Library,
    Program,
    Module,
    Driver,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Missing {
    kind: Kind,
    name: String,
    /// Of a download: what FetchContent calls it.
    content: Option<String>,
}

/// The file that says what the failed stage has.
pub struct Manifest<'a> {
    pub path: &'a str,
    pub image: &'a str,
    pub is_recipe: bool,
    /// Those of the image. A recipe sees only the ones that it depends on.
    pub packages: Vec<&'a str>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the tests use all of envgen's own patterns")
}

pub fn missing(log: &str) -> BTreeSet<Missing> {
    // pip indents what a backend prints.
    let indent = |line: &str| line.find("CMake ").filter(|at| line[..*at].trim().is_empty());
    let indent = " ".repeat(log.lines().filter_map(indent).min().unwrap_or_default());
    let log: String = log.lines().map(|line| line.strip_prefix(&indent).unwrap_or(line).to_owned() + "\n").collect();
    let errors = pattern(&SIGNS.ignored).replace_all(&log, "");

    let mut missing = BTreeSet::new();
    for Sign { kind, patterns } in &SIGNS.signs {
        let text = if *kind == Kind::Network { &log } else { &*errors };
        for found in patterns.iter().flat_map(|sign| Vec::from_iter(pattern(sign).captures_iter(text))) {
            missing.insert(match kind {
                Kind::Network => download(text, found.get_match().start()),
                _ => Missing { kind: *kind, name: found[1].to_owned(), content: None },
            });
        }
    }
    missing
}

/// What the log has nearest to a failed connection.
fn download(log: &str, at: usize) -> Missing {
    let nearest = |text: &str| {
        let all = Vec::from_iter(pattern(text).captures_iter(log));
        all.iter().min_by_key(|found| found.get_match().start().abs_diff(at)).map(|found| found[1].to_owned())
    };
    let url = nearest(r#"(https?://[^\s'"<>]*[\w=])"#).map(|url| masked(&url));
    Missing { kind: Kind::Network, name: url.unwrap_or_default(), content: nearest(r"\b(\w[\w.-]*?)-populate\b") }
}

impl Missing {
    fn library(&self) -> Option<&'static Library> {
        let known = match self.kind {
            Kind::Header => Library::with_header(&self.name),
            Kind::Library => Library::named(Library::linked(&self.name)),
            Kind::Package | Kind::Program | Kind::Module => Library::named(&self.name),
            _ => None,
        };
        known.map(|(_, library)| library).filter(|library| library.python.is_empty() == (self.kind != Kind::Module))
    }

    /// How the paths end that would show a `.deb` package to have it. None, if that need not be asked.
    pub fn files(&self) -> Vec<String> {
        let (name, package) = (&self.name, self.name.split("::").next().unwrap_or_default());
        let lower = package.to_lowercase();
        match self.kind {
            _ if self.library().is_some() => Vec::new(),
            Kind::Package => vec![
                format!("{package}Config.cmake"),
                format!("{lower}-config.cmake"),
                format!("{lower}.pc"),
                format!("lib{lower}.pc"),
                format!("lib{lower}.so"),
            ],
            Kind::Header => vec![format!("usr/include/{name}"), name.clone()],
            Kind::Library => vec![format!("lib{name}.so"), format!("lib{name}.a")],
            Kind::Program => vec![format!("bin/{name}")],
            _ => Vec::new(),
        }
    }

    /// `debs` are the packages that have some of [`Self::files`].
    pub fn advice(
        &self,
        Manifest { path, image, is_recipe, packages: present }: &Manifest<'_>,
        debs: &BTreeMap<String, String>,
    ) -> String {
        let (name, library) = (&self.name, self.library());
        let [packages, python, build] = match is_recipe {
            true => ["[dependencies]", "`build` under [python]", "[build]"],
            false => ["[packages]", "`requirements` under [python]", "[project.build]"],
        };
        let quoted =
            |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(|name| format!("\"{name}\""))).join(", ");
        let deb = self.files().iter().find_map(|file| debs.get(file));
        let is_it =
            |name: &&&str| Library::named(name).zip(library).is_some_and(|((_, one), other)| std::ptr::eq(one, other));
        let step = match (self.kind, library, deb) {
            _ if *is_recipe && let Some(name) = present.iter().find(is_it) => {
                format!("add `{name} = \"*\"` to {packages}")
            }
            (Kind::Network, ..) => return self.how_to_pin(path, *is_recipe),
            (Kind::Cmake, ..) => {
                return format!("it needs CMake {name}: add `cmake = \">={name}\"` to [toolchain] in {image}");
            }
            (Kind::Meson, ..) => {
                let list = if *is_recipe { "build" } else { "dev" };
                return format!(
                    "it needs Meson {name}: add \"meson{}\" to `{list}` under [conda] in {path}",
                    name.replace(' ', "")
                );
            }
            (Kind::Driver, ..) | (Kind::Library, Some(Library { driver_stubs: true, .. }), _) => {
                format!("set `driver-stubs = true` under {build}")
            }
            (Kind::Module, Some(library), _) => format!("add {} to {python}", quoted(&library.python)),
            (Kind::Module, ..) => format!("add \"{name}\", or the project that has it, to {python}"),
            (_, Some(library), _) if !library.packages.is_empty() => {
                let lines = library.packages.iter().map(|(name, version)| format!("`{name} = \"{version}\"`"));
                format!("add {} to {packages}", Vec::from_iter(lines).join(" and "))
            }
            (_, Some(library), _) if !library.build.is_empty() => {
                format!("add {} to `build` under [apt]", quoted(&library.build))
            }
            (.., Some(deb)) => format!("add \"{deb}\" to `build` under [apt]"),
            _ => format!("add what has it to {packages}, [apt] or [conda]"),
        };
        format!("{name} is missing: {step} in {path}")
    }

    fn how_to_pin(&self, path: &str, is_recipe: bool) -> String {
        let url = if self.name.is_empty() { "URL" } else { &self.name };
        let place = match url.ends_with(".git") {
            true => format!("git = \"{url}\", rev = \"TAG\""),
            false => format!("urls = [\"{url}\"]"),
        };
        let name = self.content.as_deref().unwrap_or("NAME");
        let (table, top) = if is_recipe { ("its version", "/tmp/envgen/source") } else { ("[project]", "/src") };
        let then = match &self.content {
            Some(name) => {
                format!("add `FETCHCONTENT_SOURCE_DIR_{} = \"{top}/_deps/{name}\"` to `defines`", name.to_uppercase())
            }
            None => "make the build take it from there".to_owned(),
        };
        let what = if self.name.is_empty() { "something" } else { url };
        format!(
            "it downloads {what}, and a build has no network: add `{{ {place}, dest = \"_deps/{name}\" }}` to `sources` under \
             {table} in {path}, and {then}"
        )
    }
}
