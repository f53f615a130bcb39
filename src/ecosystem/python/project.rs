//! What a Python project requires, by its `pyproject.toml`, `setup.cfg` and `setup.py`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;

use super::requirements::{Requirements, project_of};
use super::setup_py::{Item, Items, SetupPy};
use crate::types::document::Document;
use crate::types::error::{Error, Place, Result};
use crate::types::location::pypi_project;
use crate::types::name::RelativePath;
use crate::types::text::decode;

pub const PYPROJECT: &str = "pyproject.toml";

/// Gives a file of the workspace, if it is there.
pub type Read<'a> = &'a dyn Fn(&str) -> Result<Option<Vec<u8>>>;

#[derive(Clone)]
enum Entry {
    Item(Item),
    Group(String),
}

#[derive(Clone, Default)]
pub struct List(Vec<(Entry, Place)>);

#[derive(Default)]
pub struct Project {
    /// With a slash, or empty.
    folder: String,
    pub name: Option<String>,
    /// `None` is setuptools, with no say on its version.
    pub backend: Option<String>,
    pub requires_python: Option<(String, Place)>,
    pub build: List,
    pub dependencies: List,
    pub extras: BTreeMap<String, List>,
    pub groups: BTreeMap<String, List>,
    /// The top modules that `setup.py` imports.
    pub imports: BTreeSet<String>,
    pub is_there: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Pyproject {
    build_system: BuildSystem,
    project: Metadata,
    dependency_groups: BTreeMap<String, Vec<Spanned<toml::Value>>>,
    tool: BTreeMap<String, Spanned<toml::Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<Spanned<String>>,
    build_backend: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    name: Option<String>,
    requires_python: Option<Spanned<String>>,
    dependencies: Option<Vec<Spanned<String>>>,
    optional_dependencies: BTreeMap<String, Vec<Spanned<String>>>,
}

impl List {
    fn of(document: &Document, items: impl IntoIterator<Item = (Item, Range<usize>)>) -> Self {
        Self(items.into_iter().map(|(item, span)| (Entry::Item(item), document.place(span, ""))).collect())
    }

    fn written(document: &Document, lines: Vec<Spanned<String>>) -> Self {
        Self::of(document, lines.into_iter().map(|line| (Item::Requirement(line.get_ref().clone()), line.span())))
    }

    /// The requirements that it spells out.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(entry, _)| match entry {
            Entry::Item(Item::Requirement(line)) => Some(line.as_str()),
            _ => None,
        })
    }

    /// Where only running the project's code would tell what it has.
    pub fn computed(&self) -> Option<&Place> {
        self.0.iter().find(|(entry, _)| matches!(entry, Entry::Item(Item::Computed))).map(|(_, place)| place)
    }
}

impl Project {
    /// As for setuptools, `pyproject.toml` wins over `setup.py`, and that over `setup.cfg`.
    pub fn read(folder: &RelativePath, read: Read<'_>) -> Result<Self> {
        let folder = if &**folder == "." { String::new() } else { format!("{folder}/") };
        let document = |name: &str| {
            let path = format!("{folder}{name}");
            read(&path)?.map(|bytes| Document::new(&path, decode(&bytes).as_bytes())).transpose()
        };
        let mut project = Self { folder: folder.clone(), ..Self::default() };
        if let Some(document) = document("setup.cfg")? {
            project.add_setup(&document, setup_cfg(document.text()));
        }
        if let Some(document) = document("setup.py")? {
            let has_file = |name: &str| {
                let path = format!("{folder}{name}").parse::<RelativePath>();
                path.is_ok_and(|path| read(&path).is_ok_and(|bytes| bytes.is_some()))
            };
            project.add_setup(&document, SetupPy::read(document.text(), &has_file));
            project.is_there = true;
        }
        if let Some(document) = document(PYPROJECT)? {
            project.add_pyproject(&document)?;
            project.is_there = true;
        }
        Ok(project)
    }

    fn add_setup(&mut self, document: &Document, setup: SetupPy) {
        self.name = setup.name.or(self.name.take());
        if let Some((versions, span)) = setup.python_requires {
            self.requires_python = Some((versions, document.place(span, "")));
        }
        self.build.0.extend(List::of(document, setup.setup_requires).0);
        if setup.install_requires.iter().any(|(item, _)| *item != Item::Computed) {
            self.dependencies.0.clear();
        }
        self.dependencies.0.extend(List::of(document, setup.install_requires).0);
        let extras = setup.extras_require.into_iter();
        self.extras.extend(extras.map(|(name, items)| (pypi_project(&name), List::of(document, items))));
        self.imports.extend(setup.imports);
    }

