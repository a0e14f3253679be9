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

/// For work that may sleep, such as watching a busy run, and so wants more threads than cores.
pub fn map_waiting<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let threads =
        std::thread::available_parallelism().map_or(1, usize::from).max(8).min(items.len().max(1));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect()),
        Err(_) => items.into_iter().map(work).collect(),
    }
}
