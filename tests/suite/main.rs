//! Tests of the binary. The ignored ones need other programs: `scripts/test-system` runs them.
#![cfg(unix)]

mod command_line;
mod configuration;
mod faults;
mod journal;
mod layouts;
mod live;
mod other_tools;
mod random_damage;
mod scenarios;
mod squad;
mod support;
mod workers;
