//! The only place that prints. Data goes to stdout, in one piece and at the end; everything else goes to stderr.

mod args;
mod building;
mod ci;
mod files;
mod graph;
mod plan;
mod proof;
mod report;
mod setup;
mod table;
mod terminal;
mod update;

use std::io::{self, Write as _};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser as _;

use self::args::{Cli, Command, GraphFormat, RenderArgs, RenderFormat, Sources, TableFormat};
use self::terminal::Terminal;
use crate::build::GlobalContext;
use crate::build::engine::pass_on_interrupt;
use crate::build::store::Stores;
use crate::derivation::Stages;
use crate::host::cache::{Cache, variable};
use crate::host::file_lock::Access;
use crate::host::mirrors::Mirrors;
use crate::host::workspace::Workspace;
use crate::manifest::image::Image;
use crate::net::Fetcher;
use crate::ops;
use crate::plan::Event;
use crate::render::devcontainer::devcontainer;
use crate::resolve::Locked;
use crate::types::error::{Error, Result, Status};
use crate::types::namespace::Namespace;

/// What a command prints, and whether its answer is yes.
struct Answer {
    data: String,
    yes: bool,
}

impl From<String> for Answer {
    fn from(data: String) -> Self {
        Self { data, yes: true }
    }
}

/// Runs envgen with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let terminal = Terminal::new(cli.verbose);
    terminal.start_log();
    match run(&cli, &terminal).and_then(print) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(Status::Failed as u8),
        Err(error) => {
            terminal.error(&error);
            pass_on_interrupt();
            ExitCode::from(error.report().status as u8)
        }
    }
}

fn print(answer: Answer) -> Result<bool> {
    match io::stdout().write_all(answer.data.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(answer.yes),
    }
}

