//! Tests of the binary. The ignored ones need other programs: `scripts/test-system` runs them.
#![cfg(unix)]

mod command_line;
mod configuration;
mod faults;
mod journal;
mod layouts;
mod live;
mod other_tools;
#[cfg(feature = "network")]
mod probe_peers;
#[cfg(feature = "network")]
mod probes;
mod random_damage;
mod scenarios;
mod squad;
mod support;
mod workers;
