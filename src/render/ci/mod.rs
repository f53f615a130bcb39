//! The files that CI services read. They only call `envgen ci`'s jobs, in order and on the right machines.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::manifest::settings::{Branches, Ci, Runner, Service};
use crate::plan::Job;
use crate::render::handlebars;
use crate::types::digest::{Digest, to_label};
use crate::types::error::{Error, Result, list};
use crate::types::name::Variable;
use crate::types::platform::Platform;

/// In the first line of every such file.
const MARK: &str = "Written by `envgen ci";
const CHECKSUM: &str = " Checksum: ";

/// The jobs that one environment can have.
#[derive(Serialize)]
pub struct Variant {
    #[serde(flatten)]
    pub job: Job,
    pub test: Option<Runner>,
    pub nightly: Option<Runner>,
    pub publish: bool,
    pub publish_nightly: bool,
    pub secrets: BTreeSet<Variable>,
}

impl Service {
    pub fn name(self) -> String {
        to_label(self)
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Github => ".github/workflows/envgen.yml",
            Self::Circleci => ".circleci/config.yml",
            Self::Jenkins => "Jenkinsfile",
        }
    }

    /// Its template, and its name for each of [`Runner::ALL`].
    fn defaults(self) -> (&'static str, [&'static str; 4]) {
        match self {
            Self::Github => (include_str!("github.hbs"), ["ubuntu-24.04", "gpu", "ubuntu-24.04-arm", "gpu-arm64"]),
            Self::Circleci => {
                (include_str!("circleci.hbs"), ["large", "gpu.nvidia.medium", "arm.large", "self-hosted/gpu-arm64"])
            }
            Self::Jenkins => (include_str!("jenkins.hbs"), ["docker", "gpu", "docker-arm64", "gpu-arm64"]),
        }
    }

    /// A string in the service's language, in which the service expands nothing.
    fn quote(self, text: &str) -> String {
        // JSON is YAML, but for a few characters that YAML takes for line ends or does not allow.
        let needs_escape =
            |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        let yaml = |text: String| json!(text).to_string().chars().map(escape).collect();
        match self {
            Self::Github => yaml(text.replace("${{", "${{ '${{' }}")),
            Self::Circleci => yaml(text.replace("<<", "\\<<")),
            // Groovy reads `\u` before it reads strings, so a backslash in front of a `u` is spelled in octal.
            Self::Jenkins => {
                let text = text.replace('\\', "\\134").replace('\'', "\\'").replace('\n', "\\n").replace('\r', "\\r");
                format!("'{text}'")
            }
        }
    }
}

/// `folder` leads from the repository's root to the workspace.
pub fn render(service: Service, settings: &Ci, folder: &str, variants: &[Variant]) -> Result<String> {
    let (template, labels) = service.defaults();
    let used = variants.iter().flat_map(|variant| [Some(variant.job.runner), variant.test, variant.nightly]);
    let mut used: BTreeSet<Runner> = used.flatten().collect();
    // These two choose by the plan, which may come to need a GPU.
    if service != Service::Circleci {
        used.extend(variants.iter().map(|variant| Runner::new(variant.job.platform, true)));
    }
    used.insert(Runner::Cpu);
    let label = |runner: Runner| {
        settings.runners.get(&service).and_then(|own| own.get(&runner)).map_or(labels[runner as usize], String::as_str)
    };
    let runner = |runner: &Runner| {
        let is_gpu = matches!(runner, Runner::Gpu | Runner::GpuArm64);
        (
            to_label(runner),
            json!({ "label": service.quote(label(*runner)), "gpu": is_gpu, "own": label(*runner).contains('/') }),
        )
    };
    let table: BTreeMap<Runner, &str> = used.iter().map(|runner| (*runner, label(*runner))).collect();
    let shared: BTreeMap<Platform, Runner> =
        variants.iter().map(|variant| (variant.job.platform, variant.job.runner)).collect();
    let secrets: BTreeSet<&Variable> =
        variants.iter().filter(|variant| variant.publish).flat_map(|variant| &variant.secrets).collect();
    let publishes_nightly = variants.iter().any(|variant| variant.publish_nightly);
    let branches =
        [&*settings.main_branch].into_iter().chain(settings.release_branches.iter().map(|pattern| &**pattern));

    let data = json!({
        "mark": format!("{MARK} {}`: edit envgen.toml, not this file.", service.name()),
        "install": service.quote(settings.install.as_deref().map_or("envgen --version", str::trim_end)),
        "branch": settings.main_branch,
        "release_branches": settings.release_branches,
        "release_regex": release_regex(settings),
        "trusted": format!("{} and tags", list(branches)),
        "publishes_nightly": publishes_nightly,
        "may_push": if publishes_nightly { "github.event_name != 'pull_request'" } else { "github.event_name == 'push'" },
        "workflows": workflows(settings),
        "weekly": Vec::from_iter(include_str!("weekly.sh").lines().skip(1)),
        "folder": (!folder.is_empty()).then(|| service.quote(folder)),
        "runners": used.iter().map(runner).collect::<BTreeMap<String, Value>>(),
        "runner_table": service.quote(&json!(table).to_string()),
        "shared": shared.iter().map(|(platform, runner)| json!({ "platform": platform, "runner": runner })).collect::<Vec<_>>(),
        "variants": variants,
        "secrets": secrets,
    });
    let text = handlebars().render_template(template, &data).map_err(|error| {
        Error::failed(format!("a pipeline's template is broken: {error}"))
            .help("this is a bug in envgen: please report it")
    })?;
    let (head, body) = text.split_once('\n').unwrap_or_default();
    Ok(format!("{head}{}\n{body}", checksum(head, body)))
}

fn release_regex(settings: &Ci) -> String {
    Vec::from_iter(settings.release_branches.iter().map(Branches::regex)).join("|")
}

/// CircleCI's, but for those with a schedule. Each branch gets one of them.
fn workflows(settings: &Ci) -> Vec<Value> {
    let workflow = |name: &str, event: &str, context: &str, filters: Value| json!({ "name": name, "event": event, "context": context, "filters": filters.to_string() });
    let main = settings.main_branch.to_string();
    let releases = (!settings.release_branches.is_empty()).then(|| format!("/{}/", release_regex(settings)));
    let others = json!({ "branches": { "ignore": Vec::from_iter([&main].into_iter().chain(&releases)) } });
    let mut workflows = vec![
        workflow("change", "pull-request", "envgen-pull", others),
        workflow("main", "main", "envgen-push", json!({ "branches": { "only": main }, "tags": { "only": "/.*/" } })),
    ];
    workflows.extend(releases.map(|only| {
        workflow(
            "maintenance",
            "release-branch",
            "envgen-push",
            json!({ "branches": { "only": only, "ignore": main } }),
        )
    }));
    workflows
}

/// It ends the first line, and covers the rest of the file.
fn checksum(head: &str, body: &str) -> String {
    format!("{CHECKSUM}{}", Digest::of_document(&(head, body)).short())
}

/// Who has written a pipeline's file.
#[derive(PartialEq)]
pub enum Author {
    Envgen,
    EnvgenAndOthers,
    Others,
}

pub fn author(text: &str) -> Author {
    let (first, body) = text.split_once('\n').unwrap_or_default();
    match first.rsplit_once(CHECKSUM) {
        Some((head, _)) if first.ends_with(&checksum(head, body)) => Author::Envgen,
        _ if first.contains(MARK) => Author::EnvgenAndOthers,
        _ => Author::Others,
    }
}
