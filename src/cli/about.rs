//! What the program says about itself: its help, its man page, its completions and its version.

use clap::Command;

use super::output::{self, Style};
use crate::base::Error;
use crate::model::SCHEMA_VERSION;

const GROUPS: [(&str, &[&str]); 6] = [
    ("The doctor", &["check", "init", "heal", "undo", "restore", "sweep", "explain", "layouts"]),
    ("Seeing a run through", &["recover", "retry", "keep", "stop", "log"]),
    ("Workers", &["workers"]),
    ("Dependencies", &["ping", "probe", "login"]),
    ("For other programs", &["serve", "mcp", "hook"]),
    ("About", &["help", "completions", "man", "version"]),
];

/// What `health -h` prints. It fits a terminal of 80 by 24.
const SHORT_HELP: &str = "\
{about}

{usage-heading} health [RUN] [--fix]    Diagnose a run, and with --fix repair it
       health <COMMAND>

Examples:
  health jobs                            What is wrong in the folder jobs?
  health recover jobs                    Repair what its dead workers left
  health keep jobs --workers 4 --detach  Run it overnight

Commands:
  Repair    recover, heal, retry, restore, undo, sweep
  Run       keep, stop, log, workers
  Layouts   init, layouts, explain
  Services  ping, probe, login, serve, mcp, hook
  About     help, version, completions, man{after-help}

`health --help` has every flag, and `health help COMMAND` those of a command.";

pub(super) fn with_short_help(command: Command) -> Command {
    command.help_template(SHORT_HELP)
}

/// Replaces clap's help template, which cannot list commands in groups.
pub(super) fn with_grouped_help(command: Command) -> Command {
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut groups = String::new();
    for (group, names) in GROUPS {
        groups += &format!("{heading}{group}:{heading:#}\n");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            groups += &format!(
                "  {literal}{:13}{literal:#}{}\n",
                subcommand.get_name(),
                subcommand.get_about().unwrap_or_default()
            );
        }
        groups.push('\n');
    }
    command.help_template(format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{heading}For `health [RUN]`:{heading:#}\n{{positionals}}\n{{options}}{{after-help}}"))
}

pub(super) fn help(command: Command, words: &[String]) -> Result<(), Error> {
    let mut built = command.clone();
    built.build();
    let arguments =
        ["health"].into_iter().chain(words.iter().map(String::as_str)).chain(["--help"]);
    let is_known =
        words.iter().try_fold(&built, |parent, word| parent.find_subcommand(word)).is_some();
    match with_grouped_help(command).try_get_matches_from(arguments) {
        Err(help) if is_known => output::print(&help.render().ansi().to_string()),
        _ => Err(Error::Usage(format!(
            "there is no command `{}`; `health help` lists them",
            words.join(" ")
        ))),
    }
}

pub(super) fn completions(mut command: Command, shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "health", &mut script);
    output::print_plain(&String::from_utf8_lossy(&script))
}

pub(super) fn man(command: Command, folder: Option<&std::path::Path>) -> Result<(), Error> {
    let mut page = Vec::new();
    let written = match folder {
        Some(folder) => {
            std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder))
        }
        None => clap_mangen::Man::new(command).render(&mut page),
    };
    written.map_err(|error| Error::Failed(format!("cannot write the man pages: {error}")))?;
    output::print_plain(&String::from_utf8_lossy(&page))
}

pub(super) fn version(style: &Style) -> Result<(), Error> {
    let version = env!("CARGO_PKG_VERSION");
    let has_network = cfg!(feature = "network");
    let document = serde_json::json!({"schema_version": SCHEMA_VERSION, "version": version, "network": has_network});
    style.print(&document, || {
        format!("health {version}{}\n", if has_network { "" } else { " (without network)" })
    })
}

#[test]
fn each_command_is_in_a_group() {
    let command = <super::Cli as clap::CommandFactory>::command();
    assert!(
        command.get_subcommands().all(|subcommand| GROUPS
            .iter()
            .any(|(_, names)| names.contains(&subcommand.get_name())))
    );
}
