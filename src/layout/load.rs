//! Layouts from their YAML text.

use std::sync::{Arc, LazyLock};

use super::Layout;
use super::validate::validate;
use crate::yaml;

const BUILTIN: &[&str] = &[include_str!("../../layouts/ultra-analyzer.yaml")];

pub(crate) fn builtin() -> &'static [Arc<Layout>] {
    static PARSED: LazyLock<Vec<Arc<Layout>>> = LazyLock::new(|| {
        let parsed = BUILTIN.iter().map(|text| parse(text).map(Arc::new));
        let layouts: Result<_, _> = parsed.collect();
        layouts.expect("the built-in layouts are valid")
    });
    &PARSED
}

fn parse(text: &str) -> Result<Layout, String> {
    let layout = yaml::parse(text)?;
    validate(&layout)?;
    Ok(layout)
}
