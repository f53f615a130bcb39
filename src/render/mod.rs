//! Turns one environment of a lock into a Dockerfile.
//!
//! A released lock must keep its stages, so the text of a stage may depend only on the lock. Logic belongs in the kit's
//! scripts, which the lock holds; what is here is the wiring.

pub mod ci;
mod debs;
mod dev;
mod env;
mod fetch;
pub mod init;
pub mod junit;
mod package;
mod part;
mod project;
mod python;
mod quote;
pub mod sbom;
pub mod schema;
mod shell;
mod ship;

use std::collections::{BTreeMap, BTreeSet};

use handlebars::Handlebars;
use serde_json::{Value, json};

pub use self::part::Part;
pub use self::project::PROJECT_PREFIX;
use self::quote::{Heredoc, docker_string};
pub use self::shell::shell_script;
use crate::ecosystem::gitignore::Gitignore;
use crate::lockfile::{LockedVariant, Stage};
use crate::manifest::kit::{self, Kit};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::Registry;
use crate::types::name::Name;

/// The name of the build context that holds the cache's files.
pub const CACHE_CONTEXT: &str = "envgen-cache";

/// 1980-01-01, the earliest time that a zip file can hold.
pub const SOURCE_DATE_EPOCH: u64 = 315_532_800;

const ONLY_HOSTS: &str = "ENVGEN_ONLY_HOSTS";

/// Over all stages. Each mount makes the Dockerfile longer, and a chain of 1,000 packages has half a million.
const MAX_MOUNTS: usize = 500_000;

const TEMPLATES: [(&str, &str); 14] = [
    ("adopt", include_str!("templates/adopt.hbs")),
    ("base", include_str!("templates/base.hbs")),
    ("build", include_str!("templates/build.hbs")),
    ("dev", include_str!("templates/dev.hbs")),
    ("fetch", include_str!("templates/fetch.hbs")),
    ("files", include_str!("templates/files.hbs")),
    ("header", include_str!("templates/header.hbs")),
    ("part", include_str!("templates/part.hbs")),
    ("project", include_str!("templates/project.hbs")),
    ("run", include_str!("templates/run.hbs")),
    ("shell", include_str!("templates/shell.hbs")),
    ("ship", include_str!("templates/ship.hbs")),
    ("step", include_str!("templates/step.hbs")),
    ("test", include_str!("templates/test.hbs")),
];

/// Where the fetch stages get their files.
pub enum Sources {
    Network {
        mirrors: BTreeMap<Registry, String>,
        only_hosts: String,
    },
    /// `base` is the name under which the engine has been handed the base image.
    Context {
        base: Option<String>,
    },
}

/// What the build context holds.
#[derive(Clone, Copy)]
pub enum Context<'a> {
    /// The project's files and nothing else, as envgen gathers them.
    Project,
    /// The whole workspace, as a plain `docker build` sends it. The Dockerfile leaves the rest out itself.
    Workspace(&'a Gitignore),
}

/// The name under which the cache keeps the program from this `busybox-static`.
pub fn busybox_file(deb: &Digest) -> String {
    format!("{deb}.busybox")
}

/// The images that stand in for stages: for packages, `dev` or `build`.
pub type Prebuilt = BTreeMap<Stage, String>;

pub fn dockerfile(
    image: &Name,
    view: LockedVariant<'_>,
    kit: &Kit,
    sources: &Sources,
    prebuilt: &Prebuilt,
    part: Part<'_>,
    context: Context<'_>,
) -> Result<String> {
    let mut renderer = Renderer { part, context, ..Renderer::new(view, kit, sources)? };
    renderer.header(image)?;
    for (stage, reference) in prebuilt {
        renderer.blocks.push(format!("# Built before, from the same inputs.\nFROM {reference} AS {stage}"));
    }
    renderer.scripts("fetch", "envgen's script for checked downloads.")?;
    renderer.scripts("debs", "envgen's scripts for installing .deb files.")?;
    renderer.scripts("build", "envgen's scripts for building from source.")?;
    renderer.downloader = renderer.debs(&view.environment.downloader, "downloader")?;

    let ready = [Stage::Build, Stage::Dev].into_iter().find(|stage| prebuilt.contains_key(stage));
    let dev_tools = if let Some(stage) = &ready {
        renderer.helper = stage.to_string();
        stage.to_string()
    } else {
        for package in view.packages() {
            if !prebuilt.contains_key(&Stage::Package(package.inputs.name.clone())) {
                renderer.package(package)?;
            }
        }
        let dev_tools = renderer.debs(&view.environment.dev, "apt-dev")?;
        let with_python = renderer.wheels(view.dev_wheels(), "dev", dev_tools.clone())?;
        renderer.dev(&with_python)?;
        dev_tools
    };
    if view.has_build_stage() {
        renderer.scripts("project", "envgen's scripts for the project's files and suites.")?;
        if ready != Some(Stage::Build) {
            renderer.build(&dev_tools)?;
        }
        view.environment.project.as_ref().map(|project| renderer.ship(project)).transpose()?;
        renderer.test()?;
    }
    renderer.part()?;
    Ok(renderer.blocks.join("\n\n") + "\n")
}

/// It escapes nothing, and a missing value is an error.
pub fn handlebars() -> Handlebars<'static> {
    let mut handlebars = Handlebars::new();
    handlebars.set_strict_mode(true);
    handlebars.register_escape_fn(handlebars::no_escape);
    handlebars
}

fn bug(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("a Dockerfile template is broken: {error}")).help("this is a bug in envgen: please report it")
}

