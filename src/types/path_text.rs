//! Paths as text, although a path can hold any bytes. One that is UTF-8 stands for itself.

use std::borrow::Cow;

/// A byte's stand-in is this plus the byte.
const STAND_INS: u32 = 0x10_ff00;

/// Each byte that is not UTF-8 becomes a [stand-in](is_stand_in).
pub fn lossless(bytes: &[u8]) -> String {
    if bytes.is_ascii() {
        return str::from_utf8(bytes).unwrap_or_default().to_owned();
    }
    let stand_in = |byte: &u8| char::from_u32(STAND_INS + u32::from(*byte)).unwrap_or_default();
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_stand_in(c) {
                text.extend(c.to_string().as_bytes().iter().map(stand_in));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().map(stand_in));
    }
    text
}

/// The last 128 characters, which are for private use.
pub fn is_stand_in(c: char) -> bool {
    u32::from(c) >= STAND_INS + 0x80
}

/// The bytes that [`lossless`] was given.
pub fn original(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() || !text.contains(is_stand_in) {
        return text.as_bytes().into();
    }
    let bytes = |c: char| if is_stand_in(c) { vec![c as u8] } else { c.to_string().into_bytes() };
    text.chars().flat_map(bytes).collect()
}

/// What [`lossless`] gave, for people: a stand-in is written as `\xE9`.
pub fn readable(text: &str) -> String {
    text.chars().map(|c| if is_stand_in(c) { format!("\\x{:X}", c as u8) } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_every_byte() {
        assert_eq!(lossless("é/\u{fffd}".as_bytes()), "é/\u{fffd}");
        assert_eq!(readable(&lossless(b"caf\xe9")), r"caf\xE9");
        for bytes in [&b"\xe9\xff/\xc3"[..], "\u{10ffe9}".as_bytes()] {
            assert_eq!(original(&lossless(bytes)), bytes);
        }
    }
}
