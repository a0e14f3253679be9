//! `health serve` and `health mcp`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::judging::JudgingFlags;
use crate::base::Error;

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Where to look for runs [default: the current folder]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// The pause between two snapshots
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = super::interval)]
    interval: Duration,
    /// The variable that holds the bearer token for the detailed routes. Without it, they are
    /// served only to your user, on loopback
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
    #[command(flatten)]
    judging: JudgingFlags,
}

#[derive(clap::Args)]
pub(super) struct Mcp {
    /// Serve only the runs below these folders
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Offer the tools that repair too: fix_run, recover_run and retry_items
    #[arg(long)]
    allow_fix: bool,
    #[command(flatten)]
    judging: JudgingFlags,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.replacen("localhost", "127.0.0.1", 1)
        .parse()
        .map_err(|_| "it must be like 127.0.0.1:8080".to_owned())
}

#[cfg(feature = "network")]
fn doctor_and_search(
    judging: &JudgingFlags,
    folders: &[PathBuf],
) -> Result<(crate::doctor::Doctor, crate::doctor::RunSearch), Error> {
    let options =
        crate::model::Options { shows_stderr_of_checks: false, ..judging.options(false)? };
    Ok((crate::doctor::Doctor::new(options), judging.setup.search(folders)?))
}

#[cfg(feature = "network")]
pub(super) fn serve(arguments: &Serve) -> Result<u8, Error> {
    use crate::serve::{Server, token_from_variable};

    let (doctor, search) = doctor_and_search(&arguments.judging, &arguments.folders)?;
    doctor.validate_selection()?;
    let found = search
        .all()
        .map_err(|error| super::target::with_hint_for_yaml(error, &arguments.folders))?;
    let mut has_had_runs = found.values().any(Result::is_ok);
    let token = arguments.token_env.as_deref().map(token_from_variable).transpose()?;
    Server {
        address: arguments.listen,
        interval: arguments.interval,
        token,
        log: super::output::note,
    }
    .run(|| doctor.survey(&search, &mut has_had_runs))
}

#[cfg(feature = "network")]
pub(super) fn mcp(arguments: &Mcp) -> Result<u8, Error> {
    let (doctor, search) = doctor_and_search(&arguments.judging, &arguments.folders)?;
    crate::mcp::serve(crate::mcp::Tools { doctor, search }, arguments.allow_fix)?;
    Ok(0)
}

#[cfg(not(feature = "network"))]
pub(super) fn serve(_: &Serve) -> Result<u8, Error> {
    Err(Error::without_network())
}

#[cfg(not(feature = "network"))]
pub(super) fn mcp(_: &Mcp) -> Result<u8, Error> {
    Err(Error::without_network())
}
