//! `{{variable}}` in URLs, arguments and exports.
//!
//! Handlebars is not used here: a user's value must stay text unless it is exactly a variable, and a package's own
//! prefix has to stay a variable until the key that names the prefix is known.

use std::fmt;
use std::str::FromStr;

use crate::types::error::Result;
use crate::types::name::{Name, serde_as_string};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable(String),
}

impl Template {
    fn push(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Part::Text(text.to_owned())),
        }
    }

    pub fn expand(&self, lookup: impl Fn(&str) -> Result<Piece>) -> Result<Prefixed> {
        let mut pieces = Vec::new();
        for part in &self.0 {
            let piece = match part {
                Part::Text(text) => Piece::Text(text.clone()),
                Part::Variable(name) => lookup(name)?,
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
                (_, piece) => pieces.push(piece),
            }
        }
        Ok(Prefixed(pieces))
    }
}

/// An expanded template. Only the prefixes of packages are still open, since they are named after keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefixed(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Prefix(Name),
}

impl Prefixed {
    pub fn fill<'a>(&'a self, prefix: impl Fn(&Name) -> &'a str) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Prefix(package) => prefix(package),
        });
        pieces.collect()
    }

    pub fn without_prefixes(&self) -> String {
        self.fill(|_| "")
    }
}

/// Splits `{{ name }}` off the front of a text.
fn variable(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix("{{")?.trim_start_matches(' ');
    let (name, rest) = inner.split_at(inner.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))?);
    let rest = rest.trim_start_matches(' ').strip_prefix("}}")?;
    name.starts_with(|c: char| c.is_ascii_alphabetic()).then_some((name, rest))
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("a NUL character cannot be passed to a program: remove it".into());
        }
        let mut template = Self::default();
        while let Some(first) = text.chars().next() {
            text = if let Some(rest) = text.strip_prefix("{{{{") {
                template.push("{{");
                rest
            } else if let Some((name, rest)) = variable(text) {
                template.0.push(Part::Variable(name.to_owned()));
                rest
            } else {
                let (character, rest) = text.split_at(first.len_utf8());
                template.push(character);
                rest
            };
        }
        Ok(template)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(&text.replace("{{", "{{{{")),
            Part::Variable(name) => write!(f, "{{{{{name}}}}}"),
        })
    }
}

serde_as_string!(Template);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_whole_variables_expand() {
        let template: Template = "{{ version }} {{prefix}} {{{{prefix}} {{ {a}} {{1}}".parse().unwrap();
        let lookup = |name: &str| match name {
            "version" => Ok(Piece::Text("{{prefix}}".into())),
            _ => Ok(Piece::Prefix("p".parse().unwrap())),
        };
        assert_eq!(template.expand(lookup).unwrap().fill(|_| "/p"), "{{prefix}} /p {{prefix}} {{ {a}} {{1}}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_written_template_reads_back(text in r"(\{|\{|\}\}|a| |\{\{prefix\}\}){0,12}") {
            let template: Template = text.parse().unwrap();
            prop_assert_eq!(template.to_string().parse(), Ok(template));
        }
    }
}
