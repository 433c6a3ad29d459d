//! Targets, and whether lua-bridge's figures meet them.

use std::collections::BTreeMap;
use std::{fmt, slice};

use crate::catalogue::Column;

/// Measurements of one operation, by scenario and contender.
#[derive(Default)]
pub struct Figures {
    /// Nanoseconds or instructions.
    pub cost: BTreeMap<(&'static str, Column), f64>,
    pub bytes: BTreeMap<(&'static str, Column), f64>,
}

impl Figures {
    pub fn cost(&self, scenario: &'static str, column: Column) -> Option<f64> {
        self.cost.get(&(scenario, column)).copied()
    }
}

pub enum Target {
    /// At most this multiple of a contender's time, in the same scenario or the one named.
    Times(f64, Column, Option<&'static str>),
    /// The C++ header takes at most this multiple of C's time.
    CppTimesC(f64),
    /// Faster than this contender.
    Beats(Column),
    /// At most this many bytes an operation.
    Bytes(f64),
}

impl Target {
    /// The other scenarios that judging it needs.
    pub fn refers_to(&self) -> &[&'static str] {
        match self {
            Self::Times(_, _, Some(other)) => slice::from_ref(other),
            _ => &[],
        }
    }

    /// The figure to hold against the limit, and whether it is within; `None` if one is missing.
    pub fn judge(&self, scenario: &'static str, figures: &Figures) -> Option<(f64, bool)> {
        let bridge = |scenario| figures.cost(scenario, Column::Bridge);
        let at_most = |figure: f64, limit: f64| Some((figure, figure <= limit));
        match *self {
            Self::Times(limit, column, other) => {
                at_most(bridge(scenario)? / figures.cost(other.unwrap_or(scenario), column)?, limit)
            }
            Self::CppTimesC(limit) => at_most(
                figures.cost(scenario, Column::Cpp)? / figures.cost(scenario, Column::C)?,
                limit,
            ),
            Self::Beats(column) => {
                let ratio = bridge(scenario)? / figures.cost(scenario, column)?;
                Some((ratio, ratio < 1.0))
            }
            Self::Bytes(limit) => at_most(*figures.bytes.get(&(scenario, Column::Bridge))?, limit),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Times(limit, column, None) => write!(f, "<= {limit} x {}", column.name()),
            Self::Times(limit, Column::Bridge, Some(other)) => write!(f, "<= {limit} x {other}"),
            Self::Times(limit, column, Some(other)) => {
                write!(f, "<= {limit} x {}'s {other}", column.name())
            }
            Self::CppTimesC(limit) => write!(f, "cpp <= {limit} x c"),
            Self::Beats(column) => write!(f, "< {}", column.name()),
            Self::Bytes(limit) => write!(f, "<= {limit} bytes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Target::*;
    use super::*;
    use crate::catalogue::Column::{Bridge, C, Mlua};
    use crate::catalogue::SCENARIOS;

    #[test]
    fn targets_are_judged_against_the_figures_that_they_name() {
        let figures = Figures {
            cost: [
                (("a", Bridge), 10.0),
                (("a", C), 20.0),
                (("a", Mlua), 10.0),
                (("a", Column::Cpp), 15.0),
                (("b", Bridge), 30.0),
            ]
            .into(),
            bytes: [(("a", Bridge), 0.5)].into(),
        };
        assert_eq!(Times(0.5, C, None).judge("a", &figures), Some((0.5, true)));
        assert_eq!(Times(1.3, C, Some("a")).judge("b", &figures), Some((1.5, false)));
        assert_eq!(Times(1.0, C, None).judge("b", &figures), None);
        assert_eq!(CppTimesC(0.6).judge("a", &figures), Some((0.75, false)));
        assert_eq!(Beats(Mlua).judge("a", &figures), Some((1.0, false)));
        assert_eq!(Bytes(0.0).judge("a", &figures), Some((0.5, false)));
    }

    #[test]
    fn targets_refer_only_to_scenarios_that_exist() {
        for name in SCENARIOS.iter().flat_map(|s| s.targets).flat_map(Target::refers_to) {
            assert!(SCENARIOS.iter().any(|s| s.name == *name), "{name}");
        }
    }
}
