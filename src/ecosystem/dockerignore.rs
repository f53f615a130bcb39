//! `.dockerignore`, read as BuildKit reads it. Its patterns are neither git's nor bash's.

use std::iter::Peekable;
use std::str::Chars;

use regex::Regex;

use super::glob::ancestors;
use crate::types::error::{Error, Result};

#[derive(Clone, Default)]
pub struct Dockerignore(Vec<Rule>);

#[derive(Clone)]
struct Rule {
    pattern: Regex,
    is_exception: bool,
}

impl Dockerignore {
    pub fn parse(text: &str) -> Result<Self> {
        let mut rules = Vec::new();
        for (index, line) in text.lines().enumerate() {
            if line.starts_with('#') || line.trim().is_empty() {
                continue;
            }
            let (written, is_exception) = line.trim().strip_prefix('!').map_or((line, false), |rest| (rest, true));
            let pattern = translate(&clean(written.trim())).and_then(|pattern| Regex::new(&pattern).ok());
            let pattern = pattern.ok_or_else(|| {
                Error::invalid(format!(".dockerignore:{}: `{line}` is not a pattern", index + 1))
                    .help("close the bracket, or put a backslash before it")
            })?;
            rules.push(Rule { pattern, is_exception });
        }
        Ok(Self(rules))
    }

    /// A rule that has applied to a folder applies to all in it. It is not even tried where it would change nothing,
    /// so `!data` brings back nothing that `**/*.bin` leaves out.
    pub fn ignores(&self, path: &str) -> bool {
        let (mut applied, mut ignored) = (vec![false; self.0.len()], false);
        for path in ancestors(path) {
            ignored = false;
            for (rule, applied) in self.0.iter().zip(&mut applied) {
                *applied = *applied || rule.is_exception == ignored && rule.pattern.is_match(path);
                if *applied {
                    ignored = !rule.is_exception;
                }
            }
        }
        ignored
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ignores_all_in(&self, folder: &str) -> bool {
        !self.0.iter().any(|rule| rule.is_exception) && self.ignores(folder)
    }
}

/// Resolves `.` and `..` without looking at any file.
fn clean(pattern: &str) -> String {
    let mut parts = Vec::new();
    for part in pattern.split('/') {
        match part {
            "" | "." => {}
            ".." if pattern.starts_with('/') || parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn translate(pattern: &str) -> Option<String> {
    // Before plain text, `**` takes part of a name too.
    if let Some(suffix) = pattern.strip_prefix("**")
        && !suffix.starts_with('/')
        && !suffix.contains(['*', '?', '[', ']', '\\'])
    {
        return Some(format!("{}$", regex::escape(suffix)));
    }
    let (mut regex, mut chars) = ("^".to_owned(), pattern.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '*' if chars.next_if_eq(&'*').is_some() => {
                chars.next_if_eq(&'/');
                regex += if chars.peek().is_some() { "(.*/)?" } else { ".*" };
            }
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '[' => regex += &class(&mut chars)?,
            '\\' => regex += &literal(chars.next()?),
            _ => regex += &literal(c),
        }
    }
    Some(regex + "$")
}

/// Only `^` negates: `[!p]` is `!` or `p`.
fn class(chars: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut class = if chars.next_if_eq(&'^').is_some() { "[^" } else { "[" }.to_owned();
    loop {
        match chars.next()? {
            ']' => return Some(class + "]"),
            '-' => class.push('-'),
            '\\' => class += &literal(chars.next()?),
            c => class += &literal(c),
        }
    }
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}
