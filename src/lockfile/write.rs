//! The lock's own TOML writer: no upgrade of a crate may change its bytes.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};

use serde::Serialize;
use serde_json::Value;

use super::Lock;
use super::merge::MARKERS;
use super::wire::{Base, FORMAT, File, Recipe, Relations, Set, label};
use crate::types::digest::{Digest, to_value};

/// For lists. A line that stands for one file is as long as it must be.
const WIDTH: usize = 120;

/// These keys come first, in this order. The others are sorted.
const LEADING: [&str; 20] = [
    "name",
    "version",
    "source",
    "options",
    "spec",
    "path",
    "url",
    "distro",
    "suite",
    "system",
    "parent",
    "dev",
    "providers",
    "interpreter",
    "requirements",
    "requests",
    "sources",
    "constraints",
    "sha256",
    "depends",
];

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by `envgen lock`. Commit it; do not edit it.\nformat = {FORMAT}")?;
        writeln!(f, "envgen = {}", quoted(env!("CARGO_PKG_VERSION")))?;
        self.seed.iter().try_for_each(|seed| writeln!(f, "seed = {}", quoted(seed)))?;

        // What people read comes first.
        for (name, platform, pins) in self.all_variants() {
            table(f, &["variants", name, &platform.to_string()], pins, &["packages"])?;
        }
        listing(f, &["sources"], &self.sources)?;
        for (owner, checkouts) in &self.checkouts {
            listing(f, &["checkouts", &owner.to_string()], checkouts)?;
        }
        for (id, set) in &self.wheel_sets {
            table(f, &["wheel-sets", id], set, &["requirements", "hashes"])?;
        }
        for (id, set) in &self.conda_sets {
            table(f, &["conda-sets", id], set, &[])?;
        }
        self.write_debs(f)?;
        for (name, platforms) in &self.bases {
            for (platform, image) in platforms {
                table(f, &["bases", &name.to_string(), &platform.to_string()], Base::from(image), &["debs", "env"])?;
            }
        }
        for (name, folder) in &self.recipes {
            // The built-in recipes are text.
            let files =
                folder.iter().filter_map(|(path, bytes)| Some((path.clone(), str::from_utf8(bytes).ok()?.into())));
            table(f, &["recipes", name], Recipe::new(files.collect()), &["files"])?;
        }
        Ok(())
    }
}

impl Lock {
    fn write_debs(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for name in self.debs.values().flat_map(|deb| [deb.name.clone(), label(deb)]) {
            *counts.entry(name).or_default() += 1;
        }
        let (mut names, mut files, mut relations) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (&sha256, deb) in &self.debs {
            let Some(location) = deb.location.clone() else { continue };
            let mut label = label(deb);
            // Two archives can give one name and version to different files.
            if counts[&label] > 1 {
                label = format!("{label} {}", sha256.short());
            }
            names.insert(sha256, if counts[&deb.name] > 1 { label.clone() } else { deb.name.clone() });
            files.insert(label.clone(), File { sha256, location, snapshot: deb.snapshot });
            relations.insert(label, Relations::from(deb));
        }
        relations.retain(|_, relations| *relations != Relations::default());

        for (id, set) in &self.deb_sets {
            let wave = |wave: &Vec<Digest>| wave.iter().filter_map(|digest| names.get(digest)).cloned().collect();
            let waves = set.waves.iter().map(wave).collect();
            table(
                f,
                &["deb-sets", id],
                Set { question: set.question.clone(), checksum: set.checksum.clone(), waves },
                &[],
            )?;
        }
        listing(f, &["debs"], &files)?;
        listing(f, &["relations"], &relations)
    }
}

fn header(f: &mut fmt::Formatter<'_>, path: &[&str]) -> fmt::Result {
    writeln!(f, "\n[{}]", path.iter().map(|name| key(name)).collect::<Vec<_>>().join("."))
}

/// A table with a line for each entry, unless it has none.
fn listing(
    f: &mut fmt::Formatter<'_>,
    path: &[&str],
    entries: &BTreeMap<impl ToString, impl Serialize>,
) -> fmt::Result {
    if !entries.is_empty() {
        header(f, path)?;
    }
    entries.iter().try_for_each(|(name, entry)| writeln!(f, "{} = {}", key(&name.to_string()), block(&to_value(entry))))
}

