//! `test`.

use std::path::Path;
use std::time::Instant;

use super::device_code;
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::engine::{Engine, Gpus, Resources, Run, TOOLKIT_HELP};
use crate::build::store::{CACHE, Place};
use crate::build::unit::BuildUnit;
use crate::derivation::{Part, Stage, capabilities};
use crate::host::cache::write_atomically;
use crate::host::export::{Leftovers, export};
use crate::host::globs::matches_any;
use crate::host::progress::Event;
use crate::render::junit::{self, Outcome, SuiteResult};
use crate::resolve::environment::TestSuite;
use crate::types::error::{Error, Result};
use crate::types::name::Name;

/// A report keeps the end of each suite's output: between this much and twice this much.
const KEPT_OUTPUT: usize = 512 << 10;

pub struct Options<'a> {
    /// All of them, if there are none.
    pub suites: &'a [String],
    pub args: &'a [String],
    pub nightly: bool,
    pub require_gpu: bool,
    pub junit: Option<&'a Path>,
    pub outputs: &'a Path,
    /// Whether the registry is told of each suite that passes.
    pub record: bool,
    pub incremental: bool,
}

pub fn test(
    gctx: &GlobalContext<'_>,
    unit: &BuildUnit<'_>,
    settings: Settings<'_>,
    options: &Options<'_>,
) -> Result<Vec<SuiteResult>> {
    let (variant, suites) = (unit.variant.name, &unit.variant.environment.suites);
    if suites.is_empty() {
        return Err(Error::invalid(format!("the variant `{variant}` has no suite"))
            .help(format!("add a [tests.NAME] table with a `run` command to images/{}.toml", unit.image.name)));
    }
    options.suites.iter().try_for_each(|name| unit.variant.suite_named(name).map(drop))?;

    if options.record {
        gctx.stores.check_push(CACHE)?;
    }
    let mut builder = Builder::new(gctx, unit, settings)?;
    let image = builder.runnable(&Stage::Build, if options.incremental { Part::Incremental } else { Part::Whole })?;
    if options.record {
        unit.check_files(gctx.workspace)?;
    }
    device_code::check(gctx, unit, builder.engine, &image)?;
    let gpus = Gpus::find();
    let mut results = Vec::new();
    for (name, suite) in suites {
        let named = options.suites.iter().any(|asked| **name == *asked);
        let not_run = |outcome: Outcome, reason: String| SuiteResult {
            name: name.clone(),
            outcome,
            reason: Some(reason),
            seconds: 0.0,
            output: String::new(),
        };
        results.push(if !named && !options.suites.is_empty() {
            continue;
        } else if suite.schedule.is_some() && !named && !options.nightly {
            not_run(Outcome::Skipped, "it runs nightly: name it, or pass --nightly".to_owned())
        } else if let Err(error) = &gpus
            && suite.gpus > 0
        {
            not_run(Outcome::Failed, error.to_string())
        } else if let Ok(gpus) = &gpus
            && gpus.devices.len() < suite.gpus as usize
        {
            let outcome = if options.require_gpu { Outcome::Failed } else { Outcome::Skipped };
            let needed = if suite.gpus == 1 { "a GPU".to_owned() } else { format!("{} GPUs", suite.gpus) };
            not_run(outcome, format!("it needs {needed}, and {}", gpus.account))
        } else {
            let resources = resources(unit, suite, gpus.as_ref().ok());
            let result = run(gctx, builder.engine, &image, (name, suite), resources, options)?;
            if options.record && result.outcome == Outcome::Passed {
                gctx.stores.record(Place::Registry, &unit.passed(name))?;
            }
            result
        });
    }
    if let Some(path) = options.junit {
        write_atomically(path, &junit::xml(&format!("{}.{variant}", unit.image.name), &results)?)?;
    }
    Ok(results)
}

pub(super) fn no_toolkit(engine: Engine) -> String {
    format!("{} cannot pass GPUs to a container: {TOOLKIT_HELP}", engine.program())
}

/// What a suite's container gets of the machine.
pub(super) fn resources<'a>(unit: &BuildUnit<'_>, suite: &'a TestSuite, gpus: Option<&'a Gpus>) -> Resources<'a> {
    Resources {
        gpus: gpus.map(|gpus| gpus.take(suite.gpus)).unwrap_or_default(),
        capabilities: capabilities(unit.variant, Some(&suite.env)),
        shm: suite.shm.as_deref(),
    }
}

fn run(
    gctx: &GlobalContext<'_>,
    engine: Engine,
    image: &str,
    (name, suite): (&Name, &TestSuite),
    resources: Resources<'_>,
    options: &Options<'_>,
) -> Result<SuiteResult> {
    gctx.say(&format!("Running the suite {name}"));
    let command = [&["envgen-suite".to_owned(), name.to_string()], options.args].concat();
    // An earlier run's outputs go even if this one has none.
    let has_outputs = !suite.outputs.is_empty() || options.outputs.join(&**name).is_dir();
    let scratch = has_outputs.then(|| gctx.cache.scratch()).transpose()?;
    let outputs = scratch.as_ref().map(|scratch| scratch.path().join(&**name));
    let run = Run { image, command: &command, resources, outputs: outputs.as_deref(), ..Run::default() };

    let (started, mut output) = (Instant::now(), String::new());
    let status = engine.run(&run, |line| {
        (gctx.progress)(Event::Output(line));
        output.extend([line, "\n"]);
        if output.len() > 2 * KEPT_OUTPUT {
            output.drain(..output.ceil_char_boundary(output.len() - KEPT_OUTPUT));
        }
        Ok(())
    })?;
    let seconds = started.elapsed().as_secs_f64();
    if let Some(scratch) = &scratch {
        for pattern in suite.outputs.iter().filter(|pattern| !matches_any(&scratch.path().join(&**name), pattern)) {
            gctx.warn(&format!("`{pattern}` in the `outputs` of the suite {name} matches nothing"));
        }
        export(scratch.path(), options.outputs, Leftovers::Remove, gctx.progress)?;
    }
    let reason = match status {
        Some(0) => None,
        Some(124 | 137) if suite.timeout > 0 && seconds >= f64::from(suite.timeout) => {
            Some(format!("timed out after {} s", suite.timeout))
        }
        Some(code) => Some(format!("exit status {code}")),
        None => Some("ended by a signal".to_owned()),
    };
    if reason.is_some() && suite.gpus > 0 && !engine.can_pass_gpus() {
        gctx.warn(&no_toolkit(engine));
    }
    let outcome = if reason.is_some() { Outcome::Failed } else { Outcome::Passed };
    Ok(SuiteResult { name: name.clone(), outcome, reason, seconds, output })
}
