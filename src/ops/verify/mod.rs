//! `verify`.

mod compare;
mod release;
mod search;

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

pub use self::release::release;
use self::search::Search;
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::derivation::Stages;
use crate::inspect::host_leaks::needles;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::name::Name;

#[derive(Serialize)]
pub struct Report {
    pub reproducible: bool,
    pub engine: String,
    pub images: Vec<Pair>,
    pub differences: Vec<Difference>,
    #[serde(rename = "traces")]
    pub host_leaks: Vec<HostLeak>,
}

impl Report {
    fn new(engine: String) -> Self {
        Self { reproducible: true, engine, images: Vec::new(), differences: Vec::new(), host_leaks: Vec::new() }
    }

    fn add(&mut self, stage: &Stage, digests: [Digest; 2]) {
        let [first, second] = digests.map(|digest| format!("sha256:{digest}"));
        self.reproducible &= first == second;
        self.images.push(Pair { stage: stage.to_string(), first, second });
    }
}

#[derive(Serialize)]
pub struct Pair {
    pub stage: String,
    pub first: String,
    pub second: String,
}

#[derive(Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub place: Place,
    /// What only the first build has there, and what only the second has.
    pub first: Vec<String>,
    pub second: Vec<String>,
}

#[derive(Serialize)]
pub struct HostLeak {
    #[serde(flatten)]
    pub place: Place,
    pub kind: &'static str,
    pub text: String,
}

#[derive(Serialize)]
pub struct Place {
    pub stage: String,
    /// Counted from 1. An image's configuration is in none.
    pub layer: Option<usize>,
    pub package: Option<String>,
    pub file: Option<String>,
}

/// A layer of one of the images.
#[derive(Clone, Copy)]
struct Layer<'a> {
    stages: &'a Stages<'a>,
    stage: &'a Stage,
    index: usize,
}

impl Layer<'_> {
    fn place(&self, file: Option<&str>) -> Place {
        let holds = |prefix: &str| file.is_some_and(|file| is_under(file, prefix));
        let package = self.stages.variant.environment.packages.keys().find(|name| holds(self.stages.prefixes.of(name)));
        Place {
            stage: self.stage.to_string(),
            layer: Some(self.index + 1),
            package: package.map(Name::to_string),
            file: file.map(str::to_owned),
        }
    }
}

fn is_under(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

pub fn verify(
    gctx: &GlobalContext<'_>,
    unit: &BuildUnit<'_>,
    settings: Settings<'_>,
    package: Option<&str>,
) -> Result<Report> {
    let variant = unit.variant;
    let mut builder = Builder::new(gctx, unit, settings)?;
    let mut stages = vec![Stage::Dev, Stage::Test, Stage::Runtime];
    if unit.compiler_cache().is_some() {
        stages.splice(..1, [Stage::Sdk, Stage::Dev, Stage::Compiled]);
    }
    stages.retain(|stage| unit.stages.get(stage).is_some());
    if let Some(name) = package {
        stages = vec![Stage::Package(variant.package_named(name)?.name.clone())];
        unit.stages.inputs(&stages[0]).iter().try_for_each(|input| builder.image(input).map(drop))?;
    }

    let today = || TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let (began, cores) = (today(), std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    gctx.say("The first build, without cache");
    let first = builder.afresh(&stages, settings)?;
    let jobs = settings.jobs.unwrap_or(cores) + 1;
    gctx.say(&format!("The second build: {jobs} jobs, another time zone and umask, and the files moved and touched"));
    let second = builder.afresh(&stages, Settings { jobs: Some(jobs), perturb_host: true, ..settings })?;
    let mut pairs = Vec::from_iter(stages.iter().zip(first.iter().zip(&second)));
    let third;
    if let Some(index) = stages.iter().position(|stage| *stage == Stage::Compiled) {
        gctx.say("The third build: the project alone, from the compiler cache that the second has filled");
        third = builder.compile_again(&second[0])?;
        pairs.insert(index + 1, (&stages[index], (&first[index], &third)));
    }
    let (kernel, host) = builder.identify()?;
    let mut search = Search::new(unit, needles(&kernel, &host, BTreeSet::from([began, today()])));

    let (mut report, mut seen) = (Report::new(builder.describe_engine()), BTreeSet::new());
    for (stage, (first, second)) in pairs {
        report.add(stage, [first.digest(), second.digest()]);
        for (index, (a, b)) in first.manifest.layers.iter().zip(&second.manifest.layers).enumerate() {
            let layer = Layer { stages: &unit.stages, stage, index };
            if seen.insert((a.digest, b.digest)) {
                report.host_leaks.extend(search.layer(first, layer)?);
                report.differences.extend(compare::layers([first, second], layer)?);
            }
        }
        report.differences.extend(compare::configurations([first, second], stage)?);
    }
    report.reproducible &= report.host_leaks.is_empty();
    Ok(report)
}