struct Renderer<'a> {
    handlebars: Handlebars<'static>,
    view: LockedVariant<'a>,
    kit: &'a Kit,
    sources: &'a Sources,
    part: Part<'a>,
    context: Context<'a>,
    blocks: Vec<String>,
    shared_stages: BTreeSet<&'a str>,
    /// The kit's part for Python, if any variant of the lock has wheels.
    python: Option<kit::Python>,
    /// The stage that has curl. A base image may have it already.
    downloader: String,
    /// A stage with bash, for small chores. Where `dev` is prebuilt, the base need not be built for them.
    helper: String,
}

/// The files of a `steps-*` stage, by name.
type Files = Vec<(String, Vec<u8>)>;

fn mount(stage: &str, source: &str, target: &str) -> String {
    format!("type=bind,from={stage},source={source},target={target}")
}

fn scripts_mount(group: &str) -> String {
    mount(&format!("scripts-{group}"), "/steps", "/run/envgen/scripts")
}

fn downloads_mount(stage: &str) -> String {
    mount(&format!("fetch-{stage}"), "/downloads", "/run/envgen/downloads")
}

impl<'a> Renderer<'a> {
    fn new(view: LockedVariant<'a>, kit: &'a Kit, sources: &'a Sources) -> Result<Self> {
        let mut mounts = view.packages().into_iter().scan(0, |sum, package| {
            *sum += view.mounted(package).len();
            Some(*sum)
        });
        if mounts.any(|sum| sum > MAX_MOUNTS) {
            let message =
                format!("the stages of `{}` would mount more than {MAX_MOUNTS} packages in all", view.variant);
            return Err(Error::invalid(message)
                .help("give the dependencies that need not go on `kind = \"build\"`, or split the image"));
        }
        let (handlebars, helper) = (handlebars(), "base".to_owned());
        let python = (!view.lock.wheel_sets.is_empty()).then(|| kit.python()).transpose()?;
        let (blocks, shared_stages, downloader) = Default::default();
        Ok(Self {
            handlebars,
            view,
            kit,
            sources,
            part: Part::Whole,
            context: Context::Project,
            blocks,
            shared_stages,
            python,
            downloader,
            helper,
        })
    }

    fn text(&mut self, template: &str, data: &Value) -> Result<String> {
        if let Some((name, text)) = TEMPLATES.iter().find(|(name, _)| *name == template)
            && !self.handlebars.has_template(name)
        {
            self.handlebars.register_template_string(name, text.replace("\r\n", "\n")).map_err(bug)?;
        }
        Ok(self.handlebars.render(template, data).map_err(bug)?.trim_end().to_owned())
    }

    fn push(&mut self, template: &str, data: &Value) -> Result<()> {
        let block = self.text(template, data)?;
        self.blocks.push(block);
        Ok(())
    }

    /// A `RUN` without network. buildah can serve a wrong cached result when only a mounted stage has changed, so the
    /// command must name a digest of everything that is mounted.
    fn run(&mut self, mounts: &[String], command: &[&str]) -> Result<String> {
        let words: Vec<String> = command.iter().map(|word| json!(word).to_string()).collect();
        self.text("run", &json!({ "mounts": mounts, "command": format!("[{}]", words.join(", ")) }))
    }

    /// A digest of these files and of these groups of the kit's scripts, for [`Self::run`].
    fn digest_of(&self, files: &Files, groups: &[&str]) -> String {
        let own = files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..]));
        let mounted = own.chain(groups.iter().flat_map(|group| self.kit.scripts(group)));
        Digest::of_document(&mounted.map(|(name, bytes)| (name, Digest::of(bytes))).collect::<Vec<_>>()).short()
    }

    fn is_context(&self) -> bool {
        matches!(self.sources, Sources::Context { .. })
    }

    fn header(&mut self, image: &Name) -> Result<()> {
        let mut arguments = BTreeMap::from([("SOURCE_DATE_EPOCH".to_owned(), SOURCE_DATE_EPOCH.to_string())]);
        if let Sources::Network { mirrors, only_hosts } = self.sources {
            arguments.insert("SEED".to_owned(), self.kit.seed.clone());
            arguments.insert(ONLY_HOSTS.to_owned(), docker_string(only_hosts));
            arguments.extend(mirrors.iter().map(|(registry, mirror)| (registry.variable(), docker_string(mirror))));
        }
        if let Some((name, _)) = self.view.base_image() {
            arguments.insert("BASE".to_owned(), name.repository());
        }
        let data = json!({
            "image": image,
            "variant": self.view.variant,
            "platform": self.view.platform,
            "context": self.is_context(),
            "arguments": arguments,
            "busybox": self.view.seed().map(|deb| busybox_file(&deb.sha256)),
        });
        self.push("header", &data)
    }

    /// A stage that holds these files under `/steps`.
    fn files(&mut self, stage: &str, comment: &str, files: &[(String, Vec<u8>)]) -> Result<()> {
        let heredocs: Vec<Heredoc> = files.iter().map(|(name, bytes)| Heredoc::new(name, bytes)).collect();
        let encoded: Vec<&String> =
            files.iter().zip(&heredocs).filter(|(_, doc)| doc.encoded).map(|((name, _), _)| name).collect();
        let from = if encoded.is_empty() { "scratch" } else { &self.helper };
        let data = json!({ "stage": stage, "from": from, "comment": comment, "files": heredocs, "encoded": encoded });
        self.push("files", &data)
    }

    fn scripts(&mut self, group: &str, comment: &str) -> Result<()> {
        let files = self.kit.scripts(group).into_iter().map(|(name, bytes)| (name.to_owned(), bytes.to_vec()));
        self.files(&format!("scripts-{group}"), comment, &files.collect::<Vec<_>>())
    }
}
