//! Work on several threads.

use std::sync::Mutex;
use std::thread;

use crate::types::error::Result;

const PARALLEL: usize = 8;

/// Several at a time. After a failure, what has begun is finished and kept, and nothing more begins.
pub fn for_each<T: Sync>(items: &[T], each: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let queue = Mutex::new(items.iter());
    let work = || -> Result<()> {
        while let Some(item) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            each(item).inspect_err(|_| queue.lock().iter_mut().for_each(|queue| queue.by_ref().for_each(drop)))?;
        }
        Ok(())
    };
    in_parallel((0..PARALLEL.min(items.len())).map(|_| work)).map(drop)
}

/// Runs each job on a thread of its own, and waits for all of them.
pub fn in_parallel<T: Send>(jobs: impl Iterator<Item: FnOnce() -> Result<T> + Send>) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = jobs.map(|job| scope.spawn(job)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Does the first on another thread while this one does the second.
pub fn join<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

/// Maps the items in order. Each core takes one part of them after another.
pub fn in_parts<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let cores = thread::available_parallelism().map_or(1, usize::from).min(PARALLEL);
    let queue = Mutex::new(items.chunks(items.len().div_ceil(16 * cores).max(1)).enumerate());
    let work = || -> Result<Vec<(usize, Vec<U>)>> {
        let parts = std::iter::from_fn(|| queue.lock().ok()?.next());
        parts.map(|(index, part)| Ok((index, part.iter().map(&each).collect::<Result<_>>()?))).collect()
    };
    let mut parts = Vec::from_iter(in_parallel((0..cores.min(items.len())).map(|_| work))?.into_iter().flatten());
    parts.sort_by_key(|(index, _)| *index);
    Ok(parts.into_iter().flat_map(|(_, part)| part).collect())
}
