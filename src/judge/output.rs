//! Finds the cause of a failure at the end of an agent's output.

use std::time::{Duration, SystemTime};

use crate::base::secrets::Secrets;
use crate::base::{reset_time, text, time};
use crate::model::{AgentMessage, Cause, Options, Trouble};

/// How many lines at the end are read. Earlier ones are about the work, not about its failure.
const LAST_LINES: usize = 12;
/// In characters. Only the end of a longer line is searched.
const LONGEST_LINE: usize = 4000;
/// A weekly limit, and a day's margin.
pub(crate) const FURTHEST_RESET: Duration = Duration::from_secs(8 * 86_400);

/// The last known message decides. With none, the cause is unknown and the last line is quoted.
pub(crate) fn trouble_in(
    output: &str,
    written: SystemTime,
    options: &Options,
    secrets: &Secrets,
) -> Trouble {
    let messages = all_messages(options).filter(|message| !message.smoke_test_only);
    trouble_among(messages, output, written, secrets)
}

/// Like `trouble_in`, with the vague messages too.
pub(crate) fn trouble_in_smoke_test(
    output: &str,
    written: SystemTime,
    options: &Options,
    secrets: &Secrets,
) -> Trouble {
    trouble_among(all_messages(options), output, written, secrets)
}

fn all_messages(options: &Options) -> impl Iterator<Item = &AgentMessage> + Clone {
    options.agent_messages.iter().chain(AgentMessage::builtin())
}

fn trouble_among<'a>(
    messages: impl Iterator<Item = &'a AgentMessage> + Clone,
    output: &str,
    written: SystemTime,
    secrets: &Secrets,
) -> Trouble {
    let plain = anstream::adapter::strip_str(output)
        .to_string()
        .replace(['\u{2018}', '\u{2019}'], "'")
        .replace(['\u{201c}', '\u{201d}'], "\"")
        .replace(['\u{a0}', '\u{202f}'], " ");
    // Masked first, since a cut secret would no longer be recognised.
    let lines = plain.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(LAST_LINES);
    let newest_first: Vec<String> =
        lines.map(|line| end_of(&secrets.mask(line)).to_owned()).collect();
    let quoted = |line: &String| text::shortened(line, 300);
    let known = newest_first.iter().find_map(|line| {
        Some((line, messages.clone().find(|message| message.pattern.0.is_match(line))?))
    });
    let Some((line, message)) = known else {
        let line =
            newest_first.iter().find(|line| !is_a_scripts_remark(line)).or(newest_first.first());
        let thrown = error_of_node(&plain).map(|error| secrets.mask(error));
        return Trouble { line: thrown.as_ref().or(line).map(quoted), ..Trouble::default() };
    };
    let furthest = message.resets_within.map_or(FURTHEST_RESET, Duration::from);
    // Codex names the time on a later line.
    let resets =
        std::iter::once(line).chain(&newest_first).filter(|_| message.cause == Cause::UsageLimit);
    let reset = resets.into_iter().find_map(|line| reset_time::find(line, written));
    Trouble {
        cause: message.cause,
        line: Some(quoted(line)),
        reset: reset.filter(|reset| *reset > written && time::age(written, *reset) <= furthest),
    }
}

/// After an uncaught error, Node prints the stack and then its own version.
fn error_of_node(output: &str) -> Option<&str> {
    const LONGEST_STACK: usize = 60;
    let mut lines = output.lines().rev().filter(|line| !line.trim().is_empty()).take(LONGEST_STACK);
    lines.next().filter(|last| last.starts_with("Node.js v"))?;
    lines.find(|line| line.split([':', ' ']).next().is_some_and(|word| word.ends_with("Error")))
}

fn end_of(line: &str) -> &str {
    line.char_indices().rev().nth(LONGEST_LINE).map_or(line, |(start, _)| &line[start..])
}

