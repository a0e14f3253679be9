//! Finds the fields of a JSON job or lock that name its owner.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::code::OWN_PID;
use super::script::Script;
use super::survey::Survey;
use super::words::{self, is_step};
use crate::base::json;

/// The dotted path of a pid, at the top or one level down.
pub(super) fn pid_field(job: &Value) -> Option<String> {
    let own = |object: &Value| {
        let is_pid = |value: &Value| {
            json::plain_text(value).parse().is_ok_and(|pid: u32| (1..=4_194_304).contains(&pid))
        };
        let mut fields = object.as_object()?.iter();
        fields
            .find(|(key, value)| is_step(key) && words::has_any(key, "pid") && is_pid(value))
            .map(|(key, _)| key.clone())
    };
    let inner = || {
        job.as_object()?
            .iter()
            .filter(|(key, _)| is_step(key))
            .find_map(|(key, inner)| Some(format!("{key}.{}", own(inner)?)))
    };
    own(job).or_else(inner)
}

/// The `owner` for JSON with a pid. Where a field `host` may be what the job works on, it takes a script that asks for its own.
pub(super) fn owner_by_pid(survey: &Survey<'_>, job: &Value, pid: &str) -> Map<String, Value> {
    let (above, _) = pid.rsplit_once('.').unwrap_or_default();
    let is_own_host =
        |value: &Value| value.as_str().is_some_and(|name| survey.system.host().is_called(name));
    let may_be_its_host =
        survey.scripts.code().next().is_none() || survey.scripts.code().any(Script::knows_its_host);
    let mut fields = json::object(job, above).into_iter().flatten();
    let host = fields.find(|(key, value)| {
        is_step(key)
            && words::has_any(key, "host hostname")
            && value.is_string()
            && (may_be_its_host || is_own_host(value))
    });
    let host = host.map(|(key, _)| {
        ("host_field".to_owned(), json!(format!("{above}.{key}").trim_start_matches('.')))
    });
    [("pid_field".to_owned(), json!(pid))].into_iter().chain(host).collect()
}

pub(super) fn is_about_owner(key: &str) -> bool {
    words::has_any(
        key,
        "pid worker owner host hostname claim claimed lock locked lease leased assigned assignee started heartbeat",
    )
}

/// The field to which a script gives its own pid in the statement that sets the stage.
pub(super) fn pid_field_by_script(script: &Script, claimed: &str) -> Option<String> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            format!(r#"(\w+)["'\]]* *[=:] *{OWN_PID} *(?:[,;)}}]|$)"#),
            r"\$\$.*\.(\w+) *= *\$\w+".to_owned(),
        ]
        .map(|form| Regex::new(&form).expect("it is valid"))
    });
    let claims = script.text.lines().filter(|line| line.contains(claimed) && line.len() < 300);
    let mut fields =
        claims.filter_map(|line| FORMS.iter().find_map(|form| form.captures(line)?.get(1)));
    fields.find(|field| is_about_owner(field.as_str())).map(|field| field.as_str().to_owned())
}
