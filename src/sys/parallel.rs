//! Many small reads on all cores.

use rayon::prelude::*;

/// Below this, starting threads costs more than it saves.
const MIN_PARALLEL_ITEMS: usize = 256;

/// Maps in parallel, preserving order.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    if items.len() < MIN_PARALLEL_ITEMS {
        items.into_iter().map(work).collect()
    } else {
        items.into_par_iter().map(work).collect()
    }
}

/// Like `map`, over `0..count`.
pub fn map_places<U: Send>(count: usize, work: impl Fn(usize) -> U + Send + Sync) -> Vec<U> {
    if count < MIN_PARALLEL_ITEMS {
        (0..count).map(work).collect()
    } else {
        (0..count).into_par_iter().map(work).collect()
    }
}

/// Parallel from two items up, because one folder of a walk may hold any amount of work.
pub fn for_each<T: Sync>(items: &[T], work: impl Fn(&T) + Send + Sync) {
    if items.len() < 2 { items.iter().for_each(work) } else { items.par_iter().for_each(work) }
}

/// Runs both closures, in parallel if `size`, the number of items each handles, is large.
pub fn join<A: Send, B: Send>(
    size: usize,
    one: impl FnOnce() -> A + Send,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    if size < MIN_PARALLEL_ITEMS { (one(), other()) } else { rayon::join(one, other) }
}

/// Like `map`, with more threads than cores, for work that sleeps (such as watching a busy run).
pub fn map_waiting<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let threads =
        std::thread::available_parallelism().map_or(1, usize::from).max(8).min(items.len().max(1));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect()),
        Err(_) => items.into_iter().map(work).collect(),
    }
}
