//! Many small reads on all cores.

use rayon::prelude::*;

/// Below this, starting threads costs more than it saves.
const WORTH_THREADS: usize = 256;

/// Keeps the order.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    if items.len() < WORTH_THREADS {
        items.into_iter().map(work).collect()
    } else {
        items.into_par_iter().map(work).collect()
    }
}

/// The same for the numbers below `count`.
pub fn map_places<U: Send>(count: usize, work: impl Fn(usize) -> U + Send + Sync) -> Vec<U> {
    if count < WORTH_THREADS {
        (0..count).map(work).collect()
    } else {
        (0..count).into_par_iter().map(work).collect()
    }
}

/// For the folders of a walk, of which each may hold any amount of work.
pub fn for_each<T: Sync>(items: &[T], work: impl Fn(&T) + Send + Sync) {
    if items.len() < 2 { items.iter().for_each(work) } else { items.par_iter().for_each(work) }
}

/// Side by side if each has `size` things to do, and that is many.
pub fn join<A: Send, B: Send>(
    size: usize,
    one: impl FnOnce() -> A + Send,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    if size < WORTH_THREADS { (one(), other()) } else { rayon::join(one, other) }
}

/// For work that may sleep, such as watching a busy run, and so wants more threads than cores.
pub fn map_waiting<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let threads =
        std::thread::available_parallelism().map_or(1, usize::from).max(8).min(items.len().max(1));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect()),
        Err(_) => items.into_iter().map(work).collect(),
    }
}
