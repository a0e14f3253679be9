//! The Claude Code plugin: its files have the published form, and what they run exists.

use std::fs;

use serde_json::Value;

use crate::support::*;

fn json(path: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(source(path)).unwrap()).unwrap()
}

#[test]
fn the_manifests_agree_and_the_server_starts() {
    let (manifest, listed) = (
        json("plugin/.claude-plugin/plugin.json"),
        json(".claude-plugin/marketplace.json")["plugins"][0].clone(),
    );
    assert_eq!(
        (&manifest["name"], &manifest["version"]),
        (&listed["name"], &env!("CARGO_PKG_VERSION").into())
    );
    assert!(
        source(listed["source"].as_str().unwrap()).join("skills/repair-run/SKILL.md").is_file()
    );

    let server = json("plugin/.mcp.json")["mcpServers"]["health"].clone();
    let words = [&server["command"]]
        .into_iter()
        .chain(server["args"].as_array().unwrap())
        .map(|word| word.as_str().unwrap());
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
    Project::new()
        .shell(&format!("echo '{hello}' | {}", words.collect::<Vec<_>>().join(" ")))
        .says("serverInfo");
}

#[test]
fn the_skills_commands_run_and_only_the_last_block_moves_an_item() {
    let page = "plugin/skills/repair-run/SKILL.md";
    let skill = fs::read_to_string(source(page)).unwrap();
    let front: Value = serde_saphyr::from_str(skill.split("---\n").nth(1).unwrap()).unwrap();
    assert!(
        front["name"] == "repair-run"
            && (1..=1024).contains(&front["description"].as_str().unwrap().len())
    );

    assert_eq!(
        front["allowed-tools"], "Bash(health log:*) Bash(health explain:*)",
        "these change nothing"
    );

    let project = Project::new();
    let run = project.run("RUN").wrecked();
    let blocks = Project::blocks(page, "sh");
    for (place, block) in blocks.iter().enumerate() {
        for line in block.lines() {
            assert_ne!(project.shell(line).code, 4, "{line}");
        }
        assert_eq!(run.topics("in-progress").is_empty(), place + 1 == blocks.len(), "{block}");
    }
    run.assert_counters_true();
}

#[test]
fn the_lines_for_resume_run_remove_a_stale_lock() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let block = &Project::blocks("docs/claude-code.md", "bash")[0];
    project.shell(&block.replace("<RUN_PATH>", ".planning/ultra-analyzer/demo")).exits(0);
    assert!(!run.has(CLAIM_LOCK) && run.topics("in-progress").len() == 1);
}
