//! Walks folder trees.

pub(super) mod matches;
pub(super) mod tree;
pub(super) mod walker;
