//! Times as people type them.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

use crate::engine::Result;
use crate::misuse;

fn moment(text: &str, from_now: fn(&Zoned, Span) -> Result<Zoned, jiff::Error>) -> Result<Timestamp> {
    let relative = text.parse::<Span>().and_then(|span| from_now(&Zoned::now(), span.abs()));
    let local = || text.parse::<DateTime>().and_then(|time| time.to_zoned(TimeZone::system()));
    match text.parse().or_else(|_| relative.or_else(|_| local()).map(|time| time.timestamp())) {
        Ok(time) => Ok(time),
        Err(_) => misuse!("\"{text}\" is not a time; write it like 2h, 7d, 2027-01-31 or 2027-01-31T08:00:00Z"),
    }
}

/// `7d` is a week ago, and a date is the start of that day.
pub fn moment_before(text: &str) -> Result<Timestamp> {
    moment(text, |now, span| now.checked_sub(span))
}

/// `7d` is in a week, and a date is the end of that day.
pub fn moment_after(text: &str) -> Result<Timestamp> {
    let is_date = text.parse::<Date>().is_ok_and(|date| date.to_string() == text);
    moment(&if is_date { format!("{text}T23:59:59") } else { text.into() }, |now, span| now.checked_add(span))
}
