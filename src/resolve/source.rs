//! What only the network can answer.

use super::Table;
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::conda::Record;
use crate::ecosystem::deb::{self, Deb, Index, SourceList};
use crate::ecosystem::python::{self, Wheel};
use crate::lockfile::Checkout;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};
use crate::types::location::Location;
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::remote::{Extent, Remote};

pub trait PackageSource {
    /// In waves.
    fn debs(&mut self, sources: SourceList<'_>, problem: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>>;
    fn index(&mut self, sources: SourceList<'_>, platform: Platform) -> Result<Index>;
    fn wheels(&mut self, problem: &python::Problem<'_>) -> Result<Vec<Wheel>>;
    /// conda-forge's files of one name.
    fn conda(&mut self, platform: Platform, name: &str) -> Result<Vec<Record>>;
    fn pin(&mut self, locations: &[Location]) -> Result<Pin>;
    fn checkouts(&mut self, remote: &Remote, revision: &str, extent: Extent) -> Result<Vec<Checkout>>;
    fn base_image(&mut self, name: &Reference, platform: Platform) -> Result<BaseImage>;

    /// [`Deb::source`], from the file itself, if that can be had.
    fn source_package(&mut self, _: &Deb) -> Option<String> {
        None
    }

    /// The indexes that have a package of this name. It is for advice, so one that cannot be read has none.
    fn namesakes(&mut self, _: SourceList<'_>, _: Platform, _: &str) -> Vec<Table> {
        Vec::new()
    }
}

/// What downloading a file has shown.
pub struct Pin {
    pub sha256: Digest,
    /// The paths that its `.gitmodules` names, and under which it has no file.
    pub empty_submodules: Vec<String>,
}

impl Pin {
    pub fn warning(&self) -> Option<String> {
        (!self.empty_submodules.is_empty()).then(|| {
            format!(
                "the archive has no files of its submodules {}; if the build needs them, take it with `git` and `rev`, \
                 or add a source with that `dest`",
                list(&self.empty_submodules)
            )
        })
    }
}

/// Refuses every question.
#[derive(Default)]
pub struct Offline {
    /// What it has been asked for.
    pub missing: Option<String>,
}

impl Offline {
    fn refuse<T>(&mut self, what: String) -> Result<T> {
        Err(Error::failed(&*self.missing.insert(format!("the lock does not pin {what}"))).help("run `envgen lock`"))
    }
}

impl PackageSource for Offline {
    fn debs(&mut self, _: SourceList<'_>, problem: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        self.refuse(format!("the .deb files for {}", list(problem.requests)))
    }

    fn index(&mut self, sources: SourceList<'_>, _: Platform) -> Result<Index> {
        self.refuse(format!("the security fixes for {} {}", sources.distro, sources.suite))
    }

    fn wheels(&mut self, problem: &python::Problem<'_>) -> Result<Vec<Wheel>> {
        self.refuse(format!("the wheels for {}", list(&problem.requirements.requests)))
    }

    fn conda(&mut self, _: Platform, name: &str) -> Result<Vec<Record>> {
        self.refuse(format!("the conda package {name}"))
    }

    fn pin(&mut self, locations: &[Location]) -> Result<Pin> {
        self.refuse(list(locations.first()))
    }

    fn checkouts(&mut self, remote: &Remote, revision: &str, _: Extent) -> Result<Vec<Checkout>> {
        self.refuse(format!("{revision} of {remote}"))
    }

    fn base_image(&mut self, name: &Reference, platform: Platform) -> Result<BaseImage> {
        self.refuse(format!("the base image {} ({platform})", name.repository()))
    }
}

/// Makes answers up: each request gets one file of its own.
#[cfg(any(test, fuzzing))]
pub struct Invented;

#[cfg(any(test, fuzzing))]
impl PackageSource for Invented {
    fn debs(&mut self, _: SourceList<'_>, problem: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        let deb = |request: &String| {
            let name = request.split(' ').next();
            let deb = serde_json::json!({
                "name": name, "version": "3", "arch": "all", "sha256": Digest::of(request), "location": "debian:x",
            });
            serde_json::from_value(deb).unwrap()
        };
        Ok(vec![problem.requests.iter().map(deb).collect()])
    }

    fn index(&mut self, _: SourceList<'_>, platform: Platform) -> Result<Index> {
        Ok(Index::new(platform, Vec::new()))
    }

    fn wheels(&mut self, _: &python::Problem<'_>) -> Result<Vec<Wheel>> {
        Ok(Vec::new())
    }

    fn conda(&mut self, _: Platform, name: &str) -> Result<Vec<Record>> {
        let location = format!("conda-forge:noarch/{name}-3-0.conda");
        let package =
            serde_json::json!({ "name": name, "version": "3", "sha256": Digest::of(name), "location": location });
        Ok(serde_json::from_value::<crate::ecosystem::conda::Package>(package).into_iter().map(Record::from).collect())
    }

    fn pin(&mut self, locations: &[Location]) -> Result<Pin> {
        Ok(Pin { sha256: Digest::of(list(locations)), empty_submodules: Vec::new() })
    }

    fn checkouts(&mut self, remote: &Remote, revision: &str, extent: Extent) -> Result<Vec<Checkout>> {
        Offline::default().checkouts(remote, revision, extent)
    }

    fn base_image(&mut self, name: &Reference, platform: Platform) -> Result<BaseImage> {
        Offline::default().base_image(name, platform)
    }
}
