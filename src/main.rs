//! The `health` command.

fn main() -> std::process::ExitCode {
    run_health::main()
}
