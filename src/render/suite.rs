//! A common form of reports and probe results, for the CI formats.

use crate::base::json::word;
use crate::base::{Severity, text};
use crate::model::probe::{Health, ProbeResults};
use crate::model::{CheckStatus, Report};

pub(crate) struct Suite {
    pub name: String,
    pub cases: Vec<Case>,
    /// A run's `run_state` and `next`, where it has them.
    pub properties: Vec<(&'static str, String)>,
}

pub(crate) struct Case {
    pub name: String,
    pub status: CheckStatus,
    /// Whether it makes the exit code non-zero.
    pub fails: bool,
    pub remarks: Vec<Remark>,
}

pub(crate) struct Remark {
    pub severity: Severity,
    pub text: String,
    pub file: Option<String>,
}

impl Suite {
    pub fn of_run(report: &Report) -> Self {
        let cases = report.checks.iter().map(|check| {
            let findings = check.findings.iter().map(|finding| {
                let repair = finding.repair.as_ref().map(|repair| match &repair.command {
                    Some(command) if repair.auto => command.clone(),
                    Some(command) => {
                        format!("{}: {command}", repair.description.trim_end_matches(':'))
                    }
                    None => repair.description.clone(),
                });
                let parts = [
                    ("", Some(&finding.message)),
                    ("Cause: ", finding.cause.as_ref()),
                    ("Repair: ", repair.as_ref()),
                ];
                let lines = parts
                    .into_iter()
                    .filter_map(|(label, text)| Some(format!("{label}{}", text::escaped(text?))));
                Remark {
                    severity: finding.severity,
                    text: text::joined(lines, "\n"),
                    file: finding.paths.first().map(|path| format!("{}/{path}", report.path)),
                }
            });
            let severity =
                if check.status == CheckStatus::Skipped { Severity::Info } else { Severity::Warn };
            let reason = check.reason.iter().map(|reason| Remark {
                severity,
                text: text::escaped(reason).into(),
                file: None,
            });
            let fails = check.status == CheckStatus::Critical
                || (check.status == CheckStatus::Warn && report.fail_on < Severity::Critical);
            Case {
                name: check.id.clone(),
                status: if check.is_undecided && !fails {
                    CheckStatus::Unknown
                } else {
                    check.status
                },
                fails,
                remarks: findings.chain(reason).collect(),
            }
        });
        let properties = [("run_state", report.run_state.map(word)), ("next", report.next.clone())];
        let properties = properties.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Self { name: report.run.clone(), cases: cases.collect(), properties: properties.collect() }
    }

    pub fn of_probes(probes: &ProbeResults) -> Self {
        let cases =
            probes.results.iter().flat_map(|result| result.flattened()).map(|(name, result)| {
                let (status, severity) = match result.contribution() {
                    Health::Healthy => (CheckStatus::Pass, Severity::Info),
                    Health::Degraded => (CheckStatus::Warn, Severity::Warn),
                    Health::Unknown => (CheckStatus::Unknown, Severity::Warn),
                    _ => (CheckStatus::Critical, Severity::Critical),
                };
                let causes = result.faults().map(|(dimension, check)| {
                    format!(
                        "\nCause: {}: {}\nAdvice: {}",
                        word(dimension),
                        text::escaped(&check.message),
                        check.advice()
                    )
                });
                let remark = Remark {
                    severity,
                    text: word(result.status) + &causes.collect::<String>(),
                    file: None,
                };
                Case {
                    name,
                    status,
                    fails: matches!(status, CheckStatus::Warn | CheckStatus::Critical),
                    remarks: (status != CheckStatus::Pass).then_some(remark).into_iter().collect(),
                }
            });
        Self { name: "probes".to_owned(), cases: cases.collect(), properties: Vec::new() }
    }
}
