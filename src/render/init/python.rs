//! What a Python project needs beyond its own requirements, which `lock` reads for itself.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::VersionSpecifiers;

use super::survey::{INIT, Need, Source, Survey, join, pattern};
use super::{cmake, meson, switch};
use crate::ecosystem::python::project::{PYPROJECT, Project};
use crate::ecosystem::python::project_of;
use crate::manifest::libraries::Library;
use crate::types::error::Result;

/// A project, with the code that its backend runs.
pub struct Package<'a> {
    source: Source<'a>,
    folder: &'a str,
    project: Project,
    settings: toml::Value,
    scripts: String,
}

/// What its pyproject.toml says, if it has one.
fn settings(source: Source<'_>, folder: &str) -> toml::Table {
    source.text(&join(folder, PYPROJECT)).and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Many projects have a pyproject.toml only for their tools.
pub fn is_package(source: Source<'_>, folder: &str) -> bool {
    let settings = settings(source, folder);
    source.files.contains(&join(folder, "setup.py"))
        || ["project", "build-system"].iter().any(|key| settings.contains_key(*key))
}

/// As it is written on a command line.
fn text(value: &toml::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl<'a> Package<'a> {
    pub fn read(source: Source<'a>, folder: &'a str) -> Result<Option<Self>> {
        let read = |path: &str| Ok(source.text(path).map(String::into_bytes));
        let Ok(path) = folder.parse() else { return Ok(None) };
        let project = Project::read(&path, &read)?;

        // What setup.py imports, or the backend is, may be a package of the project's own.
        let backend = project.backend.iter().filter_map(|backend| backend.split(['.', ':']).next());
        let modules: BTreeSet<&str> = project.imports.iter().map(String::as_str).chain(backend).collect();
        let name = project.name.as_deref().map(project_of);
        let is_module = |part: &str| modules.contains(part.trim_end_matches(".py")) && Some(project_of(part)) != name;
        let is_script = |path: &&String| {
            **path == join(folder, "setup.py") || path.ends_with(".py") && path.split('/').any(is_module)
        };
        let scripts = source.own().filter(is_script).map(|path| (source.read)(path) + "\n").collect();
        Ok(project.is_there.then(|| Self {
            source,
            folder,
            project,
            settings: settings(source, folder).into(),
            scripts,
        }))
    }

    /// The build system that its backend is made for.
    fn runs(&self) -> Option<&str> {
        INIT.pip.backends.get(self.project.backend.as_ref()?.split('.').next()?).map(String::as_str)
    }

    /// Whether its wheel has more than Python files.
    pub fn compiles(&self) -> bool {
        self.runs().is_some() || pattern(r"(?i)ext_modules|extension\(|cmake").is_match(&self.scripts)
    }

    fn setting(&self, path: &str) -> Option<&toml::Value> {
        path.split('.').try_fold(&self.settings, |table, key| table.get(key))
    }

    pub fn survey(&self) -> Survey {
        let mut survey = match self.runs() {
            Some("meson") => self.with_meson(),
            Some(_) => self.with_cmake(),
            None if self.scripts.contains("cmake") || self.scripts.contains("skbuild") => self.with_own_cmake(),
            None => Survey::default(),
        };
        let is_required = |name: &str| self.project.build.lines().any(|line| project_of(line) == project_of(name));
        survey.needs.retain(|need| Library::named(&need.name).is_some() || !is_required(&need.name));
        if survey.needs.is_empty() {
            self.with_extensions(&mut survey);
        }
        for file in [PYPROJECT, "setup.cfg"].into_iter().filter_map(|name| self.source.text(&join(self.folder, name))) {
            survey.mention(&file);
        }
        survey.mention(&self.scripts);

        let mut table = BTreeMap::new();
        table.extend(self.python_version().map(|version| ("version", version.into())));
        let mut requirements = self.undeclared(&mut survey);
        self.tests(&mut survey, &mut table, &mut requirements);
        table.extend((!requirements.is_empty()).then(|| ("requirements", Vec::from_iter(requirements).into())));
        survey.python = Some(table);
        survey
    }

    fn with_meson(&self) -> Survey {
        let mut survey = meson::survey(self.source, self.folder);
        for (name, value) in std::mem::take(&mut survey.defines) {
            survey.args.push(format!("--config-settings=setup-args=-D{name}={}", text(&value)));
        }
        // The backend brings its own.
        survey.conda.clear();
        survey
    }

    fn with_cmake(&self) -> Survey {
        let folder = self.setting("tool.scikit-build.cmake.source-dir").and_then(toml::Value::as_str);
        let mut given = BTreeMap::from([("SKBUILD".to_owned(), "2".to_owned())]);
        let defines = self.setting("tool.scikit-build.cmake.define").and_then(toml::Value::as_table);
        for (name, value) in defines.into_iter().flatten() {
            // A table names a variable of the environment.
            let value = if value.is_table() { value.get("default") } else { Some(value) };
            given.extend(value.map(|value| (name.clone(), text(value))));
        }
        let args = self.setting("tool.scikit-build.cmake.args").and_then(toml::Value::as_array).into_iter().flatten();
        for (name, value) in args.filter_map(|arg| arg.as_str()?.strip_prefix("-D")?.split_once('=')) {
            given.insert(name.split(':').next().unwrap_or(name).to_owned(), value.to_owned());
        }
        let mut survey = cmake::survey(self.source, &join(self.folder, folder.unwrap_or(".")), &given);
        survey.defines =
            survey.defines.into_iter().map(|(name, value)| (format!("cmake.define.{name}"), value)).collect();
        survey
    }

    /// The project's own code runs CMake, and decides what can be passed on.
    fn with_own_cmake(&self) -> Survey {
        let lists = self.source.own().filter(|path| path.rsplit('/').next() == Some("CMakeLists.txt"));
        let Some(top) = lists.min_by_key(|path| path.matches('/').count()) else { return Survey::default() };
        let folder = top.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let mut survey = cmake::survey(self.source, folder, &BTreeMap::new());
        let (words, mut flags) =
            (BTreeSet::from_iter(self.scripts.split(|c: char| !c.is_alphanumeric() && c != '_')), Vec::new());
        for (name, value) in std::mem::take(&mut survey.defines) {
            let text =
                value.as_bool().map_or_else(|| text(&value), |is_on| if is_on { "ON" } else { "OFF" }.to_owned());
            if words.contains("CMAKE_ARGS") || words.contains("skbuild") {
                flags.push(format!("-D{name}={text}"));
            } else if words.contains("config_settings") && words.contains(&*name.to_lowercase()) {
                survey.defines.insert(name.to_lowercase(), value);
            } else if self.variables().contains_key(&name) {
                survey.env.insert(name, text);
            } else if name != "CMAKE_CUDA_ARCHITECTURES" {
                survey.unplaced.push(format!(
                    "its backend must pass -D{name}={text} to CMake, and no way to ask for that was found"
                ));
            }
        }
        survey.env.extend((!flags.is_empty()).then(|| ("CMAKE_ARGS".to_owned(), flags.join(" "))));
        survey
    }

    /// Those that its scripts read, each with its word for on.
    fn variables(&self) -> BTreeMap<String, String> {
        let read = pattern(
            r#"(?:getenv\(|environ\.get\(|environ\[)\s*['"](\w+)['"][^)\]\n]*[)\]](?:\.\w+\(\))*(?:\s*(?:[=!]=|in\s*[(\[{])\s*['"](\w+)['"])?"#,
        );
        let found = read.captures_iter(&self.scripts);
        found.map(|found| (found[1].to_owned(), switch::on(found.get(2).map_or("", |value| value.as_str())))).collect()
    }

    fn with_extensions(&self, survey: &mut Survey) {
        if self.source.has_kernels() || self.scripts.contains("CUDAExtension") {
            survey.needs.push(Need::of("cuda"));
        }
        let compile_switch = pattern(&INIT.pip.compile_switch);
        for (name, value) in self.variables() {
            if let Some(spelling) = INIT.pip.architectures.get(&name) {
                survey.env.insert(name, spelling.clone());
            } else if switch::wanted(&name) == Some(true) || compile_switch.is_match(&name) {
                survey.chosen.push(format!("{name}={value} makes it compile its GPU code"));
                survey.env.insert(name, value);
            }
        }
        if let Some(question) = pattern(&INIT.pip.unanswered).find(&self.scripts).filter(|_| survey.chosen.is_empty()) {
            let problem = "which is false in a build; if its kernels depend on that, change it in `prepare`";
            survey.unplaced.push(format!("setup.py asks {}, {problem}", question.as_str()));
        }
        if self.scripts.contains("arch=compute_")
            && !survey.env.keys().any(|name| INIT.pip.architectures.contains_key(name))
        {
            survey.unplaced.push(
                "setup.py names GPU architectures of its own; `envgen test` says which it has compiled".to_owned(),
            );
        }
        for list in pattern(r"\blibraries\s*=\s*\[([^\]]*)").captures_iter(&self.scripts) {
            let names = list[1].split(['\'', '"']).skip(1).step_by(2).filter(|name| Library::named(name).is_some());
            survey.needs.extend(names.map(Need::linked));
        }
        survey.read_includes(self.source, survey.has_cuda());
    }

    /// The oldest that it takes, if the base's will not do.
    fn python_version(&self) -> Option<String> {
        let wanted: VersionSpecifiers = self.project.requires_python.as_ref()?.0.parse().ok()?;
        let fits = |minor: &u64| wanted.contains(&pep440_rs::Version::new([3, *minor, 99]));
        let own = INIT.python.number(1);
        (own..own + 10).chain((8..own).rev()).find(fits).filter(|minor| *minor != own).map(|minor| format!("3.{minor}"))
    }

    /// What the build imports without requiring it. A framework whose version it leaves open gets the one for the image's CUDA.
    fn undeclared(&self, survey: &mut Survey) -> BTreeSet<String> {
        let Project { build, dependencies, imports, .. } = &self.project;
        let (declared, mut requirements) = (BTreeSet::from_iter(build.lines().map(project_of)), BTreeSet::new());
        let known = imports.iter().filter_map(|module| INIT.pip.imports.get(module));
        requirements.extend(known.filter(|name| !declared.contains(*name)).cloned());
        for name in imports.iter().chain(&declared) {
            let Some((_, library)) = Library::named(name).filter(|(_, library)| !library.python.is_empty()) else {
                continue;
            };
            let is_held = |line: &str| {
                project_of(line) == *name
                    && line.split(';').next().is_some_and(|own| own.contains(['<', '~']) || own.contains("=="))
            };
            if !build.lines().chain(dependencies.lines()).any(is_held) {
                survey.needs.push(Need::of(name));
                requirements.extend(library.python.iter().cloned());
            }
        }
        requirements
    }

    fn tests(&self, survey: &mut Survey, table: &mut BTreeMap<&str, toml::Value>, requirements: &mut BTreeSet<String>) {
        let inside = |path: &'a String| {
            if self.folder == "." { Some(&**path) } else { path.strip_prefix(self.folder)?.strip_prefix('/') }
        };
        let files = || self.source.files.iter().filter_map(inside);
        let is_test = |path: &str| path.ends_with("_test.py") || path.ends_with(".py") && path.contains("/test_");
        let folder = INIT
            .pip
            .tests
            .iter()
            .find(|name| files().any(|path| path.split('/').next() == Some(name) && is_test(path)));

        let package = files().filter_map(|path| path.trim_start_matches("src/").strip_suffix("/__init__.py"));
        let name = self.project.name.as_deref().map(project_of).unwrap_or_default().replace('-', "_");
        let is_name = |module: &&str| module.chars().all(|c| c.is_alphanumeric() || c == '_');
        let module = package.filter(is_name).min_by_key(|module| strsim::levenshtein(module, &name));
        let module = module.or(Some(&*name).filter(|name| !name.is_empty() && is_name(name)));
        survey.check = module.map_or("python -m pip check".to_owned(), |module| format!("python -c 'import {module}'"));
        survey.tests = folder.map(|folder| format!("python -m pytest {folder}"));
        let Some(folder) = folder else { return };

        // As a path or a package, and not as the key of an extra.
        let is_named = pattern(&format!(r#"["']{folder}(["']\s*[^:\s]|[/.])"#)).is_match(&self.scripts);
        let is_built = is_named || self.runs().is_some() && survey.mentioned.contains(folder);
        survey.test_paths.extend((!is_built).then(|| join(self.folder, folder)));
        let lists = [("groups", &self.project.groups), ("extras", &self.project.extras)];
        let found = lists
            .into_iter()
            .find_map(|(key, lists)| Some((key, INIT.pip.tests.iter().find_map(|name| lists.get_key_value(name))?)));
        table.extend(found.map(|(key, (name, _))| (key, vec![name.clone()].into())));
        if !found.is_some_and(|(_, (_, list))| list.lines().any(|line| project_of(line).starts_with("pytest"))) {
            requirements.insert("pytest".to_owned());
        }
    }
}
