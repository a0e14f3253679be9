//! What a call printed.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Answer {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Answer {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            out: String::from_utf8_lossy(&output.stdout).into(),
            err: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    /// On stdout or stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.out.contains(words) || self.err.contains(words),
            "no `{words}` in\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.out, self.err))
    }

    #[track_caller]
    pub fn check(&self, id: &str) -> Value {
        let report = self.json();
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks
            .find(|check| check["id"] == id)
            .unwrap_or_else(|| panic!("no check {id} in {report:#}"))
            .clone()
    }

    pub fn findings(&self) -> Vec<Value> {
        let report = self.json();
        let checks = report["checks"].as_array().unwrap().iter();
        checks.flat_map(|check| check["findings"].as_array().unwrap().clone()).collect()
    }

    pub fn codes(&self) -> Vec<String> {
        self.findings().iter().map(|finding| finding["code"].as_str().unwrap().to_owned()).collect()
    }

    pub fn outcomes(&self) -> Vec<String> {
        let report = self.json();
        let repairs = report["repairs"].as_array().unwrap().iter();
        repairs.map(|repair| repair["outcome"].as_str().unwrap().to_owned()).collect()
    }
}

impl Answer {
    /// The row of a listing of workers.
    #[track_caller]
    pub fn worker(&self, id: &str) -> Value {
        let listing = self.json();
        let mut rows = listing["workers"].as_array().unwrap().iter();
        rows.find(|row| row["id"] == id)
            .unwrap_or_else(|| panic!("no worker {id} in {listing:#}"))
            .clone()
    }

    /// Its liveness, activity and state.
    #[track_caller]
    pub fn condition(&self, id: &str) -> String {
        let row = self.worker(id);
        ["liveness", "activity", "state"].map(|field| row[field].as_str().unwrap()).join(" ")
    }
}

pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}
