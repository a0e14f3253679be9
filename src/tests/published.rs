//! Tests that the files made from the code are up to date. `UPDATE_EXPECTED=1` writes them anew.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::generate::SchemaSettings;

use crate::base::{json, yaml};
use crate::doctor::{self, Config};
use crate::layout::Layout;
use crate::model::Report;
use crate::model::codes::{self, Code};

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
    let mut page = "# Checks\n\n`health explain CHECK` and `health explain CODE` print these texts. A check is left out where the run's\n\
        layout lacks its part. The limits here are ultra-analyzer's.\n"
        .to_owned();
    for check in doctor::checks() {
        let lines: String = check.explanation.lines().map(|line| format!("- {line}\n")).collect();
        let row = |code: &Code| {
            format!("| `{}` | {} | {} |\n", code.name, json::word(code.severity), code.meaning)
        };
        let rows: String = codes::of_check(&check.id).map(row).collect();
        page += &format!(
            "\n## `{}`: {}\n\n{lines}\n| Code | Severity | Meaning |\n|---|---|---|\n{rows}",
            check.id, check.title
        );
    }
    assert_current("docs/checks.md", &page);
}

#[test]
fn each_check_has_codes_and_each_code_a_check_and_a_name_of_its_own() {
    let ids: BTreeSet<String> = doctor::checks().into_iter().map(|check| check.id).collect();
    assert_eq!(codes::ALL.iter().map(|code| code.check.to_owned()).collect::<BTreeSet<_>>(), ids);
    let names: BTreeSet<&str> =
        codes::ALL.iter().map(|code| code.name).chain(ids.iter().map(String::as_str)).collect();
    assert_eq!(names.len(), codes::ALL.len() + ids.len());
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