fn run(cli: &Cli, terminal: &Terminal) -> Result<Answer> {
    let workspace = workspace(cli)?;
    let cache = Cache::new()?;
    let progress = &|event: crate::host::progress::Event<'_>| terminal.show(event);
    let _in_use = match cli.command {
        Command::Cache(_) | Command::Schema { .. } | Command::Completions { .. } => None,
        _ => cache.enter(Access::Shared, progress),
    };
    let mirrors = Mirrors::new(&workspace.settings.mirrors, &cache)?;
    let mut fetcher = Fetcher::new(&cache, &mirrors, cli.offline, progress);
    fetcher.folder = cli.mirror.clone();
    if let Some(folder) = cli.mirror.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(
            Error::invalid(format!("there is no folder {}", folder.display())).help("write it with `envgen mirror`")
        );
    }
    let registry = registry(cli, &workspace)?;
    fetcher.own_registry = registry.clone();
    let handover = matches!(cli.command, Command::Ci(_)).then(ops::ci::hand_over);
    let mut stores = Stores::new(registry.as_ref(), handover, &fetcher, &cache, progress);
    stores.are_fresh = matches!(&cli.command, Command::Ci(command) if command.event() == Some(Event::Weekly));
    let stores = &stores;
    let gctx =
        GlobalContext { workspace: &workspace, cache: &cache, mirrors: &mirrors, fetcher: &fetcher, stores, progress };

    match &cli.command {
        Command::Lock { images, check, output } => {
            lock(&gctx, terminal, &selected(&workspace, images.image.as_deref(), images.all)?, *check, output.json)
        }
        Command::Update(args) => update::run(&gctx, args),
        Command::Render(args) => render(&gctx, args),
        Command::Init(args) => setup::init(&gctx, args),
        Command::Doctor(args) => setup::doctor(&gctx, args),
        Command::Schema { file } => Ok(setup::schema(*file).into()),
        Command::Completions { shell } => Ok(setup::completions(*shell).into()),
        Command::Fetch(args) => files::fetch(&gctx, args),
        Command::Mirror(args) => files::mirror(&gctx, args),
        Command::Cache(command) => files::cache(&gctx, command, cli.registry.is_some()),
        Command::Shell(args) => building::shell(&gctx, args),
        Command::Build(args) => building::build(&gctx, args),
        Command::Test(args) => building::test(&gctx, terminal, args),
        Command::Verify(args) => proof::verify(&gctx, args),
        Command::Audit(args) => proof::audit(&gctx, args),
        Command::Sbom(args) => proof::sbom(&gctx, args),
        Command::Plan(args) => plan::run(&gctx, args, cli.registry.is_some()),
        Command::Ci(command) => ci::run(&gctx, terminal, command),
        Command::Why { words, within, output } => {
            let (name, image) = words.split_last().map_or(("", None), |(name, image)| (name.as_str(), image.first()));
            let (image, locked) = fresh(&workspace, image.map(String::as_str))?;
            let answers = ops::why::why(&locked, within.selection().variant(&image, &locked)?, name)?;
            Ok(if output.json { report::json(&answers) } else { report::why(&answers) }.into())
        }
        Command::Graph { pick, format, output } => {
            let (image, locked) = fresh(&workspace, pick.image.as_deref())?;
            let variant = pick.within.selection().variant(&image, &locked)?;
            let format = if output.json { GraphFormat::Json } else { *format };
            let stages =
                (format == GraphFormat::Json).then(|| Stages::derive(variant, Default::default())).transpose()?;
            let graph = ops::graph::graph(&image.name, variant, stages.as_ref());
            let text = match format {
                GraphFormat::Tree => graph::tree(&graph),
                GraphFormat::Dot => graph::dot(&graph),
                GraphFormat::Mermaid => graph::mermaid(&graph),
                GraphFormat::Json => report::json(&graph),
            };
            Ok(text.into())
        }
        Command::Table { image, format, output } => {
            let (_, locked) = fresh(&workspace, image.as_deref())?;
            let table = ops::table::table(&locked)?;
            let text = match if output.json { TableFormat::Json } else { *format } {
                TableFormat::Text => table::text(&table),
                TableFormat::Markdown => table::markdown(&table),
                TableFormat::Json => report::json(&table),
            };
            Ok(text.into())
        }
        Command::Recipes { name, output } => {
            let listings = ops::recipes::recipes(&workspace, name.as_ref())?;
            let text = match name {
                _ if output.json => report::json(&listings),
                Some(_) => listings.iter().map(report::recipe).collect(),
                None => report::recipes(&listings),
            };
            Ok(text.into())
        }
    }
}

fn workspace(cli: &Cli) -> Result<Workspace> {
    let start = cli.directory.as_deref().unwrap_or(Path::new("."));
    match (&cli.command, Workspace::find(start)) {
        (Command::Schema { .. } | Command::Completions { .. }, _) => Ok(Workspace::at(start)),
        // The project is in this very folder, whatever is above it.
        (Command::Init(args), found) if args.recipe.is_empty() => found.map(|_| Workspace::at(start)),
        (Command::Init(_) | Command::Recipes { .. } | Command::Doctor(_) | Command::Cache(_), Ok(None)) => {
            Ok(Workspace::at(start))
        }
        (_, found) => found?.ok_or_else(|| {
            let start = std::path::absolute(start).unwrap_or_default();
            Error::invalid(format!("there is no images/ folder in {} or above it", start.display()))
                .help("run `envgen init` in your project, or point at a workspace with -C DIR")
        }),
    }
}

fn registry(cli: &Cli, workspace: &Workspace) -> Result<Option<Namespace>> {
    // Only a command that cannot do without the registry has to hear that it is out of reach.
    let can_do_without = match &cli.command {
        Command::Build(args) => !args.push,
        Command::Test(args) => !args.record,
        command => matches!(command, Command::Verify(_) | Command::Audit(_) | Command::Shell(_) | Command::Doctor(_)),
    };
    if cli.no_registry || cli.offline && can_do_without {
        return Ok(None);
    }
    match cli.registry.clone().flatten().or_else(|| variable("ENVGEN_REGISTRY")) {
        Some(name) => name.parse().map(Some).map_err(Error::invalid),
        None => Ok(workspace.settings.registry.clone()),
    }
}

