//! Which commit is checked out, and a checkout of another one.

use std::path::Path;

use super::{git, is_checkout, line};
use crate::host::tree::on_disk;
use crate::types::error::{Error, Result};

/// `None` outside a checkout, and before its first commit.
pub fn head(folder: &Path) -> Option<String> {
    line(folder, &["rev-parse", "--verify", "HEAD"]).ok()
}

/// The paths at which the checkout differs from its commit.
pub fn edits(folder: &Path, with_untracked: bool) -> Result<Vec<String>> {
    let untracked = if with_untracked { "--untracked-files=normal" } else { "--untracked-files=no" };
    // A rendered Dockerfile has the version in it, so tagging a commit changes that.
    let paths = [":/", ":!Dockerfile", ":!Dockerfile.*"];
    let status = line(folder, &[&["--no-optional-locks", "status", "--porcelain", untracked][..], &paths].concat())?;
    Ok(status.lines().filter_map(|line| line.get(3..)).map(str::to_owned).collect())
}

/// Checks a commit of a folder's repository out into an empty folder, submodules and tags included. Contacts nobody.
pub fn check_out(folder: &Path, commit: &str, to: &Path) -> Result<()> {
    let root = line(folder, &["rev-parse", "--show-toplevel"])?;
    git(folder, &["cat-file", "-e", "--end-of-options", &format!("{commit}^{{commit}}")]).map_err(|_| {
        Error::failed(format!("{root} does not have the commit {commit}"))
            .help("run `git fetch --tags` there; in a shallow clone, add --unshallow")
    })?;
    git(to, &["clone", "--quiet", "--shared", "--no-checkout", "--", &root, "."])?;
    git(to, &["switch", "--quiet", "--detach", "--end-of-options", commit])?;

    for entry in line(to, &["ls-files", "--stage", "-z"])?.split_terminator('\0') {
        let submodule = entry.strip_prefix("160000 ").and_then(|entry| entry.split_once('\t'));
        let Some((commit, path)) = submodule.and_then(|(object, path)| Some((object.split_once(' ')?.0, path))) else {
            continue;
        };
        // One that is not checked out may be one that the build does not use.
        let own = on_disk(&root).join(on_disk(path));
        if is_checkout(&own) {
            check_out(&own, commit, &to.join(on_disk(path)))?;
        }
    }
    Ok(())
}
