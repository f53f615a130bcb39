//! Work on several threads.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::types::error::Result;

const PARALLEL: usize = 8;

/// Maps the items in order, several at a time. After a failure, what has begun is finished, and nothing more begins.
pub fn map<'a, T: Sync, U: Send>(items: &'a [T], each: impl Fn(&'a T) -> Result<U> + Sync) -> Result<Vec<U>> {
    map_on(PARALLEL, items, each)
}

/// The same, for work that has no result.
pub fn for_each<T: Sync>(items: &[T], each: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    map(items, each).map(drop)
}

/// The same, for many small computations. Each core takes one part of them after another.
pub fn in_parts<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let cores = thread::available_parallelism().map_or(1, usize::from).min(PARALLEL);
    let parts = Vec::from_iter(items.chunks(items.len().div_ceil(16 * cores).max(1)));
    let parts = map_on(cores, &parts, |part| part.iter().map(&each).collect::<Result<Vec<U>>>())?;
    Ok(parts.into_iter().flatten().collect())
}

fn map_on<'a, T: Sync, U: Send>(
    threads: usize,
    items: &'a [T],
    each: impl Fn(&'a T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<(usize, U)>> {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| *index < items.len());
        let done = indexes.map(|index| Ok((index, each(&items[index])?))).collect::<Result<_>>();
        done.inspect_err(|_| next.store(items.len(), Relaxed))
    };
    let mut done = Vec::from_iter(in_parallel((0..threads.min(items.len())).map(|_| work))?.into_iter().flatten());
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::error::Error;

    #[test]
    fn results_come_in_the_order_of_the_items() {
        for count in [0, 1, 7, 1000] {
            let (items, doubled) = (Vec::from_iter(0..count), Vec::from_iter((0..count).map(|item| item * 2)));
            assert_eq!(map(&items, |item| Ok(item * 2)).unwrap(), doubled);
            assert_eq!(in_parts(&items, |item| Ok(item * 2)).unwrap(), doubled);
        }
    }

    #[test]
    fn nothing_begins_after_a_failure() {
        let begun = AtomicUsize::new(0);
        let result = for_each(&[(); 1000], |()| {
            begun.fetch_add(1, Relaxed);
            Err(Error::failed("no"))
        });
        assert!(result.is_err() && begun.into_inner() <= PARALLEL);
    }
}
