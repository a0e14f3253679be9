//! The main job on every system. The larger suite needs Unix.

use std::path::Path;
use std::process::Command;

#[test]
fn a_crashed_run_is_diagnosed_fixed_and_undone_and_its_worker_listed() {
    let (scratch, sample) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata"));
    for entry in walkdir::WalkDir::new(sample.join("crashed")).into_iter().map(Result::unwrap) {
        let copy = scratch.path().join(entry.path().strip_prefix(&sample).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir(copy)
        } else {
            std::fs::copy(entry.path(), copy).map(drop)
        }
        .unwrap();
    }
    let config = "version: 1\nskip: [disk, connector]\nthresholds: {orphan_after: 0s, lock_stale_after: 0s}\n";
    std::fs::write(scratch.path().join("config.yaml"), config).unwrap();
    let own_pid = std::process::id();
    for (arguments, code) in [
        ("crashed", 12),
        ("crashed --fix --yes", 0),
        ("undo crashed --yes", 0),
        ("crashed", 12),
        (&format!("workers register --run crashed --id w --pid {own_pid}"), 0),
        ("workers --run crashed --id w", 0),
    ] {
        let mut health = Command::new(env!("CARGO_BIN_EXE_health"));
        health
            .args(arguments.split(' '))
            .env("HEALTH_CONFIG", "config.yaml")
            .env("HEALTH_DATA_DIR", "data");
        let output = health.current_dir(scratch.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments}: {output:?}");
    }
}
