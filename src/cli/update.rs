//! `envgen update`.

use super::args::UpdateArgs;
use super::{Answer, proof, report, selected, split_image};
use crate::build::GlobalContext;
use crate::ops;
use crate::ops::security::Pin;
use crate::ops::update::Report;
use crate::types::error::{Result, list};

pub fn run(gctx: &GlobalContext<'_>, args: &UpdateArgs) -> Result<Answer> {
    let (image, names) = if args.all { (None, &args.words[..]) } else { split_image(gctx.workspace, &args.words)? };
    let (images, &UpdateArgs { debs, recipes, security, check, dry_run, .. }) =
        (selected(gctx.workspace, image, args.all)?, args);
    // What a stale lock lacks would be taken for fixes.
    if check {
        images.iter().try_for_each(|image| ops::lock::fresh(gctx.workspace, image).map(drop))?;
    }
    let options = ops::update::Options { names, debs, recipes, security, dry_run: dry_run || check };
    let reports = ops::update::update(gctx, &images, &options)?;
    reports.iter().filter_map(unwatched).for_each(|text| gctx.say(&text));

    let json = args.output.json.then(|| report::json(&reports));
    if check {
        let is_patched = reports.iter().all(|report| report.moved.is_empty() && report.held.is_empty());
        return Ok(proof::answer(gctx, is_patched, json, reports.iter().map(pending).collect()));
    }
    Ok(json.unwrap_or_else(|| reports.iter().map(text).collect()).into())
}

fn label(Pin { name, version, .. }: &Pin) -> String {
    version.as_ref().map_or(name.clone(), |version| format!("{name} {version}"))
}

fn held(report: &Report) -> impl Iterator<Item = String> {
    report.held.iter().map(|pin| format!("  .deb {} is held back\n", label(pin)))
}

fn text(report: &Report) -> String {
    if report.changes.is_empty() {
        return format!("{}: nothing to move\n{}", report.path, String::from_iter(held(report)));
    }
    let mut text = format!("{} {}\n", if report.written { "Updated" } else { "Would update" }, report.path);
    // Packages are among the changes.
    let moved = report.moved.iter().filter(|moved| moved.kind != "package").map(report::moved);
    text.extend(moved.chain(report.changes.iter().cloned()).map(|line| format!("  {line}\n")).chain(held(report)));
    text + &format!("This rebuilds {} of {} packages.\n", report.rebuilt.len(), report.packages)
}

fn pending(report: &Report) -> String {
    let moved = report.moved.iter().map(|moved| format!("  {}\n", report::moved(moved)));
    let lines: String = moved.chain(held(report)).collect();
    if lines.is_empty() {
        return format!("{} lacks no security fix\n", report.path);
    }
    let advice = match report.moved[..] {
        [] => "Loosen the requests that hold them back, or wait until the archive has all that they need".to_owned(),
        _ => format!("Run `envgen update {} --security`", report.image),
    };
    format!("{} lacks security fixes:\n{lines}{advice}.\n", report.path)
}

fn unwatched(report: &Report) -> Option<String> {
    let kinds = report.unwatched.chunk_by(|a, b| a.kind == b.kind);
    let line = |pins: &[Pin]| format!("\n  {}: {}", report::kind(pins[0].kind), list(pins.iter().map(label)));
    let lines = Some(String::from_iter(kinds.map(line))).filter(|lines| !lines.is_empty())?;
    Some(format!("This can know of no fix for these pins of {}, so scan `envgen sbom`:{lines}", report.image))
}
