//! The text output of a sweep. A folder with nothing to report gets no section.

use indicatif::BinaryBytes;

use super::text::{BOLD, brief};
use crate::base::text::{counted, escaped, joined, listed};
use crate::model::{Report, Status, Sweep};

pub(crate) fn text(sweep: &Sweep) -> String {
    let reports = &sweep.reports.runs;
    let relative_path = super::relative_path();
    let here =
        std::env::current_dir().map(|here| crate::base::text::of_path(&here)).unwrap_or_default();
    let section = |report: &Report| {
        let body = Some(brief(report)).filter(|body| !body.is_empty())?;
        let path = if report.path == here { "." } else { relative_path(&report.path) };
        let title = if report.layout.is_empty() {
            path.to_owned()
        } else {
            format!("{}, in {path}", report.layout)
        };
        Some(format!("{BOLD}=== {} ==={BOLD:#}\n{body}\n", escaped(&title)))
    };
    let findings = reports.iter().flat_map(Report::findings).count();
    let undecided = reports.iter().filter(|report| report.status == Status::Unknown).count();
    let parts = [
        Some(match findings {
            0 if reports.iter().any(|report| !report.repairs.is_empty()) => {
                "Nothing more was found".to_owned()
            }
            0 => "Nothing was found".to_owned(),
            count => counted(count, "finding"),
        }),
        (undecided > 0).then(|| format!("{} undecided", counted(undecided, "place"))),
        (sweep.freed_bytes > 0).then(|| format!("{} freed", BinaryBytes(sweep.freed_bytes))),
        (sweep.freeable_bytes > 0).then(|| {
            format!("--fix --free-space would free {}", BinaryBytes(sweep.freeable_bytes))
        }),
    ];
    let mut next: Vec<&String> = reports
        .iter()
        .filter(|report| report.status > Status::Unknown)
        .filter_map(|report| report.next.as_ref())
        .collect();
    next.sort();
    next.dedup();
    let next: String =
        next.iter().map(|command| format!("{BOLD}Next:{BOLD:#} {}\n", escaped(command))).collect();
    let unjudged: Vec<&str> = sweep.unjudged.iter().map(|path| relative_path(path)).collect();
    let unjudged = match &unjudged[..] {
        [] => String::new(),
        paths => format!(
            "Not judged, since nothing is known of their owners: {}\n",
            escaped(&listed(paths))
        ),
    };
    let shown = |path: &'_ String| {
        if *path == here { ".".to_owned() } else { relative_path(path).to_owned() }
    };
    let without_layout = match &sweep.without_layout.iter().map(shown).collect::<Vec<_>>()[..] {
        [] => String::new(),
        folders => format!(
            "Not judged, since they are pipelines with no layout (`health DIR` finds their dead claims): {}\n",
            escaped(&joined(folders, ", "))
        ),
    };
    let looked_for = escaped(&sweep.looked_for.join(", ")).into_owned();
    format!(
        "{}{}\nLooked for what these layouts know: {looked_for}\n{unjudged}{without_layout}{next}",
        reports.iter().filter_map(section).collect::<String>(),
        joined(parts.into_iter().flatten(), " · ")
    )
}
