//! Each rule, with its wording.

use std::collections::{BTreeMap, BTreeSet};

use globset::Glob;

use super::root::{Load, Root, expand, folder_of, is_in_wheel};
use super::{Binary, Finding, Rule};
use crate::ecosystem::abi_policy::AbiPolicy;
use crate::ecosystem::elf::{DeviceCode, Elf};
use crate::ecosystem::gpu::NVIDIA;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::inspect::device_code;
use crate::manifest::tools::TOOLS;
use crate::resolve::LockedVariant;
use crate::resolve::environment::Package;
use crate::types::error::list;

/// Folders that are there while something is built, and gone or in other hands when it runs.
const BUILD_TREES: [&str; 5] = ["/build/", "/src/", "/tmp/", "/home/", "/root/"];

pub struct Auditor<'a> {
    root: &'a Root,
    variant: LockedVariant<'a>,
    owners: BTreeMap<&'a str, &'a str>,
    pub findings: BTreeSet<Finding>,
}

pub fn hides_driver(path: &str) -> bool {
    path.split('/').any(|part| NVIDIA.driver.is_hidden_by(part))
}

fn is_in_build_tree(path: &str) -> bool {
    BUILD_TREES.iter().any(|tree| format!("{path}/").starts_with(tree))
}

fn describe(code: &BTreeSet<DeviceCode>) -> String {
    list(code.iter().map(|code| match code {
        DeviceCode::Binary(architecture) => format!("sm_{architecture}"),
        DeviceCode::Ptx(architecture) => format!("compute_{architecture}"),
    }))
}

impl<'a> Auditor<'a> {
    pub fn new(root: &'a Root, variant: LockedVariant<'a>) -> Self {
        Self { root, variant, owners: root.owners(), findings: BTreeSet::new() }
    }

    fn report(&mut self, file: &str, rule: Rule, problem: String, fix: impl Into<String>) {
        self.findings.insert(Finding { file: file.to_owned(), rule, problem, fix: fix.into(), missing: None });
    }

    pub fn search_paths(&mut self) {
        let root = self.root;
        let variable = root.library_path.iter().map(|folder| ("LD_LIBRARY_PATH", folder.as_str()));
        for (file, folder) in root.configured().chain(variable).filter(|(_, folder)| hides_driver(&root.real(folder))) {
            self.report(
                file,
                Rule::DriverStub,
                format!("it names {folder}, which would hide the machine's driver"),
                "remove that folder from it",
            );
        }
    }

    pub fn run_path(&mut self, file: &str, elf: &Elf) {
        for element in &elf.run_path {
            let folder = expand(element, file);
            if element.is_empty() {
                let problem = "its run path has an empty element, which means the current folder".to_owned();
                self.report(
                    file,
                    Rule::RunPath,
                    problem,
                    "remove the leading, trailing or doubled colon from its -rpath",
                );
            } else if !folder.starts_with('/') {
                let problem = format!("its run path has {element}, which depends on the current folder");
                self.report(
                    file,
                    Rule::RunPath,
                    problem,
                    "start it with $ORIGIN, and quote that from the shell and from make",
                );
            } else if hides_driver(&self.root.real(&folder)) {
                let problem = format!("its run path has {element}, which would hide the machine's driver");
                self.report(
                    file,
                    Rule::DriverStub,
                    problem,
                    "link with -L in place of -rpath, or set `driver-stubs = true` and link with -lcuda",
                );
            } else if is_in_build_tree(&folder) && !is_in_build_tree(file) {
                let problem = format!("its run path has {element}, which is only there while building");
                self.report(
                    file,
                    Rule::RunPath,
                    problem,
                    "install it through its build system, or link it with -rpath '$ORIGIN/../lib'",
                );
            }
        }
    }

