//! The lock's own TOML writer: no upgrade of a crate may change its bytes.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};

use serde::Serialize;
use serde_json::Value;

use super::merge::MARKERS;
use super::{FORMAT, Lock};
use crate::types::digest::to_value;

const WIDTH: usize = 100;

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by `envgen lock`. Commit it; do not edit it.\nformat = {FORMAT}")?;
        // What people read comes first.
        top(f, "variants", &self.variants, 1)?;
        top(f, "packages", &self.packages, 0)?;
        top(f, "found", &self.found, 0)?;
        top(f, "checkouts", &self.checkouts, 0)?;
        top(f, "wheel-sets", &self.wheel_sets, 0)?;
        top(f, "deb-sets", &self.deb_sets, 0)?;
        top(f, "debs", &self.debs, 0)?;
        top(f, "bases", &self.bases, 1)?;
        top(f, "recipes", &self.recipes, 0)?;
        section(f, "kit", &to_value(&self.kit), 0)?;
        top(f, "files", &self.files, 0)
    }
}

/// Each entry gets a header, and so do `depth` levels under it. One at a time, a large lock takes little memory.
fn top(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    table: &BTreeMap<impl ToString, impl Serialize>,
    depth: usize,
) -> fmt::Result {
    table
        .iter()
        .try_for_each(|(id, entry)| section(f, &format!("{name}.{}", key(&id.to_string())), &to_value(entry), depth))
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    if bare { name.to_owned() } else { quoted(name) }
}

fn entries(table: &Value) -> Vec<(String, &Value)> {
    let mut entries: Vec<(&String, &Value)> = table.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(name, _)| *name);
    entries.into_iter().map(|(name, value)| (key(name), value)).collect()
}

fn section(f: &mut fmt::Formatter<'_>, path: &str, table: &Value, depth: usize) -> fmt::Result {
    if depth == 0 {
        writeln!(f, "\n[{path}]")?;
        return fields(f, "", table);
    }
    entries(table).into_iter().try_for_each(|(key, value)| section(f, &format!("{path}.{key}"), value, depth - 1))
}

/// One line per value, with dotted keys, so that diffs and merges stay small.
fn fields(f: &mut fmt::Formatter<'_>, prefix: &str, table: &Value) -> fmt::Result {
    entries(table).into_iter().try_for_each(|(key, value)| match value {
        Value::Object(inner) if !inner.is_empty() => fields(f, &format!("{prefix}{key}."), value),
        Value::String(text) if text.contains('\n') => writeln!(f, "{prefix}{key} = {}", lines(text)),
        _ => writeln!(f, "{prefix}{key} = {}", inline(value, "")),
    })
}

fn inline(value: &Value, indent: &str) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => {
            let inner = format!("{indent}  ");
            let items: Vec<String> = items.iter().map(|item| inline(item, &inner)).collect();
            if items.iter().map(|item| item.len() + 2).sum::<usize>() <= WIDTH {
                format!("[{}]", items.join(", "))
            } else {
                format!("[\n{inner}{},\n{indent}]", items.join(&format!(",\n{inner}")))
            }
        }
        Value::Object(_) => {
            let fields = entries(value).into_iter().map(|(key, value)| format!("{key} = {}", inline(value, indent)));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// A script as it was written, where TOML and git allow that.
fn lines(text: &str) -> String {
    let marker = |line: &str| MARKERS.iter().any(|marker| line.starts_with(marker));
    let control = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains("'''") || text.ends_with('\'') || text.contains(control) || text.lines().any(marker) {
        let lines: Vec<String> = text.split_inclusive('\n').map(escaped_line).collect();
        format!("\"\"\"\\\n{}\"\"\"", lines.concat())
    } else {
        format!("'''\n{text}'''")
    }
}

/// A line that ends in a backslash swallows the white space after it, so the first character is always escaped if it is
/// a space. So is that of a merge marker.
fn escaped_line(line: &str) -> String {
    let special = |c: &char| " <|=>".contains(*c);
    let (first, rest) = match line.chars().next().filter(special) {
        Some(first) => (format!("\\u{:04X}", u32::from(first)), &line[1..]),
        None => (String::new(), line),
    };
    format!("{first}{}\\\n", escaped(rest))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

fn escaped(text: &str) -> String {
    if text.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'"' && b != b'\\') {
        return text.to_owned();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if c.is_control() => drop(write!(out, "\\u{:04X}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::types::document::Document;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_file_survives_the_lock_and_a_windows_checkout(
            text in r#"('|'''|"|"""|\\|\n|\n| |\t|=======|é|\x1b|a|\u{feff}){0,16}"#,
            bytes in any::<Vec<u8>>(),
        ) {
            let mut lock = Lock::default();
            lock.store(text.as_bytes());
            lock.store(&bytes);
            let written = lock.to_string();
            prop_assert!(!written.contains("\n======="));
            for written in [written.replace('\n', "\r\n"), written] {
                prop_assert_eq!(&Lock::parse(&Document::new("a.lock", written.as_bytes()).unwrap()).unwrap(), &lock);
            }
        }
    }
}
