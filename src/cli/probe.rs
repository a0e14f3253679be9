//! `health ping`, `health probe` and `health login`

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::format::Formats;
use crate::base::Error;
use crate::base::time::Period;
use crate::doctor;
use crate::model::probe::Graph;
use crate::model::probe::target::Target;

pub(super) const EXIT_CODES: &str = "Exit codes: 0 healthy, 1 degraded, 2 unhealthy, 3 unreachable, 4 misconfigured or an invalid file, 5 unknown, 6 no result.";

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub(super) struct Ping {
    /// The endpoint's protocol or role
    #[arg(value_name = "TYPE", value_parser = ["http", "api", "gateway", "router", "agent", "multi-agent", "mcp", "a2a"])]
    kind: String,
    /// Its URL; any name for an MCP server that is given as a command
    endpoint: String,
    /// The time limit for each check
    #[arg(long, value_name = "TIME", default_value = "5s")]
    timeout: Period,
    /// The variable that holds a bearer token
    #[arg(long, value_name = "NAME")]
    bearer_env: Option<String>,
    /// The command of an MCP server on stdio
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    formats: Formats,
}

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub(super) struct Probe {
    /// A configuration in AgentHealth's form
    file: PathBuf,
    #[command(flatten)]
    formats: Formats,
}

#[derive(clap::Args)]
pub(super) struct Login {
    /// A configuration in AgentHealth's form, or the doctor's own
    file: PathBuf,
    /// The name or id of an MCP target in it
    target: String,
}

fn probe_and_print(graph: &Graph, formats: &Formats) -> Result<u8, Error> {
    let results = doctor::probe(graph, true)?;
    formats.print_probes(&results)?;
    Ok(results.worst() as u8)
}

impl Ping {
    pub fn run(&self) -> Result<u8, Error> {
        let stdio = self
            .command
            .split_first()
            .map(|(command, args)| json!({"stdio": {"command": command, "args": args}}));
        let target = json!({
            "name": "ping", "type": self.kind, "endpoint": self.endpoint, "mcp": stdio,
            "timeout_ms": Duration::from(self.timeout).as_millis() as u64,
            "auth": self.bearer_env.as_ref().map(|name| json!({"bearer_env": name})),
        });
        let target: Target =
            serde_json::from_value(target).map_err(|error| Error::Usage(error.to_string()))?;
        let graph = Graph::new(vec![target], None, std::env::current_dir().unwrap_or_default());
        probe_and_print(
            &graph.map_err(|cause| Error::Usage(cause.to_string().replace("targets[0].", "")))?,
            &self.formats,
        )
    }
}

impl Probe {
    pub fn run(&self) -> Result<u8, Error> {
        probe_and_print(&doctor::load_targets(&self.file)?, &self.formats)
    }
}

impl Login {
    #[cfg(feature = "network")]
    pub fn run(&self) -> Result<u8, Error> {
        use super::output;
        use crate::base::text;
        let show = |url: &str| {
            drop(output::print_plain(&format!(
                "Open this address in a browser on this machine:\n{url}\n"
            )))
        };
        match doctor::login(&doctor::load_targets(&self.file)?, &self.target, show)? {
            Ok(file) => output::print_plain(&format!(
                "The token is in {}\n",
                text::escaped(&text::of_path(&file))
            ))
            .map(|()| 0),
            Err(fault) => {
                output::note(&fault.message);
                Ok(fault.status as u8)
            }
        }
    }

    #[cfg(not(feature = "network"))]
    pub fn run(&self) -> Result<u8, Error> {
        Err(Error::without_network())
    }
}
