//! CMake's variables: nested scopes over the cache.

use std::collections::{BTreeMap, HashMap};

use super::syntax::Argument;

/// A longer value is cut. Appending a list to itself in a loop would otherwise fill the memory.
const MAX_VALUE: usize = 64 << 10;

#[derive(Default)]
pub struct Variables {
    /// `None` hides the value of an outer scope.
    scopes: Vec<HashMap<String, Option<String>>>,
    pub cache: BTreeMap<String, String>,
}

impl Variables {
    pub fn enter(&mut self) {
        self.scopes.push(HashMap::new());
    }

    pub fn leave(&mut self) {
        self.scopes.pop();
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let own = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        own.and_then(Option::as_deref).or_else(|| self.cache.get(name).map(String::as_str))
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.assign(name, Some(value.into()), 0);
    }

    /// In the scope that is so many levels up.
    pub fn assign(&mut self, name: &str, mut value: Option<String>, up: usize) {
        value.iter_mut().for_each(|value| value.truncate(value.floor_char_boundary(MAX_VALUE)));
        if let Some(scope) = self.scopes.iter_mut().rev().nth(up) {
            scope.insert(name.to_owned(), value);
        }
    }

    /// Replaces each `${NAME}`, and splits the lists that are not quoted.
    pub fn expand(&self, arguments: &[Argument]) -> Vec<Argument> {
        let mut expanded = Vec::new();
        for Argument { text, is_quoted } in arguments {
            let text = self.substitute(text);
            if *is_quoted {
                expanded.push(Argument { text, is_quoted: true });
            } else {
                let items = text.split(';').filter(|item| !item.is_empty());
                expanded.extend(items.map(|item| Argument { text: item.to_owned(), is_quoted: false }));
            }
        }
        expanded
    }

    fn substitute(&self, text: &str) -> String {
        let (mut result, mut open) = (String::new(), Vec::new());
        for c in text.chars() {
            match c {
                _ if result.len() > MAX_VALUE => break,
                '{' if let Some(mark) = ["$", "$ENV", "$CACHE"].into_iter().find(|mark| result.ends_with(mark)) => {
                    result.truncate(result.len() - mark.len());
                    open.push((result.len(), mark == "$ENV"));
                }
                '}' if let Some((start, is_environment)) = open.pop() => {
                    let name = result.split_off(result.floor_char_boundary(start));
                    result += self.get(&name).filter(|_| !is_environment).unwrap_or_default();
                }
                _ => result.push(c),
            }
        }
        result
    }
}
