//! What the doctor tells a search of its interleavings, which cannot see its stack. Outside tests, none of it has any effect.

use std::fmt::Debug;
#[cfg(test)]
use std::{any::Any, sync::Arc};

use super::System;

/// A point that the doctor has passed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    #[cfg(test)]
    pub state: u64,
    #[cfg(test)]
    pub depth: usize,
}

#[cfg(test)]
pub trait Shared: Any + Debug + Send + Sync {}

#[cfg(test)]
impl<T: Any + Debug + Send + Sync> Shared for T {}

#[cfg(test)]
pub trait Stages {
    fn mark(&self) -> Mark;
    fn keeps_only(&self, since: Mark, state: &dyn Debug);
    fn reads_by(&self, inputs: &dyn Debug, read: &dyn Fn() -> Arc<dyn Shared>) -> Arc<dyn Shared>;
}

impl dyn System + '_ {
    pub fn mark(&self) -> Mark {
        #[cfg(test)]
        if let Some(search) = self.stages() {
            return search.mark();
        }
        Mark::default()
    }

    /// Of all that the doctor has learnt since the mark, only `state` bears on what it does from here, unless a signal comes.
    pub fn keeps_only(&self, _since: Mark, _state: impl Debug) {
        #[cfg(test)]
        if let Some(search) = self.stages() {
            search.keeps_only(_since, &_state);
        }
    }

    /// `read` changes nothing, and its result follows from `inputs` and from what the system answers.
    pub fn reads_by<T: Clone + Debug + Send + Sync + 'static>(
        &self,
        _inputs: impl Debug,
        read: impl Fn() -> T,
    ) -> T {
        #[cfg(test)]
        if let Some(search) = self.stages() {
            let result: Arc<dyn Any> = search.reads_by(&_inputs, &|| Arc::new(read()));
            return result.downcast_ref::<T>().expect("one reading gives one type").clone();
        }
        read()
    }
}
