//! A run's environment: its connector, its scripts, and the programs that the operator names.

pub(crate) mod external;
pub(super) mod facts;
mod scripts;
mod smoke;
mod variables;
