//! The CUDA that a `.deb` is built for, as NVIDIA writes it: `8.9.7.29-1+cuda11.8`, or `libcudnn9-cuda-12`.

use std::fmt;

use super::Deb;
use crate::types::version::Version;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flavour {
    pub major: u64,
    minor: Option<u64>,
}

impl Flavour {
    pub fn of_cuda(version: &Version) -> Self {
        Self { major: version.number(0), minor: Some(version.number(1)) }
    }

    pub fn of(deb: &Deb) -> Option<Self> {
        Self::find(&deb.version).or_else(|| Self::find(&deb.name))
    }

    /// The one that a name, a version or a request mentions.
    pub fn find(text: &str) -> Option<Self> {
        let (_, rest) = ["+cuda", "-cuda-", "-cuda"].into_iter().find_map(|marker| text.split_once(marker))?;
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
        let mut numbers = rest[..end].split('.').map(|number| number.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next().flatten() })
    }

    /// The smaller, the better it suits an image with `cuda`: the same minor version, then older ones, then newer ones.
    pub fn distance(self, cuda: Self) -> impl Ord + Copy {
        let (own, wanted) = self.minor.zip(cuda.minor).unwrap_or_default();
        (self.major != cuda.major, own > wanted, own.abs_diff(wanted))
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA {}", self.major)?;
        self.minor.map_or(Ok(()), |minor| write!(f, ".{minor}"))
    }
}
