//! Questions to the machine's git about the checkout that a workspace is in.

mod blobs;
mod checkout;
mod objects;
mod revision;

use std::borrow::Cow;
use std::path::Path;
use std::process::{Command, Stdio};

pub use self::checkout::{check_out, edits, head};
pub use self::revision::Revision;
use crate::host::parallel::join;
use crate::host::process::Logged as _;
use crate::host::tree::on_disk;
use crate::types::error::{Error, Result};
use crate::types::path_text::lossless;
use crate::types::text::verbatim;

/// The folder alone says which repository is meant. In a hook, git's variables would say otherwise.
fn command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    for variable in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR",
        "GIT_LITERAL_PATHSPECS",
        "GIT_GLOB_PATHSPECS",
        "GIT_NOGLOB_PATHSPECS",
    ] {
        command.env_remove(variable);
    }
    command
        .args(["-c", "core.fsmonitor=", "-c", "core.precomposeUnicode=false", "--no-replace-objects"])
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::null())
        .logged();
    command
}

fn cannot_run(error: std::io::Error) -> Error {
    Error::failed(format!("git cannot be run: {error}")).help("install git")
}

fn git(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let output = command(folder, args).output().map_err(cannot_run)?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(Error::failed(format!("git {} failed", args[0])).note(verbatim(&output.stderr).trim()))
    }
}

fn line(folder: &Path, args: &[&str]) -> Result<String> {
    let mut text = lossless(&git(folder, args)?);
    text.truncate(text.trim_end_matches('\n').len());
    Ok(text)
}

/// The path from the repository's root to a folder, if that is in one.
pub fn prefix(folder: &Path) -> Option<String> {
    line(folder, &["rev-parse", "--show-prefix"]).ok()
}

/// Our side and theirs of a file in an unfinished merge or rebase. After `git add` only the commits have them.
pub fn unmerged(folder: &Path, path: &str) -> Option<[Vec<u8>; 2]> {
    let side = |name: &str| git(folder, &["cat-file", "blob", &format!("{name}:./{path}")]).ok();
    let pairs = [(":2", ":3"), ("HEAD", "MERGE_HEAD"), ("HEAD", "REBASE_HEAD")];
    pairs.into_iter().find_map(|(ours, theirs)| Some([side(ours)?, side(theirs)?]))
}

fn tags(folder: &Path, commit: &str) -> Result<Vec<String>> {
    Ok(line(folder, &["tag", "--points-at", commit])?.lines().map(str::to_owned).collect())
}

/// Those of the commit that is checked out. What has been edited since is no longer what they name.
pub fn tags_of_checkout(folder: &Path) -> Result<Vec<String>> {
    if !folder.ancestors().any(is_checkout) {
        return Ok(Vec::new());
    }
    // Before the first commit, git knows no HEAD.
    let tags = tags(folder, "HEAD").unwrap_or_default();
    Ok(if tags.is_empty() || edits(folder, false)?.is_empty() { tags } else { Vec::new() })
}

pub fn is_checkout(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// A copy of a submodule, as source archives have them, has a `.git` that names a repository which is not there.
pub fn has_repository(folder: &Path) -> Result<bool> {
    let mut command = command(folder, &["rev-parse", "--resolve-git-dir", ".git"]);
    Ok(command.output().map_err(cannot_run)?.status.success())
}

/// What git does not ignore in one checkout. It looks into no submodule.
pub struct Unignored {
    /// The paths of files, sorted.
    tracked: Vec<String>,
    untracked: Vec<String>,
    /// Then git may know a file by another spelling than the disk has, and the paths are in lower case.
    ignores_case: bool,
}

/// The part of an [`Unignored`] that is in one folder, and so is quick to search.
pub struct Within<'a> {
    tracked: &'a [String],
    untracked: &'a [String],
    ignores_case: bool,
}

fn spelled(path: &str, ignores_case: bool) -> Cow<'_, str> {
    if ignores_case { path.to_lowercase().into() } else { path.into() }
}

fn starting_with<'a>(paths: &'a [String], start: &str) -> &'a [String] {
    let rest = &paths[paths.partition_point(|path| **path < *start)..];
    &rest[..rest.partition_point(|path| path.starts_with(start))]
}

fn has_any_in(paths: &[String], folder: &str) -> bool {
    !starting_with(paths, &format!("{folder}/")).is_empty()
}

impl Unignored {
    /// Of `root.join(folder)`, with paths that are relative to `root`. `folder` ends in a slash, or is empty.
    pub fn read(root: &Path, folder: &str) -> Result<Self> {
        let place = root.join(on_disk(folder));
        let (setting, listing) = join(
            || line(&place, &["config", "--bool", "core.ignoreCase"]),
            || line(&place, &["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"]),
        );
        let listing = listing.map_err(|error| {
            let why =
                format!("{} is in a checkout, and only git knows which of its files to leave out", place.display());
            error.note(why).help("see to it that `git status` works there")
        })?;
        let (ignores_case, mut tracked, mut untracked) = (setting.is_ok_and(|value| value == "true"), vec![], vec![]);
        for (status, path) in listing.split_terminator('\0').filter_map(|record| record.split_at_checked(2)) {
            // A checkout inside this one is listed with a slash.
            let path = [folder, path.trim_end_matches('/')].concat();
            let paths = if status == "? " { &mut untracked } else { &mut tracked };
            paths.push(if ignores_case { path.to_lowercase() } else { path });
        }
        tracked.sort();
        untracked.sort();
        Ok(Self { tracked, untracked, ignores_case })
    }

    /// `folder` ends in a slash, or is empty.
    pub fn within(&self, folder: &str) -> Within<'_> {
        let start = spelled(folder, self.ignores_case);
        let [tracked, untracked] = [&self.tracked, &self.untracked].map(|paths| starting_with(paths, &start));
        Within { tracked, untracked, ignores_case: self.ignores_case }
    }
}

impl Within<'_> {
    /// Whether git tracks a file, or something in a folder. `None` if it ignores it.
    pub fn tracks(&self, path: &str) -> Option<bool> {
        let path = spelled(path, self.ignores_case);
        let has =
            |paths: &[String]| paths.binary_search_by(|other| (**other).cmp(&path)).is_ok() || has_any_in(paths, &path);
        if has(self.tracked) { Some(true) } else { has(self.untracked).then_some(false) }
    }

    /// Whether git lists what is in a folder, which it does not for another checkout.
    pub fn looks_into(&self, folder: &str) -> bool {
        [self.tracked, self.untracked].iter().any(|paths| has_any_in(paths, &spelled(folder, self.ignores_case)))
    }
}
