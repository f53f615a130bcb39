//! Turns what CMake would download into pinned sources, and tells CMake where those are.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::{INIT, Survey};
use super::template;
use crate::ecosystem::cmake::{Call, SOURCE};
use crate::types::digest::Digest;
use crate::types::error::masked;

/// CPM downloads itself into this folder, unless it is there.
pub const CPM_CACHE: &str = "CPM_SOURCE_CACHE";

const HOSTS: [(&str, &str, &str); 3] = [
    ("gh:", "GITHUB_REPOSITORY", "https://github.com/"),
    ("gl:", "GITLAB_REPOSITORY", "https://gitlab.com/"),
    ("bb:", "BITBUCKET_REPOSITORY", "https://bitbucket.org/"),
];

pub fn folder() -> String {
    format!("{SOURCE}/{}", INIT.downloads)
}

fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

fn file(url: &str, hash: Option<&str>) -> Option<toml::Table> {
    let mut source = toml::Table::from_iter([("urls".to_owned(), vec![template(url)].into())]);
    let digest = hash.and_then(|hash| hash.to_lowercase().strip_prefix("sha256=")?.parse::<Digest>().ok());
    source.extend(digest.map(|digest| ("sha256".to_owned(), digest.to_string().into())));
    is_url(url).then_some(source)
}

fn repository(url: &str, revision: &str) -> Option<toml::Table> {
    let keys = [("git", url), ("rev", revision.trim_start_matches("origin/"))];
    let source = keys.into_iter().map(|(key, value)| (key.to_owned(), template(value).into())).collect();
    (is_url(url) && !revision.is_empty()).then_some(source)
}

/// By the keywords of `ExternalProject_Add`, which FetchContent and CPM share.
fn declared(call: &Call) -> Option<toml::Table> {
    let hosted = HOSTS.iter().find_map(|(_, keyword, host)| Some(format!("{host}{}.git", call.value(keyword)?)));
    match hosted.as_deref().or(call.value("GIT_REPOSITORY")) {
        Some(url) => {
            let tagged = call.value("VERSION").map_or("master".to_owned(), |version| format!("v{version}"));
            repository(url, if call.has("GIT_TAG") { call.values("GIT_TAG").next()? } else { &tagged })
        }
        None if call.has("DOWNLOAD_NO_EXTRACT") => None,
        None => file(call.value("URL")?, call.value("URL_HASH")),
    }
}

/// CPM's short form, as in `gh:fmtlib/fmt#7.1.3` or `https://example.org/a.zip@1.0`. Returns the name too.
fn short(spec: &str) -> (String, Option<toml::Table>) {
    let (rest, fragment) = spec.split_once('#').map_or((spec, None), |(rest, fragment)| (rest, Some(fragment)));
    let (place, version) = rest.rsplit_once('@').map_or((rest, None), |(place, version)| (place, Some(version)));
    let hosted = HOSTS.iter().find_map(|(scheme, _, host)| Some(format!("{host}{}.git", place.strip_prefix(scheme)?)));
    let url = hosted.unwrap_or_else(|| place.to_owned());
    let last = url.rsplit('/').next().unwrap_or_default();
    match last.strip_suffix(".git") {
        Some(name) => {
            let tag = fragment.and_then(|tag| tag.split('@').next()).map(str::to_owned);
            (
                name.to_owned(),
                tag.or(version.map(|version| format!("v{version}"))).and_then(|tag| repository(&url, &tag)),
            )
        }
        None => {
            let stem = last.split('.').next().unwrap_or_default();
            let is_version = |part: &str| part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
            let name = stem.rsplit_once(['-', '_']).filter(|(_, last)| is_version(last)).map_or(stem, |(name, _)| name);
            (name.to_owned(), file(&url, fragment))
        }
    }
}

pub fn pin(calls: &[Call], survey: &mut Survey) {
    let (mut declarations, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut add = |survey: &mut Survey, call: &Call, variable: String, name: &str, source: Option<toml::Table>| {
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c));
        match source.filter(|_| is_plain) {
            _ if !seen.insert(name.to_lowercase()) => {}
            Some(mut source) => {
                source.insert("dest".to_owned(), format!("{}/{name}", INIT.downloads).into());
                survey.sources.push(source);
                survey.defines.insert(variable, format!("{}/{name}", folder()).into());
                survey.chosen.push(format!("{name}, which {} downloads, is a pinned source", call.place()));
                if call.has("PATCH_COMMAND") || call.has("PATCHES") {
                    let problem = "CMake patches only what it has downloaded: do that in `prepare`";
                    survey.unplaced.push(format!("{} patches {name}, and {problem}", call.place()));
                }
            }
            None if call.has("SOURCE_DIR") => {}
            None => survey
                .unplaced
                .push(format!("{} downloads {name}: add it to `sources`, and set {variable}", call.place())),
        }
    };
    for call in calls {
        let Some(first) = call.words.first() else { continue };
        match &*call.name {
            "fetchcontent_declare" => _ = declarations.entry(first.to_lowercase()).or_insert(call),
            // This form takes no notice of any variable.
            "fetchcontent_populate" if call.words.len() > 1 => {
                survey.unplaced.push(format!("{} downloads {first}, and a build has no network", call.place()));
            }
            "fetchcontent_makeavailable" | "fetchcontent_populate" => {
                for (name, call) in
                    call.words.iter().filter_map(|name| Some((name, declarations.get(&name.to_lowercase())?)))
                {
                    add(survey, call, format!("FETCHCONTENT_SOURCE_DIR_{}", name.to_uppercase()), name, declared(call));
                }
            }
            "cpmaddpackage" | "cpmfindpackage" => {
                let (name, source) = match (call.value("NAME"), call.value("URI")) {
                    (Some(name), _) => (name.to_owned(), declared(call)),
                    (_, spec) => short(spec.unwrap_or(first)),
                };
                add(survey, call, format!("CPM_{name}_SOURCE"), &name, source);
            }
            "file"
                if let [action, url, target, ..] = &call.words[..]
                    && action == "DOWNLOAD" =>
            {
                let dest = target.strip_prefix(SOURCE).and_then(|path| path.strip_prefix('/'));
                // CMake downloads again unless it knows the file's digest.
                match file(url, call.value("EXPECTED_HASH")).filter(|source| source.contains_key("sha256")).zip(dest) {
                    Some((mut source, dest)) => {
                        source.extend([("unpack".to_owned(), false.into()), ("dest".to_owned(), dest.into())]);
                        survey.sources.push(source);
                        if target.starts_with(&folder()) {
                            survey.defines.insert(CPM_CACHE.to_owned(), folder().into());
                        }
                    }
                    None => survey.unplaced.push(format!(
                        "{} downloads {}, and a build has no network",
                        call.place(),
                        masked(url)
                    )),
                }
            }
            "externalproject_add" if declared(call).is_some() => {
                survey.unplaced.push(format!("{} downloads {first} while it builds: make that a recipe", call.place()));
            }
            _ => {}
        }
    }
}
