//! Turns a commit into a tar archive, with the machine's git and its credentials.
//!
//! `fetch.sh` makes the same bytes in a fetch stage.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use fs_err as fs;

use super::Fetcher;
use super::contents::read_archive;
use super::http::Failure;
use crate::host::process::Logged as _;
use crate::host::progress::Event;
use crate::lockfile::Checkout;
use crate::manifest::spec::Format;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list, masked};
use crate::types::location::Location;
use crate::types::name::RelativePath;
use crate::types::remote::{Commit, Extent, Remote};
use crate::types::text::decode;

const MAX_SUBMODULES: usize = 1024;

/// What makes an archive differ from the commit, or between machines.
const ATTRIBUTES: &str = "* -export-ignore -export-subst -text -ident -filter -working-tree-encoding\n";

fn git(repository: &Path, args: &[&str]) -> Result<Vec<u8>, Failure> {
    let mut command = Command::new("git");
    // A hook that runs envgen has set these for its own repository.
    for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_DEFAULT_HASH"] {
        command.env_remove(name);
    }
    command.env("GIT_DIR", repository).env("GIT_TERMINAL_PROMPT", "0").args(["-c", "tar.umask=022"]);
    command.args(super::only_hosts().iter().flat_map(|_| ["-c", "http.followRedirects=false"]));
    let output = command.args(args).stdin(Stdio::null()).logged().output();
    let output = output
        .map_err(|error| Failure::Local(Error::failed(format!("git cannot be run: {error}")).help("install git")))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(Failure::Final(masked(decode(&output.stderr).lines().next().unwrap_or_default()))),
    }
}

fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0)
}

/// Each submodule's path, URL as written, and commit.
fn submodules(repository: &Path, commit: &Commit) -> Result<Vec<(String, String, String)>, Failure> {
    let tree = git(repository, &["ls-tree", "-r", "-z", commit])?;
    let links: Vec<&[u8]> = records(&tree).filter_map(|record| record.strip_prefix(b"160000 commit ")).collect();
    if links.is_empty() || !records(&tree).any(|record| record.ends_with(b"\t.gitmodules")) {
        return Ok(Vec::new());
    }
    let settings = git(repository, &["config", "-z", "--list", "--blob", &format!("{commit}:.gitmodules")])?;
    let settings = decode(&settings);
    let settings: BTreeMap<&str, &str> = settings.split('\0').filter_map(|record| record.split_once('\n')).collect();
    let setting = |path: &str, name: &str| {
        let (key, _) =
            settings.iter().find(|(key, value)| key.ends_with(".path") && value.trim_end_matches('/') == path)?;
        settings.get(&*format!("{}.{name}", key.strip_suffix(".path")?)).copied()
    };
    let mut submodules = Vec::new();
    for link in links {
        let link = str::from_utf8(link).map_err(|_| Failure::Final("the path of a submodule is not UTF-8".into()))?;
        // git too leaves an empty folder for a link that .gitmodules does not list, or tells it to skip.
        if let Some((commit, path)) = link.split_once('\t')
            && let Some(url) = setting(path, "url")
            && setting(path, "update") != Some("none")
        {
            submodules.push((path.to_owned(), url.to_owned(), commit.to_owned()));
        }
    }
    Ok(submodules)
}

