//! The lines of a `requirements.txt`, as far as they can be pinned.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::{Error, Result};
use crate::types::index_url::IndexUrl;
use crate::types::location::pypi_project;
use crate::types::name::RelativePath;
use crate::types::text::decode;

const MAX_NESTING: usize = 16;

/// Those of Python's `splitlines`, by which pip reads a file.
const LINE_ENDS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

/// What pip takes on a line of options. Any start of a name that fits only one will do.
const OPTIONS: [(&str, Option<&str>); 14] = [
    ("--constraint", Some("-c")),
    ("--editable", Some("-e")),
    ("--extra-index-url", None),
    ("--find-links", Some("-f")),
    ("--index-url", Some("-i")),
    ("--no-binary", None),
    ("--no-index", None),
    ("--only-binary", None),
    ("--pre", None),
    ("--prefer-binary", None),
    ("--require-hashes", None),
    ("--requirement", Some("-r")),
    ("--trusted-host", None),
    ("--use-feature", None),
];

const ONLY_IN_URLS: &str = "a variable would make the lock depend on the machine: only an index's URL can have one";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Requirements {
    pub requests: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub constraints: BTreeSet<String>,
    /// The only files that a project may come as, from `--hash`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hashes: BTreeMap<String, BTreeSet<Digest>>,
    /// In place of PyPI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<IndexUrl>,
    /// In the order in which they are asked, before the main one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_indexes: Vec<IndexUrl>,
    /// Pages that link to wheels, which count beside those of the indexes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub find_links: Vec<IndexUrl>,
    /// Only those pages count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_index: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prereleases: bool,
}

fn split_name(requirement: &str) -> (&str, &str) {
    requirement.split_at(
        requirement.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(requirement.len()),
    )
}

pub fn project_of(requirement: &str) -> String {
    pypi_project(split_name(requirement).0)
}

/// What a line refers to: a file of requirements, or one of constraints.
struct Include<'a> {
    path: &'a str,
    constrains: bool,
}

impl Requirements {
    pub fn index_url(text: &str) -> Result<IndexUrl, String> {
        text.trim_end_matches('/').parse()
    }

    /// Takes wheels from wherever another list does.
    pub fn use_indexes_of(&mut self, other: Self) {
        (self.index, self.extra_indexes) = (other.index, other.extra_indexes);
        (self.find_links, self.no_index) = (other.find_links, other.no_index);
    }

    pub fn add_extra_index(&mut self, url: IndexUrl) {
        if !self.extra_indexes.contains(&url) {
            self.extra_indexes.push(url);
        }
    }

    /// The names of those that are asked for.
    pub fn projects(&self) -> BTreeSet<String> {
        self.requests.iter().map(|request| project_of(request)).collect()
    }

    /// Takes over what another list asks for.
    pub fn include(&mut self, other: &Self) {
        self.requests.extend(other.requests.iter().cloned());
        self.constraints.extend(other.constraints.iter().cloned());
        self.hashes.extend(other.hashes.clone());
    }

