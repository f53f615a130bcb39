//! Versions of recipes, and requirements on them. They are not semver: native libraries number as they please.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::types::name::serde_as_string;
use crate::types::text::verbatim;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    text: String,
    parts: Vec<Part>,
}

/// A run of digits or of letters, in the order in which they sort.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// `rc` in `1.0rc1`, which comes before `1.0`.
    PreRelease(usize),
    /// What a shorter version is padded with, so that `1.0` is `1.0.0`.
    Zero,
    /// `ds` in `0.3.29+ds`, or `b` in `1.1.1b`.
    Word(String),
    Number(u64),
}

/// The words that mark a pre-release, from early to late.
const PRE_RELEASES: [&[&str]; 5] =
    [&["dev", "nightly", "snapshot"], &["alpha"], &["beta"], &["pre", "preview"], &["rc"]];

/// Spells out Python's `1.0a1` and `1.0b2`. Anywhere else a letter is a suffix, as in `1.1.1b` or a commit's hash.
fn spell_out(text: &str) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    for (letter, word) in [('a', "alpha"), ('b', "beta")] {
        if let Some((release, serial)) = text.split_once(letter)
            && release.contains('.')
            && release.split('.').chain([serial]).all(is_number)
        {
            return format!("{release}{word}{serial}");
        }
    }
    text.to_owned()
}

impl Version {
    /// Compares what the versions mean, where `Ord` also tells spellings apart.
    fn compare(&self, other: &Self) -> Ordering {
        compare(&self.parts, &other.parts)
    }

    /// What a pre-release leads up to: 2.0 of 2.0rc1. Of any other version, all of it.
    fn release(&self) -> &[Part] {
        self.parts.split(|part| matches!(part, Part::PreRelease(_))).next().unwrap_or_default()
    }

    pub fn is_pre_release(&self) -> bool {
        self.release().len() < self.parts.len()
    }

    fn has_release_of(&self, other: &Self) -> bool {
        compare(self.release(), other.release()).is_eq()
    }

    /// Its first `count` pieces between dots: 12.4 of 12.4.1.
    pub fn series(&self, count: usize) -> String {
        self.text.split('.').take(count).collect::<Vec<_>>().join(".")
    }

    /// Its first `count` numbers.
    pub fn truncated(&self, count: usize) -> Self {
        self.series(count).parse().unwrap_or_else(|_| self.clone())
    }

    /// The number at this place, counted from 0.
    pub fn number(&self, place: usize) -> u64 {
        if let Some(Part::Number(number)) = self.release().get(place) { *number } else { 0 }
    }

    fn starts_with(&self, prefix: &Self) -> bool {
        let parts = if prefix.is_pre_release() { &self.parts } else { self.release() };
        padded(parts, prefix.parts.len()).eq(&prefix.parts)
    }
}

fn compare(a: &[Part], b: &[Part]) -> Ordering {
    let length = a.len().max(b.len());
    padded(a, length).cmp(padded(b, length))
}

fn padded(parts: &[Part], length: usize) -> impl Iterator<Item = &Part> {
    parts.iter().chain(std::iter::repeat(&Part::Zero)).take(length)
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid =
            || format!("{text:?} is not a version: use letters and digits, joined by `.`, `-`, `+`, `_` or `~`");
        let mut parts = Vec::new();
        for piece in spell_out(text).split(['.', '-', '+', '_', '~']) {
            if piece.is_empty() || text.len() > 64 || !piece.bytes().all(|b| b.is_ascii_alphanumeric()) {
                return Err(invalid());
            }
            for run in piece.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
                let run = verbatim(run).to_lowercase();
                let part = match (run.parse(), PRE_RELEASES.iter().position(|words| words.contains(&&*run))) {
                    (Ok(0), _) => Part::Zero,
                    (Ok(number), _) => Part::Number(number),
                    (Err(_), Some(rank)) => Part::PreRelease(rank),
                    (Err(_), None) => Part::Word(run),
                };
                // `2.0.0rc1` is `2.0rc1`.
                while matches!(part, Part::PreRelease(_)) && parts.last() == Some(&Part::Zero) {
                    parts.pop();
                }
                parts.push(part);
            }
        }
        Ok(Self { text: text.to_owned(), parts })
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare(other).then_with(|| self.text.cmp(&other.text))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_string!(Version);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// No operator: `3.3` means 3.3.x.
    Series,
    NotSeries,
    Exactly,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Operator {
    /// Longer spellings come first, so that the first one that a text starts with is the right one.
    const SPELLINGS: [(&'static str, Self); 7] = [
        (">=", Self::AtLeast),
        ("<=", Self::AtMost),
        ("!=", Self::NotSeries),
        (">", Self::Greater),
        ("<", Self::Less),
        ("=", Self::Exactly),
        ("", Self::Series),
    ];

    pub fn holds(self, version: &Version, bound: &Version) -> bool {
        match self {
            Self::Series => version.starts_with(bound),
            Self::NotSeries => !version.starts_with(bound),
            Self::Exactly => version.compare(bound).is_eq(),
            // As in PEP 440, 2.0rc1 is not `<2`.
            Self::Less if !bound.is_pre_release() && version.has_release_of(bound) => false,
            Self::Less => version.compare(bound).is_lt(),
            Self::AtMost => version.compare(bound).is_le(),
            Self::Greater => version.compare(bound).is_gt(),
            Self::AtLeast => version.compare(bound).is_ge(),
        }
    }

    /// Splits the operator off the front of a text.
    pub fn split(text: &str) -> (Self, &str) {
        let found = Self::SPELLINGS.iter().find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?)));
        found.unwrap_or((Self::Series, text))
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::SPELLINGS.iter().find(|(_, other)| other == self).map_or("", |(sign, _)| sign))
    }
}

