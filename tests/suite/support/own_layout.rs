//! A folder `q` with a layout that a test writes.

use serde_json::Value;

use super::{Answer, HOURS_AGO, Project, backdate};

pub fn host() -> String {
    sysinfo::System::host_name().unwrap()
}

impl Project {
    /// Dates all in `q` back.
    pub fn let_pass(&self, seconds: i64) {
        walkdir::WalkDir::new(self.root.join("q"))
            .into_iter()
            .for_each(|entry| backdate(entry.unwrap().path(), seconds));
    }

    /// Writes a file in `q`, last touched hours ago.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(&format!("q/{path}"), content);
        backdate(&self.root.join("q").join(path), HOURS_AGO);
    }

    pub fn get(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join("q").join(path)).unwrap()
    }

    pub fn set_layout(&self, body: &str) {
        self.write("layout.yaml", format!("version: 1\nname: mine\n{body}\n"));
    }

    pub fn examine(&self, flags: &[&str]) -> Answer {
        self.health(
            &[&["./q", "--layout", "layout.yaml", "--json", "--skip", "disk"], flags].concat(),
        )
    }

    pub fn mend(&self) -> Answer {
        self.examine(&["--fix", "--yes"])
    }

    pub fn sweep(&self, flags: &[&str]) -> Answer {
        self.health(&[&["sweep", "q", "--json"], flags].concat())
    }

    pub fn undo(&self) -> Answer {
        self.health(&["undo", "./q", "--layout", "layout.yaml", "--yes"])
    }
}

impl Answer {
    /// Of a sweep: the layout and the path of each finding above a note.
    pub fn alarms(&self) -> Vec<String> {
        let mut alarms = Vec::new();
        for report in self.json()["runs"].as_array().unwrap() {
            let findings = report["checks"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|check| check["findings"].as_array().unwrap());
            let described = |finding: &Value| {
                format!(
                    "{} {}",
                    report["layout"].as_str().unwrap(),
                    finding["paths"][0].as_str().unwrap()
                )
            };
            alarms.extend(findings.filter(|finding| finding["severity"] != "info").map(described));
        }
        alarms.sort();
        alarms
    }

    /// Of a sweep: each command that goes with an advice.
    pub fn advised_commands(&self) -> Vec<String> {
        let sweep = self.json();
        let checks = sweep["runs"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|report| report["checks"].as_array().unwrap());
        let repairs = checks
            .flat_map(|check| check["findings"].as_array().unwrap())
            .map(|finding| &finding["repair"]);
        repairs
            .filter(|repair| repair["auto"] == false)
            .filter_map(|repair| Some(repair["command"].as_str()?.to_owned()))
            .collect()
    }

    /// The paths of the findings with this code.
    pub fn paths_of(&self, code: &str) -> Vec<String> {
        let findings = self.findings().into_iter().filter(|finding| finding["code"] == code);
        findings.map(|finding: Value| finding["paths"][0].as_str().unwrap().to_owned()).collect()
    }
}