impl Fetcher<'_> {
    fn may_contact(&self, remote: &Remote) -> Result<(), Failure> {
        remote.address().map_or(Ok(()), |url| self.http.may_contact(&url))
    }

    pub(super) fn ask_remote(&self, remote: &Remote, names: &[&str]) -> Result<String, Failure> {
        self.may_contact(remote)?;
        let scratch = self.cache.scratch().map_err(Failure::Local)?;
        let output = git(scratch.path(), &[&["ls-remote", "--", remote], names].concat())?;
        Ok(decode(&output))
    }

    /// Puts the archive into the cache. `inspect` gets the repository before it is deleted.
    pub(super) fn archive<T>(
        &self,
        remote: &Remote,
        commit: &Commit,
        inspect: impl FnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<(Digest, T), Failure> {
        self.may_contact(remote)?;
        (self.progress)(Event::Status(&format!("Fetching {remote}")));
        let scratch = self.cache.scratch().map_err(Failure::Local)?;
        let (repository, archive) = (&scratch.path().join("git"), scratch.path().join("archive"));
        git(repository, &["init", "--quiet", "--bare", "--template=", "--object-format=sha1"])?;
        fs::create_dir_all(repository.join("info"))?;
        fs::write(repository.join("info/attributes"), ATTRIBUTES)?;
        // Not every server gives a commit by its name.
        git(repository, &["fetch", "--quiet", "--depth", "1", "--", remote, commit])
            .or_else(|_| git(repository, &["fetch", "--quiet", "--", remote, "+refs/*:refs/all/*"]))?;
        git(repository, &["cat-file", "-e", commit])
            .map_err(|_| Failure::Final(format!("it has no commit {commit}")))?;
        git(
            repository,
            &["archive", "--format=tar", "--prefix=source/", &format!("--output={}", archive.display()), commit],
        )?;
        let digest = self.cache.import(fs::File::open(archive)?).map_err(Failure::Local)?;
        Ok((digest, inspect(repository)?))
    }

    fn commit(&self, remote: &Remote, revision: &str) -> Result<Commit, Failure> {
        if let Ok(commit) = revision.parse() {
            return Ok(commit);
        }
        // An annotated tag is an object of its own, and `^{}` is the commit behind it.
        let names =
            [format!("refs/tags/{revision}^{{}}"), format!("refs/tags/{revision}"), format!("refs/heads/{revision}")];
        let listing = self.ask_remote(remote, &names.each_ref().map(String::as_str))?;
        let find =
            |name: &String| listing.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t')?.parse().ok());
        names.iter().find_map(find).ok_or_else(|| Failure::Final(format!("it has no tag or branch `{revision}`")))
    }

    /// A fetch stage has no git-lfs, so it could not make an archive with the real files.
    fn refuse_lfs(&self, remote: &Remote, archive: &Digest) -> Result<()> {
        let pointers = read_archive(fs::File::open(self.cache.file(archive))?, Format::Tar)?.pointers;
        if pointers.is_empty() {
            return Ok(());
        }
        let paths = list(pointers.iter().map(|path| path.strip_prefix("source/").unwrap_or(path)));
        Err(Error::failed(format!("{remote} cannot be pinned: it has only Git LFS pointers for {paths}")).help(
            "set `lfs = false` to keep the pointers, and add each file that the build needs as a later source, \
             with its URL and `dest`",
        ))
    }

    /// The repository first, and each submodule after the one that it is in.
    pub fn checkouts(&self, remote: &Remote, revision: &str, extent: Extent) -> Result<Vec<Checkout>> {
        let explain = |remote: &Remote, failure: Failure| {
            let help = "check the URL, the network and git's credentials; `rev` is a tag, a branch, or all 40 digits of a commit";
            failure.into_error(|why| Error::failed(format!("{remote} cannot be pinned: {why}")).help(help))
        };
        let commit = self.commit(remote, revision).map_err(|failure| explain(remote, failure))?;
        let (mut waiting, mut checkouts) = (vec![(".".to_owned(), remote.clone(), commit)], Vec::new());
        while let Some((path, remote, commit)) = waiting.pop() {
            let invalid = |why: String| {
                Error::failed(format!("{remote} cannot be pinned: {why}")).help("set `submodules = false`")
            };
            let inspect =
                |repository: &Path| if extent.submodules { submodules(repository, &commit) } else { Ok(Vec::new()) };
            let (sha256, inner) =
                self.archive(&remote, &commit, inspect).map_err(|failure| explain(&remote, failure))?;
            if extent.lfs {
                self.refuse_lfs(&remote, &sha256)?;
            }
            if checkouts.len() + waiting.len() + inner.len() > MAX_SUBMODULES {
                return Err(invalid(format!("it has more than {MAX_SUBMODULES} submodules")));
            }
            for (folder, url, commit) in inner.into_iter().rev() {
                let (url, commit) = (remote.submodule(&url).map_err(invalid)?, commit.parse().map_err(invalid)?);
                waiting.push((format!("{path}/{folder}"), url, commit));
            }
            let path: RelativePath = path.parse().map_err(invalid)?;
            checkouts.push(Checkout { path, location: Location::Git(remote, commit), sha256 });
        }
        Ok(checkouts)
    }
}
