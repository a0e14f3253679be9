//! A folder `q` with no layout.

use std::fs;

use super::{Project, dead_pid};

pub const LOOP: &str = "for job in todo/*.csv; do\n  name=${job#todo/}; mv \"$job\" doing/ || continue\n  sleep \"${1:-0}\"; mv \"doing/$name\" done/\ndone\n";

/// `{dead}` stands for a pid that has ended. A name that ends in `/` is a folder.
pub fn with_files(project: &Project, files: &[(&str, &str)]) {
    let dead = std::iter::repeat_with(dead_pid).find(|pid| *pid > 100).unwrap().to_string();
    for (name, content) in files {
        match name.strip_suffix('/') {
            Some(folder) => fs::create_dir_all(project.root.join("q").join(folder)).unwrap(),
            None => project.write(
                &format!("q/{}", name.replace("{dead}", &dead)),
                content.replace("{dead}", &dead),
            ),
        }
    }
}

pub fn crashed_loop(project: &Project) {
    with_files(
        project,
        &[("run.sh", LOOP), ("todo/4.csv", ""), ("doing/2.csv", ""), ("done/1.csv", "")],
    );
}
