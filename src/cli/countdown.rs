//! Shows the plan and waits 3 s. Enter continues at once, and Ctrl-C aborts.

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output;
use crate::base::Error;
use crate::sys::{interrupt, progress};

const DURATION: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Countdown {
    /// Receives a message for each Enter. The stdin thread starts with the first countdown.
    enter_presses: Option<Receiver<()>>,
}

impl Countdown {
    pub fn unless(yes: bool) -> impl FnMut(&[String]) -> Result<(), Error> {
        let mut countdown = Self::default();
        move |planned| if yes { Ok(()) } else { countdown.run(planned) }
    }

    fn run(&mut self, planned: &[String]) -> Result<(), Error> {
        let _signal_guard = interrupt::SignalGuard::begin();
        for line in planned {
            output::note(&format!("will {line}"));
        }
        let enter_presses = self.enter_presses.get_or_insert_with(listen_for_enter);
        // Discard earlier key presses: they do not confirm this plan.
        enter_presses.try_iter().for_each(drop);
        let style =
            ProgressStyle::with_template("[health] in {msg} s: Enter goes on, Ctrl-C aborts");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        if bar.is_hidden() {
            output::note(&format!("going on in {} s", DURATION.as_secs()));
        }
        let end = Instant::now() + DURATION;
        let mut waited = Ok(());
        while waited.is_ok() && Instant::now() < end && enter_presses.try_recv().is_err() {
            bar.set_message(format!(
                "{}",
                end.saturating_duration_since(Instant::now()).as_secs() + 1
            ));
            waited = interrupt::sleep(Duration::from_millis(25));
        }
        bar.finish_and_clear();
        waited
    }
}

fn listen_for_enter() -> Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    if std::io::stdin().is_terminal() && progress::is_in_foreground() {
        std::thread::spawn(move || {
            std::io::stdin().lines().map_while(Result::ok).try_for_each(|_| sender.send(()))
        });
    }
    receiver
}
