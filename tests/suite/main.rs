//! Tests of the binary. The ignored ones need other programs: `scripts/test-system` runs them.
#![cfg(unix)]

mod agent_tools;
mod command_line;
mod configuration;
#[cfg(feature = "network")]
mod consumers;
mod containers;
mod faults;
mod guess;
mod guessed_keepers;
mod guessed_locks;
mod guessed_markers;
mod guessed_results;
mod guessed_stages;
mod guessed_state;
mod journal;
mod keep;
mod large_files;
mod layout_language;
mod layouts;
mod live;
mod losses;
#[cfg(feature = "network")]
mod mcp;
mod never_run;
mod night;
mod other_tools;
mod outside_workers;
mod overlooked_owners;
#[cfg(feature = "network")]
mod plugin;
#[cfg(feature = "network")]
mod probe_advice;
#[cfg(feature = "network")]
mod probe_oauth;
#[cfg(feature = "network")]
mod probe_peers;
#[cfg(feature = "network")]
mod probes;
mod proof;
mod random_damage;
mod records;
mod recovery;
mod rehearsal;
mod rehearsed_tools;
mod released;
mod renamed_host;
mod restore;
mod sandbox;
mod scenarios;
mod secrets;
#[cfg(feature = "network")]
mod serve;
mod shares;
mod squad;
mod standing;
mod support;
mod surfaces;
mod sweep;
mod sweep_restraint;
mod swept_tools;
mod timeline;
mod unconfirmed_layouts;
mod unmoved_items;
mod unreadable;
mod untaken_items;
mod worker_control;
mod worker_ends;
mod worker_folders;
mod workers;
mod wrong_layouts;
