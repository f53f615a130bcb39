//! Ctrl-C, or a CI service's SIGTERM, while the engine works: it is stopped, and envgen cleans up before it ends.

use std::process::Child;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::types::error::{Error, Result};

struct State {
    /// The engine's process, and what stops it.
    child: Option<(Pid, Signal)>,
    caught: Option<i32>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { child: None, caught: None });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// At any other time, and on a second signal, envgen ends at once. Its writes are atomic, so that loses nothing.
fn listen(mut signals: Signals) {
    for signal in signals.forever() {
        let mut state = state();
        let _ = match (state.caught.replace(signal), state.child) {
            (None, Some((child, stop))) => kill_process(child, stop).map_err(Into::into),
            _ => emulate_default_handler(signal),
        };
    }
}

/// Runs `wait`, and sends `stop` to the child if a signal comes meanwhile.
pub(super) fn guard<T>(child: &mut Child, stop: Signal, wait: impl FnOnce(&mut Child) -> T) -> Result<T> {
    static LISTENING: Once = Once::new();
    state().child = Some((Pid::from_child(child), stop));
    LISTENING.call_once(|| drop(Signals::new([SIGINT, SIGTERM]).map(|signals| std::thread::spawn(|| listen(signals)))));
    let result = wait(child);
    let mut state = state();
    state.child = None;
    if state.caught.is_some() { Err(Error::failed("interrupted")) } else { Ok(result) }
}

/// Ends this process by the signal that it has put off, if any, so that a calling script stops too.
pub fn pass_on_interrupt() {
    let _ = state().caught.map(emulate_default_handler);
}
