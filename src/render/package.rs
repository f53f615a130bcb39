//! A package's stages, and the steps that the project shares with them.

use std::collections::BTreeMap;

use serde_json::json;

use super::quote::Assignments;
use super::{Files, Renderer, mount, scripts_mount};
use crate::lockfile::{Package, Source, Steps};
use crate::manifest::recipe::Kind;
use crate::manifest::spec::System;
use crate::types::digest::{Digest, to_label};
use crate::types::error::Result;
use crate::types::name::Name;

pub(super) fn set_sources(inputs: &mut Assignments, sources: &[Source]) {
    inputs.rows(
        "sources",
        sources.iter().map(|source| [to_label(source.format), source.sha256.to_string(), source.dest.to_string()]),
    );
}

pub(super) fn build_mounts(stage: &str, downloads: Option<String>) -> Vec<String> {
    let steps = mount(&format!("steps-{stage}"), "/steps", "/run/envgen/steps");
    let jobs = ["type=secret,id=jobs", "type=cache,id=envgen-turn,target=/run/envgen/turn"].map(str::to_owned);
    jobs.into_iter().chain([scripts_mount("build"), steps]).chain(downloads).collect()
}

impl<'a> Renderer<'a> {
    pub(super) fn package(&mut self, package: &'a Package) -> Result<()> {
        let (inputs, prefix) = (&package.inputs, package.prefix());
        let stage = format!("pkg-{}", inputs.name);
        let from = self.debs(&package.deb_set, &format!("apt-{stage}"))?;
        let from = self.wheels(self.view.lock.wheel_set(package.wheel_set.as_ref()), &stage, from)?;
        let downloads = self.fetch_sources(&stage, &inputs.build.sources)?;

        let files = self.package_steps(package)?;
        self.files(&format!("steps-{stage}"), &format!("How {} is built and checked.", inputs.name), &files)?;

        // Dependencies are mounted, not copied: that costs no layer, and no build can change them.
        let mut mounts = build_mounts(&stage, downloads);
        mounts.extend(
            self.view
                .mounted(package)
                .iter()
                .map(|other| mount(&format!("pkg-{}", other.inputs.name), &other.prefix(), &other.prefix())),
        );
        let run = self.run(&mounts, &["bash", "/run/envgen/scripts/package.sh", &prefix])?;
        let comment = format!("{} {}, in a prefix named after its inputs.", inputs.name, inputs.version);
        self.push("step", &json!({ "comment": comment, "from": from, "stage": stage, "run": run }))
    }

    pub(super) fn package_steps(&self, package: &'a Package) -> Result<Files> {
        let (inputs, prefix, present) = (&package.inputs, package.prefix(), self.view.mounted(package));
        let at_run_time = inputs
            .dependencies
            .values()
            .filter(|dependency| dependency.kind == Kind::Run)
            .map(|dependency| &dependency.package);

        let mut set = Assignments::default();
        let wheels = self.view.lock.wheel_set(package.wheel_set.as_ref());
        self.set_pip(&mut set, wheels, &prefix);
        for (variable, value) in
            self.starting_env(wheels, &prefix)?.with(&present, Some(&prefix), &inputs.gpu_architectures).finish()
        {
            set.export(variable, &value);
        }
        set.export("PKG_NAME", &inputs.name);
        set.export("PKG_VERSION", &inputs.version.to_string());
        inputs.gcc.iter().for_each(|gcc| set.export("GCC_VERSION", &gcc.to_string()));
        inputs
            .options
            .iter()
            .for_each(|(name, value)| set.export(&format!("OPT_{}", name.shouted()), &value.to_string()));
        self.set_dependencies(
            &mut set,
            inputs.dependencies.iter().map(|(asked, dependency)| (asked, &dependency.package)),
        );
        set.array("prefixes", [package].iter().chain(&present).map(|package| package.prefix()));
        set.array("run_prefixes", self.view.with_run_dependencies(at_run_time).iter().map(|package| package.prefix()));
        set.rows("run_debs", [&inputs.run_debs]);
        if inputs.check.as_ref().is_some_and(|check| check.driver_stubs) {
            set.set("check_stubs", "yes");
        }
        let mut files = self.steps(&inputs.build, &prefix, set);
        files.extend(inputs.check.iter().map(|check| ("check.sh".to_owned(), self.file(&check.script))));
        Ok(files)
    }

    pub(super) fn file(&self, digest: &Digest) -> Vec<u8> {
        self.view.lock.files[digest].bytes()
    }

    /// `$DEP_NAME`, under the name that was asked for and under the package's own.
    pub(super) fn set_dependencies<'b>(
        &self,
        set: &mut Assignments,
        named: impl Iterator<Item = (&'b Name, &'b Name)>,
    ) {
        let named: BTreeMap<&Name, &Name> =
            named.flat_map(|(asked, package)| [(asked, package), (package, package)]).collect();
        for (name, package) in named {
            set.export(&format!("DEP_{}", name.shouted()), &self.view.package(package).prefix());
        }
    }

    /// The files that the kit's `common.sh` reads.
    pub(super) fn steps(&self, steps: &Steps, prefix: &str, mut set: Assignments) -> Files {
        // Users' file names stay out of the Dockerfile's own syntax.
        let numbered = |kind: &str, index: usize| format!("{kind}-{}", index + 1);
        set_sources(&mut set, &steps.sources);
        set.array("patches", (0..steps.patches.len()).map(|index| numbered("patch", index)));
        set.rows(
            "files",
            steps.files.keys().enumerate().map(|(index, path)| [numbered("file", index), path.to_string()]),
        );
        steps.dir.iter().for_each(|dir| set.set("dir", dir));
        if steps.driver_stubs {
            set.set("build_stubs", "yes");
        }
        let lead = if steps.system == Some(System::Cmake) { "-D" } else { "" };
        let defines = steps.define_values(prefix).map(|(name, value)| format!("{lead}{name}={value}"));
        set.array("args", defines.chain(steps.args.iter().map(|arg| arg.fill(prefix))));

        let mut files = vec![("inputs.sh".to_owned(), set.into_bytes())];
        files.extend(
            steps.patches.iter().enumerate().map(|(index, patch)| (numbered("patch", index), self.file(patch))),
        );
        files.extend(steps.files.values().enumerate().map(|(index, file)| (numbered("file", index), self.file(file))));
        for (name, script) in
            [("prepare.sh", &steps.prepare), ("script.sh", &steps.script), ("finish.sh", &steps.finish)]
        {
            files.extend(script.iter().map(|script| (name.to_owned(), self.file(script))));
        }
        files
    }
}
