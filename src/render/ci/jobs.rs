//! The jobs of a pipeline, as its template takes them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Definition;
use super::service::Machine;
use crate::manifest::ci::{Runner, Service};
use crate::plan::{Job, Jobs};

/// What a job gets beyond its suites' own timeouts, to fetch their image.
const SPARE_MINUTES: u64 = 60;

/// GitLab takes one more, which is for the job that installs envgen.
const MAX_GITLAB_NEEDS: usize = 49;

pub fn describe(pipeline: &Definition<'_>, machines: &BTreeMap<Runner, Machine>) -> Vec<Value> {
    let Jobs { shared, build, test, publish, .. } = pipeline.jobs;
    let max_needs = if pipeline.service == Service::Gitlab { MAX_GITLAB_NEEDS } else { usize::MAX };
    let (mut described, mut earlier) = (Vec::new(), BTreeMap::<String, BTreeSet<String>>::new());
    for (kind, jobs) in [("shared", shared), ("build", build), ("test", test), ("publish", publish)] {
        let hands_over = matches!(kind, "shared" | "build");
        for (index, job) in jobs.iter().flat_map(|job| with_relays(job, max_needs)).enumerate() {
            let upstream =
                BTreeSet::from_iter(job.needs.iter().flat_map(|need| earlier[need].iter().chain([need])).cloned());
            // A workflow that lists every job skips some, and so cannot tell which shared one has what it needs.
            let takes = upstream.iter().filter(|name| name.starts_with(if hands_over { "shared-" } else { "build-" }));
            let need = |name: &String| json!({ "name": name, "hands_over": !name.starts_with("test-") });
            let for_suites = if job.suite_timeouts > 0 { job.suite_timeouts.div_ceil(60) + SPARE_MINUTES } else { 0 };
            described.push(json!({
                "name": job.name,
                "kind": kind,
                "is_first_of_kind": index == 0,
                "has_siblings": jobs.len() > 1,
                "hands_over": hands_over,
                "command": job.command,
                "needs": Vec::from_iter(job.needs.iter().map(need)),
                "upstream": upstream,
                "takes": Vec::from_iter(takes),
                "machine": machines[&job.assignment.runner],
                "minutes": pipeline.settings.ci.timeout.minutes().max(for_suites),
            }));
            earlier.insert(job.name, upstream);
        }
    }
    described
}

/// The job, after as many others as it takes to keep it to a number of needs. Those only pass on what they get.
fn with_relays(job: &Job, max_needs: usize) -> Vec<Job> {
    let (mut job, mut jobs) = (job.clone(), Vec::new());
    while job.needs.len() > max_needs {
        let (name, needs) = (format!("{}-relay-{}", job.name, jobs.len()), job.needs.drain(..max_needs).collect());
        job.needs.push(name.clone());
        jobs.push(Job { name, needs, command: "mkdir -p envgen-out/handover".to_owned(), ..job.clone() });
    }
    jobs.push(job);
    jobs
}
