//! What `if()` takes.

use std::cmp::Ordering;

use regex::Regex;

use super::syntax::Argument;

/// What a condition can ask about.
pub trait Facts {
    fn variable(&mut self, name: &str) -> Option<String>;
    /// For `EXISTS`, `TARGET` and the like.
    fn has(&mut self, kind: &str, name: &str) -> bool;
}

const UNARY: [&str; 7] = ["COMMAND", "DEFINED", "EXISTS", "IS_ABSOLUTE", "IS_DIRECTORY", "POLICY", "TARGET"];

/// Deeper parentheses count as false.
const MAX_DEPTH: usize = 32;

pub fn is_false(value: &str) -> bool {
    let value = value.to_uppercase();
    ["", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"].contains(&value.as_str()) || value.ends_with("-NOTFOUND")
}

/// The arguments have been expanded. As in CMake, every part is evaluated, and `AND` binds no tighter than `OR`.
pub fn holds(arguments: &[Argument], facts: &mut dyn Facts) -> bool {
    Reader { rest: arguments, facts }.joined(0)
}

struct Reader<'a> {
    rest: &'a [Argument],
    facts: &'a mut dyn Facts,
}

impl<'a> Reader<'a> {
    fn keyword(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.rest.first().filter(|word| !word.is_quoted && is_wanted(&word.text))?;
        self.rest.split_off_first().map(|word| word.text.as_str())
    }

    fn joined(&mut self, depth: usize) -> bool {
        let mut result = self.negated(depth);
        while let Some(joint) = self.keyword(|word| matches!(word, "AND" | "OR")) {
            let next = self.negated(depth);
            result = if joint == "AND" { result && next } else { result || next };
        }
        result
    }

    fn negated(&mut self, depth: usize) -> bool {
        let count = std::iter::from_fn(|| self.keyword(|word| word == "NOT")).count();
        self.test(depth) ^ (count % 2 == 1)
    }

    fn test(&mut self, depth: usize) -> bool {
        if depth < MAX_DEPTH && self.keyword(|word| word == "(").is_some() {
            let result = self.joined(depth + 1);
            self.keyword(|word| word == ")");
            return result;
        }
        if let Some(kind) = self.keyword(|word| UNARY.contains(&word)) {
            return self.rest.split_off_first().is_some_and(|name| self.facts.has(kind, &name.text));
        }
        let Some(left) = self.rest.split_off_first() else { return false };
        let Some(operator) = self.keyword(|word| !matches!(word, "AND" | "OR" | ")")) else {
            let is_true = ["ON", "YES", "TRUE", "Y"].contains(&left.text.to_uppercase().as_str());
            return is_true
                || left.text.parse::<f64>().is_ok_and(|number| number != 0.0)
                || !left.is_quoted && self.facts.variable(&left.text).is_some_and(|value| !is_false(&value));
        };
        let Some(right) = self.rest.split_off_first() else { return false };
        let left = self.value(left);
        match operator {
            "MATCHES" => Regex::new(&right.text).is_ok_and(|pattern| pattern.is_match(&left)),
            "IN_LIST" => self.facts.variable(&right.text).is_some_and(|list| list.split(';').any(|item| item == left)),
            _ => compare(operator, &left, &self.value(right)),
        }
    }

    fn value(&mut self, Argument { text, is_quoted }: &Argument) -> String {
        if *is_quoted { text.clone() } else { self.facts.variable(text).unwrap_or_else(|| text.clone()) }
    }
}

fn compare(operator: &str, left: &str, right: &str) -> bool {
    let numbers = |text: &str| {
        let parts = text.split('.').map(|part| part.parse::<u64>().unwrap_or_default());
        Vec::from_iter(parts.chain([0; 4]).take(4))
    };
    let (relation, order) = match (operator.strip_prefix("STR"), operator.strip_prefix("VERSION_")) {
        (Some(relation), _) => (relation, Some(left.cmp(right))),
        (_, Some(relation)) => (relation, Some(numbers(left).cmp(&numbers(right)))),
        _ => (operator, left.parse::<f64>().ok().zip(right.parse().ok()).and_then(|(a, b)| a.partial_cmp(&b))),
    };
    match order {
        Some(Ordering::Less) => relation.starts_with("LESS"),
        Some(Ordering::Equal) => relation.ends_with("EQUAL"),
        Some(Ordering::Greater) => relation.starts_with("GREATER"),
        None => false,
    }
}
