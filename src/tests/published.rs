//! Tests that the files made from the code are up to date. `UPDATE_EXPECTED=1` writes them anew.

use std::path::Path;

use schemars::generate::SchemaSettings;

use crate::base::{json, yaml};
use crate::doctor::Config;
use crate::layout::Layout;
use crate::model::{Options, Report};

#[track_caller]
fn assert_current(path: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is out of date",
        path.display()
    );
}

#[test]
fn the_report_schema() {
    let schema =
        SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<Report>();
    assert_current("schemas/report.schema.json", &json::pretty(&schema));
}

#[test]
fn the_page_of_checks() {
    let mut page = "# Checks\n\n`health explain` prints this page. A check is left out where the run's layout lacks its part.\n\
        The limits here are ultra-analyzer's. [The report](report.md) lists the findings' codes.\n"
        .to_owned();
    for check in crate::checks::registry(&Options::default()) {
        let title = crate::checks::title_for(&*check, &crate::layout::builtin()[0]);
        let lines: String = check.explanation().lines().map(|line| format!("- {line}\n")).collect();
        page += &format!("\n## `{}`: {title}\n\n{lines}", check.id());
    }
    assert_current("docs/checks.md", &page);
}

#[test]
fn the_schemas_of_layouts_and_configuration() {
    let generator = || SchemaSettings::draft07().into_generator();
    let schema = generator().into_root_schema_for::<Layout>();
    assert_current("schemas/layout.schema.json", &json::pretty(&schema));
    let config = generator().into_root_schema_for::<Config>();
    assert_current("schemas/config.schema.json", &json::pretty(&config));
    let validator = jsonschema::validator_for(schema.as_value()).unwrap();
    for layout in crate::layout::builtin() {
        validator
            .validate(&yaml::parse(crate::layout::builtin_text(&layout.name).unwrap()).unwrap())
            .unwrap();
    }
}
