//! Bytes that should be UTF-8 text, and may not be.

use std::borrow::Cow;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A file, a page or a program's output, without its byte-order mark. What is not UTF-8 becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    without_mark(&verbatim(bytes)).to_owned()
}

/// The same for a path, a field or a signed text, where a leading U+FEFF is content.
pub fn verbatim(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Undoes what editors and Windows checkouts do to a text.
pub fn normalise(text: &str) -> String {
    without_mark(text).replace("\r\n", "\n")
}

fn without_mark(text: &str) -> &str {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_takes_away_only_what_it_says() {
        let bytes = b"\xef\xbb\xbfa\xff\r\n";
        assert_eq!(verbatim(bytes), "\u{feff}a\u{fffd}\r\n");
        assert_eq!(decode(bytes), "a\u{fffd}\r\n");
        assert_eq!(normalise(&verbatim(bytes)), "a\u{fffd}\n");
    }
}
