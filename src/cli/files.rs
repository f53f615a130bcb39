//! `fetch`, `mirror` and `cache`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use indicatif::HumanBytes;

use super::args::{Output, Pick};
use super::report::{self, columns};
use super::{Answer, fresh, proof, selected, with_locks};
use crate::build::GlobalContext;
use crate::manifest::image::Image;
use crate::ops;
use crate::ops::cache::Entry;
use crate::ops::fetch::{Fetched, Gone};
use crate::ops::prune_registry::Tag;
use crate::resolve::Locked;
use crate::resolve::LockedVariant;
use crate::types::error::{Error, Result};

#[derive(Args)]
pub struct FetchArgs {
    #[command(flatten)]
    pick: Pick,
    /// First take this file, which you have downloaded yourself. The lock must pin it
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Download nothing; say which pins are gone from all their locations. Without --variant, for every variant
    #[arg(long, conflicts_with = "file")]
    check: bool,
    /// With --check, every image of the workspace
    #[arg(long, requires = "check", conflicts_with_all = ["image", "variant"])]
    all: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct MirrorArgs {
    /// The folder to write
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show what the cache holds
    List(Output),
    /// Delete what no lock of this workspace pins. With --registry, the cache's tags that this checkout does not need, other branches' too
    Prune {
        /// Also what the locks pin. Files from `fetch --file` stay
        #[arg(long)]
        all: bool,
        /// Say what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        output: Output,
    },
}

/// The variant that is named, or else all.
fn variants<'a>(pick: &Pick, image: &Image, locked: &'a Locked) -> Result<Vec<LockedVariant<'a>>> {
    let selection = pick.within.selection();
    selection.variant.map(|_| selection.variant(image, locked)).transpose()?;
    let variants = locked.variants().filter(|variant| selection.variant.is_none_or(|name| **variant.name == *name));
    Ok(variants.filter(|variant| selection.platform.is_none_or(|platform| platform == variant.platform)).collect())
}

fn done(gctx: &GlobalContext<'_>, fetched: &Fetched, place: &str, output: &Output) -> Answer {
    gctx.say(&format!("All {} files are in the {place}, and checked", fetched.files));
    if output.json { report::json(fetched) } else { format!("{}\n", fetched.folder.display()) }.into()
}

pub fn fetch(gctx: &GlobalContext<'_>, args: &FetchArgs) -> Result<Answer> {
    // Huge pages speed the other commands up. Here each thread would get its own, and use little of them.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    if !args.check {
        let (image, locked) = fresh(gctx.workspace, args.pick.image.as_deref())?;
        args.file.iter().try_for_each(|path| ops::fetch::supply(gctx, &locked, path))?;
        let fetched = ops::fetch::fetch(gctx, args.pick.within.selection().variant(&image, &locked)?)?;
        return Ok(done(gctx, &fetched, "cache", &args.output));
    }
    if gctx.fetcher.http.offline {
        return Err(Error::invalid("--check asks the network").help("leave --offline out"));
    }
    let (images, mut all) =
        (with_locks(gctx.workspace, selected(gctx.workspace, args.pick.image.as_deref(), args.all)?)?, Vec::new());
    for (image, locked) in &images {
        all.extend(variants(&args.pick, image, locked)?);
    }
    let checked = ops::fetch::check(gctx, &ops::fetch::downloads(all))?;
    let entry = |Gone { locations, answers, .. }: &Gone| {
        let name = locations.first().map(ToString::to_string).unwrap_or_default();
        format!("gone: {name}\n{}", answers.iter().map(|answer| format!("  {answer}\n")).collect::<String>())
    };
    let advice = if checked.gone.is_empty() {
        ""
    } else {
        " Run `envgen update`, add a URL, or keep them with `envgen mirror`."
    };
    let text = format!(
        "{}{} of {} files are gone.{advice}\n",
        checked.gone.iter().map(entry).collect::<String>(),
        checked.gone.len(),
        checked.files
    );
    Ok(proof::answer(gctx, checked.gone.is_empty(), args.output.json.then(|| report::json(&checked)), text))
}

pub fn mirror(gctx: &GlobalContext<'_>, args: &MirrorArgs) -> Result<Answer> {
    let (image, locked) = fresh(gctx.workspace, args.pick.image.as_deref())?;
    let fetched = ops::fetch::mirror(gctx, &variants(&args.pick, &image, &locked)?, &args.folder)?;
    Ok(done(gctx, &fetched, "folder", &args.output))
}

fn prune_registry(gctx: &GlobalContext<'_>, dry_run: bool, output: &Output) -> Result<Answer> {
    let images = with_locks(gctx.workspace, selected(gctx.workspace, None, true)?)?;
    let tags = ops::prune_registry::prune(gctx, &images, dry_run)?;
    if output.json {
        return Ok(report::json(&tags).into());
    }
    let lines = String::from_iter(tags.iter().map(|Tag { repository, tag, .. }| format!("  {repository}:{tag}\n")));
    Ok(format!("{} {} of the registry's tags\n{lines}", if dry_run { "Would delete" } else { "Deleted" }, tags.len())
        .into())
}

pub fn cache(gctx: &GlobalContext<'_>, command: &CacheCommand, of_registry: bool) -> Result<Answer> {
    let (entries, output, verb) = match command {
        CacheCommand::Prune { all: true, .. } if of_registry => {
            return Err(Error::invalid("--all is for this machine's cache").help("leave out --all or --registry"));
        }
        CacheCommand::Prune { dry_run, output, .. } if of_registry => return prune_registry(gctx, *dry_run, output),
        CacheCommand::List(output) => (ops::cache::list(gctx)?, output, "In"),
        CacheCommand::Prune { all, dry_run, output } => (
            ops::cache::prune(gctx, *all, *dry_run)?,
            output,
            if *dry_run { "Would delete from" } else { "Deleted from" },
        ),
    };
    if output.json {
        return Ok(report::json(&entries).into());
    }
    let mut groups: BTreeMap<&str, (usize, u64)> = BTreeMap::new();
    for Entry { kind, bytes, pinned, supplied, .. } in &entries {
        let group = groups.entry(if *supplied {
            "files that you supplied"
        } else if pinned.is_some() {
            "files that a lock pins"
        } else {
            kind
        });
        let (count, sum) = group.or_default();
        (*count, *sum) = (*count + 1, *sum + bytes);
    }
    let rows: Vec<_> = groups
        .iter()
        .map(|(kind, (count, bytes))| vec![format!("  {kind}"), count.to_string(), HumanBytes(*bytes).to_string()])
        .collect();
    let total = HumanBytes(entries.iter().map(|entry| entry.bytes).sum());
    Ok(format!("{verb} {}: {total}\n{}", gctx.cache.root.display(), columns(&rows)).into())
}
