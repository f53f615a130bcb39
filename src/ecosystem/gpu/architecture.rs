//! A GPU architecture, in the spellings of nvcc, CMake and PyTorch.

use std::fmt;
use std::str::FromStr;

use crate::types::name::serde_as_string;
use crate::types::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct Architecture {
    /// As in `sm_90a`.
    pub number: Version,
    pub code: Code,
}

/// What is compiled for an architecture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    /// Machine code. CMake adds PTX to that, and PyTorch does not.
    Usual,
    Real,
    Virtual,
    Both,
}

impl Code {
    /// Takes it off an architecture or a card. The rest is in lower case.
    pub fn split(written: &str) -> (String, Self) {
        let text = written.to_lowercase();
        let text = text.trim();
        let ending = |mark: char, word: &str| text.strip_suffix(word)?.trim_end().strip_suffix(mark);
        let forms = [
            (ending('+', "ptx"), Self::Both),
            (ending('-', "real"), Self::Real),
            (ending('-', "virtual").or(text.strip_prefix("compute_")), Self::Virtual),
        ];
        let (bare, code) =
            forms.into_iter().find_map(|(bare, code)| Some((bare?, code))).unwrap_or((text, Self::Usual));
        (bare.to_owned(), code)
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Usual, Self::Real) | (Self::Real, Self::Usual) => Self::Usual,
            _ => Self::Both,
        }
    }
}

impl Architecture {
    /// Sorted, and each once.
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut all: Vec<Self> = all.into_iter().cloned().collect();
        all.sort_by(|a, b| a.number.cmp(&b.number));
        let merge = |same: &[Self]| Self {
            number: same[0].number.clone(),
            code: same.iter().fold(same[0].code, |code, other| code.and(other.code)),
        };
        all.chunk_by(|a, b| a.number == b.number).map(merge).collect()
    }

    /// 90 for `90a`.
    pub fn card(&self) -> u32 {
        self.number.to_string().trim_end_matches(char::is_alphabetic).parse().unwrap_or_default()
    }

    pub fn has_machine_code(&self) -> bool {
        self.code != Code::Virtual
    }

    pub fn has_ptx(&self) -> bool {
        matches!(self.code, Code::Virtual | Code::Both)
    }

    /// The values of nvcc's `--generate-code`. As with CMake, the usual has both kinds.
    pub fn for_nvcc(&self) -> impl Iterator<Item = String> {
        let kinds = [("sm", self.has_machine_code()), ("compute", self.code != Code::Real)];
        let wanted = kinds.into_iter().filter(|(_, is_wanted)| *is_wanted);
        wanted.map(|(kind, _)| format!("arch=compute_{0},code={kind}_{0}", self.number))
    }

    pub fn for_pytorch(&self) -> String {
        let mut text = self.number.to_string();
        text.insert(text.trim_end_matches(char::is_alphabetic).len() - 1, '.');
        text + if self.has_ptx() { "+PTX" } else { "" }
    }
}

impl FromStr for Architecture {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (text, code) = Code::split(written);
        let text = text.replace(' ', "");
        let bare = text.strip_prefix("sm_").unwrap_or(&text);
        let (digits, letter) = bare.split_at(bare.strip_suffix(['a', 'f']).unwrap_or(bare).len());
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        if (2..=3).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit()) {
            return Ok(Self { number: format!("{digits}{letter}").parse()?, code });
        }
        Err(match &*text {
            "native" | "auto" => format!("`{written}` cannot work: an image build sees no GPU"),
            "all" | "all-major" => format!("`{written}` would change with the compiler: list the architectures"),
            _ if text.contains([';', ',']) => format!("`{written}` is several architectures: give each its own string"),
            _ => format!("`{written}` is not a GPU architecture"),
        })
    }
}

/// As CMake spells it.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Code::Usual | Code::Both => write!(f, "{}", self.number),
            Code::Real => write!(f, "{}-real", self.number),
            Code::Virtual => write!(f, "{}-virtual", self.number),
        }
    }
}

serde_as_string!(Architecture);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_reaches_cmake_and_pytorch() {
        for (written, cmake, pytorch) in [
            ("75 7.5 sm_75", "75", "7.5"),
            ("9.0+PTX", "90", "9.0+PTX"),
            ("90-real compute_90", "90", "9.0+PTX"),
            ("12.0a-real", "120a-real", "12.0a"),
            ("100-virtual", "100-virtual", "10.0+PTX"),
        ] {
            let all: Vec<Architecture> = written.split(' ').map(|text| text.parse().unwrap()).collect();
            let [only] = &Architecture::merged(&all)[..] else { panic!("{written}") };
            assert_eq!((&*only.to_string(), &*only.for_pytorch()), (cmake, pytorch));
        }
        for bad in ["", "9", "8.60", "1000", "8.0;8.6", "native", "+PTX", "é0"] {
            assert!(bad.parse::<Architecture>().is_err(), "{bad}");
        }
    }
}
