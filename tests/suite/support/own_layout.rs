//! A folder `q` with a layout that a test writes.

use serde_json::Value;

use super::{Answer, HOURS_AGO, Project, backdate};

pub fn host() -> String {
    sysinfo::System::host_name().unwrap()
}

impl Project {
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

    pub fn undo(&self) -> Answer {
        self.health(&["undo", "./q", "--layout", "layout.yaml", "--yes"])
    }
}

impl Answer {
    /// The paths of the findings with this code.
    pub fn paths_of(&self, code: &str) -> Vec<String> {
        let findings = self.findings().into_iter().filter(|finding| finding["code"] == code);
        findings.map(|finding: Value| finding["paths"][0].as_str().unwrap().to_owned()).collect()
    }
}
