//! Tests that the files made from the code are up to date. `UPDATE_EXPECTED=1` writes them anew.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::generate::SchemaSettings;

use crate::base::{json, yaml};
use crate::doctor::{self, Config};
use crate::layout::Layout;
use crate::model::Report;
use crate::model::codes;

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
    let mut page = "# Checks\n\n`health explain CHECK` says what a check looks at, why that matters, and how it is repaired. A check is left out\n\
        where the run's layout lacks its part. The limits here are ultra-analyzer's.\n\n\
        | Check | Code | Severity | Meaning |\n|---|---|---|---|\n"
        .to_owned();
    for check in doctor::checks() {
        for (index, code) in codes::of_check(&check.id).enumerate() {
            let id = if index == 0 { format!("`{}`", check.id) } else { String::new() };
            page += &format!(
                "| {id} | `{}` | {} | {} |\n",
                code.name,
                json::word(code.severity),
                code.meaning
            );
        }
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

#[test]
fn each_link_of_the_manual_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = walkdir::WalkDir::new(root.join("docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let pages = pages.filter(|path| path.extension() == Some("md".as_ref()));
    let link = regex_lite::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    let mut broken = Vec::new();
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let file = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name("").join(&found[1])
            };
            let has_heading = |wanted: regex_lite::Match<'_>| {
                let text = std::fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !file.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
