//! Finds runs and swept folders, and recognises their layouts.

pub(super) mod finder;
pub(super) mod journal_location;
mod layouts;
mod name_filter;
pub(super) mod recognise;
pub(super) mod search;
pub(super) mod sweep;
