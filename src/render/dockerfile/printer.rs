//! One stage as instructions.

use std::collections::BTreeSet;
use std::fmt::{Display, Write as _};

use serde_json::json;

use super::{
    CACHE_CONTEXT, Dockerfile, Options, ProjectFiles, Sources, base_argument, busybox_file, folder_beside, quoted,
};
use crate::derivation::Stages;
use crate::derivation::model::{
    Accelerators, DOWNLOADS, FILES, Fetched, File, Mount, Operation, Parent, StageId, Topic,
};
use crate::derivation::shell::Assignments;
use crate::ecosystem::gitignore::Gitignore;
use crate::manifest::selector::FileRules;
use crate::render::ONLY_HOSTS;
use crate::render::fetch_list::fetch_list;
use crate::render::heredoc::Heredoc;
use crate::resolve::environment::STORE;
use crate::types::digest::Digest;
use crate::types::location::{Location, Registry};

pub struct Printer<'a> {
    pub stages: &'a Stages<'a>,
    pub options: &'a Options<'a>,
    pub dockerfile: Dockerfile,
}

/// The instructions of one stage.
struct Body<'a> {
    stage: &'a str,
    text: String,
    /// Whether it runs programs that its operations do not ask for.
    decodes: bool,
}

impl Body<'_> {
    fn line(&mut self, line: impl Display) {
        let _ = writeln!(self.text, "{line}");
    }
}

fn array(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    let words: Vec<String> = words.into_iter().map(|word| json!(word.as_ref()).to_string()).collect();
    format!("[{}]", words.join(", "))
}

/// The folder and the mode of a file that is written.
fn destination(operation: &Operation) -> Option<(&str, bool)> {
    if let Operation::Write { folder, file } = operation { Some((folder, file.is_executable)) } else { None }
}

