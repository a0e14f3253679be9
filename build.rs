//! Turns the built-in layouts into JSON, which each start of the doctor reads ten times faster.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

/// The first one gives `health explain` its words.
const LAYOUTS: [&str; 22] = [
    "ultra-analyzer",
    "claude-migrate",
    "dirq",
    "maildir",
    "snakemake",
    "nextflow",
    "gsd",
    "oh-my-claudecode",
    "claude-code",
    "codex-plugin",
    "ralph-tui",
    "dvc",
    "rclone",
    "git",
    "lockfiles",
    "pidfiles",
    "statefiles",
    "chromium",
    "downloads",
    "huggingface",
    "luigi",
    "spark",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layouts");
    let mut entries = String::new();
    for name in LAYOUTS {
        let yaml = std::fs::read_to_string(format!("layouts/{name}.yaml"))?;
        let json = serde_saphyr::from_str::<serde_json::Value>(&yaml)?;
        let finds_runs = json["recognise"].is_object() && json["recognise"]["used"] != "in-sweep";
        let json = json.to_string();
        writeln!(
            entries,
            "Builtin {{ name: {name:?}, yaml: {yaml:?}, json: {json:?}, finds_runs: {finds_runs} }},"
        )?;
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("layouts.rs"), format!("&[{entries}]"))?;
    Ok(())
}
