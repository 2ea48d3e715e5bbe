//! Waiting: on a condition, and never for ever.

use std::time::{Duration, Instant};

use crate::{Error, Result, interrupt, words};

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    start: Instant,
    allowed: Duration,
}

/// What one look at a condition found.
pub enum Poll<T> {
    Ready(T),
    /// Not yet, with what is being waited for.
    Waiting(String),
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { start: Instant::now(), allowed }
    }

    pub fn remaining(self) -> Duration {
        self.allowed.saturating_sub(self.start.elapsed())
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_zero()
    }

    /// This deadline, or `most` from now if that is sooner.
    pub fn within(self, most: Duration) -> Self {
        if self.remaining() <= most { self } else { Self::after(most) }
    }

    /// Looks until the condition holds: often at first, then once a second.
    pub fn poll<T>(self, mut look: impl FnMut() -> Result<Poll<T>>) -> Result<T> {
        let mut interval = Duration::from_millis(25);
        loop {
            match look()? {
                Poll::Ready(value) => return Ok(value),
                Poll::Waiting(what) if self.has_passed() => return Err(self.missed(&what)),
                Poll::Waiting(_) => rest(interval.min(self.remaining()))?,
            }
            interval = interval.mul_f32(1.3).min(Duration::from_secs(1));
        }
    }

    pub fn missed(self, what: &str) -> Error {
        let allowed = words::age(self.allowed.try_into().unwrap_or_default());
        Error::failed(format!("gave up after {allowed} waiting for {what}"))
            .id(TIMED_OUT)
            .hint("run the command again to go on waiting, or raise --timeout")
    }
}

/// The id of the error that a missed deadline gives.
pub const TIMED_OUT: &str = "timeout";

/// Sleeps, but wakes for a signal.
pub fn rest(duration: Duration) -> Result<()> {
    let end = Deadline::after(duration);
    while !end.has_passed() {
        interrupt::check()?;
        std::thread::sleep(end.remaining().min(Duration::from_millis(50)));
    }
    interrupt::check()
}