    pub fn needs(&mut self, file: &str, loads: &[Load<'_>]) {
        let at_run_time =
            if file.starts_with("/opt/envgen/") { None } else { self.variant.environment.project.as_ref() };
        let at_run_time = at_run_time.map(|project| self.variant.lock.installed(&project.debs));
        for &Load { name, found, .. } in loads.iter().filter(|load| load.by == file) {
            let deb = found.and_then(|path| self.owners.get(path));
            match found {
                Some(path) if hides_driver(path) => {
                    self.report(
                        file,
                        Rule::DriverStub,
                        format!("it gets {name} from {path}, in place of the machine's"),
                        "remove the link or the run path that leads there",
                    );
                }
                _ if NVIDIA.driver.has_library(name) => {}
                None if is_in_wheel(file) && self.is_of_pinned_wheel(name) => {}
                None => self.unresolved(file, name),
                // What a wheel gets of the machine is for auditwheel to judge.
                Some(_) if is_in_wheel(file) => {}
                Some(_) => {
                    if let Some(deb) =
                        deb.filter(|deb| at_run_time.as_ref().is_some_and(|debs| !debs.contains_key(*deb)))
                    {
                        let fix = format!("add {deb} to [apt] run");
                        self.report(
                            file,
                            Rule::Unresolved,
                            format!("it needs {name}, which is in `dev` but not in `runtime`"),
                            fix,
                        );
                    }
                }
            }
        }
    }

    /// Such a library is loaded when its own package is imported.
    fn is_of_pinned_wheel(&self, name: &str) -> bool {
        self.root.under(&TOOLS.python.home).any(|(path, _)| path.rsplit('/').next() == Some(name))
    }

    fn unresolved(&mut self, file: &str, name: &str) {
        let wanted = name.rsplit('/').next().unwrap_or(name);
        let paths = self.root.nodes.keys().filter(|path| path.rsplit('/').next() == Some(wanted));
        let mut present = paths.filter(|path| !hides_driver(path) && self.root.elf(path).is_some());
        let (fix, missing) = match present.next_back() {
            Some(path) if is_in_build_tree(path) => (format!("install {path} under $PREFIX/lib"), None),
            Some(path) => (format!("link it with -rpath {}", folder_of(path)), None),
            None => ("add what has it to [packages] or to [apt] run".to_owned(), Some(wanted.to_owned())),
        };
        let problem = format!("it needs {name}, which is not found");
        self.findings.insert(Finding { file: file.to_owned(), rule: Rule::Unresolved, problem, fix, missing });
    }

    pub fn copies(&mut self, file: &str, loads: &[Load<'_>]) {
        let mut first: BTreeMap<&str, (&str, &str)> = BTreeMap::new();
        for (load, path) in loads.iter().filter_map(|load| Some((load, load.found?))) {
            let name = load.name.rsplit('/').next().unwrap_or(load.name);
            let library = name.split_once(".so").map_or(name, |(library, _)| library);
            let (by, other) = *first.entry(library).or_insert((load.by, path));
            // A library without a run path of its own gets the copy that is loaded already, and was built for any such.
            let is_indifferent = load.by != by
                && self.owners.contains_key(load.by)
                && loads.iter().any(|earlier| earlier.name == load.name && earlier.found == Some(other));
            let digest = |path: &str| self.root.elf(path).and_then(|(_, elf)| elf.digest);
            let is_same = other == path || digest(path).is_some() && digest(other) == digest(path);
            if !is_same && !is_indifferent {
                let problem = format!("it mixes two copies of {library}: {other} for {by}, and {path} for {}", load.by);
                self.report(
                    file,
                    Rule::TwoCopies,
                    problem,
                    "build both against one of them, and name its headers and its library to the build",
                );
            }
        }
    }

    /// The libraries of `.deb` packages that `artifacts` would take along.
    pub fn bundled(&mut self, loaded: &BTreeSet<&str>, policy: &AbiPolicy) {
        let (lock, Some(project)) = (self.variant.lock, &self.variant.environment.project) else { return };
        let base: BTreeSet<&str> = lock.installed(self.variant.base()).into_keys().collect();
        for (file, elf) in loaded.iter().filter_map(|file| self.root.elf(file)) {
            let matches = |patterns: &BTreeSet<String>| {
                patterns
                    .iter()
                    .filter_map(|pattern| Glob::new(pattern).ok())
                    .any(|glob| glob.compile_matcher().is_match(&elf.soname))
            };
            if self.owners.get(file).is_some_and(|deb| !base.contains(deb))
                && matches(&project.artifacts.bundle)
                && !matches(&project.artifacts.system)
            {
                self.symbol_versions(
                    file,
                    elf,
                    policy,
                    &format!("it would be bundled: add {} to `system` under [project.artifacts]", elf.soname),
                );
            }
        }
    }

    pub fn symbol_versions(&mut self, file: &str, elf: &Elf, policy: &AbiPolicy, fix: &str) {
        let above = elf.symbol_versions.iter().filter(|(version, _)| policy.is_exceeded_by(version));
        let above =
            list(above.map(|(version, symbol)| {
                symbol.as_ref().map_or(version.clone(), |symbol| format!("{symbol}@{version}"))
            }));
        if !above.is_empty() {
            let problem = format!("it needs {above}, and the ceiling is {policy}");
            self.report(file, Rule::SymbolVersion, problem, fix);
        }
    }

    /// The image's architectures that `code` does not serve.
    fn lacking(&self, code: &BTreeSet<DeviceCode>, is_served: impl Fn(&Architecture, u32) -> bool) -> Option<String> {
        let asked = self.variant.environment.gpu_architectures.iter();
        let lacking = asked.filter(|asked| !code.is_empty() && !is_served(asked, asked.card()));
        let name =
            |asked: &Architecture| format!("sm_{}{}", asked.number, if asked.has_ptx() { " with PTX" } else { "" });
        Some(list(lacking.map(name))).filter(|text| !text.is_empty())
    }

    pub fn compiled_code(&mut self, file: &str, elf: &Elf) {
        let is_served = |asked: &Architecture, card: u32| {
            (!asked.has_machine_code() || elf.device_code.contains(&DeviceCode::Binary(card)))
                && (!asked.has_ptx() || elf.device_code.contains(&DeviceCode::Ptx(card)))
        };
        if let Some(lacking) = self.lacking(&elf.device_code, is_served) {
            let problem = format!("it has device code for {}, and none for {lacking}", describe(&elf.device_code));
            self.report(file, Rule::Architectures, problem, device_code::FIX);
        }
    }

    /// A vendor may spread the architectures over several files, and rely on PTX for some.
    pub fn vendor_code(&mut self, package: &Package, files: &[Binary<'_>]) {
        let code: BTreeSet<DeviceCode> = files.iter().flat_map(|(_, elf)| &elf.device_code).copied().collect();
        let first = files.iter().find(|(_, elf)| !elf.device_code.is_empty());
        if let Some(((file, _), lacking)) =
            first.zip(self.lacking(&code, |_, card| code.iter().any(|one| one.runs_on(card))))
        {
            let name = &package.name;
            let problem = format!("{name} has device code for {}, and none that runs on {lacking}", describe(&code));
            self.report(
                file,
                Rule::Architectures,
                problem,
                format!("choose another version of {name}; if its recipe compiles it, set `uses-gpu = true` there"),
            );
        }
    }
}