impl<'a> Printer<'a> {
    fn name(&self, id: StageId) -> &'a str {
        &self.stages.graph[id].name
    }

    pub fn stage(&mut self, id: StageId) {
        let derivation = &self.stages.graph[id];
        let (stage, mut comment) = (&*derivation.name, &*derivation.comment);
        let mut body = Body { stage, text: String::new(), decodes: false };
        let from = match self.stages.stored(id).and_then(|stage| self.options.prebuilt.get(stage)) {
            Some(image) => {
                comment = "Built before, from the same inputs.";
                image.clone()
            }
            None => {
                let together =
                    |a: &Operation, b: &Operation| destination(a).is_some() && destination(a) == destination(b);
                derivation.operations.chunk_by(together).for_each(|operations| self.operations(operations, &mut body));
                self.parent(&derivation.parent, &mut body)
            }
        };
        let comment = if comment.is_empty() { String::new() } else { format!("# {comment}\n") };
        let _ = write!(self.dockerfile.text, "\n{comment}FROM {from} AS {stage}\n{}", body.text);
    }

    fn parent(&self, parent: &Parent, body: &mut Body<'_>) -> String {
        match (parent, &self.options.sources) {
            (Parent::Scratch(None), _) if body.decodes => "seed".to_owned(),
            (Parent::Scratch(None), _) => "scratch".to_owned(),
            (Parent::Scratch(Some(platform)), _) => format!("--platform={platform} scratch"),
            (Parent::Stage(id) | Parent::Tool(id), _) => self.name(*id).to_owned(),
            (Parent::Image { platform, manifest, .. }, Sources::Cache { bases })
                if let Some(name) = bases.get(manifest) =>
            {
                format!("--platform={platform} {name}")
            }
            (Parent::Image { platform, manifest, .. }, _) => {
                format!("--platform={platform} ${{{}}}@sha256:{manifest}", base_argument(body.stage))
            }
            (Parent::Seed, Sources::Network(_)) => "${SEED}".to_owned(),
            (Parent::Seed, Sources::Cache { .. }) => {
                let program = self.stages.variant.seed().map(|deb| busybox_file(&deb.sha256)).unwrap_or_default();
                body.line(format_args!("COPY --from={CACHE_CONTEXT} --chmod=755 {program} /bin/busybox"));
                body.line(r#"RUN --network=none ["/bin/busybox", "--install", "-s", "/bin"]"#);
                "scratch".to_owned()
            }
        }
    }

    /// One operation, or several that write into one folder.
    fn operations(&mut self, operations: &[Operation], body: &mut Body<'_>) {
        match &operations[0] {
            Operation::Run { command, mounts, accelerators } => self.run(command, mounts, accelerators, body),
            Operation::Copy { from, source, target, link } => {
                let link = if *link { "--link " } else { "" };
                body.line(format_args!("COPY {link}--from={} {source} {target}", self.name(*from)));
            }
            Operation::Write { folder, .. } => {
                let files = operations.iter().filter_map(Operation::file);
                self.write(folder, &files.collect::<Vec<_>>(), body);
            }
            Operation::Fetch(groups) => self.fetch(groups, body),
            Operation::Context(folder) => body.line(format_args!("COPY {folder} /")),
            Operation::Files { from, source, target, .. } => {
                body.line(format_args!("COPY --from={} {source} {target}", self.name(*from)));
            }
            Operation::Project => {
                self.stages.variant.environment.file_rules().inspect(|files| self.copy(files, None, body));
            }
            Operation::Folder(files, tree) => self.copy(files, Some(*tree), body),
            Operation::Env(name, value) => {
                // Each prefix of a list gets a line, unless the Dockerfile is to be short.
                let joint = if self.options.beside.is_some() { ":" } else { ":\\\n" };
                let value = quoted(value).replace(&format!(":{STORE}/"), &format!("{joint}{STORE}/"));
                body.line(format_args!("ENV {name}={value}"));
            }
            Operation::Label(name, value) => body.line(format_args!("LABEL {name}={}", quoted(value))),
            Operation::User(user) => body.line(format_args!("USER {user}")),
            Operation::Workdir(folder) => body.line(format_args!("WORKDIR {}", quoted(folder))),
            Operation::Entrypoint(command) => body.line(format_args!("ENTRYPOINT {}", array(command))),
            Operation::Cmd(command) => body.line(format_args!("CMD {}", array(command))),
        }
    }

    fn run(&self, command: &[String], mounts: &[Mount], accelerators: &Accelerators, body: &mut Body<'_>) {
        let mut lines = vec!["RUN --network=none".to_owned()];
        for mount in mounts.iter().chain(&accelerators.mounts) {
            match mount {
                Mount::Jobs => {
                    if accelerators.caches.is_empty() || self.options.jobs_with_cache {
                        lines[0] += " --mount=type=secret,id=jobs";
                    }
                    lines[0] += " --mount=type=cache,id=envgen-turn,target=/run/envgen/turn";
                }
                Mount::Bind { from, source, target } => {
                    lines.push(format!("--mount=type=bind,from={},source={source},target={target}", self.name(*from)));
                }
            }
        }
        lines.extend(
            accelerators.caches.iter().map(|(id, target)| format!("--mount=type=cache,id={id},target={target}")),
        );
        // buildah can serve a wrong cached result when only a mounted stage has changed. So the command ends in a digest
        // of those, which no script reads. So it does in the caches' IDs, which no engine has in its keys.
        let mounted: Vec<StageId> = mounts.iter().filter_map(Mount::stage).collect();
        let digest = (!mounted.is_empty()).then(|| Digest::of_document(&mounted).short());
        lines.push(array(command.iter().chain(&digest).chain(accelerators.caches.iter().map(|(id, _)| id))));
        body.line(lines.join(if lines.len() == 2 && mounts.is_empty() { " " } else { " \\\n    " }));
    }

    /// The files have one mode.
    fn write(&mut self, folder: &str, files: &[&File], body: &mut Body<'_>) {
        let (folder, mode) = (folder.trim_end_matches('/'), if files[0].is_executable { "755" } else { "644" });
        if let Some(beside) = &self.options.beside {
            let mut paths = Vec::new();
            for file in files {
                let path = format!("{}{}/{}", body.stage, folder.strip_prefix(FILES).unwrap_or_default(), file.name);
                paths.push(format!("{}/{path}", beside.path));
                self.dockerfile.files.insert(path, file.bytes());
            }
            return body
                .line(format_args!("COPY --chmod={mode} {}", array(paths.iter().chain([&format!("{folder}/")]))));
        }
        for file in files {
            let Heredoc { name, text, delimiter, is_encoded } = Heredoc::new(&file.name, &file.bytes());
            body.line(format_args!("COPY --chmod={mode} <<'{delimiter}' {folder}/{name}\n{text}{delimiter}"));
            if is_encoded {
                let (from, to) = (format!("{folder}/{name}"), format!("{folder}/{}", file.name));
                let decode = format!("base64 -d {from} >{to} && chmod {mode} {to} && rm {from}");
                body.line(format_args!("RUN --network=none {}", array(["sh", "-c", &decode])));
                body.decodes = true;
            }
        }
    }

    fn fetch(&mut self, groups: &[Vec<Fetched>], body: &mut Body<'_>) {
        let from_cache = matches!(self.options.sources, Sources::Cache { .. });
        self.write("/", &[&File::new("list", Topic::Derived, fetch_list(groups, from_cache))], body);
        let downloads = groups.iter().flatten().map(|fetched| &fetched.download);
        if from_cache {
            let digests: BTreeSet<Digest> = downloads.map(|download| download.sha256).collect();
            let digests: String = digests.iter().map(|digest| format!("    {digest} \\\n")).collect();
            body.line(format_args!("COPY --from={CACHE_CONTEXT} --chmod=644 \\\n{digests}    {DOWNLOADS}/"));
            body.line(r#"RUN --network=none ["sh", "/fetch.sh"]"#);
        } else {
            let registries = downloads.flat_map(|download| &download.locations).filter_map(Location::registry);
            let variables: BTreeSet<String> =
                registries.map(Registry::variable).chain([ONLY_HOSTS.to_owned()]).collect();
            body.line(format_args!("ARG {}", Vec::from_iter(variables).join(" ")));
            body.line(r#"RUN --mount=type=secret,id=ca ["sh", "/fetch.sh"]"#);
        }
    }

    /// The project's files, or with a tree hash those of a source.
    fn copy(&mut self, files: &FileRules, tree: Option<Digest>, body: &mut Body<'_>) {
        let folder = match self.options.project {
            ProjectFiles::Exactly(project) => tree.map_or(project.to_owned(), |tree| folder_beside(project, tree)),
            ProjectFiles::InWorkspace(gitignores) => {
                let none = Gitignore::default();
                let Gitignore { rules, kept } = gitignores.get(files).unwrap_or(&none);
                let mut variables = Assignments::default();
                variables.array(Topic::Derived, "exclude", &files.exclude);
                let rules = rules.iter().map(|rule| [if rule.is_exception { "take" } else { "leave" }, &rule.glob]);
                variables.rows(Topic::Derived, "gitignore", rules);
                variables.array(Topic::Derived, "include", files.include.iter().chain(kept));
                self.write(FILES, &[&variables.into_file("rules.sh")], body);
                files.folder.to_string()
            }
        };
        body.line(format_args!("COPY {}", array([&folder, "/project/"])));
    }
}
