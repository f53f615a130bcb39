//! Turns `[matrix]` and `[variants]` into named stacks of overlays.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::types::document::{Document, Origin, Table, overlay};
use crate::types::error::{Error, Result};
use crate::types::name::Name;

const MAX_VARIANTS: usize = 1024;
const MAX_AXES: usize = 16;

struct Overlay<'a> {
    path: Vec<String>,
    table: Table<'a>,
}

/// One variant: a value of each axis, then its own table.
#[derive(Clone, Default)]
pub struct Member<'a> {
    values: Vec<Rc<Overlay<'a>>>,
    own: Option<Rc<Overlay<'a>>>,
}

/// Takes the family's tables out of `root`. An image without any has one variant, `default`.
pub fn members<'a>(document: &Document, root: &mut Table<'a>) -> Result<BTreeMap<Name, Member<'a>>> {
    document.expand_requirements(root, "packages")?;
    let overlay = |path: &[&str], mut table: Table<'a>| -> Result<Rc<Overlay<'a>>> {
        document.expand_requirements(&mut table, "packages")?;
        Ok(Rc::new(Overlay { path: path.iter().map(ToString::to_string).collect(), table }))
    };

    let mut axes = document.take_tables(root, "matrix")?;
    axes.sort_by(|a, b| a.0.get_ref().cmp(b.0.get_ref()));
    let variants = document.take_tables(root, "variants")?;
    for (tables, limit, what) in [(&axes, MAX_AXES, "axes"), (&variants, MAX_VARIANTS, "variants")] {
        if let Some((key, _)) = tables.get(limit) {
            return Err(document.error(key.span(), format!("an image can have {limit} {what}")).help("split it"));
        }
    }

    let mut crossed = Vec::new();
    if !axes.is_empty() || variants.is_empty() {
        crossed.push((Vec::new(), Member::default(), 0..0));
    }
    for (axis, values) in axes {
        let values = document.tables(values)?;
        if !(1..=MAX_VARIANTS).contains(&(crossed.len() * values.len())) {
            let error = document.error(axis.span(), format!("a matrix must have 1 to {MAX_VARIANTS} variants"));
            return Err(error.help("give each axis a value, or split the image"));
        }
        let mut next = Vec::new();
        for (value, mut table) in values {
            let label = take_label(document, &mut table)?.unwrap_or_else(|| value.get_ref().clone());
            let overlay = overlay(&["matrix", axis.get_ref(), value.get_ref()], table)?;
            for (mut labels, mut member, _) in crossed.iter().cloned() {
                labels.extend((!label.is_empty()).then(|| label.clone()));
                member.values.push(overlay.clone());
                next.push((labels, member, value.span()));
            }
        }
        crossed = next;
    }

    let name = |text: &str, span: Range<usize>| text.parse::<Name>().map_err(|why| document.error(span, why));
    let mut members = BTreeMap::new();
    for (labels, member, span) in crossed {
        let text = if labels.is_empty() { "default".to_owned() } else { labels.join("-") };
        if members.insert(name(&text, span.clone())?, member).is_some() {
            let error = document.error(span, format!("two variants are named `{text}`"));
            return Err(error.help("give the values different labels"));
        }
    }
    for (key, table) in variants {
        members.entry(name(key.get_ref(), key.span())?).or_default().own =
            Some(overlay(&["variants", key.get_ref()], table)?);
    }
    ["packages", "tests"].into_iter().try_for_each(|key| check_removals(document, root, &members, key))?;
    Ok(members)
}

/// A misspelt `NAME = false` would leave in what it was to remove.
fn check_removals<'a>(
    document: &Document,
    root: &Table<'a>,
    members: &BTreeMap<Name, Member<'a>>,
    key: &str,
) -> Result<()> {
    let overlays = members.values().flat_map(|member| member.values.iter().chain(&member.own));
    let own = root.get_ref().get(key).and_then(|value| value.get_ref().as_table()).into_iter().flatten();
    let (removed, added): (Vec<_>, Vec<_>) = overlays
        .filter_map(|overlay| overlay.table.get_ref().get(key)?.get_ref().as_table())
        .flatten()
        .partition(|(_, value)| value.get_ref().as_bool() == Some(false));
    let known: BTreeSet<&str> = own.chain(added).map(|(name, _)| &**name.get_ref()).collect();
    match removed.iter().map(|(name, _)| name).find(|name| !known.contains(&**name.get_ref())) {
        Some(name) => Err(document
            .error(name.span(), format!("there is no `{key}.{}` to remove", name.get_ref()))
            .suggest(name.get_ref(), known)),
        None => Ok(()),
    }
}

fn take_label(document: &Document, table: &mut Table<'_>) -> Result<Option<String>> {
    let Some(label) = table.get_mut().remove("label") else { return Ok(None) };
    let text = label.get_ref().as_str().ok_or_else(|| {
        document.error(label.span(), "a label is a string").help("write label = \"\" to leave it out of the name")
    })?;
    Ok(Some(text.to_owned()))
}

impl<'a> Member<'a> {
    pub fn over(&self, document: &Document, root: &Table<'a>) -> Result<(Table<'a>, Origin)> {
        for (index, first) in self.values.iter().enumerate() {
            for second in &self.values[index + 1..] {
                if let Some((key, a, b)) = clash(first.table.get_ref(), second.table.get_ref()) {
                    return Err(Error::invalid(format!("two axes set `{key}` differently"))
                        .at(document.place(a, first.path.join(".")))
                        .at(document.place(b, second.path.join(".")))
                        .help("set it in one axis only, or list this pair's variants in `exclude-variants`"));
                }
            }
        }
        let mut table = root.clone();
        let mut layers = vec![Vec::new()];
        for layer in self.values.iter().chain(&self.own) {
            overlay(table.get_mut(), layer.table.get_ref());
            layers.insert(0, layer.path.clone());
        }
        Ok((table, document.origin(layers)))
    }
}

/// The first key that both tables set, to different values.
fn clash(first: &DeTable<'_>, second: &DeTable<'_>) -> Option<(String, Range<usize>, Range<usize>)> {
    let plain = |value: &Spanned<DeValue<'_>>| toml::Value::deserialize(value.clone().into_deserializer()).ok();
    first.iter().find_map(|(key, a)| {
        let b = second.get(key)?;
        match (a.get_ref(), b.get_ref()) {
            (DeValue::Table(a), DeValue::Table(b)) => {
                clash(a, b).map(|(inner, a, b)| (format!("{}.{inner}", key.get_ref()), a, b))
            }
            _ => (plain(a) != plain(b)).then(|| (key.get_ref().to_string(), a.span(), b.span())),
        }
    })
}
