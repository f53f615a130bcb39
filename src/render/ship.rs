//! What is made of the built project: the `install`, `runtime` and `artifacts` stages.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use serde_json::json;

use super::env::Env;
use super::project::PROJECT_PREFIX;
use super::quote::{Assignments, docker_string};
use super::{Files, Renderer, mount, scripts_mount};
use crate::lockfile::{Package, Project, Steps};
use crate::types::error::Result;

impl Renderer<'_> {
    pub(super) fn ship(&mut self, project: &Project) -> Result<()> {
        let Steps { system, dir, defines, args, .. } = project.build.clone();
        let steps = Steps { system, dir, defines, args, script: project.install, ..Steps::default() };
        let install =
            self.project_run("install", "How it is installed.", &self.project_steps(&steps), &[], "install")?;

        self.scripts("ship", "envgen's scripts for `runtime` and `artifacts`.")?;
        let files = self.ship_steps(project);
        self.files("steps-ship", "What goes into them.", &files)?;
        let from = self.debs(&project.debs, "apt-runtime")?;
        let packager = self.debs(&project.artifacts.tools, "packager")?;
        let labels = self.describe("runtime", &project.debs)?;

        let mounts = [scripts_mount("ship"), mount("steps-ship", "/steps", "/run/envgen/steps")];
        let with_tools = [&mounts[..], &[mount(&packager, "/usr/bin", "/run/envgen/tools")]].concat();
        let mounted = self.digest_of(&files, &["ship"]);
        let tools = self.view.lock.deb_sets[&project.artifacts.tools].key.short();
        let data = json!({
            "install": install,
            "collect": self.run(&mounts, &["bash", "/run/envgen/scripts/collect.sh", &mounted])?,
            "settle": self.run(&mounts, &["bash", "/run/envgen/scripts/settle.sh", &mounted])?,
            "bundle": self.run(&with_tools, &["bash", "/run/envgen/scripts/bundle.sh", &mounted, &tools])?,
            "smoke": self.run(&mounts, &["bash", "/run/envgen/scripts/smoke.sh", &mounted])?,
            "from": from,
            "labels": labels,
            "env": self.runtime_env(project),
        });
        self.push("ship", &data)
    }

    fn runtime_env(&self, project: &Project) -> BTreeMap<String, String> {
        let mut env = Env::on(self.kit, self.view.base_image().map(|(_, image)| &image.env));
        env.add_to_list("PATH", format!("{PROJECT_PREFIX}/bin"));
        for package in self.view.dev_packages() {
            package.runtime.env.iter().for_each(|(variable, value)| env.add(variable, value.fill(&package.prefix())));
        }
        let own = self.view.environment.env.iter().chain(&project.runtime.env);
        own.for_each(|(variable, value)| env.add(variable, value.fill(PROJECT_PREFIX)));
        env.finish().map(|(variable, value)| (variable.to_string(), docker_string(&value))).collect()
    }

    fn ship_steps(&self, project: &Project) -> Files {
        let packages = self.view.dev_packages();
        let mut set = Assignments::default();
        set.array("prefixes", packages.iter().map(|package| package.prefix()));
        set.rows("run_debs", [self.view.lock.installed(&project.debs).keys()]);
        // Each row is a prefix, and what to keep if anything of that prefix is kept.
        let keeps = packages.iter().map(|package| (package.prefix(), &package.runtime));
        let keeps = keeps.chain([(PROJECT_PREFIX.to_owned(), &project.runtime)]);
        set.rows(
            "keep",
            keeps.flat_map(|(prefix, runtime)| {
                runtime.keep.iter().map(move |path| [prefix.clone(), path.fill(&prefix)])
            }),
        );
        set.array("bundle", &project.artifacts.bundle);
        set.array("system", &project.artifacts.system);

        let mut files = vec![("inputs.sh".to_owned(), set.into_bytes())];
        files.push(("report.txt".to_owned(), self.report(project).into_bytes()));
        files.extend(project.artifacts.smoke.iter().map(|script| ("smoke.sh".to_owned(), self.file(script))));
        files
    }

    /// Versions and flags, for the user of an artifact to paste into a bug report.
    fn report(&self, project: &Project) -> String {
        let environment = self.view.environment;
        let system = self.view.lock.deb_sets[&environment.dev].system();
        let mut text = format!("platform: {}\nbase: {system}\n", self.view.platform);
        text.extend(environment.gpu_architectures.iter().map(|architecture| format!("gpu: sm_{architecture}\n")));
        for Package { inputs, license, .. } in self.view.dev_packages() {
            let options: String = inputs.options.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            let license = if license.is_empty() { String::new() } else { format!(" ({license})") };
            let _ = writeln!(text, "package: {} {}{options}{license}", inputs.name, inputs.version);
        }
        let defines = project.build.define_values(PROJECT_PREFIX).map(|(name, value)| format!("{name}={value}"));
        let flags = defines.chain(project.build.args.iter().map(|arg| arg.fill(PROJECT_PREFIX)));
        text.extend(flags.map(|flag| format!("flag: {flag}\n")));
        text
    }
}
