//! SHA-256 digests of bytes, and of documents in a canonical encoding.

use std::fmt;
use std::io::{self, Read, Write as _};
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::types::name::serde_as_string;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Of the name, and not of what is there.
    pub fn of_path(path: &std::path::Path) -> Self {
        Self::of(path.as_os_str().as_encoded_bytes())
    }

    pub fn of_pieces<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Self {
        Self(pieces.fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    pub fn of_reader(mut reader: impl Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        io::copy(&mut reader, &mut hasher)?;
        Ok(hasher.finish())
    }

    /// Hashes a document. Keys are made this way, so the encoding must never change.
    pub fn of_document(document: &impl Serialize) -> Self {
        let mut bytes = Vec::new();
        encode(&to_value(document), &mut bytes);
        Self::of(bytes)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Spreads digests evenly over `0..count`.
    pub fn modulo(&self, count: usize) -> usize {
        usize::from(u16::from_be_bytes([self.0[0], self.0[1]])) % count
    }

    /// The first 16 hex digits.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

/// Turns one of envgen's own types into the form that is hashed, compared and written.
pub fn to_value(document: &impl Serialize) -> Value {
    serde_json::to_value(document).expect("envgen's documents have only strings as keys")
}

/// How a plain enum is spelled in files.
pub fn to_label(value: impl Serialize) -> String {
    to_value(&value).as_str().unwrap_or_default().to_owned()
}

/// Bencode, with `t` and `f` for booleans and `n` for null.
fn encode(value: &Value, out: &mut Vec<u8>) {
    let string = |text: &str, out: &mut Vec<u8>| {
        let _ = write!(out, "{}:", text.len());
        out.extend_from_slice(text.as_bytes());
    };
    match value {
        Value::Null => out.push(b'n'),
        Value::Bool(value) => out.push(if *value { b't' } else { b'f' }),
        Value::Number(number) => out.extend(format!("i{number}e").bytes()),
        Value::String(text) => string(text, out),
        Value::Array(items) => {
            out.push(b'l');
            items.iter().for_each(|item| encode(item, out));
            out.push(b'e');
        }
        Value::Object(fields) => {
            let mut fields: Vec<(&String, &Value)> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key);
            out.push(b'd');
            for (key, value) in fields {
                string(key, out);
                encode(value, out);
            }
            out.push(b'e');
        }
    }
}

/// Hashes what is written to it.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hex =
            text.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("sha256")).map_or(text, |(_, hex)| hex);
        let invalid = || format!("{text:?} is not a SHA-256 digest: expected 64 hex digits, as `sha256sum` prints");
        if hex.len() != 64 {
            return Err(invalid());
        }
        let mut bytes = [0; 32];
        for (index, digit) in hex.chars().enumerate() {
            bytes[index / 2] = bytes[index / 2] << 4 | digit.to_digit(16).ok_or_else(invalid)? as u8;
        }
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        let pairs = self.0.map(|byte| [digit(byte >> 4), digit(byte & 15)]);
        f.write_str(str::from_utf8(pairs.as_flattened()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_string!(Digest);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_canonical_encoding_is_fixed() {
        let document = json!({ "b": [1, true, false, null], "a": "é" });
        assert_eq!(Digest::of_document(&document), Digest::of("d1:a2:é1:bli1etfnee"));
    }

    #[test]
    fn digests_are_read_as_people_paste_them() {
        let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(Digest::of("abc").to_string(), abc);
        assert_eq!(format!("sha256:{}", abc.to_uppercase()).parse(), Ok(Digest::of("abc")));
        assert!(abc[1..].parse::<Digest>().is_err());
        assert!("é".repeat(32).parse::<Digest>().is_err());
    }
}
