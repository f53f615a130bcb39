//! A file inside a Dockerfile or a script.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

/// Docker's parser gives up on a line of 64 KiB.
const MAX_LINE: usize = 60_000;

#[derive(Serialize)]
pub struct Heredoc {
    /// It ends in `.base64` if the text is encoded.
    pub name: String,
    pub text: String,
    pub delimiter: String,
    pub is_encoded: bool,
}

impl Heredoc {
    /// What one of the engines would not carry byte for byte goes in base64.
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        let safe = |text: &&str| {
            text.ends_with('\n') && !text.contains(['\r', '\0']) && text.lines().all(|line| line.len() < MAX_LINE)
        };
        let Some(text) = str::from_utf8(bytes).ok().filter(safe) else {
            let text = bytes.chunks(57).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect::<String>() + "\n";
            return Self { name: format!("{name}.base64"), text, delimiter: "END_BASE64".to_owned(), is_encoded: true };
        };
        let mut delimiter = "EOF".to_owned();
        while text.lines().any(|line| line.trim() == delimiter) {
            delimiter.push('_');
        }
        Self { name: name.to_owned(), text: text.to_owned(), delimiter, is_encoded: false }
    }
}
