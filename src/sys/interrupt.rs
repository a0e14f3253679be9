//! Ctrl-C and SIGTERM exit immediately, unless the program has something to clean up.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::signal;

use crate::base::Error;

static EXIT_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static GUARD_COUNT: Mutex<usize> = Mutex::new(0);

#[cfg(unix)]
const SIGNALS: &[i32] = &[signal::SIGINT, signal::SIGTERM, signal::SIGHUP];
#[cfg(not(unix))]
const SIGNALS: &[i32] = &[signal::SIGINT, signal::SIGTERM];

/// Only the binary calls this; the library leaves signal handling to its caller.
pub fn install() -> std::io::Result<()> {
    for &number in SIGNALS.iter().filter(|number| !is_ignored(**number)) {
        signal_hook::flag::register_usize(number, RECEIVED.clone(), number as usize)?;
        signal_hook::flag::register_conditional_shutdown(
            number,
            128 + number,
            EXIT_AT_ONCE.clone(),
        )?;
    }
    Ok(())
}

/// `nohup` sets SIGHUP to be ignored, and a handler would undo that.
#[cfg(unix)]
fn is_ignored(number: i32) -> bool {
    use nix::libc::{SIG_IGN, sigaction};
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
    number == signal::SIGHUP
        && unsafe {
            let mut current: sigaction = std::mem::zeroed();
            sigaction(number, std::ptr::null(), &mut current) == 0
                && current.sa_sigaction == SIG_IGN
        }
}

#[cfg(not(unix))]
fn is_ignored(_: i32) -> bool {
    false
}

/// While a guard exists, signals are recorded for `check` instead of exiting the program.
pub struct SignalGuard(());

fn adjust_guard_count(change: isize) {
    let mut count = GUARD_COUNT.lock().unwrap_or_else(PoisonError::into_inner);
    *count = count.saturating_add_signed(change);
    EXIT_AT_ONCE.store(*count == 0, SeqCst);
}

impl SignalGuard {
    pub fn begin() -> Self {
        adjust_guard_count(1);
        Self(())
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        adjust_guard_count(-1);
    }
}

pub fn check() -> Result<(), Error> {
    match RECEIVED.load(SeqCst) {
        0 => Ok(()),
        number => Err(Error::Interrupted(number as u8)),
    }
}

/// Forgets the received signal, so that clean-up can run. A second signal interrupts the clean-up.
pub fn clear() {
    RECEIVED.store(0, SeqCst);
}

/// Sleeps, returning early with an error on a signal.
pub fn sleep(duration: Duration) -> Result<(), Error> {
    let end = Instant::now() + duration;
    loop {
        check()?;
        let left = end.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Ok(());
        }
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
}

/// Forwards signals to a child. Hold a `SignalGuard`, or they exit this program first.
pub struct Relay {
    #[cfg(unix)]
    signals: signal_hook::iterator::Signals,
    told_to_stop: bool,
}

impl Relay {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            signals: {
                let more = [signal::SIGQUIT, signal::SIGUSR1, signal::SIGUSR2];
                signal_hook::iterator::Signals::new(
                    SIGNALS.iter().chain(&more).filter(|number| !is_ignored(**number)),
                )?
            },
            told_to_stop: false,
        })
    }

    #[cfg(unix)]
    pub fn pass_on(&mut self, child: Option<u32>) {
        for number in self.signals.pending() {
            self.told_to_stop |= number == signal::SIGQUIT;
            child.into_iter().for_each(|child| super::signals::send(child, number));
        }
    }

    /// A Windows console already sends Ctrl-C to the child.
    #[cfg(not(unix))]
    pub fn pass_on(&mut self, _: Option<u32>) {}

    pub fn was_told_to_stop(&self) -> bool {
        self.told_to_stop || check().is_err()
    }
}
