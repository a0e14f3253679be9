//! `health hook`, which answers the hooks of Claude Code.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::output;
use super::target::Setup;
use crate::base::{Error, json};
use crate::doctor::{Doctor, FoundRuns};
use crate::model::{Options, Run};
use crate::render;

const LARGEST_INPUT: u64 = 16 << 20;
/// A session may start in a home folder with a million files, and must not wait for their search.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Run `heal` on a plugin's run before this skill of it
    #[arg(long, value_name = "PLUGIN:SKILL")]
    heal_before: Vec<String>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    hook_event_name: String,
    cwd: Option<PathBuf>,
    command_name: String,
    command_args: Option<String>,
    tool_name: String,
    tool_input: Value,
}

impl Input {
    /// The name and the arguments of the skill that the user has typed, or the agent has called.
    fn skill(&self) -> Option<(&str, &str)> {
        let (name, words) = match (&*self.hook_event_name, &*self.tool_name) {
            ("UserPromptExpansion", _) => (&*self.command_name, self.command_args.as_deref()),
            ("PreToolUse", "Skill") => {
                (self.tool_input["skill"].as_str()?, self.tool_input["args"].as_str())
            }
            _ => return None,
        };
        Some((name.trim().trim_start_matches('/'), words.unwrap_or_default().trim()))
    }
}

/// Always exits 0, since other codes block the session or show an error in it.
pub(super) fn run(arguments: &Arguments) -> u8 {
    if let Err(error) = answer(arguments) {
        output::note(&error.to_string());
    }
    0
}

fn answer(arguments: &Arguments) -> Result<(), Error> {
    let bad_input = |cause: String| Error::Usage(format!("the hook's input on stdin: {cause}"));
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LARGEST_INPUT).read_to_end(&mut bytes);
    read.map_err(|error| bad_input(error.to_string()))?;
    let input = json::parse(&bytes).map_err(|cause| bad_input(cause.to_string()))?;
    let input = Input::deserialize(input).map_err(|error| bad_input(error.to_string()))?;
    if let Some(folder) = &input.cwd {
        std::env::set_current_dir(folder).map_err(|error| bad_input(format!("cwd: {error}")))?;
    }
    let context = match input.skill() {
        Some((skill, words)) => heal_before(arguments, skill, words),
        None if input.hook_event_name == "SessionStart" => runs_that_need_attention(arguments)?,
        None => String::new(),
    };
    if context.is_empty() {
        return Ok(());
    }
    let answer = json!({"hookEventName": input.hook_event_name, "additionalContext": context});
    output::print_plain(&format!("{}\n", json!({"hookSpecificOutput": answer})))
}

fn doctor(setup: &Setup) -> Result<Doctor, Error> {
    Ok(Doctor::new(Options { smoke: false, ..setup.options()? }))
}

fn runs_of_project(setup: &Setup) -> Result<FoundRuns, Error> {
    let search = setup.search(&[])?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(search.all_that_exist()));
    receiver
        .recv_timeout(LONGEST_SEARCH)
        .map_err(|_| Error::Failed("this folder is too large to search it for runs".to_owned()))
}

fn runs_that_need_attention(arguments: &Arguments) -> Result<String, Error> {
    let mut found = runs_of_project(&arguments.setup)?;
    // A folder that cannot be read is not known to be a run.
    found.retain(|_, run| run.is_ok());
    Ok(render::hook::attention(&doctor(&arguments.setup)?.diagnose_all(found)?.runs))
}

/// Empty for any other skill. Claude Code may give a skill's name without its plugin.
fn heal_before(arguments: &Arguments, skill: &str, words: &str) -> String {
    let mut wanted = arguments.heal_before.iter().filter_map(|full| {
        let (plugin, name) = full.split_once(':')?;
        (skill == full || skill == name).then_some(plugin)
    });
    let Some(plugin) = wanted.next() else { return String::new() };
    let healed = find_run(&arguments.setup, plugin, words)
        .and_then(|run| doctor(&arguments.setup)?.heal(&run));
    match healed {
        Ok(report) => render::hook::healed(&report),
        Err(error) if skill.contains(':') => render::hook::not_healed(&error.to_string()),
        Err(_) => String::new(),
    }
}

/// The run's name is the skill's whole argument, or its first word.
fn find_run(setup: &Setup, plugin: &str, words: &str) -> Result<Run, Error> {
    let find = |name: &str| setup.find((!name.is_empty()).then_some(Path::new(name)));
    let first_word = shlex::Shlex::new(words).next().filter(|first| first != words);
    let run = find(words).or_else(|error| first_word.map_or(Err(error), |first| find(&first)))?;
    match run.layout().claude_plugin.as_deref() == Some(plugin) {
        true => Ok(run),
        false => Err(Error::Usage(format!("{} is no run of {plugin}", run.name()))),
    }
}
