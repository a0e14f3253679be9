//! Turns the built-in layouts into JSON, which each start of the doctor reads ten times faster, and
//! says how a release is linked.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// The first one gives `health explain` its words.
const LAYOUTS: [&str; 13] = [
    "ultra-analyzer",
    "claude-migrate",
    "dirq",
    "maildir",
    "snakemake",
    "nextflow",
    "git",
    "lockfiles",
    "pidfiles",
    "chromium",
    "huggingface",
    "luigi",
    "spark",
];

/// The binary's panic hook exits, so nothing reads its unwind tables, which are an eighth of it. At a fixed
/// address it needs no relocations, which are a fifth of a small diagnosis. Who gives flags for the linker gets neither.
fn link_release(out: &Path) -> std::io::Result<()> {
    let setting = |name| std::env::var(name).unwrap_or_default();
    let is_usual = [
        ("TARGET", "x86_64-unknown-linux-gnu"),
        ("PROFILE", "release"),
        ("DEBUG", "false"),
        ("RUSTC_LINKER", ""),
    ];
    let has_own_flags = ["link", "relocation", "crt-static"]
        .iter()
        .any(|word| setting("CARGO_ENCODED_RUSTFLAGS").contains(word));
    if is_usual.iter().all(|(name, value)| setting(name) == *value) && !has_own_flags {
        let script = out.join("no-unwind-tables.ld");
        std::fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;\n")?;
        println!(
            "cargo::rustc-link-arg-bins=-T{}\ncargo::rustc-link-arg-bins=-no-pie",
            script.display()
        );
    }
    Ok(())
}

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
            "Builtin {{ yaml: {yaml:?}, json: {json:?}, finds_runs: {finds_runs} }},"
        )?;
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("layouts.rs"), format!("&[{entries}]"))?;
    Ok(link_release(&out)?)
}
