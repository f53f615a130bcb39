//! Patterns of paths.

use globset::{Glob, GlobBuilder};

/// A pattern as bash reads it, which expands no braces there. A broken pattern stands for itself.
pub fn glob(pattern: &str) -> Option<Glob> {
    let build = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build().ok();
    build(&pattern.replace('{', "\\{").replace('}', "\\}")).or_else(|| build(&globset::escape(pattern)))
}

/// The folders that lead to a path, from the outermost in, and then the path itself.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}

/// A pattern that ends in `*` stands for all names that start like it.
pub fn is_among<'a>(name: &str, patterns: impl IntoIterator<Item = &'a String>) -> bool {
    patterns
        .into_iter()
        .any(|pattern| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start)))
}
