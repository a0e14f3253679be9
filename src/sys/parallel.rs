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
