//! Splits a statement that sets several variables.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::tokens;

/// Splits `const a = x, b = y` and `a=x b=y` into their assignments.
pub(super) fn declarations(statement: &str) -> Vec<&str> {
    if statement.matches('=').nth(1).is_none() {
        return vec![statement];
    }
    static NEXT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:, *\w+ *| \w+)=[^=>]").expect("it is valid"));
    if tuple_parts(statement).len() > 1 {
        return vec![statement];
    }
    let is_outside_calls = |at: &usize| is_outside_calls(&statement[..*at]);
    let starts = NEXT.find_iter(statement).map(|found| found.start() + 1).filter(is_outside_calls);
    split_at(statement, starts)
}

fn is_outside_calls(before: &str) -> bool {
    before.matches('(').count() == before.matches(')').count()
}

/// Each value of `a, b = x, y` with its variable, or else the statement alone.
pub(super) fn tuple_parts(statement: &str) -> Vec<(&str, Option<&str>)> {
    let split = statement.split_once('=').filter(|(names, _)| names.contains(','));
    let parts = split.and_then(|(names, values)| {
        let names: Vec<&str> = names.split(',').map(str::trim).collect();
        let commas = values.match_indices(',').map(|(at, _)| at + 1);
        let values = split_at(values, commas.filter(|at| is_outside_calls(&values[..*at])));
        let are_variables = names.iter().all(|name| tokens(name).eq([*name]));
        (are_variables && names.len() == values.len())
            .then(|| values.into_iter().zip(names.into_iter().map(Some)).collect())
    });
    parts.unwrap_or_else(|| vec![(statement, None)])
}

fn split_at(text: &str, starts: impl Iterator<Item = usize>) -> Vec<&str> {
    let starts: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}
