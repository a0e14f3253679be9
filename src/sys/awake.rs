//! Keeps the machine from sleeping.

use std::process::{Child, Command, Stdio};

/// The machine stays awake until this is dropped, or this process ends in any way.
pub struct KeepAwake(Option<Child>);

impl KeepAwake {
    /// Does nothing where the system has no way, or refuses.
    pub fn begin() -> Self {
        set_execution_state(true);
        let (program, arguments): (&str, &[&str]) = match cfg!(target_vendor = "apple") {
            true => ("caffeinate", &["-i"]),
            false => (
                "systemd-inhibit",
                &["--what=idle:sleep", "--who=health keep", "--why=A run has work left"],
            ),
        };
        let mut command = Command::new(program);
        // `cat` ends when its input closes, also after a SIGKILL of this process.
        command
            .args(arguments)
            .arg("cat")
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        super::child::lead_new_group(&mut command);
        Self(cfg!(unix).then(|| command.spawn().ok()).flatten())
    }
}

impl Drop for KeepAwake {
    fn drop(&mut self) {
        set_execution_state(false);
        if let Some(mut child) = self.0.take() {
            drop(child.stdin.take());
            std::thread::spawn(move || child.wait());
        }
    }
}

#[cfg(windows)]
fn set_execution_state(stays_awake: bool) {
    const CONTINUOUS: u32 = 0x8000_0000;
    const SYSTEM_REQUIRED: u32 = 1;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn SetThreadExecutionState(flags: u32) -> u32;
    }
    SetThreadExecutionState(if stays_awake { CONTINUOUS | SYSTEM_REQUIRED } else { CONTINUOUS });
}

#[cfg(not(windows))]
fn set_execution_state(_: bool) {}
