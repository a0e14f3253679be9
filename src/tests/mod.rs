//! Tests that need no process and no sleep, and tests of the source itself.

mod counters;
mod documents;
mod layers;
mod memory;
mod owners;
mod plan;
mod published;
mod repairs;
mod simulation;
mod stuck;
mod tail;
