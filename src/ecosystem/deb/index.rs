//! `Packages` files, condensed into sorted lines that are searched in place.
//!
//! A closure touches a few hundred of Debian's 60,000 packages, so nothing else is ever parsed.

use std::cmp::Reverse;
use std::io::{self, BufRead};
use std::sync::Arc;

use super::{Deb, Priority, stanza};
use crate::types::location::{Location, Registry, Snapshot};
use crate::types::platform::Platform;

/// The name that every Essential package is listed as providing.
pub const ESSENTIAL: &str = "?essential";

const FIELDS: [&str; 13] = [
    "Package",
    "Version",
    "Architecture",
    "Filename",
    "SHA256",
    "Pre-Depends",
    "Depends",
    "Provides",
    "Conflicts",
    "Breaks",
    "Source",
    "Essential",
    "Priority",
];

/// Each line has tab-separated columns: `NAME deb VERSION ...`, or `NAME provider RANK PACKAGE`.
pub fn condense(packages: impl BufRead) -> io::Result<String> {
    let mut lines = Vec::new();
    stanza::read(packages, FIELDS, |stanza| add_lines(stanza, &mut lines))?;
    lines.sort_unstable();
    Ok(lines.concat())
}

fn add_lines(stanza: &[String; 13], lines: &mut Vec<String>) {
    let [name, .., provides, _, _, _, essential, priority] = stanza;
    lines.push(format!("{name}\tdeb\t{}\n", stanza[1..11].join("\t")));
    let rank = ["required", "important", "standard"].iter().position(|known| known == priority).unwrap_or(3);
    let provided = provides.split(',').filter_map(|text| text.trim().split([' ', '(', ':']).next());
    for provided in provided.filter(|name| !name.is_empty()).chain((essential == "yes").then_some(ESSENTIAL)) {
        lines.push(format!("{provided}\tprovider\t{rank}\t{name}\n"));
    }
}

/// The packages that dpkg's status file lists as installed for this platform.
pub fn installed(status: &[u8], platform: Platform) -> io::Result<Vec<Deb>> {
    let fields = [
        "Package",
        "Status",
        "Version",
        "Architecture",
        "Source",
        "Pre-Depends",
        "Depends",
        "Provides",
        "Conflicts",
        "Breaks",
    ];
    let mut debs = Vec::new();
    stanza::read(status, fields, |stanza| {
        let [name, status, version, arch, source, pre_depends, depends, provides, conflicts, breaks] = stanza.clone();
        if status.ends_with(" installed") && is_for(&arch, platform) {
            let (sha256, location, snapshot) = Default::default();
            debs.push(Deb {
                source: Some(source_or(source, &name)),
                name,
                version,
                arch,
                sha256,
                location,
                snapshot,
                pre_depends,
                depends,
                provides,
                conflicts,
                breaks,
            });
        }
    })?;
    debs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(debs)
}

/// [`Deb::source`], from the control file inside a `.deb`.
pub fn source_in(control: &[u8]) -> io::Result<Option<String>> {
    let mut found = None;
    stanza::read(control, ["Package", "Source"], |[name, source]| found = Some(source_or(source.clone(), name)))?;
    Ok(found)
}

/// The field is left out where it would only repeat the name.
fn source_or(field: String, name: &str) -> String {
    if field.is_empty() { name.to_owned() } else { field }
}

fn is_for(arch: &str, platform: Platform) -> bool {
    arch == "all" || arch == platform.arch()
}

/// What the paths in an index are relative to.
#[derive(Clone)]
pub enum Root {
    Distro(Registry, Snapshot),
    Url(String),
}

impl Root {
    fn locate(&self, path: &str) -> Option<Location> {
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let text = match self {
            Self::Distro(registry, _) => format!("{}:{path}", registry.scheme()),
            // As apt does. Some storage services take a plus for a space.
            Self::Url(url) => format!("{url}/{}", path.replace('%', "%25").replace('+', "%2B").replace(' ', "%20")),
        };
        text.parse().ok()
    }

    fn has(&self, location: &Location) -> bool {
        match (self, location) {
            (Self::Url(root), Location::Url(url)) => url.starts_with(&format!("{root}/")),
            (Self::Distro(..), Location::Registry(..)) => true,
            _ => false,
        }
    }
}

