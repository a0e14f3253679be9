//! Suggestions for a mistyped name.

/// A suffix for an error message: the valid name closest to `given`, then all valid names.
pub(crate) fn suggestion<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    nearest(given, valid.iter().copied()).map_or_else(String::new, |nearest| {
        format!("; did you mean `{nearest}`? Valid: {}", valid.join(", "))
    })
}

pub(crate) fn nearest<'a>(given: &str, valid: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let nearness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    valid.max_by(|one, other| nearness(one).total_cmp(&nearness(other)))
}
