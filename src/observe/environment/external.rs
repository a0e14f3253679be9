//! Runs a check that the operator's configuration names, and reads its findings.

use std::process::Command;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::base::secrets::Secrets;
use crate::base::{Error, Fields, ReadError, Severity, encoding, json, text};
use crate::model::{Action, ExternalCheck, Finding, Options, Outcome, Run};
use crate::sys::child;
use crate::sys::read::MIB;

const RUN_VARIABLE: &str = "HEALTH_RUN";

/// A finding as the check prints it, in the report's format. Only the first three fields are
/// required.
#[derive(Deserialize)]
struct PrintedFinding {
    code: String,
    severity: Severity,
    message: String,
    cause: Option<String>,
    paths: Option<Vec<String>>,
    repair: Option<PrintedRepair>,
}

#[derive(Deserialize)]
struct PrintedRepair {
    auto: Option<bool>,
    description: Option<String>,
    command: Option<String>,
}

/// Sets the working folder and `HEALTH_RUN` for a check or its repair.
pub(crate) fn prepared(mut command: Command, check: &ExternalCheck, run: &Run) -> Command {
    command.current_dir(&check.folder).env(RUN_VARIABLE, run.path());
    command
}

pub(crate) fn outcome(
    check: &ExternalCheck,
    run: &Run,
    options: &Options,
    secrets: &Secrets,
) -> Result<Outcome, Error> {
    let program = &check.words[0];
    let mut command = Command::new(child::program_in(&check.folder, program));
    command.args(&check.words[1..]).arg(run.path());
    let finished = child::run(prepared(command, check, run), check.limit())?;
    let printed = if finished.stdout.cut {
        Err(ReadError::TooLarge(child::KEPT_BYTES as u64))
    } else {
        parse(&finished.stdout.bytes)
    };
    // A linter exits with 1 when it has findings. After any other failure the list may be
    // incomplete.
    let has_findings = printed.as_ref().is_ok_and(|findings| !findings.is_empty());
    let is_linter = matches!(finished.ending, child::Ending::Exited(status) if status.code() == Some(1) && has_findings);
    let problem = match (finished.ending.failure().filter(|_| !is_linter), printed) {
        (None, Ok(findings)) => {
            return Ok(findings
                .into_iter()
                .map(|printed| finding(check, run, printed, secrets))
                .collect());
        }
        (Some(failure), _) => failure,
        (None, Err(cause)) => {
            format!(
                "printed no list of findings: {}",
                text::shortened(&secrets.mask(&cause.to_string()), 300)
            )
        }
    };
    Ok(Outcome::unknown(format!(
        "{program} {problem}{}",
        stderr_suffix(&finished, options, secrets)
    )))
}

/// The last lines of stderr from a check or its repair, formatted for appending to a message.
pub(crate) fn stderr_suffix(
    finished: &child::Finished,
    options: &Options,
    secrets: &Secrets,
) -> String {
    match text::last_lines(&finished.stderr.text(), secrets) {
        stderr if stderr.is_empty() || !options.shows_stderr_of_checks => String::new(),
        stderr => format!("; it said: {stderr}"),
    }
}

/// Parses one finding at a time, since a `Value` of the whole output can take 65 times its size.
fn parse(output: &[u8]) -> Result<Vec<PrintedFinding>, ReadError> {
    let decoded = encoding::decode_lines(output);
    let mut list = Some(decoded.as_str());
    if Fields::default().parse(decoded.as_bytes())?.is_object() {
        list = None;
        let find = |key, value| {
            list = json::string(key).filter(|key| key == "findings").map(|_| value).or(list);
        };
        json::for_each_member(&decoded, find).map_err(ReadError::content)?;
    }
    let list = list.ok_or_else(|| ReadError::content("it has no `findings`"))?;
    let entries: Vec<&RawValue> = serde_json::from_str(list).map_err(ReadError::content)?;
    let printed = |entry: &RawValue| match entry.get() {
        large if large.len() as u64 > MIB => {
            serde_json::from_str(large).map_err(ReadError::content)
        }
        small => serde_json::from_value(json::parse(small.as_bytes())?).map_err(ReadError::content),
    };
    entries.into_iter().map(printed).collect()
}

fn finding(
    check: &ExternalCheck,
    run: &Run,
    printed: PrintedFinding,
    secrets: &Secrets,
) -> Finding {
    let mut finding = Finding::new(&printed.code, printed.severity, secrets.mask(&printed.message))
        .paths(printed.paths.unwrap_or_default());
    finding.cause = printed.cause.map(|cause| secrets.mask(&cause));
    match printed.repair {
        None => finding,
        Some(PrintedRepair { auto: None | Some(true), description, command: Some(command) }) => {
            let described = description.map_or_else(
                || format!("run `{command}`"),
                |description| format!("{description}: run `{command}`"),
            );
            // Pasted into a shell, the command would lack its working folder and `HEALTH_RUN`, so
            // the report suggests `--fix` instead.
            finding.repaired_by(
                Action::Command { check: check.id.clone(), line: command },
                secrets.mask(&described),
            )
        }
        Some(repair) => {
            let command = repair.command.map(|line| with_run_set(secrets.mask(&line), run));
            finding.advice_to_run(secrets.mask(&repair.description.unwrap_or_default()), command)
        }
    }
}

/// Sets `HEALTH_RUN` in the command. The operator's shell lacks it, so `$HEALTH_RUN/x` would expand
/// to `/x`.
fn with_run_set(line: String, run: &Run) -> String {
    if !line.contains(RUN_VARIABLE) {
        return line;
    }
    let path = text::quoted(&text::of_path(run.path()));
    format!("{RUN_VARIABLE}={path} sh -c {}", text::quoted(&line))
}
