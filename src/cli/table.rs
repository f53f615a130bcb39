//! The table of variants, as text and as Markdown.

use std::collections::BTreeMap;

use super::report::columns;
use crate::ops::table::Column;

/// One row for each thing that any variant has, and one column for each variant.
fn rows(table: &[Column<'_>]) -> Vec<Vec<String>> {
    let join = |words: Vec<String>| Some(words.join(" ")).filter(|text| !text.is_empty());
    let several_platforms = table.iter().any(|column| column.platform != table[0].platform);
    let mut header = vec!["variant".to_owned()];
    // Sorted by section, and within one by package, so that options follow their package.
    let mut cells: BTreeMap<(u8, &str, String), BTreeMap<usize, String>> = BTreeMap::new();
    for (index, column) in table.iter().enumerate() {
        header.push(if several_platforms {
            format!("{} {}", column.variant, column.platform.arch())
        } else {
            column.variant.to_string()
        });
        let mut set = |section: u8, group, row: &str, value: Option<String>| {
            value.map(|value| cells.entry((section, group, row.to_owned())).or_default().insert(index, value));
        };
        set(0, "", &column.distro.to_string().to_lowercase(), Some(column.suite.to_string()));
        set(0, "", "gpu", join(column.gpu_architectures.iter().map(ToString::to_string).collect()));
        for (name, cell) in &column.packages {
            set(1, name, name, Some(cell.version.to_string()));
            for (option, value) in cell.options {
                set(1, name, &format!("{name}.{option}"), Some(value.to_string()));
            }
        }
        for (name, version) in column.conda.values().rev().flatten() {
            set(2, "", &format!("conda.{name}"), Some((*version).to_owned()));
        }
        column.defines.iter().for_each(|(name, value)| set(3, "", name, Some(value.clone())));
        set(4, "", "args", join(column.args.clone()));
        column.suites.iter().for_each(|name| set(5, "", &format!("tests.{name}"), Some("yes".to_owned())));
    }
    let row = |((.., name), values): ((u8, &str, String), BTreeMap<usize, String>)| {
        let cell = |index: usize| match values.get(&index) {
            Some(value) if value.is_empty() => "\"\"".to_owned(),
            Some(value) => value.clone(),
            None => "-".to_owned(),
        };
        [name].into_iter().chain((0..table.len()).map(cell)).collect()
    };
    [header].into_iter().chain(cells.into_iter().map(row)).collect()
}

fn escaped(rows: &[Vec<String>], escape: fn(&str) -> String) -> Vec<Vec<String>> {
    rows.iter().map(|row| row.iter().map(|cell| escape(cell)).collect()).collect()
}

pub fn printable(cell: &str) -> String {
    cell.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn text(table: &[Column<'_>]) -> String {
    columns(&escaped(&rows(table), printable))
}

pub fn markdown(table: &[Column<'_>]) -> String {
    markdown_rows(&rows(table))
}

/// The first row is the header.
pub fn markdown_rows(rows: &[Vec<String>]) -> String {
    let mut rows = escaped(rows, markdown_text);
    rows.insert(1, vec!["---".to_owned(); rows[0].len()]);
    rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect()
}

fn markdown_text(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let is_word = |index: Option<usize>| index.and_then(|index| chars.get(index)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(index, c): (usize, &char)| match c {
        // Inside a word it is no emphasis, and most flags have one.
        '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => c.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        _ if c.is_control() => format!("&#{};", u32::from(*c)),
        _ => c.to_string(),
    };
    chars.iter().enumerate().map(escape).collect()
}
