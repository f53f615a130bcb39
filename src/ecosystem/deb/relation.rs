//! The relation fields of a `.deb`, as deb-control(5) gives them.

use std::cmp::Ordering;
use std::fmt;

use debversion::Version;
use globset::{Glob, GlobMatcher};

use super::Deb;
use crate::types::platform::Platform;

#[derive(Clone, Debug)]
pub struct Relation {
    pub name: String,
    bound: Option<(&'static str, Version)>,
    /// In place of a bound, from `name=10.*+cuda12.*`.
    pattern: Option<GlobMatcher>,
}

/// Relations of which one must hold.
pub type Alternatives = Vec<Relation>;

fn not_a_package(text: &str) -> String {
    format!("{:?} is not a Debian package: write `name`, `name=1.2-3` or `name (>= 1.2)`", text.trim())
}

impl Relation {
    fn parse(text: &str, platform: Platform) -> Result<Self, String> {
        let invalid = || not_a_package(text);
        let (name, bound) = text.split_at(text.find(['(', '=', '<', '>']).unwrap_or(text.len()));
        // A package of another architecture keeps its qualifier, and so matches nothing.
        let name = match name.trim().split_once(':') {
            Some((name, arch)) if matches!(arch, "any" | "native") || arch == platform.arch() => name,
            _ => name.trim(),
        };
        let valid = |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'+' | b'-' | b'.' | b':' | b'_');
        if name.is_empty() || !name.bytes().all(valid) {
            return Err(invalid());
        }
        let bound = match bound.trim_matches(['(', ')', ' ']) {
            "" => None,
            bound if bound.starts_with('=') && bound.contains('*') => {
                let pattern = bound[1..].trim();
                if !pattern.chars().all(|c| c.is_ascii_alphanumeric() || "*+-.:~".contains(c)) {
                    return Err(invalid());
                }
                let pattern = Glob::new(pattern).map_err(|_| invalid())?;
                return Ok(Self { name: name.to_owned(), bound: None, pattern: Some(pattern.compile_matcher()) });
            }
            bound => {
                let version = bound.trim_start_matches(['<', '=', '>']);
                let operator = match &bound[..bound.len() - version.len()] {
                    "<<" => "<<",
                    "<=" | "<" => "<=",
                    "=" => "=",
                    ">=" | ">" => ">=",
                    ">>" => ">>",
                    _ => return Err(invalid()),
                };
                Some((operator, version.trim().parse().map_err(|_| invalid())?))
            }
        };
        Ok(Self { name: name.to_owned(), bound, pattern: None })
    }

    /// A `Provides` without a version meets no relation that has one.
    fn allows(&self, version: Option<&Version>) -> bool {
        if let Some(pattern) = &self.pattern {
            return version.is_some_and(|version| pattern.is_match(version.to_string()));
        }
        let Some((operator, bound)) = &self.bound else { return true };
        version.is_some_and(|version| match version.cmp(bound) {
            Ordering::Less => operator.starts_with('<'),
            Ordering::Equal => operator.ends_with('='),
            Ordering::Greater => operator.starts_with('>'),
        })
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.pattern.iter().try_for_each(|pattern| write!(f, " (= {})", pattern.glob()))?;
        self.bound.iter().try_for_each(|(operator, version)| write!(f, " ({operator} {version})"))
    }
}

pub fn parse(field: &str, platform: Platform) -> Result<Vec<Alternatives>, String> {
    let groups = field.split(',').filter(|group| !group.trim().is_empty());
    groups.map(|group| group.split('|').map(|text| Relation::parse(text, platform)).collect()).collect()
}

/// Checks what a user asks for, and gives it one spelling.
pub fn normalise_request(text: &str, platform: Platform) -> Result<String, String> {
    let mut alternatives = Vec::new();
    for text in text.split('|') {
        let relation = Relation::parse(text, platform)?;
        // Old packages have `>` for `>=`, which nobody who writes it today means.
        let is_obsolete = relation.bound.as_ref().is_some_and(|(operator, _)| !text.contains(operator));
        if is_obsolete || relation.name.contains(char::is_uppercase) {
            return Err(not_a_package(text));
        }
        alternatives.push(relation.to_string());
    }
    Ok(alternatives.join(" | "))
}

/// The packages that a request in that spelling names.
pub fn names_in(request: &str) -> impl Iterator<Item = &str> {
    request.split('|').filter_map(|relation| relation.split_whitespace().next())
}

/// A `.deb` with its relations parsed.
#[derive(Debug)]
pub struct Candidate {
    pub deb: Deb,
    pub version: Version,
    pub pre_depends: Vec<Alternatives>,
    pub depends: Vec<Alternatives>,
    pub provides: Vec<Relation>,
    /// `Conflicts` and `Breaks`, which mean the same for the finished set.
    pub excludes: Vec<Relation>,
}

impl Candidate {
    pub fn new(deb: Deb, platform: Platform) -> Result<Self, String> {
        Ok(Self {
            version: deb.version.parse().map_err(|_| format!("{:?} is not a Debian version", deb.version))?,
            pre_depends: parse(&deb.pre_depends, platform)?,
            depends: parse(&deb.depends, platform)?,
            provides: parse(&deb.provides, platform)?.concat(),
            excludes: [parse(&deb.conflicts, platform)?, parse(&deb.breaks, platform)?].concat().concat(),
            deb,
        })
    }

    pub fn satisfies(&self, relation: &Relation) -> bool {
        let provides = |provided: &Relation| {
            provided.name == relation.name && relation.allows(provided.bound.as_ref().map(|(_, version)| version))
        };
        (self.deb.name == relation.name && relation.allows(Some(&self.version))) || self.provides.iter().any(provides)
    }

    /// Its own name, and those it provides.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.provides.iter().map(|provided| provided.name.as_str()).chain([self.deb.name.as_str()])
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.deb.name, self.deb.version)
    }
}
