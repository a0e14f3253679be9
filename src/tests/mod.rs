//! Tests that need no process and no sleep, and tests of the source itself.
#![cfg_attr(fuzzing, allow(dead_code))]

mod memory;
pub mod parsers;

#[cfg(test)]
mod counters;
#[cfg(test)]
mod documents;
#[cfg(test)]
mod layers;
#[cfg(test)]
mod owners;
#[cfg(test)]
mod panics;
#[cfg(test)]
mod plan;
#[cfg(test)]
mod published;
#[cfg(test)]
mod repairs;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod stuck;
#[cfg(test)]
mod tail;
