//! What differs from one CI service to the next: its files, its runners and its strings.

use serde::Serialize;
use serde_json::json;

use crate::manifest::ci::{Ci, Runner, Service};
use crate::types::error::{Error, Result};

/// A runner, as one service is told of it.
#[derive(Serialize)]
pub struct Machine {
    /// In the service's language.
    labels: String,
    pub self_hosted: bool,
    /// Its name on CircleCI, which must start with a letter and have no dot.
    executor: String,
    /// Whether it is one of CircleCI's with a GPU, which take another image.
    cuda: bool,
}

impl Service {
    pub fn path(self) -> &'static str {
        match self {
            Self::Github => ".github/workflows/envgen.yml",
            Self::Gitlab => ".gitlab-ci.yml",
            Self::Circleci => ".circleci/config.yml",
            Self::Jenkins => "Jenkinsfile",
        }
    }

    pub(super) fn template(self) -> &'static str {
        match self {
            Self::Github => include_str!("github/workflow.hbs"),
            Self::Gitlab => include_str!("gitlab/parent.hbs"),
            Self::Circleci => include_str!("circleci/parent.hbs"),
            Self::Jenkins => include_str!("jenkins.hbs"),
        }
    }

    /// The name and the template of the file from which it takes one run's jobs. Jenkins reads the plan itself.
    pub(super) fn run_file(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Github => Some(("jobs.txt", include_str!("github/output.hbs"))),
            Self::Gitlab => Some(("pipeline.yml", include_str!("gitlab/child.hbs"))),
            Self::Circleci => Some(("pipeline.yml", include_str!("circleci/child.hbs"))),
            Self::Jenkins => None,
        }
    }

    fn default_label(self, runner: &Runner) -> Option<&'static str> {
        let labels = match self {
            Self::Github => ["ubuntu-24.04", "gpu", "ubuntu-24.04-arm", "gpu-arm64"],
            Self::Circleci => ["large", "gpu.nvidia.medium", "arm.large", "self-hosted/gpu-arm64"],
            Self::Gitlab | Self::Jenkins => ["docker", "gpu", "docker-arm64", "gpu-arm64"],
        };
        Runner::BUILT_IN.into_iter().zip(labels).find(|(name, _)| *name == runner.name()).map(|(_, label)| label)
    }

    pub(super) fn machine(self, settings: &Ci, runner: &Runner) -> Result<Machine> {
        let (name, table) = (runner.name(), format!("[ci.runners.{self}] in envgen.toml"));
        let labels: Vec<&str> = match settings.runners.get(&self).and_then(|own| own.get(name)) {
            Some(labels) => labels.items().iter().map(|label| &**label).collect(),
            None => self.default_label(runner).into_iter().collect(),
        };
        let (text, self_hosted) = match (self, &labels[..]) {
            (_, []) => {
                return Err(Error::invalid(format!("the runner `{name}` has no label on {self}"))
                    .help(format!("put {name} = [\"LABEL\"] under {table}, or correct `runner` in the image's file")));
            }
            (Self::Github, [label]) if is_hosted_by_github(label) => (self.quote(label), false),
            // actionlint refuses a plain label that it does not know.
            (Self::Github, _) => {
                (yaml(&format!("${{{{ fromJSON('{}') }}}}", json!(labels).to_string().replace('\'', "''"))), true)
            }
            (Self::Gitlab, _) => {
                (format!("[{}]", Vec::from_iter(labels.iter().map(|label| self.quote(label))).join(", ")), true)
            }
            (Self::Circleci, [label]) => (self.quote(label), label.contains('/')),
            (Self::Circleci, _) => {
                return Err(Error::invalid(format!("the runner `{name}` has several labels, and CircleCI takes one"))
                    .help(format!("give it one resource class under {table}")));
            }
            (Self::Jenkins, [label]) => (self.quote(label), true),
            (Self::Jenkins, _) => (self.quote(&format!("({})", labels.join(") && ("))), true),
        };
        let executor = format!("on-{}", name.replace('.', "_"));
        Ok(Machine { labels: text, self_hosted, executor, cuda: labels[0].starts_with("gpu.") })
    }

    /// Keeps the service from expanding anything in the text, and Groovy from ending its string.
    fn escape(self, text: &str) -> String {
        match self {
            Self::Github => text.replace("${{", "${{ '${{' }}"),
            Self::Gitlab => text.replace('$', "$$"),
            Self::Circleci => text.replace("<<", "\\<<"),
            // Groovy reads `\u` before it reads strings, so a backslash is spelled in octal.
            Self::Jenkins => text.replace('\\', "\\134").replace('\r', "\\r").replace('\'', "\\'"),
        }
    }

    /// A string in the service's language, in which the service expands nothing.
    pub(super) fn quote(self, text: &str) -> String {
        match self {
            Self::Jenkins => format!("'{}'", self.escape(text).replace('\n', "\\n")),
            _ => yaml(&self.escape(text)),
        }
    }

    /// The same for a script, which keeps its lines where the language allows that.
    pub(super) fn script(self, text: &str) -> String {
        let text = match self {
            Self::Github | Self::Circleci => self.escape(text),
            // It leaves a script's variables to the shell.
            Self::Gitlab => text.to_owned(),
            Self::Jenkins => return format!("'''#!/bin/bash\nset -eo pipefail\n{}'''", self.escape(text)),
        };
        let is_plain = !text.starts_with(char::is_whitespace) && !text.contains(|c| c != '\n' && needs_escape(c));
        match text.trim_end() {
            // Deeper than any key of the templates.
            text if is_plain && text.contains('\n') => format!("|\n{text}").replace('\n', "\n            "),
            text => yaml(text),
        }
    }
}

fn is_hosted_by_github(label: &str) -> bool {
    let version = label.trim_end_matches("-arm").strip_prefix("ubuntu-");
    version.is_some_and(|version| version == "latest" || version.parse::<f32>().is_ok())
}

/// JSON is YAML, but for a few characters that YAML takes for line ends or does not allow.
fn yaml(text: &str) -> String {
    let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json!(text).to_string().chars().map(escape).collect()
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