/// Bounds that must all hold. The default, `*`, has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VersionReq(Vec<(Operator, Version)>);

impl VersionReq {
    pub fn of(operator: Operator, version: Version) -> Self {
        Self(vec![(operator, version)])
    }

    pub fn bounds(&self) -> &[(Operator, Version)] {
        &self.0
    }

    /// Whether some version meets both. If one does, so does one at a bound, just after one, or at either end.
    pub fn overlaps(&self, other: &Self) -> bool {
        let bounds = self.0.iter().chain(&other.0).map(|(_, bound)| bound.to_string());
        let samples = bounds
            .flat_map(|bound| [format!("{bound}.0.0.0.0.1"), bound])
            .chain([0, u64::MAX].map(|end| end.to_string()));
        samples.flat_map(|text| text.parse()).any(|version| self.matches(&version) && other.matches(&version))
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().all(|(operator, bound)| operator.holds(version, bound))
    }

    /// Whether a bound is a pre-release of this version's own release. That is how cargo is asked for one.
    pub fn names_pre_release_of(&self, version: &Version) -> bool {
        let mut bounds = self.0.iter().filter(|(operator, _)| *operator != Operator::NotSeries);
        bounds.any(|(_, bound)| bound.is_pre_release() && bound.has_release_of(version))
    }

    /// The version that is spelled out, as in `3.4.2` or `=3.4.2`.
    pub fn named(&self) -> Option<&Version> {
        match self.0.as_slice() {
            [(Operator::Series | Operator::Exactly, version)] => Some(version),
            _ => None,
        }
    }
}

impl FromStr for VersionReq {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "*" {
            return Ok(Self::default());
        }
        let bound = |bound: &str| {
            let (operator, version) = Operator::split(bound.trim());
            let version = version.trim();
            Some((operator, version.trim_end_matches(".*").trim_end_matches(".x").parse().ok()?))
        };
        text.split(',').map(bound).collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!(r#"{text:?} is not a version requirement: write "3.3" for 3.3.x, "=3.3.0", ">=1.2, <2" or "*""#)
        })
    }
}

impl fmt::Display for VersionReq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds: Vec<String> = self.0.iter().map(|(operator, version)| format!("{operator}{version}")).collect();
        f.write_str(&if bounds.is_empty() { "*".to_owned() } else { bounds.join(", ") })
    }
}

serde_as_string!(VersionReq);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_people_expect() {
        let sorted = "0.3.9 0.3.29 0.3.29+ds 0.3.30 1.0-SNAPSHOT 1.0a1 1.0.0b1 1.0-beta2 1.0.0rc1 1.0rc2 1.0 \
             1.0+1a2 1.1.1 1.1.1b 2.22.3 2.22.3-1 10.9.0.34 10.16.1.11";
        let versions: Vec<Version> = sorted.split(' ').map(|text| text.parse().unwrap()).collect();
        for pair in versions.windows(2) {
            assert!(pair[0] < pair[1], "{} < {}", pair[0], pair[1]);
        }
    }

    #[test]
    fn requirements_overlap_if_a_version_meets_both() {
        for (a, b, expected) in
            [("*", "*", true), ("13", ">13.2", true), ("12.8", ">13.2", false), ("<2", "<1", true), ("=2", ">2", false)]
        {
            assert_eq!(a.parse::<VersionReq>().unwrap().overlaps(&b.parse().unwrap()), expected, "{a} and {b}");
        }
    }

    #[test]
    fn requirements_match() {
        for (requirement, version, expected) in [
            ("3.3", "3.3.1", true),
            ("3.3", "3.30.0", false),
            ("3.3.x", "3.3.1", true),
            ("3.0", "3", true),
            ("0.3.29", "0.3.29+ds", true),
            ("=0.3.29", "0.3.29+ds", false),
            ("=3.3", "3.3.0", true),
            (">=1.2, <2", "1.10", true),
            (">=1.2, <2", "2.0.0", false),
            (">=1.2, <2", "2.0.0rc1", false),
            ("<2", "2.0b1", false),
            ("<2", "1.9rc1", true),
            ("<2.0rc2", "2.0.0rc1", true),
            (">=2", "2.0.0rc1", false),
            ("2.0.0", "2.0rc1", true),
            ("2.0rc", "2.0.0rc1", true),
            ("!=3.3", "3.3.1", false),
            ("*", "7", true),
        ] {
            let matches = requirement.parse::<VersionReq>().unwrap().matches(&version.parse().unwrap());
            assert_eq!(matches, expected, "{requirement} on {version}");
        }
        for bad in ["", "^1.2", ">=", "1,,2", "1 2"] {
            assert!(bad.parse::<VersionReq>().is_err(), "{bad:?}");
        }
    }
}