/// The tables under the keys in `spread` get a line for each entry, so that diffs and merges stay small.
fn table(f: &mut fmt::Formatter<'_>, path: &[&str], table: impl Serialize, spread: &[&str]) -> fmt::Result {
    header(f, path)?;
    fields(f, "", entries(&to_value(&table)), spread)
}

fn fields(f: &mut fmt::Formatter<'_>, prefix: &str, table: Vec<(&String, &Value)>, spread: &[&str]) -> fmt::Result {
    table.into_iter().try_for_each(|(name, value)| match value {
        Value::Object(inner) if spread.contains(&name.as_str()) && !prefix.ends_with(&format!("{name}.")) => {
            let mut inner: Vec<_> = inner.iter().collect();
            inner.sort_by_key(|(name, _)| *name);
            fields(f, &format!("{prefix}{name}."), inner, spread)
        }
        _ => writeln!(f, "{prefix}{} = {}", key(name), block(value)),
    })
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    if bare { name.to_owned() } else { quoted(name) }
}

fn entries(table: &Value) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = table.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).collect();
    entries.sort_by_key(|(name, _)| (LEADING.iter().position(|first| first == name).unwrap_or(LEADING.len()), *name));
    entries
}

/// A value that may take several lines.
fn block(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains('\n') => lines(text),
        Value::Array(items) => list(items),
        _ => inline(value),
    }
}

/// Strings fill their lines. Tables and lists get one each.
fn list(items: &[Value]) -> String {
    let whole = inline_list(items);
    if whole.len() <= WIDTH || matches!(items, [Value::Object(_)]) {
        return whole;
    }
    if items.iter().all(Value::is_string) {
        return format!("[\n  {},\n]", filled(items, "  "));
    }
    let row =
        |item: &Value| item.as_array().map_or_else(|| inline(item), |items| format!("[{}]", filled(items, "   ")));
    format!("[\n  {},\n]", items.iter().map(row).collect::<Vec<_>>().join(",\n  "))
}

fn filled(items: &[Value], indent: &str) -> String {
    let mut rows: Vec<String> = Vec::new();
    for text in items.iter().map(inline) {
        match rows.last_mut() {
            Some(row) if indent.len() + row.len() + text.len() + 4 <= WIDTH => *row += &format!(", {text}"),
            _ => rows.push(text),
        }
    }
    rows.join(&format!(",\n{indent}"))
}

fn inline_list(items: &[Value]) -> String {
    format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => inline_list(items),
        Value::Object(fields) if fields.is_empty() => "{}".to_owned(),
        Value::Object(_) => {
            let fields = entries(value).into_iter().map(|(name, value)| format!("{} = {}", key(name), inline(value)));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// A recipe as it was written, but for what TOML or git would take for their own.
fn lines(text: &str) -> String {
    let mut out = String::from("\"\"\"\n");
    for line in text.split_inclusive('\n') {
        let is_marker = MARKERS.iter().any(|marker| line.starts_with(marker));
        for (at, c) in line.char_indices() {
            match c {
                '\\' => out.push_str("\\\\"),
                '"' if line[at..].starts_with("\"\"") || at + 1 == line.len() => out.push_str("\\\""),
                '\n' | '\t' => out.push(c),
                _ if c.is_control() || is_marker && at == 0 => drop(write!(out, "\\u{:04X}", u32::from(c))),
                _ => out.push(c),
            }
        }
    }
    out + "\"\"\""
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
        fn any_text_survives_the_lock_and_a_windows_checkout(
            text in r#"('|'''|"|"""|\\|\n|\n|\r| |\t|=======|é|\x1b|a|\u{feff}){0,16}"#,
        ) {
            let mut lock = Lock::default();
            lock.recipes.insert("a".parse().unwrap(), [("b/c.d".to_owned(), text.into_bytes())].into());
            let written = lock.to_string();
            prop_assert!(!written.contains("\n======="));
            for written in [written.replace('\n', "\r\n"), written] {
                prop_assert_eq!(&Lock::parse(&Document::new("a.lock", written.as_bytes()).unwrap()).unwrap(), &lock);
            }
        }
    }
}