fn render(gctx: &GlobalContext<'_>, args: &RenderArgs) -> Result<Answer> {
    let (from_cache, prebuilt) = (args.sources == Sources::Context, args.prebuilt);
    let is_script = args.format == RenderFormat::Shell;
    if args.format != RenderFormat::Dockerfile
        && (from_cache || prebuilt || args.target.is_some() || args.out_dir.is_some())
    {
        return Err(Error::invalid("--sources, --prebuilt, --target and --out-dir are for Dockerfiles").help(
            match is_script {
                true => {
                    "the script takes its downloads from $ENVGEN_CACHE_DIR where it can, and compiles every package"
                }
                false => "write `envgen render --format devcontainer > .devcontainer.json`",
            },
        ));
    }
    let (image, locked) = fresh(gctx.workspace, args.pick.image.as_deref())?;
    let variant = args.pick.within.selection().variant(&image, &locked)?;
    let options = ops::render::Options { target: args.target.as_deref(), from_cache, prebuilt };
    let text = match &args.out_dir {
        _ if is_script => ops::render::install_script(gctx, &image, variant)?,
        _ if args.format == RenderFormat::Devcontainer => devcontainer(&image.name, variant),
        None => ops::render::whole(gctx, &image, variant, &options)?,
        Some(folder) => {
            let command = ops::render::into_folder(gctx, &image, variant, &options, folder)?;
            gctx.say(&format!("Wrote {}. To build it, run: {command}", folder.join("Dockerfile").display()));
            String::new()
        }
    };
    Ok(text.into())
}

/// Each with its pins, if all of their locks are up to date.
fn with_locks(workspace: &Workspace, images: Vec<Image>) -> Result<Vec<(Image, Locked)>> {
    images.into_iter().map(|image| ops::lock::fresh(workspace, &image).map(|locked| (image, locked))).collect()
}

/// An image with its lock, if that is up to date.
fn fresh(workspace: &Workspace, image: Option<&str>) -> Result<(Image, Locked)> {
    let image = workspace.image(image)?;
    let locked = ops::lock::fresh(workspace, &image)?;
    Ok((image, locked))
}

fn selected(workspace: &Workspace, image: Option<&str>, all: bool) -> Result<Vec<Image>> {
    if all {
        workspace.image_names()?.iter().map(|name| workspace.image(Some(name))).collect()
    } else {
        Ok(vec![workspace.image(image)?])
    }
}

/// Takes the first word as the image, if an image has that name.
fn split_image<'a>(workspace: &Workspace, words: &'a [String]) -> Result<(Option<&'a str>, &'a [String])> {
    let images = workspace.image_names()?;
    Ok(match words.split_first() {
        Some((first, rest)) if first.ends_with(".toml") || images.iter().any(|name| **name == **first) => {
            (Some(first), rest)
        }
        _ => (None, words),
    })
}

fn lock(gctx: &GlobalContext<'_>, terminal: &Terminal, images: &[Image], check: bool, json: bool) -> Result<Answer> {
    let mut reports = Vec::new();
    for image in images {
        let report = if check { ops::lock::check(gctx.workspace, image)?.0 } else { ops::lock::lock(gctx, image)? };
        match report.fresh {
            true => terminal.line(&format!("{} is up to date", report.path)),
            false if check => terminal.error(&report.staleness()),
            false => {
                terminal.line(&format!("Wrote {}", report.path));
                if report.existed {
                    report.changes.iter().for_each(|change| terminal.line(&format!("  {change}")));
                }
            }
        }
        reports.push(report);
    }
    let yes = !check || reports.iter().all(|report| report.fresh);
    Ok(Answer { data: if json { report::json(&reports) } else { String::new() }, yes })
}