    fn add_pyproject(&mut self, document: &Document) -> Result<()> {
        let Pyproject { build_system, project, dependency_groups, tool } = document.parse()?;
        self.name = project.name.or(self.name.take());
        self.backend = build_system.build_backend;
        self.build.0.extend(List::written(document, build_system.requires).0);
        if let Some(versions) = project.requires_python {
            self.requires_python = Some((versions.get_ref().clone(), document.place(versions.span(), "")));
        }

        if let Some((dynamic, span)) =
            tool.get("setuptools").and_then(|table| Some((table.get_ref().get("dynamic")?, table.span())))
        {
            let files = |directive: &toml::Value| {
                let named = directive.get("file").into_iter();
                let paths = named.flat_map(|file| file.as_array().map_or(std::slice::from_ref(file), Vec::as_slice));
                List::of(document, paths.filter_map(|path| Some((Item::File(path.as_str()?.to_owned()), span.clone()))))
            };
            dynamic.get("dependencies").inspect(|directive| self.dependencies = files(directive));
            let extras = dynamic.get("optional-dependencies").and_then(toml::Value::as_table).into_iter().flatten();
            self.extras.extend(extras.map(|(name, directive)| (pypi_project(name), files(directive))));
        }
        if let Some(lines) = project.dependencies {
            self.dependencies = List::written(document, lines);
        }
        let extras = project.optional_dependencies.into_iter();
        self.extras.extend(extras.map(|(name, lines)| (pypi_project(&name), List::written(document, lines))));

        for (name, entries) in dependency_groups {
            let group = self.groups.entry(pypi_project(&name)).or_default();
            for value in entries {
                let entry = match (value.get_ref().as_str(), value.get_ref().get("include-group")) {
                    (Some(line), _) => Entry::Item(Item::Requirement(line.to_owned())),
                    (_, Some(toml::Value::String(other))) => Entry::Group(other.clone()),
                    _ => return Err(document.error(value.span(), "expected a requirement, or `include-group`")),
                };
                group.0.push((entry, document.place(value.span(), "")));
            }
        }
        Ok(())
    }

    pub fn extra(&self, name: &str) -> Result<&List> {
        self.named(&self.extras, "extra", name)
    }

    pub fn group(&self, name: &str) -> Result<&List> {
        self.named(&self.groups, "dependency group", name)
    }

    fn named<'a>(&self, lists: &'a BTreeMap<String, List>, kind: &str, name: &str) -> Result<&'a List> {
        let missing = || Error::invalid(format!("the project has no {kind} `{name}`")).suggest(name, lists.keys());
        lists.get(&pypi_project(name)).ok_or_else(missing)
    }

    /// Adds a list, with the groups and the project's own extras that it refers to.
    pub fn require(&self, list: &List, requirements: &mut Requirements, read: Read<'_>) -> Result<()> {
        let own = self.name.as_deref().map(pypi_project);
        let (mut next, mut seen) = (vec![list], BTreeSet::new());
        while let Some(list) = next.pop() {
            if !seen.insert(std::ptr::from_ref(list)) {
                continue;
            }
            for (entry, place) in &list.0 {
                let blame = |error: Error| error.at(place.clone());
                match entry {
                    Entry::Group(name) => next.push(self.group(name).map_err(blame)?),
                    Entry::Item(Item::Requirement(line)) if Some(project_of(line)) == own => {
                        let extras = line.split(['[', ']']).nth(1).into_iter().flat_map(|names| names.split(','));
                        for name in extras {
                            next.push(self.extra(name.trim()).map_err(blame)?);
                        }
                    }
                    Entry::Item(Item::Requirement(line)) => {
                        requirements.add(line, false).map_err(|why| blame(Error::invalid(why)))?;
                    }
                    Entry::Item(Item::File(path)) => {
                        let missing = |path: &RelativePath| blame(Error::invalid(format!("there is no file {path}")));
                        let path =
                            format!("{}{path}", self.folder).parse().map_err(|why| blame(Error::invalid(why)))?;
                        requirements.add_file(&path, &|path| read(path)?.ok_or_else(|| missing(path)))?;
                    }
                    Entry::Item(Item::Computed) => {}
                }
            }
        }
        Ok(())
    }
}

