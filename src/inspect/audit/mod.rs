//! Finds in an image's binaries what would otherwise fail on somebody's machine.

mod root;
mod rules;

use std::collections::BTreeSet;

use serde::Serialize;

use self::root::is_in_wheel;
pub use self::root::{Node, Root};
use self::rules::{Auditor, hides_driver};
use crate::derivation::Stages;
use crate::ecosystem::abi_policy::AbiPolicy;
use crate::ecosystem::elf::Elf;
use crate::resolve::environment::PROJECT_PREFIX;
use crate::resolve::environment::Package;
use crate::types::platform::Platform;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Unresolved,
    DriverStub,
    RunPath,
    SymbolVersion,
    Architectures,
    TwoCopies,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub rule: Rule,
    pub problem: String,
    pub fix: String,
    /// The library that is nowhere in the image.
    #[serde(skip)]
    pub missing: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    /// How many binaries were read.
    pub files: usize,
    pub findings: Vec<Finding>,
}

/// A program or library, with its path.
type Binary<'a> = (&'a str, &'a Elf);

pub fn audit(root: &Root, stages: &Stages<'_>, policy: Option<&AbiPolicy>) -> Report {
    let variant = stages.variant;
    let machine = if variant.platform == Platform::Amd64 {
        goblin::elf::header::EM_X86_64
    } else {
        goblin::elf::header::EM_AARCH64
    };
    let binaries = |folder: &str| -> Vec<Binary<'_>> {
        let paths = root
            .under(&format!("{folder}/"))
            .filter(|(_, node)| matches!(node, Node::Elf(_)))
            .filter_map(|(path, _)| root.elf(path))
            .collect::<Vec<_>>();
        // Stubs are for the linker, and a vendor may ship files for other machines.
        paths
            .into_iter()
            .filter(|(path, elf)| elf.kind.1 == machine && !hides_driver(path) && !path.contains("/CMakeFiles/"))
            .collect()
    };
    let mut project = binaries(PROJECT_PREFIX);
    if project.is_empty() {
        project = [binaries("/build"), binaries("/src")].concat();
    }
    let packages: Vec<(&Package, Vec<Binary<'_>>)> = variant
        .environment
        .dev_packages()
        .into_iter()
        .map(|package| (package, binaries(stages.prefixes.of(&package.name))))
        .collect();
    let all: Vec<Binary<'_>> = packages.iter().flat_map(|(_, files)| files).chain(&project).copied().collect();

    let mut auditor = Auditor::new(root, variant);
    auditor.search_paths();
    let mut shipped = BTreeSet::new();
    for &(file, elf) in &all {
        let loads = root.loads(file, elf);
        auditor.run_path(file, elf);
        auditor.needs(file, &loads);
        auditor.copies(file, &loads);
        if project.is_empty() || project.iter().any(|(own, _)| *own == file) {
            shipped.extend(loads.iter().filter_map(|load| load.found).chain([file]));
        }
    }
    // Of conda's files, only what is loaded counts: a package may hold plugins whose libraries are optional.
    let conda: Vec<String> = variant.conda(None).iter().map(|environment| environment.prefix() + "/").collect();
    let is_conda = |file: &&str| conda.iter().any(|prefix| file.starts_with(prefix));
    let prebuilt: Vec<Binary<'_>> =
        shipped.iter().copied().filter(is_conda).filter_map(|file| root.elf(file)).collect();
    if let Some(policy) = policy {
        // A package's own tools stay in `dev`, and may need what they like.
        for (file, elf) in all.iter().filter(|(file, _)| shipped.contains(file)) {
            let fix = match variant.environment.glibc {
                Some(_) => "if it is prebuilt, take another version or compile it; else raise `glibc`",
                None => "set `glibc` under [toolchain], build on an older `suite` under [base], or raise `glibc`",
            };
            auditor.symbol_versions(file, elf, policy, fix);
        }
        for (file, elf) in &prebuilt {
            auditor.symbol_versions(
                file,
                elf,
                policy,
                "take it from a recipe in place of conda-forge, or raise `glibc`",
            );
        }
    }
    if let Some(policy) = policy
        && !project.is_empty()
    {
        auditor.bundled(&shipped, policy);
    }
    // What a wheel has bundled is a vendor's, and has been judged as that.
    let own = project.iter().filter(|(file, _)| !(is_in_wheel(file) && file.contains(".libs/")));
    own.for_each(|(file, elf)| auditor.compiled_code(file, elf));
    for (package, files) in &packages {
        if package.gpu_architectures.is_empty() {
            auditor.vendor_code(package, files);
        } else {
            files.iter().for_each(|(file, elf)| auditor.compiled_code(file, elf));
        }
    }
    Report { files: all.len() + prebuilt.len(), findings: auditor.findings.into_iter().collect() }
}