/// As `[launch] topic=T001`.
pub(crate) fn is_a_scripts_remark(line: &str) -> bool {
    let tag = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    tag.is_some_and(|(tag, _)| {
        tag.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-') && tag != "error"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trouble(output: &str) -> Trouble {
        trouble_in(
            output,
            time::first_in("2027-01-02T22:00:00Z").unwrap(),
            &Options::default(),
            &Secrets::in_variables([("API_KEY".into(), "hunter2hunter2".into())]),
        )
    }

    #[test]
    fn a_crash_of_node_is_quoted_by_its_error() {
        let stack = "    at load (node:internal:1)\n".repeat(14);
        let output =
            format!("  throw err;\nError: Cannot find module 'w'\n{stack}}}\n\nNode.js v20.1.0\n");
        assert_eq!(trouble(&output).line.unwrap(), "Error: Cannot find module 'w'");
    }

    #[test]
    fn each_message_has_its_cause() {
        for (cause, messages) in [
            (
                Cause::UsageLimit,
                &[
                    "\x1b[31mYou\u{2019}ve hit your \x1b[1mOpus\x1b[0m limit",
                    "You're out of extra usage · resets 3pm",
                    "Usage limit reached for gemini-pro.",
                    "You have exhausted your daily quota",
                    r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected"}}"#,
                ][..],
            ),
            (
                Cause::Overloaded,
                &[
                    "API Error: Repeated 529 Overloaded errors",
                    "Server is temporarily limiting requests (not your usage limit)",
                    "Selected model is at capacity",
                ],
            ),
            (
                Cause::Login,
                &[
                    "Not logged in · Please run /login",
                    "OAuth token has expired",
                    "Manual authorization is required",
                ],
            ),
            (
                Cause::Credit,
                &[
                    "Credit balance is too low",
                    "Quota exceeded. Check your plan and billing details.",
                ],
            ),
            (
                Cause::MissingProgram,
                &[
                    "timeout: failed to run command \u{2018}claude\u{2019}: No such file or directory",
                    "sh: 1: claude: not found",
                ],
            ),
            (Cause::DiskFull, &["mv: cannot move: No space left on device"]),
            (
                Cause::Item,
                &["You've hit your session limit\nPrompt is too long\n[launch] topic=T002"],
            ),
            (
                Cause::Unknown,
                &[
                    "",
                    "404: not found",
                    r#"{"type":"rate_limit_event","rate_limit_info":{"status":"allowed","overageStatus":"rejected"}}"#,
                ],
            ),
        ] {
            messages
                .iter()
                .for_each(|message| assert_eq!(trouble(message).cause, cause, "{message}"));
        }
    }

    #[test]
    fn a_vague_message_excuses_the_connector_and_pauses_nothing() {
        let in_smoke_test = |line| {
            trouble_in_smoke_test(
                line,
                SystemTime::UNIX_EPOCH,
                &Options::default(),
                &Secrets::in_variables([]),
            )
            .cause
        };
        for line in [
            "You are rate limited",
            "error: usage_limit",
            "over the 5-hour limit",
            "Your weekly limit is used up",
            "Session limit!",
            "too_many_requests",
            "check your credit balance",
        ] {
            assert_ne!(in_smoke_test(line), Cause::Unknown, "{line}");
            assert_eq!(trouble(line).cause, Cause::Unknown, "{line}");
        }
        assert_eq!(
            in_smoke_test(r#"{"type":"rate_limit_event","rate_limit_info":{"status":"allowed"}}"#),
            Cause::Unknown
        );
    }

    #[test]
    fn only_a_credible_reset_counts() {
        for (output, expected) in [
            (
                "You've hit your usage limit.\nUpgrade to Pro, or\nTry again at 11:05 PM (UTC).",
                Some("2027-01-02T23:05:00Z"),
            ),
            ("You've hit your session limit · resets 9:55pm (UTC)", None),
            ("You've hit your session limit · resets 7pm (UTC)", None),
            ("Claude AI usage limit reached|1898934400", None),
        ] {
            assert_eq!(trouble(output).reset.map(time::utc).as_deref(), expected, "{output}");
        }
    }

    #[test]
    fn the_agents_own_line_is_quoted_without_secrets() {
        assert!(
            trouble("it broke with hunter2hunter2\n[launch] topic=T002\n")
                .line
                .is_some_and(|line| line.starts_with("it broke") && !line.contains("hunter2"))
        );
        assert!(trouble(&"x".repeat(60_000)).line.unwrap().len() < 400);
    }
}
