//! Puts security fixes on top of what is installed, and moves nothing that they do not need moved.

use std::collections::BTreeSet;

use super::{Deb, Index, Problem, solve};
use crate::types::error::Result;

#[derive(Default)]
pub struct Grafted {
    pub waves: Vec<Vec<Deb>>,
    /// The fixes that cannot be installed, each with the solver's reasons.
    pub held: Vec<(Deb, Vec<String>)>,
}

/// The problem's requests must still hold afterwards, and so must `check`. One fix that does not fit keeps no other out:
/// they are then tried in their order.
pub fn graft(
    index: &Index,
    problem: &Problem<'_>,
    fixes: &[Deb],
    check: impl Fn(&[Vec<Deb>]) -> Result<()>,
) -> Grafted {
    let with = |fixes: &[&Deb]| {
        let floors: BTreeSet<String> = fixes.iter().map(|fix| format!("{} (>= {})", fix.name, fix.version)).collect();
        let (requests, installed) = (&(problem.requests | &floors), problem.installed.clone());
        let waves =
            solve(index, &Problem { requests, installed, pinned: [fixes, &problem.pinned].concat(), ..*problem })?;
        check(&waves).map(|()| waves)
    };
    if let Ok(waves) = with(&Vec::from_iter(fixes)) {
        return Grafted { waves, held: Vec::new() };
    }
    let (mut grafted, mut taken) = (Grafted::default(), Vec::new());
    for fix in fixes {
        match with(&[&taken[..], &[fix]].concat()) {
            Ok(waves) => {
                grafted.held.retain(|(older, _)| older.name != fix.name);
                taken.push(fix);
                grafted.waves = waves;
            }
            Err(error) => grafted.held.push((fix.clone(), error.report().notes.clone())),
        }
    }
    grafted
}
