//! Makes a list of sources concrete.

use super::context::Context;
use crate::ecosystem::conda;
use crate::manifest::selector::FileRules;
use crate::manifest::spec::{self, Format};
use crate::resolve::environment::{Folder, Revision, Source, SourceKind};
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::name::{RelativePath, UNCOPYABLE};
use crate::types::remote::Extent;
use crate::types::template::Template;

pub fn sources(context: &Context<'_>, written: &[spec::Source], origin: &Origin) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for (index, source) in written.iter().enumerate() {
        let origin = origin.key(index);
        if context.scope.holds(source.when.as_ref(), || origin.clone())? {
            check_keys(source, &origin)?;
            sources.push(match (&source.conda, &source.git) {
                _ if let Some(path) = &source.path => workspace_folder(context, source, path, origin)?,
                (Some(spec), _) => conda_package(context, source, spec, origin)?,
                _ if source.optional || !source.with.is_empty() => {
                    let error = origin.invalid("`optional` and `with` are for a source from conda-forge");
                    return Err(error.help("remove them, or name the package in `conda`"));
                }
                (None, Some(url)) => repository(context, source, url, origin)?,
                (None, None) => file(context, source, origin)?,
            });
        }
    }
    Ok(sources)
}

fn check_keys(source: &spec::Source, origin: &Origin) -> Result<()> {
    let spec::Source { urls, sha256, unpack, git, rev, submodules, lfs, conda, with, optional, path, .. } = source;
    let has_others =
        [!urls.is_empty(), sha256.is_some(), unpack.or(*submodules).or(*lfs).is_some(), !with.is_empty(), *optional];
    if path.is_some() && (has_others.contains(&true) || [git, rev, conda].iter().any(|key| key.is_some())) {
        return Err(origin.invalid("a folder has no keys of a download").help("keep `path`, `dest` and `when`"));
    }
    Ok(())
}

fn workspace_folder(
    context: &Context<'_>,
    source: &spec::Source,
    path: &RelativePath,
    origin: Origin,
) -> Result<Source> {
    check_copyable(path, &origin.key("path"))?;
    let rules = FileRules::of_folder(path.clone());
    let tree = context.scope.target.catalog.hash(&rules).map_err(|error| error.at(origin.key("path").place("")))?;
    let tree = tree.ok_or_else(|| {
        let error = origin.key("path").invalid(format!("the workspace has no files in {path}"));
        error.help("name a folder, relative to the workspace; if it is a submodule, run `git submodule update --init`")
    })?;
    Ok(Source { what: SourceKind::Folder(Folder { rules, tree }), dest: folder(source, &origin)?, origin })
}

pub fn check_copyable(folder: &RelativePath, origin: &Origin) -> Result<()> {
    if folder.contains(UNCOPYABLE) {
        let error = origin.invalid("a Dockerfile cannot name a folder with any of $ \" ' \\ * ? [ <");
        return Err(error.help("write / between folders, or else rename the folder"));
    }
    Ok(())
}

pub fn needs_git(source: &SourceKind) -> bool {
    match source {
        SourceKind::File { urls, .. } => urls.iter().any(|url| matches!(url, Location::Git(..))),
        SourceKind::Git(_) => true,
        SourceKind::Conda(_) | SourceKind::Folder(_) => false,
    }
}

fn file(context: &Context<'_>, source: &spec::Source, origin: Origin) -> Result<Source> {
    if source.rev.is_some() || source.submodules.is_some() || source.lfs.is_some() {
        return Err(origin.invalid("`rev`, `submodules` and `lfs` are for a git source").help("name its URL in `git`"));
    }
    let mut urls = Vec::new();
    for (index, url) in source.urls.iter().enumerate() {
        let origin = origin.key("urls").key(index);
        urls.push(context.text(url, &origin)?.parse().map_err(|why: String| origin.invalid(why))?);
    }
    let (format, dest) = placement(source, &urls, &origin)?;
    Ok(Source { what: SourceKind::File { urls, sha256: source.sha256, format }, dest, origin })
}

fn repository(context: &Context<'_>, source: &spec::Source, url: &Template, origin: Origin) -> Result<Source> {
    if !source.urls.is_empty() || source.sha256.is_some() || source.unpack.is_some() {
        let error = origin.invalid("a git source has no `urls`, `sha256` or `unpack`");
        return Err(error.help("remove them; `rev` can be a whole commit"));
    }
    let remote =
        context.text(url, &origin.key("git"))?.parse().map_err(|why: String| origin.key("git").invalid(why))?;
    let Some(name) = &source.rev else {
        return Err(origin.invalid("missing key `rev`").help("name a tag, a branch or a commit"));
    };
    let extent = Extent { submodules: source.submodules != Some(false), lfs: source.lfs != Some(false) };
    let revision = Revision { remote, name: context.text(name, &origin.key("rev"))?, extent };
    Ok(Source { what: SourceKind::Git(revision), dest: folder(source, &origin)?, origin })
}

fn conda_package(context: &Context<'_>, source: &spec::Source, spec: &Template, origin: Origin) -> Result<Source> {
    let spec::Source { urls, sha256, unpack, git, rev, submodules, lfs, with, optional, .. } = source;
    if !urls.is_empty()
        || sha256.is_some()
        || git.is_some()
        || rev.is_some()
        || unpack.or(*submodules).or(*lfs).is_some()
    {
        let error = origin.invalid("a source from conda-forge has no keys of a file or a repository");
        return Err(error.help("keep `conda`, `with`, `optional`, `dest` and `when`"));
    }
    let spec =
        context.text(spec, &origin.key("conda"))?.parse().map_err(|why: String| origin.key("conda").invalid(why))?;
    let what = SourceKind::Conda(conda::Source { spec, with: with.clone(), optional: *optional });
    Ok(Source { what, dest: folder(source, &origin)?, origin })
}

fn folder(source: &spec::Source, origin: &Origin) -> Result<RelativePath> {
    source.dest.as_deref().unwrap_or(".").parse().map_err(|why: String| origin.key("dest").invalid(why))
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
