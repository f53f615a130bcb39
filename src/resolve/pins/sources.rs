//! Pins sources: files by their digests, and git repositories by their commits.

use super::Deriver;
use super::context::Context;
use crate::lockfile::{Checkout, Lock, Owner, Source};
use crate::manifest::spec::{self, Format};
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::name::RelativePath;
use crate::types::remote::{Extent, Remote};
use crate::types::template::Template;

impl Deriver<'_> {
    pub(super) fn sources(
        &mut self,
        context: &Context<'_>,
        owner: Owner<'_>,
        sources: &[spec::Source],
        origin: &Origin,
    ) -> Result<Vec<Source>> {
        let mut pinned = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let origin = origin.key(index);
            if !context.scope.holds(source.when.as_ref(), || origin.clone())? {
                continue;
            }
            if let Some(url) = &source.git {
                pinned.extend(self.repository(context, owner, source, url, &origin)?);
                continue;
            }
            if source.rev.is_some() || source.submodules.is_some() || source.lfs.is_some() {
                return Err(origin
                    .invalid("`rev`, `submodules` and `lfs` are for a git source")
                    .help("name its URL in `git`"));
            }
            let location = |(index, url): (usize, &Template)| {
                let origin = origin.key("urls").key(index);
                context.text(url, &origin)?.parse().map_err(|why: String| origin.invalid(why))
            };
            let urls: Vec<Location> = source.urls.iter().enumerate().map(location).collect::<Result<_>>()?;
            let (format, dest) = placement(source, &urls, &origin)?;
            let sha256 = source.sha256.map_or_else(|| self.find_digest(owner, &urls, &origin), Ok)?;
            pinned.push(Source { sha256, format, dest, urls });
        }
        Ok(pinned)
    }

    /// One source for the repository, and one for each submodule.
    fn repository(
        &mut self,
        context: &Context<'_>,
        owner: Owner<'_>,
        source: &spec::Source,
        url: &Template,
        origin: &Origin,
    ) -> Result<Vec<Source>> {
        if !source.urls.is_empty() || source.sha256.is_some() || source.unpack.is_some() {
            let error = origin.invalid("a git source has no `urls`, `sha256` or `unpack`");
            return Err(error.help("remove them; `rev` can be a whole commit"));
        }
        let remote: Remote =
            context.text(url, &origin.key("git"))?.parse().map_err(|why: String| origin.key("git").invalid(why))?;
        let revision = source
            .rev
            .as_ref()
            .ok_or_else(|| origin.invalid("missing key `rev`").help("name a tag, a branch or a commit"))?;
        let revision = context.text(revision, &origin.key("rev"))?;
        let extent = Extent { submodules: source.submodules != Some(false), lfs: source.lfs != Some(false) };
        let checkouts =
            self.checkouts(owner, &remote, &revision, extent).map_err(|error| error.at(origin.place("")))?;
        let place = |Checkout { path, location, sha256 }: Checkout| {
            let dest = format!("{}/{path}", source.dest.as_deref().unwrap_or("."));
            let dest = dest.parse().map_err(|why: String| origin.key("dest").invalid(why))?;
            Ok(Source { sha256, format: Format::Tar, dest, urls: vec![location] })
        };
        checkouts.into_iter().map(place).collect()
    }

    /// A git source keeps its commit for as long as it keeps its owner's version, its URL and its `rev`.
    fn checkouts(
        &mut self,
        owner: Owner<'_>,
        remote: &Remote,
        revision: &str,
        extent: Extent,
    ) -> Result<Vec<Checkout>> {
        let owner = owner.to_string();
        let alone = if extent.submodules { "" } else { " alone" };
        let pointers = if extent.lfs { "" } else { " pointers" };
        let name = format!("{remote} {revision}{alone}{pointers}");

        let (mut known, mut commit) = (None, None);
        for (other, checkouts) in
            [self.old, &self.lock].into_iter().filter_map(|lock| lock.checkouts.get(&owner)).flatten()
        {
            if other.split(' ').take(2).eq([&**remote, revision])
                && let Some(Checkout { location: Location::Git(_, pinned), .. }) = checkouts.first()
            {
                commit.get_or_insert(pinned);
                if *other == name {
                    known.get_or_insert(checkouts);
                }
            }
        }
        let checkouts = match known {
            Some(checkouts) => checkouts.clone(),
            None => self.outside.checkouts(remote, commit.map_or(revision, |commit| commit), extent)?,
        };
        self.lock.checkouts.entry(owner).or_default().insert(name, checkouts.clone());
        Ok(checkouts)
    }

    /// A source without `sha256` keeps its pin for as long as it keeps its owner's version and its first URL.
    fn find_digest(&mut self, owner: Owner<'_>, urls: &[Location], origin: &Origin) -> Result<Digest> {
        let owner = owner.to_string();
        let known = |lock: &Lock| lock.found.get(&owner)?.get(urls.first()?).copied();
        let digest = match known(self.old).or_else(|| known(&self.lock)) {
            Some(digest) => digest,
            None => self.outside.digest(urls).map_err(|error| error.at(origin.place("it has no sha256 yet")))?,
        };
        self.lock.found.entry(owner).or_default().extend(urls.first().map(|url| (url.clone(), digest)));
        Ok(digest)
    }
}

/// How a source is unpacked, and where to.
fn placement(source: &spec::Source, urls: &[Location], origin: &Origin) -> Result<(Format, RelativePath)> {
    let names: Vec<String> = urls.iter().map(Location::file_name).collect();
    let name = names.first().ok_or_else(|| origin.invalid("this source has no URL").help("add one to `urls`"))?;
    let format = match (source.unpack, names.iter().find_map(|name| Format::of_archive(name))) {
        (Some(false), _) => Format::File,
        (_, Some(format)) => format,
        (None, None) if !name.contains(".tar.") => Format::File,
        _ => {
            let error = origin.invalid(format!("envgen cannot tell how to unpack {name}"));
            return Err(
                error.help("name its kind at the end of the URL, as in ...#/name.tar.gz, or set `unpack = false`")
            );
        }
    };
    let mut dest = source.dest.clone().unwrap_or_else(|| "./".to_owned());
    if format == Format::File && (dest == "." || dest.ends_with('/')) {
        // The name is in the key, which the order of mirrors must not change.
        if name.is_empty() || names.iter().any(|other| other != name) {
            return Err(origin.invalid("the URLs do not give this file one name").help("give it one with `dest`"));
        }
        dest = format!("{dest}/{name}");
    }
    Ok((format, dest.parse().map_err(|why: String| origin.key("dest").invalid(why))?))
}
