//! Ctrl-C and SIGTERM end the program at once, except while it has something to clean up.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::signal;

use crate::base::Error;

static EXIT_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static DEFERRALS: Mutex<usize> = Mutex::new(0);

#[cfg(unix)]
const SIGNALS: &[i32] = &[signal::SIGINT, signal::SIGTERM, signal::SIGHUP];
#[cfg(not(unix))]
const SIGNALS: &[i32] = &[signal::SIGINT, signal::SIGTERM];

/// Only the binary calls this: a library leaves signals to its program.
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

/// `nohup` has the hangup ignored, and that must last.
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

/// While one exists, a signal is only noted, and `check` reports it.
pub struct SignalGuard(());

fn count_deferrals(change: isize) {
    let mut deferrals = DEFERRALS.lock().unwrap_or_else(PoisonError::into_inner);
    *deferrals = deferrals.saturating_add_signed(change);
    EXIT_AT_ONCE.store(*deferrals == 0, SeqCst);
}

impl SignalGuard {
    pub fn begin() -> Self {
        count_deferrals(1);
        Self(())
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        count_deferrals(-1);
    }
}

pub fn check() -> Result<(), Error> {
    match RECEIVED.load(SeqCst) {
        0 => Ok(()),
        number => Err(Error::Interrupted(number as u8)),
    }
}

/// Lets a clean-up run after a signal. A second signal then interrupts that.
pub fn clear() {
    RECEIVED.store(0, SeqCst);
}

/// Sleeps, and wakes for a signal.
pub fn sleep(duration: Duration) -> Result<(), Error> {
    let end = Instant::now() + duration;
    loop {
        check()?;
        let left = end.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Ok(());
        }
        std::thread::sleep(left.min(Duration::from_millis(50)));
    }
}

/// Passes signals on to a child. It needs a `Deferral`, or they end this program first.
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

    /// A console sends Ctrl-C to the child by itself.
    #[cfg(not(unix))]
    pub fn pass_on(&mut self, _: Option<u32>) {}

    pub fn was_told_to_stop(&self) -> bool {
        self.told_to_stop || check().is_err()
    }
}
