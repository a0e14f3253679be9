//! JUnit XML: a suite for each run, and a case for each check.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::suite::{Case, Suite};
use crate::base::json;
use crate::base::text::{escaped, joined};
use crate::model::CheckStatus;

pub(crate) fn document(suites: &[Suite]) -> String {
    let mut report = Report::new("health");
    for suite in suites {
        let name = escaped(&suite.name);
        let mut tests = TestSuite::new(&*name);
        tests.add_test_cases(suite.cases.iter().map(|case| test(&name, case)));
        tests.add_properties(suite.properties.iter().map(|(name, value)| (*name, &**value)));
        report.add_test_suite(tests);
    }
    report.to_string().expect("writing to a string cannot fail")
}

fn test(suite: &str, case: &Case) -> TestCase {
    let mut status = match case.status {
        _ if case.fails => TestCaseStatus::non_success(NonSuccessKind::Failure),
        CheckStatus::Unknown => TestCaseStatus::non_success(NonSuccessKind::Error),
        CheckStatus::Skipped => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let text = joined(case.remarks.iter().map(|remark| &remark.text), "\n\n");
    let worst = case.remarks.iter().rev().max_by_key(|remark| remark.severity);
    status.set_message(worst.and_then(|remark| remark.text.lines().next()).unwrap_or_default());
    status.set_type(json::word(case.status)).set_description(&*text);
    let passes = matches!(status, TestCaseStatus::Success { .. });
    let mut test = TestCase::new(&*escaped(&case.name), status);
    test.set_classname(suite);
    if passes && !text.is_empty() {
        test.set_system_out(text);
    }
    test
}
