//! What the loader and the CUDA runtime read in an ELF file.

use std::collections::{BTreeMap, BTreeSet};

use goblin::elf::header::{ET_DYN, ET_EXEC};

use crate::types::digest::Digest;

pub const MAGIC: &[u8] = b"\x7fELF";

const FATBIN_MAGIC: u32 = 0xba55_ed50;

#[derive(Debug, Default)]
pub struct Elf {
    /// The class and the machine. The loader passes over a library of another kind.
    pub kind: (bool, u16),
    pub soname: String,
    pub needed: Vec<String>,
    pub run_path: Vec<String>,
    /// Whether that is a `DT_RPATH`, which comes before `LD_LIBRARY_PATH` and also serves the libraries under it.
    pub is_inherited: bool,
    /// Each version that it needs, such as `GLIBC_2.34`, with a symbol that has it.
    pub symbol_versions: BTreeMap<String, Option<String>>,
    pub device_code: BTreeSet<DeviceCode>,
    /// Of the whole file, if it has a soname.
    pub digest: Option<Digest>,
}

/// For one GPU architecture, such as 75.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceCode {
    Binary(u32),
    Ptx(u32),
}

impl DeviceCode {
    pub fn architecture(self) -> u32 {
        let (Self::Binary(architecture) | Self::Ptx(architecture)) = self;
        architecture
    }

    /// A binary serves the later cards of its own generation. The driver compiles PTX for any later card.
    pub fn runs_on(self, card: u32) -> bool {
        self.architecture() <= card && (matches!(self, Self::Ptx(_)) || self.architecture() / 10 == card / 10)
    }
}

impl Elf {
    /// `None` for anything but a program or a shared library.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let elf = goblin::elf::Elf::parse(bytes).ok().filter(|elf| matches!(elf.header.e_type, ET_EXEC | ET_DYN))?;
        let text = |offset: usize| elf.dynstrtab.get_at(offset).map(str::to_owned);
        let mut users = BTreeMap::new();
        for (version, symbol) in elf.versym.iter().flat_map(|versions| versions.iter().zip(elf.dynsyms.iter())) {
            users.entry(version.version()).or_insert(symbol.st_name);
        }
        let mut symbol_versions = BTreeMap::new();
        for library in elf.verneed.iter().flat_map(|section| section.iter()) {
            let user = |index: u16| text(*users.get(&index)?);
            symbol_versions
                .extend(library.iter().filter_map(|need| Some((text(need.vna_name)?, user(need.vna_other)))));
        }

        let is_inherited = elf.runpaths.is_empty();
        let paths = if is_inherited { &elf.rpaths } else { &elf.runpaths };
        let sections = |name: &'static str| {
            let names = &elf.shdr_strtab;
            elf.section_headers.iter().filter(move |section| names.get_at(section.sh_name) == Some(name))
        };
        // cuFFT has only a stub in the usual section, and its kernels among its large data.
        let has_device_code = sections(".nv_fatbin").next().is_some();
        let fatbins = sections(".nv_fatbin").chain(sections(".ldata").filter(|_| has_device_code));
        Some(Self {
            kind: (elf.is_64, elf.header.e_machine),
            soname: elf.soname.unwrap_or_default().to_owned(),
            needed: elf.libraries.iter().map(|name| (*name).to_owned()).collect(),
            // The loader ignores a run path that is empty as a whole.
            run_path: paths
                .iter()
                .filter(|path| !path.is_empty())
                .flat_map(|path| path.split(':'))
                .map(str::to_owned)
                .collect(),
            is_inherited,
            digest: elf.soname.map(|_| Digest::of(bytes)),
            symbol_versions,
            device_code: fatbins.filter_map(|section| bytes.get(section.file_range()?)).flat_map(device_code).collect(),
        })
    }
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let field = bytes.get(offset..offset + size)?;
    field.iter().rev().try_fold(0usize, |sum, byte| sum.checked_mul(256)?.checked_add(usize::from(*byte)))
}

/// Splits off a record whose header holds its own size in the given field, and the size of its body at offset 8.
fn record(bytes: &[u8], (offset, size): (usize, usize)) -> Option<(&[u8], &[u8])> {
    let header = number(bytes, offset, size).filter(|header| *header >= 16)?;
    bytes.get(header..)?.split_at_checked(number(bytes, 8, 8)?)
}

/// The section is a row of containers, with padding between them. A container is a row of entries, one for each
/// architecture and kind of code. NVIDIA does not document this; the tests compare it with what nvcc is asked for.
pub fn device_code(mut section: &[u8]) -> BTreeSet<DeviceCode> {
    let mut found = BTreeSet::new();
    while let Some(start) = memchr::memmem::find(section, &FATBIN_MAGIC.to_le_bytes()) {
        let (mut entries, rest) = record(&section[start..], (6, 2)).unwrap_or((&[], &section[start + 1..]));
        while let Some((_, next)) = record(entries, (4, 4)) {
            let architecture = number(entries, 28, 4).and_then(|number| u32::try_from(number).ok());
            found.extend(match number(entries, 0, 2) {
                Some(1) => architecture.map(DeviceCode::Ptx),
                Some(2) => architecture.map(DeviceCode::Binary),
                _ => None,
            });
            entries = next;
        }
        section = rest;
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_binary_serves_its_generation_and_ptx_all_later_ones() {
        let cards =
            |code: DeviceCode| [75, 80, 86, 90].into_iter().filter(|card| code.runs_on(*card)).collect::<Vec<_>>();
        assert_eq!(cards(DeviceCode::Binary(80)), [80, 86]);
        assert_eq!(cards(DeviceCode::Ptx(80)), [80, 86, 90]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damaged_device_code_is_read_to_its_end(tail in prop::collection::vec(prop::sample::select(&[0u8, 0, 0, 1, 2, 16, 64, 255]), 0..200)) {
            let section = [&FATBIN_MAGIC.to_le_bytes()[..], &[1, 0, 16, 0, 64, 0, 0, 0, 0, 0, 0, 0], &tail].concat();
            prop_assert!(device_code(&section).len() <= 4);
        }
    }
}
