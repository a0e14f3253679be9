//! Each surface, read by a real consumer.

use std::path::PathBuf;

use crate::serve::{TOKEN, serve};
use crate::support::web::{free_port, request};
use crate::support::*;
use crate::surfaces::ODD_NAME;

const UNREACHABLE: &str =
    "version: v1\ntargets: [{name: \"a\\\"<b\", type: http, endpoint: 'http://127.0.0.1:1/'}]\n";

fn peer_file(name: &str) -> PathBuf {
    source("testdata/peers").join(name)
}

#[test]
#[ignore = "needs Prometheus"]
fn promtool_takes_the_metrics_and_the_rules_and_prometheus_scrapes() {
    let project = Project::new();
    project.run(ODD_NAME).wrecked();
    project.write("targets.yaml", UNREACHABLE);
    project.health(&["workers", "register", "--id", ODD_NAME]).exits(0);
    for source in ["health --all", "health probe targets.yaml"] {
        let pipe = format!(
            "{source} --format prometheus >metrics; grep -q 'health_.*}} [13]' metrics && promtool check metrics <metrics"
        );
        Answer::of(project.command("sh").args(["-c", &pipe])).exits(0);
    }
    Answer::of(
        project.command("promtool").args(["test", "rules"]).arg(peer_file("alerts-test.yaml")),
    )
    .exits(0);

    let ((_server, url), port) = (serve(&project, &["--token-env", "TOKEN"]), free_port());
    let example = &Project::blocks("docs/surfaces.md", "yaml")[0];
    let target = url.trim_start_matches("http://").trim_end_matches('/');
    project.write(
        "prometheus.yaml",
        format!(
            "global: {{scrape_interval: 1s}}\n{}",
            example.replace("\"one:8080\", \"two:8080\"", &format!("{target:?}"))
        ),
    );
    project.write("health-token", TOKEN);
    project.write("alerts.yaml", std::fs::read(source("deploy/alerts.yaml")).unwrap());
    let flags = [
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _prometheus = Started::new(project.command("prometheus").args(flags));
    let query = |name: &str| {
        request("GET", &format!("http://127.0.0.1:{port}/api/v1/query?query={name}"), "")
    };
    until("a scrape", || query("health_run_sum_broken").contains("\"1\"]"));
    assert!(
        ["health_run_stalled", "health_worker_stuck", "health_snapshot_timestamp_seconds"]
            .iter()
            .all(|name| query(name).contains("\"value\""))
    );
}

#[test]
#[ignore = "needs junitparser"]
fn a_junit_parser_reads_runs_and_probes() {
    let project = Project::new();
    project.run(&format!("{ODD_NAME}\u{ffff}\u{1}]]>")).wrecked();
    project.write("targets.yaml", UNREACHABLE);
    let script = "import junitparser\nfor suite in junitparser.JUnitXml.fromfile('junit.xml'):\n  print(suite.name[:11], [case.name for case in suite if case.is_failure])";
    for (arguments, expected) in [
        (&["--skip", "disk"], "<img src=x> ['locks', 'orphans', 'counters', 'invariant']"),
        (&["probe", "targets.yaml"], "probes ['a\"<b']"),
    ] {
        project.write(
            "junit.xml",
            project.health(&[&arguments[..], &["--format", "junit"]].concat()).out,
        );
        Answer::of(project.peer("python").args(["-c", script])).exits(0).says(expected);
    }
}

#[test]
#[ignore = "needs the MCP SDK"]
fn the_python_mcp_client_uses_every_tool_in_both_lifecycles() {
    for mode in ["auto", "legacy"] {
        let project = Project::new();
        project.run("demo").wrecked();
        for id in ["older", "newer"] {
            project.health(&["workers", "register", "--id", id, "--kind", "importer"]).exits(0);
        }
        Answer::of(project.peer("python").arg(peer_file("use_mcp.py")).arg(mode)).exits(0);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_uses_the_page_as_an_operator_does() {
    let project = Project::new();
    let (broken, finished) = (project.run("broken").wrecked(), project.run("finished"));
    finished.workers(1, &[]).remove(0).finish();
    std::fs::rename(broken.path.parent().unwrap(), project.root.join("samples")).unwrap();
    project.write("use-page.mjs", std::fs::read(peer_file("use-page.mjs")).unwrap());
    std::os::unix::fs::symlink(
        source("target/peers/node_modules"),
        project.root.join("node_modules"),
    )
    .unwrap();
    Answer::of(project.command("node").args(["--test-reporter=tap", "use-page.mjs"]))
        .exits(0)
        .says("# pass 12");
}

#[test]
#[ignore = "needs node_exporter"]
fn node_exporter_takes_several_files_of_metrics_from_one_folder() {
    let (project, other) = (Project::new(), Project::new());
    for run in [project.run("demo"), other.run("demo")] {
        run.project.health(&["workers", "register", "--run", "demo", "--id", "w"]).exits(0);
        let name = run.project.root.file_name().unwrap().to_str().unwrap();
        project.write(
            &format!("files/run{name}.prom"),
            run.project.health(&["demo", "--format", "prometheus"]).out,
        );
    }
    for name in ["a", "b"] {
        let ping = project.health(&[
            "ping",
            "http",
            &format!("http://127.0.0.1:1/{name}"),
            "--format",
            "prometheus",
        ]);
        project.write(&format!("files/{name}.prom"), ping.out);
    }
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [
        "--collector.disable-defaults",
        "--collector.textfile",
        "--collector.textfile.directory=files",
        &format!("--web.listen-address={address}"),
    ];
    let _exporter = Started::new(project.command("prometheus-node-exporter").args(flags));
    let scrape = || request("GET", &format!("http://{address}/metrics"), "");
    until("the exporter", || !scrape().is_empty());
    let metrics = scrape();
    let count = |name: &str| {
        metrics.lines().filter(|line| line.starts_with(&format!("health_{name}{{"))).count()
    };
    assert_eq!(
        ["snapshot_timestamp_seconds", "run_exit_code", "worker_stuck", "workers", "target_status"]
            .map(count),
        [4, 2, 2, 2, 2],
        "{metrics}"
    );
    assert!(
        metrics.contains("node_textfile_scrape_error 0")
            && metrics.contains("errors_total{cause=\"gathering\"} 0"),
        "{metrics}"
    );
}

/// The installers keep this process's environment, which may say where their registry is.
fn install(project: &Project, script: &str) {
    let mut command = std::process::Command::new("sh");
    Answer::of(command.args(["-ec", script]).env("SOURCE", source("")).current_dir(&project.root))
        .exits(0);
    project.run("demo").wrecked();
    project.write("targets.yaml", UNREACHABLE);
}

#[test]
#[ignore = "needs pip"]
fn the_python_sdk_works_from_its_wheel() {
    let (project, pip) = (Project::new(), r#""$SOURCE/target/peers/bin/pip" --quiet"#);
    install(
        &project,
        &format!(
            r#"cp -R "$SOURCE/sdk/python" sdk; {pip} wheel ./sdk; {pip} install --target site ./*.whl"#
        ),
    );
    assert!(project.has("site/run_health/py.typed"));
    Answer::of(project.peer("python").arg(peer_file("use_sdk.py")).env("PYTHONPATH", "site"))
        .exits(0)
        .says("refused with 4");
}

#[test]
#[ignore = "needs npm"]
fn the_js_sdk_works_from_its_package() {
    let project = Project::new();
    install(
        &project,
        r#"echo {} >package.json; npm pack --silent "$SOURCE/sdk/js"; npm install --silent --no-audit ./*.tgz; cp "$SOURCE/testdata/peers/use-sdk.mjs" ."#,
    );
    assert!(project.has("node_modules/run-health/dist/index.d.ts"));
    Answer::of(project.command("node").arg("use-sdk.mjs")).exits(0).says("refused with 4");
}