/// The keys of `setup()`, in the form of an INI file. A value goes on in the lines that are indented.
fn setup_cfg(text: &str) -> SetupPy {
    let mut values: BTreeMap<(&str, &str), Items> = BTreeMap::new();
    let (mut section, mut key, mut start) = ("", "", 0);
    for whole in text.split_inclusive('\n') {
        let (mut value, span) =
            (whole.split(" #").next().unwrap_or_default().trim(), start..start + whole.trim_end().len());
        start += whole.len();
        if let Some(name) = whole.strip_prefix('[') {
            (section, value) = (name.trim_end().trim_end_matches(']'), "");
        } else if !whole.starts_with([' ', '\t', '#', ';'])
            && let Some((name, rest)) = value.split_once(['=', ':'])
        {
            (key, value) = (name.trim(), rest.trim());
        }
        if !value.is_empty() && !value.starts_with(['#', ';']) {
            let file = value.strip_prefix("file:").map(|path| Item::File(path.trim().to_owned()));
            values.entry((section, key)).or_default().push((file.unwrap_or(Item::Requirement(value.to_owned())), span));
        }
    }
    let mut take = |section, key| values.remove(&(section, key)).unwrap_or_default();
    let line = |items: Items| match items.into_iter().next()? {
        (Item::Requirement(line), span) => Some((line, span)),
        _ => None,
    };
    let mut setup = SetupPy {
        name: line(take("metadata", "name")).map(|(name, _)| name),
        python_requires: line(take("options", "python_requires")),
        setup_requires: take("options", "setup_requires"),
        install_requires: take("options", "install_requires"),
        ..SetupPy::default()
    };
    let extras = values.into_iter().filter(|((section, _), _)| *section == "options.extras_require");
    setup.extras_require = extras.map(|((_, name), items)| (name.to_owned(), items)).collect();
    setup
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::error::list;

    /// The build requirements, the dependencies and the extra `test`.
    fn read(files: &[(&str, &str)]) -> [String; 3] {
        let read = |path: &str| Ok(files.iter().find(|file| file.0 == path).map(|file| file.1.as_bytes().to_vec()));
        let project = Project::read(&".".parse().unwrap(), &read).unwrap();
        let test = project.extra("Test").or(project.group("test")).unwrap();
        [&project.build, &project.dependencies, test].map(|wanted| {
            let mut requirements = Requirements::default();
            project.require(wanted, &mut requirements, &read).unwrap();
            list(requirements.requests) + if wanted.computed().is_some() { " and more" } else { "" }
        })
    }

    #[test]
    fn extras_and_groups_can_refer_to_each_other() {
        let pyproject = "\u{feff}build-system.requires = ['Cython >= 3']\r\n\
             project = { name = 'My_App', dependencies = ['numpy'], optional-dependencies = { a = ['six', 'my-app[b]'], b = ['my.app[a]', 'idna'] } }
             dependency-groups = { test = ['pytest', { include-group = 'more' }], more = ['my-app[a]', { include-group = 'test' }] }";
        assert_eq!(read(&[(PYPROJECT, pyproject)]), ["cython>=3", "numpy", "idna, pytest, six"]);
    }

    #[test]
    fn what_a_script_computes_is_known_to_be_missing() {
        for (script, arguments, expected) in [
            ("a = ['six']\na.append('idna')", "install_requires=a", "six and more"),
            ("a = ['six']\nif b:\n  a += ['idna']", "install_requires=['attrs'] + a", "attrs, six and more"),
            ("a = ['six']\nif b:\n  a = ['idna']", "install_requires=a", "six and more"),
            ("a = []\nwith open('a.txt') as f:\n  a = f.readlines()", "install_requires=a", "six"),
            ("", "install_requires=in_a_folder('b.txt')", " and more"),
            ("a = dict(install_requires=['six'])", "**a", " and more"),
        ] {
            let script = format!("{script}\nsetup(extras_require={{'test': []}}, {arguments})");
            assert_eq!(read(&[("setup.py", &script), ("a.txt", "six")])[1], expected, "{script}");
        }
    }

    #[test]
    fn setuptools_can_keep_its_lists_in_four_places() {
        let script = "import setuptools\nBASE = ['numpy>=1' ',<3',  # why\n  \"six; os_name == 'posix'\"]\n\
             extras = {'test': [*BASE, 'pytest']}\nif __name__ == '__main__':\n  setuptools.setup(\
             setup_requires=open('build.txt').read().split(), install_requires=BASE + ['torch==' + V], extras_require=extras)";
        let [numpy, six] = ["numpy>=1,<3", "six; os_name == 'posix'"];
        assert_eq!(
            read(&[("setup.py", script), ("build.txt", "cython")]),
            ["cython".to_owned(), format!("{numpy}, {six} and more"), format!("{numpy}, pytest, {six}")]
        );

        let settings = "[options]\ninstall_requires =\n  # why\n  numpy>=1,<3\n  six; os_name == 'posix'\n\n\
                        [options.extras_require]\ntest = pytest>=8 # why";
        assert_eq!(
            read(&[("setup.cfg", settings)]),
            [String::new(), format!("{numpy}, {six}"), "pytest>=8".to_owned()]
        );

        let dynamic =
            "[tool.setuptools.dynamic]\ndependencies.file = 'a.txt'\noptional-dependencies.test.file = ['b.txt']";
        assert_eq!(read(&[(PYPROJECT, dynamic), ("a.txt", "a"), ("b.txt", "-r a.txt\nb")]), ["", "a", "a, b"]);
    }
}
