//! Questions to the machine's git about the checkout that a workspace is in.

mod blobs;
mod revision;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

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
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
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
    Ok(lossless(&git(folder, args)?).trim_end_matches('\n').to_owned())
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
    // A rendered Dockerfile has the version in it, so tagging a commit changes that.
    let status = ["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"];
    let changes = || line(folder, &[&status[..], &[":/", ":!Dockerfile", ":!Dockerfile.*"]].concat());
    Ok(if tags.is_empty() || changes()?.is_empty() { tags } else { Vec::new() })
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
    /// Each file, and each folder that leads to one, with whether git tracks it or something in it.
    /// A folder is there a second time, with a slash, if git lists what is in it.
    paths: HashMap<String, bool>,
    /// Then git may know a file by another spelling than the disk has, and `paths` are in lower case.
    ignores_case: bool,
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
        let ignores_case = setting.is_ok_and(|value| value == "true");
        let mut unignored = Self { paths: HashMap::with_capacity(listing.len() / 24), ignores_case };
        for (status, path) in listing.split_terminator('\0').filter_map(|record| record.split_once(' ')) {
            // A checkout inside this one is listed with a slash.
            let (path, is_tracked) = ([folder, path.trim_end_matches('/')].concat(), status != "?");
            let path = if ignores_case { path.to_lowercase() } else { path };
            for (end, _) in path.rmatch_indices('/') {
                if unignored.paths.get(&path[..=end]).is_some_and(|known| *known >= is_tracked) {
                    break;
                }
                unignored.paths.extend([&path[..end], &path[..=end]].map(|folder| (folder.to_owned(), is_tracked)));
            }
            *unignored.paths.entry(path).or_default() |= is_tracked;
        }
        Ok(unignored)
    }

    /// `None` if git ignores it.
    pub fn tracks(&self, path: &str) -> Option<bool> {
        let path: Cow<'_, str> = if self.ignores_case { path.to_lowercase().into() } else { path.into() };
        self.paths.get(&*path).copied()
    }

    /// Whether git lists what is in a folder, which it does not for another checkout.
    pub fn looks_into(&self, folder: &str) -> bool {
        self.tracks(&format!("{folder}/")).is_some()
    }
}
