//! The operating system. Nothing here knows about pipelines, and nothing elsewhere about systems.

pub mod child;
pub mod clock;
pub mod disk;
pub mod interrupt;
pub mod names;
pub mod parallel;
pub mod processes;
pub mod progress;
pub mod read;
pub mod signals;
pub mod write;
