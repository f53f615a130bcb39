//! The built project, for commands to run in.

use std::io;

use crate::build::engine::{Engine, Run, Step};
use crate::build::incremental::Incremental;
use crate::types::error::Result;

pub struct Built<'a> {
    pub engine: Engine,
    pub image: String,
    /// Where the project is, if that is not in the image.
    pub kept: Option<Incremental<'a>>,
}

impl Built<'_> {
    /// Runs the commands in turn, and tells what happens to each, by its index. A kept project is built first.
    pub fn run(&mut self, runs: Vec<Run<'_>>, mut each: impl FnMut(usize, Step<'_>) -> Result<()>) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            let build = [Run { command: &["true".to_owned()], ..Run::default() }];
            return match runs.is_empty() {
                true => kept.run(self.engine, &self.image, &build, &mut |_, _| Ok(())),
                false => kept.run(self.engine, &self.image, &runs, &mut each),
            };
        }
        for (index, run) in runs.into_iter().enumerate() {
            each(index, Step::Begun)?;
            let line = |line: &str| each(index, Step::Line(line)).map_err(|error| io::Error::other(error.to_string()));
            let status = self.engine.run(&Run { image: &self.image, ..run }, line)?;
            each(index, Step::Ended(status))?;
        }
        Ok(())
    }
}