/// One `Packages` file.
#[derive(Clone)]
pub struct Part {
    pub root: Root,
    pub priority: Priority,
    /// Whether it is of the distribution's security archive.
    pub is_security: bool,
    pub condensed: Arc<String>,
}

pub struct Index {
    pub platform: Platform,
    /// From the highest priority to the lowest. Where two have the same version of a package, the first counts.
    parts: Vec<Part>,
}

impl Index {
    pub fn new(platform: Platform, mut parts: Vec<Part>) -> Self {
        parts.sort_by_key(|part| Reverse(part.priority));
        Self { platform, parts }
    }

    /// Every version of a package. A flat repository lists all architectures together.
    pub fn debs(&self, name: &str) -> Vec<Deb> {
        let deb = |root: &Root, columns: &str| {
            let mut columns = columns.split('\t').map(str::to_owned);
            Some(Deb {
                name: name.to_owned(),
                version: columns.next()?,
                arch: columns.next().filter(|arch| is_for(arch, self.platform))?,
                location: Some(root.locate(&columns.next()?)?),
                sha256: Some(columns.next()?.parse().ok()?),
                snapshot: if let Root::Distro(_, date) = root { Some(*date) } else { None },
                pre_depends: columns.next()?,
                depends: columns.next()?,
                provides: columns.next()?,
                conflicts: columns.next()?,
                breaks: columns.next()?,
                source: Some(source_or(columns.next()?, name)),
            })
        };
        let prefix = format!("{name}\tdeb\t");
        self.parts
            .iter()
            .flat_map(|part| lines(&part.condensed, &prefix).filter_map(|line| deb(&part.root, line)))
            .collect()
    }

    /// Those versions of a package that the security archive lists.
    pub fn fixes(&self, name: &str) -> Vec<Deb> {
        let is_fix = |deb: &Deb| {
            let prefix = format!("{name}\tdeb\t{}\t", deb.version);
            self.parts.iter().any(|part| part.is_security && lines(&part.condensed, &prefix).next().is_some())
        };
        self.debs(name).into_iter().filter(is_fix).collect()
    }

    /// Whether it has a paragraph for this platform, even one that [`Self::debs`] cannot use.
    pub fn lists(&self, name: &str) -> bool {
        let prefix = format!("{name}\tdeb\t");
        let mut listed = self.parts.iter().flat_map(|part| lines(&part.condensed, &prefix));
        listed.any(|columns| columns.split('\t').nth(1).is_some_and(|arch| is_for(arch, self.platform)))
    }

    /// That of the suite that lists this version, or else of the archive that has its file.
    pub fn priority(&self, deb: &Deb) -> Option<Priority> {
        let prefix = format!("{}\tdeb\t{}\t", deb.name, deb.version);
        let listing = self.parts.iter().find(|part| lines(&part.condensed, &prefix).next().is_some());
        Some(listing.or_else(|| self.archive_of(deb.location.as_ref()?))?.priority)
    }

    fn archive_of(&self, location: &Location) -> Option<&Part> {
        self.parts.iter().find(|part| part.root.has(location))
    }

    /// Whether a file is in one of its archives, even if it is no longer listed.
    pub fn covers(&self, location: &Location) -> bool {
        self.archive_of(location).is_some()
    }

    /// The packages that provide a name, the highest priority first.
    pub fn providers(&self, name: &str) -> Vec<&str> {
        let prefix = format!("{name}\tprovider\t");
        let mut found = Vec::new();
        for part in &self.parts {
            found.extend(lines(&part.condensed, &prefix).map(|line| (Reverse(part.priority), line)));
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().filter_map(|(_, line)| Some(line.split_once('\t')?.1)).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().flat_map(|part| part.condensed.lines()).filter_map(|line| Some(line.split_once("\tdeb\t")?.0))
    }
}

/// The rest of each line that starts with `prefix`, found by bisecting the sorted text.
fn lines<'a>(text: &'a str, prefix: &str) -> impl Iterator<Item = &'a str> {
    let bytes = text.as_bytes();
    let (mut low, mut high) = (0, bytes.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let start = memchr::memrchr(b'\n', &bytes[..middle]).map_or(0, |newline| newline + 1);
        let end = memchr::memchr(b'\n', &bytes[middle..]).map_or(bytes.len(), |newline| middle + newline + 1);
        if &bytes[start..end] < prefix.as_bytes() { low = end } else { high = start }
    }
    text[low..].lines().map_while(move |line| line.strip_prefix(prefix))
}
