//! The connector's smoke test, which starts the pipeline's own paid agent.

use std::process::Command;

use serde_json::value::RawValue;

use super::scripts;
use crate::base::{Error, text};
use crate::judge::trouble_in_smoke_test;
use crate::model::{Cause, Environment, Options, Run, SmokeTest};
use crate::observe::queues::state;
use crate::sys::{System, child, progress};

pub(super) fn test(
    system: &dyn System,
    run: &Run,
    options: &Options,
    environment: &Environment,
) -> Result<SmokeTest, Error> {
    let not_run = |reason: &str| Ok(SmokeTest::NotRun(reason.to_owned()));
    let Some(layout) = &run.layout().connector else {
        return not_run("the layout has no connector");
    };
    if let Some((when, state)) = layout.unused_when.as_ref().zip(run.layout().state.as_ref()) {
        let state = state::read_state(system, run, state, None);
        if when.holds(state.present().map(|state| &state.value)) {
            return not_run("the run is done, so no worker needs the connector");
        }
    }
    let variable = &run.layout().plugin_root_variable;
    let given = environment.plugin_root.as_deref();
    let script = layout.smoke_script.path();
    let Some(root) = scripts::folder_with(system, run, given, &[script]) else {
        return not_run(&format!(
            "the pipeline's {} was not found: name its plugin with --plugin-root DIR or ${variable}",
            layout.smoke_script
        ));
    };
    let mut command = Command::new("bash");
    command.arg(root.join(script)).arg(run.path()).arg(&layout.smoke_argument);
    command.env(variable, &root);
    // An agent loads settings from its working folder, so never start it in the run.
    command.current_dir(run.project().unwrap_or(&root));
    let finished =
        progress::during("testing the connector", || child::run(command, options.smoke_timeout))?;
    let answer = finished.stdout.text();
    let what = match (finished.ending.failure(), units_in(&answer)) {
        (Some(failure), _) => format!("the connector's `{}` {failure}", layout.smoke_argument),
        (None, Some(1..)) => return Ok(SmokeTest::Passed),
        (None, _) => "the connector lists no units".to_owned(),
    };
    let errors = finished.stderr.text();
    let troubles = [&errors, &answer]
        .map(|output| trouble_in_smoke_test(output, system.now(), options, &environment.secrets));
    // A missing program may be the connector's own.
    let is_the_agents = |cause| {
        matches!(cause, Cause::UsageLimit | Cause::Overloaded | Cause::Login | Cause::Credit)
    };
    if let Some(trouble) = troubles.into_iter().find(|trouble| is_the_agents(trouble.cause)) {
        return Ok(SmokeTest::AgentUnavailable(trouble));
    }
    let output = if errors.trim().is_empty() { &answer } else { &errors };
    Ok(SmokeTest::Failed { what, last_words: text::last_lines(output, &environment.secrets) })
}

/// The length of the JSON list in an agent's answer. A list in a code fence takes precedence.
fn units_in(answer: &str) -> Option<usize> {
    let first_list = |text: &str| {
        text.match_indices('[').take(1000).find_map(|(start, _)| {
            let mut values =
                serde_json::Deserializer::from_str(&text[start..]).into_iter::<Vec<&RawValue>>();
            let list = values.next()?.ok()?;
            // `[1]` in a sentence is a footnote.
            let is_whole = text.trim().len() == values.byte_offset();
            (is_whole || !list.iter().any(|entry| entry.get().parse::<f64>().is_ok()))
                .then_some(list.len())
        })
    };
    let mut fenced = answer.split("```").skip(1).step_by(2);
    fenced.find_map(first_list).or_else(|| first_list(answer))
}

#[cfg(test)]
mod tests {
    use super::units_in;

    #[test]
    fn the_list_is_found_among_an_agents_words() {
        assert_eq!(units_in("[\"a\", \"b\"]\n"), Some(2));
        assert_eq!(units_in("[info] tried [\"x\"]\n```json\n[ ]\n```"), Some(0));
        assert_eq!(units_in("I could not connect, see [1]."), None);
    }
}
