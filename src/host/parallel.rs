//! Work on several threads.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle};

use crate::types::error::{Error, Result};

const PARALLEL: usize = 8;

/// Maps the items in order, several at a time. After a failure, what has begun is finished, and nothing more begins.
/// Of several errors, the earliest item's is returned.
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
    let stop = |_: &Error| next.store(items.len(), Relaxed);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| *index < items.len());
        Vec::from_iter(indexes.map(|index| (index, each(&items[index]).inspect_err(stop))))
    };
    let done = thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads.min(items.len())).map(|_| scope.spawn(work)));
        BTreeMap::from_iter(threads.into_iter().flat_map(wait_for))
    });
    done.into_values().collect()
}

/// Does the first on another thread while this one does the second.
pub fn join<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (wait_for(first), second)
    })
}

fn wait_for<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::time::Duration;

    use super::*;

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

    #[test]
    fn one_failure_stops_the_other_threads() {
        let (items, begun) = (Vec::from_iter(0..100_000), AtomicUsize::new(0));
        let result = for_each(&items, |item| {
            begun.fetch_add(1, Relaxed);
            thread::sleep(Duration::from_millis(1));
            if *item == 0 { Err(Error::failed("no")) } else { Ok(()) }
        });
        assert!(result.is_err() && begun.into_inner() < items.len());
    }

    #[test]
    fn the_error_is_that_of_the_first_item_that_fails() {
        for _ in 0..200 {
            let all_have_begun = Barrier::new(PARALLEL);
            let result = for_each(&Vec::from_iter(0..PARALLEL), |item| {
                all_have_begun.wait();
                Err(Error::failed(item.to_string()))
            });
            assert_eq!(result.unwrap_err().to_string(), "0");
        }
    }
}
