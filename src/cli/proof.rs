//! `verify`, `audit` and `sbom`.

use std::fmt::Write as _;

use super::args::{AuditArgs, SbomArgs, VerifyArgs};
use super::building::with_unit;
use super::report::{self, columns};
use super::table::printable;
use super::{Answer, fresh};
use crate::build::GlobalContext;
use crate::build::builder::Builder;
use crate::derivation::Stages;
use crate::inspect::audit;
use crate::ops;
use crate::ops::verify::{Place, Report};
use crate::render::sbom;
use crate::types::digest::to_label;
use crate::types::error::Result;

/// Of differences, and of traces. `--json` has them all.
const SHOWN: usize = 40;

/// A failed command prints nothing on stdout, unless it was asked for JSON.
pub fn answer(gctx: &GlobalContext<'_>, yes: bool, json: Option<String>, text: String) -> Answer {
    if json.is_some() || !yes {
        gctx.say(text.trim_end());
    }
    Answer { data: json.unwrap_or(if yes { text } else { String::new() }), yes }
}

pub fn verify(gctx: &GlobalContext<'_>, args: &VerifyArgs) -> Result<Answer> {
    let answer =
        |found: &Report, text| answer(gctx, found.reproducible, args.output.json.then(|| report::json(found)), text);
    if let Some(name) = &args.release {
        let (image, selection) = (args.pick.image.as_deref(), args.pick.within.selection());
        let (found, advice) = ops::verify::release(gctx, image, selection, name, args.engine.settings())?;
        let text = findings(&found, ["released:", "rebuilt: "]) + &release_verdict(&found, name, advice);
        return Ok(answer(&found, text));
    }
    let found = with_unit(gctx, args.pick.image.as_deref(), &args.pick.within, |unit| {
        ops::verify::verify(gctx, unit, args.engine.settings(), args.package.as_deref())
    })?;
    Ok(answer(&found, findings(&found, ["first: ", "second:"]) + &verdict(&found)))
}

fn place(Place { stage, layer, package, file }: &Place) -> String {
    let layer = layer.map_or("its configuration".to_owned(), |layer| format!("layer {layer}"));
    let package = package.as_ref().map(|name| format!(", package {name}")).unwrap_or_default();
    format!(
        "{stage}, {layer}{package}{}",
        file.as_ref().map(|file| format!(": {}", printable(file))).unwrap_or_default()
    )
}

/// `sides` are the labels of the two builds.
fn findings(report: &Report, sides: [&str; 2]) -> String {
    let mut text = String::new();
    for difference in report.differences.iter().take(SHOWN) {
        let _ = writeln!(text, "differs: {}", place(&difference.place));
        for (side, strings) in sides.into_iter().zip([&difference.first, &difference.second]) {
            text.extend(strings.iter().map(|string| format!("  {side} {}\n", printable(string))));
        }
    }
    for leak in report.host_leaks.iter().take(SHOWN) {
        let _ = writeln!(
            text,
            "has the builder's {}: {}\n  {}",
            leak.kind.replace('-', " "),
            place(&leak.place),
            leak.text
        );
    }
    let hidden = report.differences.len().saturating_sub(SHOWN) + report.host_leaks.len().saturating_sub(SHOWN);
    text.extend((hidden > 0).then(|| format!("and {hidden} more, which --json lists\n")));
    let row = |pair: &ops::verify::Pair| {
        let other = if pair.first == pair.second { "twice".to_owned() } else { format!("then {}", pair.second) };
        vec![pair.stage.clone(), pair.first.clone(), other]
    };
    text + &columns(&report.images.iter().map(row).collect::<Vec<_>>())
}

fn verdict(report: &Report) -> String {
    if report.reproducible {
        return format!("Reproducible with {}, and without a trace of the builder.\n", report.engine);
    }
    "Not reproducible. Keep the date, $JOBS, `uname` and chance out of those files; for a time, use $SOURCE_DATE_EPOCH.\n".into()
}

/// `advice` names what the release was built with, if this is something else.
fn release_verdict(report: &Report, name: &str, advice: Option<String>) -> String {
    match advice {
        _ if report.reproducible => {
            format!("Built again with {}, {name} has the digests that were published.\n", report.engine)
        }
        Some(advice) => format!("{name} differs from what was published, and {advice}.\n"),
        None => format!(
            "{name} differs from what was published. `envgen verify` shows whether its build is reproducible.\n"
        ),
    }
}

pub fn audit(gctx: &GlobalContext<'_>, args: &AuditArgs) -> Result<Answer> {
    let found = with_unit(gctx, args.pick.image.as_deref(), &args.pick.within, |unit| {
        ops::audit::audit(gctx, &mut Builder::new(gctx, unit, args.engine.settings())?)
    })?;
    let entry = |audit::Finding { file, rule, problem, fix, .. }: &audit::Finding| {
        format!("{}: {}\n  {}\n  fix: {}\n", to_label(rule), printable(file), printable(problem), printable(fix))
    };
    let mut text: String = found.findings.iter().map(entry).collect();
    let _ = writeln!(text, "audit: {} binaries, {} findings", found.files, found.findings.len());
    Ok(answer(gctx, found.findings.is_empty(), args.output.json.then(|| report::json(&found)), text))
}

pub fn sbom(gctx: &GlobalContext<'_>, args: &SbomArgs) -> Result<Answer> {
    let (image, locked) = fresh(gctx.workspace, args.pick.image.as_deref())?;
    let variant = args.pick.within.selection().variant(&image, &locked)?;
    let stages = Stages::derive(variant, Default::default())?;
    let sbom = sbom::cyclonedx(&image.name, &stages, &stages.named(Some(&args.target))?)?;
    sbom.warning.iter().for_each(|warning| gctx.warn(warning));
    Ok(report::json(&sbom.document).into())
}