    /// Gives it one spelling, and returns that.
    pub fn add(&mut self, text: &str, constrains: bool) -> Result<String, String> {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut pieces = words.split(" --hash");
        let requirement = pieces.next().unwrap_or_default();
        if requirement.contains(" -") {
            return Err("only `--hash` can follow a requirement: write an index on a line of its own".into());
        }
        let (specifier, marker) = requirement.split_once(';').map_or((requirement, None), |(a, b)| (a, Some(b.trim())));
        let (name, versions) = split_name(specifier);
        if requirement.contains("${") && !requirement.contains("://") {
            return Err(ONLY_IN_URLS.into());
        }
        // Else `a==1 b` would become a request for a beta.
        let is_word = |c: char| c.is_ascii_alphanumeric() || ".*_".contains(c);
        if versions
            .match_indices(' ')
            .any(|(at, _)| versions[..at].ends_with(is_word) && versions[at + 1..].starts_with(is_word))
        {
            return Err("this is more than one requirement: write each on a line of its own".into());
        }
        let versions = versions.replace(' ', "");
        let is_plain = versions.chars().all(|c| c.is_ascii_alphanumeric() || "[](),<>=!~.*+-_".contains(c));
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || name.ends_with(".whl")
            || !is_plain
            || specifier[name.len()..].trim_start().starts_with(|c: char| !"[(<>=!~".contains(c))
            || marker.is_some_and(|marker| marker.starts_with('-'))
        {
            return Err(
                "only a project of an index can be pinned, as in `numpy>=1.26`: make a file, folder or URL a recipe"
                    .into(),
            );
        }
        let name = pypi_project(name);
        for hash in pieces {
            self.hashes.entry(name.clone()).or_default().insert(hash.trim_start_matches(['=', ' ']).parse()?);
        }
        let line = format!("{name}{versions}{}", marker.map(|marker| format!("; {marker}")).unwrap_or_default());
        if constrains { &mut self.constraints } else { &mut self.requests }.insert(line.clone());
        Ok(line)
    }

    pub fn add_file(&mut self, path: &RelativePath, read: Read<'_>) -> Result<()> {
        let mut reader = Reader { requirements: self, read, seen: BTreeSet::new() };
        reader.file(path, &read(path)?, false, 0)
    }

    fn add_option<'a>(&mut self, option: &str, value: &'a str) -> Result<Option<Include<'a>>, String> {
        let is_word = !value.is_empty() && !value.contains(char::is_whitespace);
        match full_name(option) {
            "--requirement" | "--constraint" if value.contains("${") => return Err(ONLY_IN_URLS.into()),
            "--requirement" => return Ok(Some(Include { path: value, constrains: false })),
            "--constraint" => return Ok(Some(Include { path: value, constrains: true })),
            "--index-url" => {
                let url = Self::index_url(value)?;
                if let Some(other) = self.index.replace(url.clone())
                    && other != url
                {
                    return Err(format!("the index is {other} already: make one of them an `--extra-index-url`"));
                }
            }
            "--extra-index-url" => self.add_extra_index(Self::index_url(value)?),
            "--find-links" => {
                let url = value.parse()?;
                if !self.find_links.contains(&url) {
                    self.find_links.push(url);
                }
            }
            "--no-index" if value.is_empty() => self.no_index = true,
            "--pre" if value.is_empty() => self.prereleases = true,
            // envgen takes only wheels, and pins each by its hash. It takes HTTP from any host, and always checks HTTPS.
            "--only-binary" | "--trusted-host" | "--use-feature" if is_word => {}
            "--no-binary" if value == ":none:" => {}
            "--prefer-binary" | "--require-hashes" if value.is_empty() => {}
            "--only-binary" | "--trusted-host" | "--use-feature" if value.is_empty() => {
                return Err(format!("`{option}` needs a value"));
            }
            "--only-binary" | "--trusted-host" | "--use-feature" | "--no-index" | "--pre" | "--prefer-binary"
            | "--require-hashes" => {
                return Err(format!("a requirement cannot follow `{option}`: write it on a line of its own"));
            }
            _ => return Err(format!("envgen cannot follow `{option}`: name projects of an index, or write a recipe")),
        }
        Ok(None)
    }
}

type Read<'a> = &'a dyn Fn(&RelativePath) -> Result<Vec<u8>>;

/// Reads a file, and each that it includes where it does so: the order of indexes matters.
struct Reader<'a> {
    requirements: &'a mut Requirements,
    read: Read<'a>,
    seen: BTreeSet<(String, bool)>,
}

