//! What gives a builder away in a file: text that two builds disagree on, and its own kernel, name and date.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::civil::Date;
use memchr::memmem;
use regex::bytes::Regex;

/// How much of a string is shown.
const SHOWN: usize = 120;

/// The ways in which `date`, compilers and CMake write a day. A `*` stands for a time, with or without its zone.
const DATE_FORMATS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y/%m/%d",
    "%m/%d/%y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%b %e %Y",
    "%B %-d, %Y",
    "%-d %b %Y",
    "%a %b %e * %Y",
];

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^\d\d:\d\d(:\d\d)?( [AP]M)?( [A-Z]{1,5}| [+-]\d{2,4})?").expect("it is a valid pattern")
});

pub struct Needle {
    pub kind: &'static str,
    pub text: String,
}

pub fn needles(kernel: &str, host: &str, days: BTreeSet<Date>) -> Vec<Needle> {
    let dates = days.iter().flat_map(|day| DATE_FORMATS.map(|format| ("date", day.strftime(format).to_string())));
    // A short name is an everyday word.
    let machine =
        [("kernel", kernel.to_owned())].into_iter().chain((host.len() >= 10).then(|| ("host-name", host.to_owned())));
    machine.chain(dates).filter(|(_, text)| !text.is_empty()).map(|(kind, text)| Needle { kind, text }).collect()
}

fn is_printable(byte: &u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t')
}

impl Needle {
    /// The string in which it first stands by itself, and not as a part of a longer number.
    pub fn find(&self, bytes: &[u8]) -> Option<String> {
        let is_digit = |index: Option<usize>| index.and_then(|index| bytes.get(index)).is_some_and(u8::is_ascii_digit);
        let (head, year) = self.text.split_once('*').unwrap_or((&self.text, ""));
        let is_whole = |start: usize| {
            let rest = &bytes[start + head.len()..];
            if year.is_empty() {
                self.kind == "date" || !rest.first().is_some_and(u8::is_ascii_digit)
            } else {
                TIME.find(rest).is_some_and(|time| rest[time.end()..].starts_with(year.as_bytes()))
            }
        };
        // `05 Mar` is as good as `5 Mar`.
        let is_padded =
            |start: usize| self.text.contains(' ') && bytes[..start].ends_with(b"0") && !is_digit(start.checked_sub(2));
        let stands_alone = |start: &usize| (!is_digit(start.checked_sub(1)) || is_padded(*start)) && is_whole(*start);
        let start = memmem::find_iter(bytes, head).find(stands_alone)?;
        let before = bytes[..start].iter().rev().take(SHOWN / 3).take_while(|byte| is_printable(byte)).count();
        Some(
            bytes[start - before..]
                .iter()
                .take(SHOWN)
                .take_while(|byte| is_printable(byte))
                .map(|byte| char::from(*byte))
                .collect(),
        )
    }
}

fn strings(bytes: &[u8]) -> Vec<&[u8]> {
    // In a binary, a short run of letters is chance.
    let shortest = if bytes.contains(&0) { 4 } else { 1 };
    bytes.split(|byte| !is_printable(byte)).filter(|run| run.len() >= shortest).collect()
}

/// The first few strings that only one side has, for each side. Where there are none, the first bytes that differ.
pub fn differing_strings(first: &[u8], second: &[u8]) -> [Vec<String>; 2] {
    let (a, b) = (strings(first), strings(second));
    let only = |own: &[&'_ [u8]], other: &[&[u8]]| -> Vec<Vec<u8>> {
        let other: BTreeSet<&[u8]> = other.iter().copied().collect();
        let mut only: Vec<&[u8]> = own.iter().copied().filter(|run| !other.contains(run)).collect();
        // What chance leaves in a checksum is short.
        only.sort_by_key(|run| run.len() < 8);
        only.into_iter().take(3).map(<[u8]>::to_vec).collect()
    };
    let sides = [only(&a, &b), only(&b, &a)];
    let common = |a: &[u8], b: &[u8]| a.iter().zip(b).take_while(|(a, b)| a == b).count();
    if sides.iter().all(Vec::is_empty) {
        let at = common(first, second);
        let hex = |bytes: &[u8]| bytes[at..].iter().take(16).map(|byte| format!("{byte:02x}")).collect::<String>();
        return [first, second].map(|bytes| vec![format!("{} at byte {at}", hex(bytes))]);
    }
    [0, 1].map(|side| {
        let show = |(index, run): (usize, &Vec<u8>)| {
            let same = match sides[1 - side].get(index) {
                Some(other) if run.len() > SHOWN => common(run, other),
                _ => 0,
            };
            run[same.saturating_sub(SHOWN / 2)..].iter().take(SHOWN).map(|byte| char::from(*byte)).collect()
        };
        sides[side].iter().enumerate().map(show).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_no_part_of_a_longer_number() {
        let needles = needles("6.1.10", "vm", BTreeSet::from([jiff::civil::date(2026, 3, 5)]));
        let found = |text: &str| {
            needles
                .iter()
                .filter(|needle| needle.find(text.as_bytes()).is_some())
                .map(|needle| needle.kind)
                .collect::<Vec<_>>()
        };
        for date in
            ["2026-03-05T10:00", "built 202603051200", "Mar  5 2026", "Thu Mar  5 10:00:00 UTC 2026", "05 Mar 2026"]
        {
            assert_eq!(found(date), ["date"], "{date}");
        }
        assert_eq!(found("Linux 6.1.10 x86_64"), ["kernel"]);
        assert!(found("16.1.10 6.1.102 120260305 vm").is_empty());
    }

    #[test]
    fn the_same_weekday_and_day_of_another_year_is_no_trace() {
        let needles = needles("", "", BTreeSet::from([jiff::civil::date(2027, 1, 4)]));
        let is_found = |text: String| needles.iter().any(|needle| needle.find(text.as_bytes()).is_some());
        for time in ["21:19:09", "21:19", "21:19:09 UTC", "09:19:09 PM CEST", "21:19:09 +0545", "21:19:09 -03"] {
            assert!(is_found(format!("Mon Jan  4 {time} 1999\nMon Jan  4 {time} 2027")), "{time}");
            assert!(!is_found(format!("Mon Jan  4 {time} 1999, until 2027")), "{time}");
        }
    }

    #[test]
    fn a_difference_is_shown_as_text_where_there_is_any() {
        assert_eq!(differing_strings(b"same\njobs=2\n", b"same\njobs=3\n"), [["jobs=2"], ["jobs=3"]]);
        assert_eq!(differing_strings(b"\0same\0\x01", b"\0same\0\x02"), [["01 at byte 6"], ["02 at byte 6"]]);
        let long = |end: &str| format!("{}{end}", "x".repeat(500));
        assert!(differing_strings(long("a").as_bytes(), long("b").as_bytes())[1][0].ends_with("xb"));
    }
}
