//! A spinner on a terminal, for work that takes over a second.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

static ENABLED: AtomicBool = AtomicBool::new(false);

/// Only the binary calls this; the library must not draw.
pub fn enable() {
    ENABLED.store(std::io::stderr().is_terminal(), SeqCst);
}

/// Turns the spinner off, for a command that draws its own progress.
pub fn disable() {
    ENABLED.store(false, SeqCst);
}

/// Runs `work` with a spinner. When calls nest or overlap, only the first one draws.
pub fn during<T>(message: &str, work: impl FnOnce() -> T) -> T {
    if !ENABLED.swap(false, SeqCst) {
        return work();
    }
    let (finished, wait) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        scope.spawn(move || {
            let is_still_running = |millis| {
                wait.recv_timeout(Duration::from_millis(millis)) == Err(RecvTimeoutError::Timeout)
            };
            if is_still_running(1000) {
                spin(message, || is_still_running(100));
            }
        });
        let _finished = finished;
        work()
    });
    ENABLED.store(true, SeqCst);
    result
}

fn spin(message: &str, is_still_running: impl Fn() -> bool) {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
    let bar = ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_elapsed(Duration::from_secs(1))
        .with_message(crate::base::text::escaped(message).into_owned());
    bar.tick();
    while is_still_running() {
        bar.tick();
    }
    bar.finish_and_clear();
}

/// Whether stdin is safe to read: a background job that reads its terminal gets SIGTTIN.
#[cfg(unix)]
pub fn is_in_foreground() -> bool {
    use nix::unistd::{getpgrp, tcgetpgrp};
    !tcgetpgrp(std::io::stdin()).is_ok_and(|foreground| foreground != getpgrp())
}

#[cfg(not(unix))]
pub fn is_in_foreground() -> bool {
    true
}
