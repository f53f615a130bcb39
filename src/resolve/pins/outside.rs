//! What only the network can answer.

use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::{self, Deb, SourceList};
use crate::ecosystem::python::{self, Wheel};
use crate::lockfile::Checkout;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::remote::{Extent, Remote};

/// By default it answers with blanks.
pub trait PackageSource {
    fn debs(&mut self, _: SourceList<'_>, _: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        Ok(Vec::new())
    }

    fn wheels(&mut self, _: &python::Problem<'_>) -> Result<Vec<Wheel>> {
        Ok(Vec::new())
    }

    fn digest(&mut self, _: &[Location]) -> Result<Digest> {
        Ok(Digest::of(""))
    }

    fn checkouts(&mut self, _: &Remote, _revision: &str, _: Extent) -> Result<Vec<Checkout>> {
        Ok(Vec::new())
    }

    /// No blank will do for this one, since everything else follows from it.
    fn base_image(&mut self, name: &Reference, _: Platform) -> Result<BaseImage> {
        Err(Error::failed(format!("the base image {name} is not pinned")).help("run `envgen lock`"))
    }
}

/// What is derived with it is good only for being compared with the old lock.
pub struct Offline;

impl PackageSource for Offline {}
