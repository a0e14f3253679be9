//! Finds runs and swept folders, and recognises their layouts.

pub(super) mod finder;
pub(super) mod journal_location;
mod layouts;
pub(super) mod lock_names;
mod name_filter;
pub(super) mod own_layout;
pub(super) mod recognise;
pub(super) mod search;
pub(super) mod sweep;
