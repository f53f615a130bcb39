//! The `build` and `test` stages.

use serde_json::json;

use super::package::{build_mounts, set_sources};
use super::quote::{Assignments, docker_string};
use super::{Context, Files, Part, Renderer, mount};
use crate::ecosystem::gitignore::Gitignore;
use crate::lockfile::{Package, Project, Source, Steps};
use crate::manifest::spec::System;
use crate::types::error::Result;
use crate::types::name::{Name, RelativePath};

pub const PROJECT_PREFIX: &str = "/opt/project";

/// Where suites run: CMake builds beside the sources, everything else among them.
fn build_folder(project: Option<&Project>) -> String {
    match project.map(|project| (project.build.system, &project.build.dir)) {
        Some((Some(System::Cmake), _)) => "/build".to_owned(),
        Some((_, Some(dir))) => format!("/src/{dir}"),
        _ => "/src".to_owned(),
    }
}

impl Renderer<'_> {
    /// `dev_tools` is the stage that `dev` adds its packages to.
    pub(super) fn build(&mut self, dev_tools: &str) -> Result<()> {
        let (project, suites) = (self.view.environment.project.as_ref(), &self.view.environment.suites);
        let folder = build_folder(project);

        let compile = project.map(|project| self.compile(project)).transpose()?;
        let with_data: Vec<&Name> =
            suites.iter().filter(|(_, suite)| !suite.sources.is_empty()).map(|(name, _)| name).collect();
        for name in &with_data {
            self.data(dev_tools, name, &suites[*name].sources)?;
        }
        if !suites.is_empty() {
            self.suites(&folder)?;
        }

        let has_files = project.is_some_and(|project| project.path.is_some());
        let data = json!({
            "files": has_files,
            "compile": compile,
            "with_data": with_data,
            "suite_files": has_files && suites.values().any(|suite| !suite.paths.is_empty()),
            "suites": !suites.is_empty(),
            "folder": docker_string(&folder),
        });
        self.push("build", &data)
    }

    pub(super) fn test(&mut self) -> Result<()> {
        let suites = &self.view.environment.suites;
        let gates: Vec<_> = suites.iter().filter(|(_, suite)| suite.is_gate()).map(|(name, _)| name).collect();
        let passed: Vec<String> = gates
            .iter()
            .map(|name| mount(&format!("suite-{name}"), "/passed", &format!("/run/envgen/{name}")))
            .collect();
        let gate = self.run(&passed, &["true"])?;
        self.push("test", &json!({ "gates": gates, "gate": gate }))
    }

    fn project_files(&mut self, project: &Project, path: &RelativePath) -> Result<()> {
        let mut set = Assignments::default();
        if let Context::Workspace(Gitignore { rules, kept }) = self.context {
            set.array("exclude", project.excluded(&self.kit.own_files));
            set.rows(
                "gitignore",
                rules.iter().map(|rule| [if rule.is_exception { "take" } else { "leave" }, &rule.glob]),
            );
            set.array("include", project.include.iter().map(|glob| &**glob).chain(kept.iter().map(String::as_str)));
        }
        set.array("suite_paths", self.view.environment.suites.values().flat_map(|suite| &suite.paths));
        let files = [("inputs.sh".to_owned(), set.into_bytes())];
        self.files("steps-project-files", "Which of the project's files the compiler does not get.", &files)?;
        self.push("project", &json!({ "from": self.helper, "path": json!(&**path).to_string() }))
    }

    /// The `RUN` that compiles the project.
    fn compile(&mut self, project: &Project) -> Result<String> {
        if let Some(path) = &project.path {
            self.project_files(project, path)?;
        }
        let files = self.project_steps(&project.build);
        self.project_run("build", "How the project is built.", &files, &project.build.sources, "compile")
    }

    pub(super) fn project_steps(&self, steps: &Steps) -> Files {
        let packages = self.view.dev_packages();
        let mut set = Assignments::default();
        let own_names = packages.iter().map(|package| (&package.inputs.name, &package.inputs.name));
        self.set_dependencies(&mut set, own_names.chain(&self.view.environment.requested));
        set.array("prefixes", packages.iter().map(|package| package.prefix()));
        self.set_pip(&mut set, self.view.dev_wheels(), PROJECT_PREFIX);
        self.steps(steps, PROJECT_PREFIX, set)
    }

    fn data(&mut self, dev_tools: &str, suite: &Name, sources: &[Source]) -> Result<()> {
        let mut set = Assignments::default();
        set_sources(&mut set, sources);
        let (stage, files) = (format!("data-{suite}"), vec![("inputs.sh".to_owned(), set.into_bytes())]);
        let run = self.project_run(&stage, &format!("What the suite {suite} reads."), &files, sources, "data")?;
        // The unpackers are installed there, and no package can change what they give.
        self.push("step", &json!({ "comment": "Its data, unpacked.", "from": dev_tools, "stage": stage, "run": run }))
    }

    pub(super) fn project_run(
        &mut self,
        stage: &str,
        comment: &str,
        files: &Files,
        sources: &[Source],
        action: &str,
    ) -> Result<String> {
        let downloads = self.fetch_sources(stage, sources)?;
        self.files(&format!("steps-{stage}"), comment, files)?;
        let mut mounts = build_mounts(stage, downloads);
        mounts.push(mount("scripts-project", "/steps", "/run/envgen/project"));
        let mounted = self.digest_of(files, &["build", "project"]);
        let command = ["bash", "/run/envgen/project/build.sh", action, &mounted];
        match self.part {
            Part::Incremental { id, files } if action == "compile" => self.incremental(id, files, mounts, &command),
            _ => self.run(&mounts, &command),
        }
    }

    fn suites(&mut self, folder: &str) -> Result<()> {
        let mut files = Files::new();
        for (name, suite) in &self.view.environment.suites {
            let mut set = Assignments::default();
            let shipped_in = suite.package.as_ref().map(|name| self.view.package(name)).map(Package::prefix);
            let prefix = shipped_in.as_deref().unwrap_or(PROJECT_PREFIX);
            suite.env.iter().for_each(|(variable, value)| set.export(variable, &value.fill(prefix)));
            set.export("PREFIX", prefix);
            set.set("folder", shipped_in.as_deref().unwrap_or(folder));
            set.set("timeout", &suite.timeout.to_string());
            set.array("outputs", &suite.outputs);
            files.push((format!("{name}/inputs.sh"), set.into_bytes()));
            files.push((format!("{name}/run.sh"), self.file(&suite.run)));
        }
        self.files("steps-suites", "The suites. In the image, `envgen-suite NAME` runs one.", &files)
    }
}
