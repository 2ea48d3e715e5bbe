//! Sync windows: which apps one covers, when it is open, and what that permits.

use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Application, glob};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WindowKind {
    Allow,
    Deny,
    /// Argo CD passes over a window of any other kind.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncWindow {
    pub kind: WindowKind,
    pub schedule: String,
    pub duration: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applications: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub manual_sync: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub and_operator: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub time_zone: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}

impl SyncWindow {
    /// Names are bare, so namesakes in other namespaces are covered too.
    pub fn covers(&self, app: &Application) -> bool {
        let destination = &app.spec.destination;
        let verdict = |patterns: &[String], texts: &[&String]| {
            (!patterns.is_empty())
                .then(|| patterns.iter().any(|pattern| texts.iter().any(|text| glob::matches(pattern, text))))
        };
        let clusters: Vec<&String> =
            [&destination.name, &destination.server].into_iter().filter(|text| !text.is_empty()).collect();
        let verdicts = [
            verdict(&self.applications, &[&app.metadata.name]),
            verdict(&self.clusters, &clusters),
            verdict(&self.namespaces, &[&destination.namespace]),
        ];
        verdicts.contains(&Some(true)) && !(self.and_operator && verdicts.contains(&Some(false)))
    }

    /// None where Argo CD cannot parse the window; it then blocks every sync.
    pub fn is_active(&self, now: Timestamp) -> Option<bool> {
        let duration: SignedDuration = self.duration.parse().ok()?;
        // Argo CD applies the zone's present offset, whatever it was when the window opened.
        let offset = TimeZone::get(&self.time_zone).map_or(Offset::UTC, |zone| zone.to_offset(now));
        let local = |time: Timestamp| time.to_zoned(TimeZone::fixed(offset));
        let fields: Vec<&str> = self.schedule.split_whitespace().collect();
        let [_, _, _, _, weekdays] = fields.as_slice() else { return None };
        if weekdays.split([',', '-']).any(|day| day == "7") {
            return None;
        }
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let schedule = parser.parse(&fields.join(" ").replace('?', "*")).ok()?;
        // A date that never comes, such as 30 February, counts as always active.
        Some(
            schedule
                .find_next_occurrence(&local(now.checked_sub(duration).ok()?), false)
                .map_or(true, |opened| opened.timestamp() <= now),
        )
    }
}

/// Whether the windows that cover an app let a sync run now.
pub fn can_sync(windows: &[&SyncWindow], is_manual: bool, now: Timestamp) -> bool {
    let Some(states) = windows.iter().map(|window| Some((*window, window.is_active(now)?))).collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let of = |kind, active| {
        states
            .iter()
            .filter(move |(window, is_active)| window.kind == kind && *is_active == active)
            .map(|(window, _)| *window)
            .collect::<Vec<_>>()
    };
    let denying = of(WindowKind::Deny, true);
    let blocking = if !denying.is_empty() || !of(WindowKind::Allow, true).is_empty() {
        denying
    } else {
        of(WindowKind::Allow, false)
    };
    blocking.iter().all(|window| is_manual && window.manual_sync)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(kind: WindowKind, schedule: &str, duration: &str) -> SyncWindow {
        SyncWindow { kind, schedule: schedule.into(), duration: duration.into(), ..SyncWindow::default() }
    }

    fn at(time: &str) -> Timestamp {
        time.parse().unwrap()
    }

    #[test]
    fn a_dated_window_ends_and_returns_a_year_later() {
        let dated = window(WindowKind::Deny, "30 23 31 12 *", "1h0m5s");
        for (time, active) in [
            ("2030-12-31T23:29:59Z", false),
            ("2031-01-01T00:30:04Z", true),
            ("2031-01-01T00:30:06Z", false),
            ("2031-12-31T23:45:00Z", true),
        ] {
            assert_eq!(dated.is_active(at(time)), Some(active), "{time}");
        }
    }

    #[test]
    fn what_argo_cd_cannot_parse_blocks_everything() {
        let now = at("2030-06-01T12:00:00Z");
        for broken in [
            window(WindowKind::Allow, "@daily", "1h"),
            window(WindowKind::Allow, "* * * * 7", "1h"),
            window(WindowKind::Allow, "* * * * *", "1d"),
        ] {
            assert!(!can_sync(&[&broken], true, now), "{broken:?}");
        }
    }

    #[test]
    fn a_deny_window_with_manual_sync_overrides_a_closed_allow_window() {
        let now = at("2030-06-01T12:00:00Z");
        let closed = window(WindowKind::Allow, "0 3 * * *", "1h");
        let deny = SyncWindow { manual_sync: true, ..window(WindowKind::Deny, "* * * * *", "1h") };
        assert!(can_sync(&[], false, now));
        assert!(!can_sync(&[&closed], true, now));
        assert!(can_sync(&[&closed, &deny], true, now));
        assert!(!can_sync(&[&deny], false, now));
        assert!(can_sync(&[&closed, &window(WindowKind::Allow, "0 11 * * *", "2h")], false, now));
    }
}
