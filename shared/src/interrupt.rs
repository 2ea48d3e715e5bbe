//! Ctrl-C and termination. A signal only sets a flag, which every wait and request looks at, so
//! a command stops between writes and still reports. A second signal ends the process at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Error, Result};

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static EXIT_ON_NEXT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(crate) fn install() -> std::io::Result<()> {
    #[cfg(unix)]
    let signals = [SIGINT, SIGTERM, signal_hook::consts::SIGHUP];
    #[cfg(not(unix))]
    let signals = [SIGINT, SIGTERM];
    for signal in signals {
        flag::register_usize(signal, SIGNAL.clone(), signal.unsigned_abs() as usize)?;
    }
    // Only a person insists: a closing terminal may hang up twice.
    flag::register_conditional_shutdown(SIGINT, 130, EXIT_ON_NEXT.clone())?;
    flag::register(SIGINT, EXIT_ON_NEXT.clone())?;
    Ok(())
}

pub fn check() -> Result<()> {
    match SIGNAL.load(Ordering::SeqCst) {
        0 => Ok(()),
        _ => Err(Error::interrupted()),
    }
}

/// Returns the signal received, if any, and forgets it so that clean-up can run.
pub fn take() -> Option<i32> {
    let signal = SIGNAL.swap(0, Ordering::SeqCst);
    EXIT_ON_NEXT.store(false, Ordering::SeqCst);
    i32::try_from(signal).ok().filter(|signal| *signal != 0)
}