impl Reader<'_> {
    fn file(&mut self, path: &str, bytes: &[u8], constrains: bool, depth: usize) -> Result<()> {
        if !self.seen.insert((path.to_owned(), constrains)) {
            return Ok(());
        }
        let document = Document::new(path, decode(bytes).as_bytes())?;
        for (span, line) in lines(document.text()) {
            let invalid = |why: String| document.error(span.clone(), why);
            if !line.starts_with('-') {
                self.requirements.add(&line, constrains).map_err(invalid)?;
                continue;
            }
            for (option, value) in options(&line) {
                let Some(include) = self.requirements.add_option(option, value).map_err(invalid)? else { continue };
                if depth >= MAX_NESTING {
                    return Err(
                        invalid(format!("files can include each other {MAX_NESTING} deep")).help("join some of them")
                    );
                }
                let path = beside(document.path(), include.path).map_err(invalid)?;
                let bytes = (self.read)(&path).map_err(|error: Error| invalid(error.to_string()))?;
                self.file(&path, &bytes, constrains || include.constrains, depth + 1)?;
            }
        }
        Ok(())
    }
}

fn full_name(option: &str) -> &str {
    let fits = |(long, short): &&(&str, Option<&str>)| {
        *short == Some(option) || option.starts_with("--") && long.starts_with(option)
    };
    match Vec::from_iter(OPTIONS.iter().filter(fits))[..] {
        [(long, _)] => long,
        _ => option,
    }
}

/// Each option on a line, with its value.
fn options(mut line: &str) -> Vec<(&str, &str)> {
    let mut options = Vec::new();
    while !line.is_empty() {
        let next = line.match_indices('-').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
        let (text, rest) = line.split_at(next.map_or(line.len(), |(at, _)| at));
        let end = if text.starts_with("--") {
            text.find([' ', '\t', '=']).unwrap_or(text.len())
        } else {
            text.ceil_char_boundary(2)
        };
        let (option, value) = text.split_at(end);
        options.push((option, value.trim_start_matches([' ', '\t', '=']).trim_end().trim_matches(['"', '\''])));
        line = rest;
    }
    options
}

/// Each logical line, without its comment, and where it starts.
fn lines(text: &str) -> Vec<(Range<usize>, String)> {
    let (mut lines, mut start, mut open) = (Vec::<(_, String)>::new(), 0, false);
    for whole in text.split_inclusive(LINE_ENDS) {
        let line = whole.trim_end_matches(LINE_ENDS);
        let comment = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
        let code = line[..comment.map_or(line.len(), |(at, _)| at)].trim();
        if open && let Some((_, last)) = lines.last_mut() {
            last.extend([" ", code.trim_end_matches('\\')]);
        } else if !code.is_empty() {
            lines.push((start..start + line.trim_end().len(), code.trim_end_matches('\\').to_owned()));
        }
        (start, open) = (start + whole.len(), code.ends_with('\\'));
    }
    lines
}

