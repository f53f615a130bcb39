//! The stages that make a virtual environment, and the variables with which it is used.

use serde_json::json;

use super::env::Env;
use super::quote::Assignments;
use super::{Files, Renderer, downloads_mount, mount, scripts_mount};
use crate::lockfile::{Download, WheelSet};
use crate::types::error::Result;

pub(super) fn wheel_steps(set: &WheelSet) -> Files {
    let lines =
        set.wheels.iter().map(|wheel| format!("{} {} {}\n", wheel.sha256, wheel.name, wheel.location.file_name()));
    vec![("wheels".to_owned(), lines.collect::<String>().into_bytes())]
}

impl<'a> Renderer<'a> {
    /// Returns the stage that has the wheels on top of `from`, or that one if there are none.
    pub(super) fn wheels(&mut self, set: Option<&WheelSet>, user: &str, from: String) -> Result<String> {
        let (Some(set), Some(home)) = (set, self.python.as_ref().map(|python| python.home.clone())) else {
            return Ok(from);
        };
        if self.shared_stages.insert("scripts-python") {
            self.scripts("python", "envgen's script for installing wheels.")?;
        }
        let stage = format!("python-{user}");
        self.fetch(&stage, &[set.wheels.iter().map(Download::of_wheel).collect()])?;
        self.files(&format!("steps-{stage}"), "The names of those wheels.", &wheel_steps(set))?;
        let mounts = [
            scripts_mount("python"),
            mount(&format!("steps-{stage}"), "/steps", "/run/envgen/steps"),
            downloads_mount(&stage),
        ];
        let run = self.run(&mounts, &["bash", "/run/envgen/scripts/install.sh", &home, &set.key.short()])?;
        self.push("step", &json!({ "comment": format!("A virtual environment in {home}."), "from": from, "stage": stage, "run": run }))?;
        Ok(stage)
    }

    /// The variables of a stage before any package: the base image's lists, and the virtual environment. `prefix` is
    /// where the stage's own modules go.
    pub(super) fn starting_env(&self, set: Option<&WheelSet>, prefix: &str) -> Result<Env<'a>> {
        let mut env = Env::on(self.kit, self.view.base_image().map(|(_, image)| &image.env));
        if let Some((set, python)) = set.zip(self.python.as_ref()) {
            env.add_to_list("PATH", format!("{}/bin", python.home));
            env.add_to_list("PYTHONPATH", python.modules(&set.interpreter.python)?.fill(prefix));
        }
        Ok(env)
    }

    /// What makes pip work in a build.
    pub(super) fn set_pip(&self, inputs: &mut Assignments, set: Option<&WheelSet>, prefix: &str) {
        let variables = set.and(self.python.as_ref()).into_iter().flat_map(|python| &python.build_env);
        variables.for_each(|(variable, value)| inputs.export(variable, &value.fill(prefix)));
    }
}
