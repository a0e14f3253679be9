//! Help with a mistyped name.

/// The end of an error message: the valid name nearest to `given`, and all the valid ones.
pub(crate) fn suggestion<'a>(given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let given = given.to_lowercase();
    let nearness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    let nearest = valid.iter().max_by(|a, b| nearness(a).total_cmp(&nearness(b)));
    nearest.map_or_else(String::new, |nearest| {
        format!("; did you mean `{nearest}`? Valid: {}", valid.join(", "))
    })
}