fn beside(file: &str, path: &str) -> Result<RelativePath, String> {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for part in path.split('/') {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    if path.starts_with('/') { path.parse() } else { parts.join("/").parse() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::error::list;

    fn read(files: &[(&str, &str)]) -> Result<Requirements> {
        let read = |path: &RelativePath| {
            let found = files.iter().find(|(name, _)| *name == &**path);
            found.map(|(_, text)| text.as_bytes().to_vec()).ok_or_else(|| Error::invalid("missing"))
        };
        let mut requirements = Requirements::default();
        requirements.add_file(&files[0].0.parse().unwrap(), &read).map(|()| requirements)
    }

    #[test]
    fn a_file_is_read_as_pip_reads_it() {
        let hash = Digest::of("");
        let main = format!(
            "\u{feff}# top\r\nNumPy >= 1.26 , <3 # why\n\nA_b[x]==1 ; os_name == 'posix' \\\n  --hash=sha256:{hash}\n-r ../more.txt\n-i https://example.org/simple/"
        );
        let found = read(&[
            ("ci/main.txt", &main),
            ("more.txt", "pytest\n-rci/main.txt\n--constraint=c.txt"),
            ("c.txt", "six<2"),
        ])
        .unwrap();
        assert_eq!(Vec::from_iter(found.requests), ["a-b[x]==1; os_name == 'posix'", "numpy>=1.26,<3", "pytest"]);
        assert_eq!(Vec::from_iter(found.constraints), ["six<2"]);
        assert_eq!(
            (found.hashes["a-b"].first(), found.index),
            (Some(&hash), "https://example.org/simple".parse().ok())
        );
    }

    #[test]
    fn every_line_end_of_pips_ends_a_line_and_its_comment() {
        for end in LINE_ENDS.map(String::from).into_iter().chain(["\r\n".into(), "\n\r".into()]) {
            let found = read(&[("r.txt", &["# top", "a # why", "--prefer-binary", "b>=1", "c"].join(&end))]).unwrap();
            assert_eq!(Vec::from_iter(found.requests), ["a", "b>=1", "c"], "{end:?}");
        }
    }

    #[test]
    fn every_option_of_a_line_counts_and_indexes_keep_their_order() {
        let main =
            "--only-binary :all: --extra-index-url https://z.test -r 'my more.txt'\n--extra-index-url=https://a.test";
        let found = read(&[("r.txt", main), ("my more.txt", "--extra-index-url https://m.test\nb")]).unwrap();
        assert_eq!(list(&found.extra_indexes), "https://z.test, https://m.test, https://a.test");
        assert_eq!(Vec::from_iter(found.requests), ["b"]);
    }

    #[test]
    fn options_may_be_cut_short_and_some_change_nothing() {
        let full = "--index-url https://a.test --extra-index-url https://b.test\n--find-links https://c.test/ --pre";
        let found = read(&[("r.txt", full)]).unwrap();
        assert_eq!(
            list(found.index.iter().chain(&found.extra_indexes).chain(&found.find_links)),
            "https://a.test, https://b.test, https://c.test/"
        );
        assert!(found.prereleases && !found.no_index);
        let short = "--index=https://a.test/ --extra-index https://b.test --trusted-host b.test:8080 -fhttps://c.test/\n\
                     --pre\n--use-feature=truststore --no-binary :none: --prefer";
        assert_eq!(read(&[("r.txt", short)]).unwrap(), found);
    }

    #[test]
    fn a_file_may_be_saved_as_windows_saves_it() {
        let units = || "\u{feff}# caf\u{e9}\r\nsix==1\r\n".encode_utf16();
        let (little, big) =
            (units().flat_map(u16::to_le_bytes).collect(), units().flat_map(u16::to_be_bytes).collect());
        for bytes in [little, big, b"# caf\xe9\r\nsix==1".to_vec()] {
            let mut found = Requirements::default();
            found.add_file(&"r.txt".parse().unwrap(), &|_| Ok(bytes.clone())).unwrap();
            assert_eq!(Vec::from_iter(found.requests), ["six==1"]);
        }
    }

    #[test]
    fn what_cannot_be_pinned_is_refused() {
        for line in [
            "-e .",
            ".",
            "a b",
            "a==1 b",
            "a==1 \\\nb",
            "--prefer-binary a",
            "--require-hashes \\\na",
            "--only-binary :all: a",
            "-i https://a.test\n-i https://b.test",
            "a==${VERSION}",
            "a; os_name == '${OS}'",
            "-r ${FILE}",
            "--pre a",
            "--trusted-host",
            "--trusted-host a.test a",
            "--no-binary a",
            "--no a",
            "-f https://a.test a",
            "a -i https://a.test",
            "#\0\n\0a\0",
            "a @ https://example.org/a.whl",
            "git+https://example.org/a",
            "a-1-py3-none-any.whl",
            "-f x",
            "-r ../x",
            "a --config-settings=x",
            "-i https://me:pw@example.org",
        ] {
            assert!(read(&[("r.txt", line)]).is_err(), "{line}");
        }
    }
}
