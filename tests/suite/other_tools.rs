//! Each built-in layout against its real tool: a live instance is left alone, a killed one's
//! damage is found, and after the repair or the advice the tool finishes its work.

use std::process::Command;

use walkdir::WalkDir;

use crate::support::*;

fn health(project: &Project, more: &[&str]) -> Answer {
    project.health(&[&["work", "--json", "--skip", "disk"], more].concat())
}

fn python(project: &Project, script: &str) -> Command {
    let mut command = project.peer("python");
    command.args(["-c", &format!("import os, time\ndef hang(*_):\n  open('ready', 'w').close(); time.sleep(600)\n{script}")]);
    command
}

/// Starts the tool, sees that a fix leaves it alone, and kills it.
fn live_and_then_killed(project: &Project, tool: &mut Command, layout: &[&str], name: &str) {
    let live = Started::new(tool);
    until("the tool", || project.has("ready"));
    let names = || tree(&project.root.join("work")).into_keys().collect::<Vec<_>>();
    let before = names();
    let answer = health(project, &[layout, &["--fix", "--yes"]].concat()).exits(0);
    assert_eq!(
        (answer.findings(), answer.outcomes(), &answer.json()["layout"]),
        (vec![], vec![], &name.into())
    );
    assert_eq!(names(), before);
    drop(live);
}

fn let_time_pass(project: &Project, seconds: i64) {
    WalkDir::new(project.root.join("work"))
        .into_iter()
        .for_each(|entry| backdate(entry.unwrap().path(), seconds));
}

#[test]
#[ignore = "needs dirq"]
fn dirq_of_both_kinds() {
    for (queue, element) in [
        ("QueueSimple.QueueSimple('work')", "b'data'"),
        ("queue.Queue('work', schema={'body': 'string'})", "{'body': 'data'}"),
    ] {
        let project = Project::new();
        let open = format!("from dirq import queue, QueueSimple\nq = {queue}\n");
        // It holds one element's lock, and is caught in the middle of adding a third.
        let script = format!(
            "{open}q.add({element}); q.add({element})\nq.lock(q.first())\nos.link = os.rename = hang\nq.add({element})"
        );
        live_and_then_killed(&project, &mut python(&project, &script), &[], "dirq");
        let_time_pass(&project, 700);
        health(&project, &[]).exits(1).says("stale-lock").says("stale-draft");
        let left = health(&project, &["--fix", "--yes"]).exits(0).findings();
        assert!(
            left.iter()
                .all(|finding| finding["repair"]["description"] == "call the queue's own purge()")
        );
        let open = if left.is_empty() { open } else { format!("{open}q.purge()\n") };
        let consume = format!(
            "{open}for name in q:\n  assert q.lock(name); q.remove(name); print('took')\nprint(q.count(), 'left')"
        );
        Answer::of(&mut python(&project, &consume)).exits(0).says("took\ntook\n0 left");
        health(&project, &[]).exits(0);
    }
}

#[test]
#[ignore = "needs Python"]
fn maildir() {
    let project = Project::new();
    let open = "import mailbox\nbox = mailbox.Maildir('work')\nbox.add('Subject: hello')\n";
    let mut delivery =
        python(&project, &format!("{open}os.link = hang\nbox.add('Subject: cut short')"));
    live_and_then_killed(&project, &mut delivery, &[], "maildir");
    assert_eq!(health(&project, &[]).findings().len(), 0);
    let_time_pass(&project, 37 * 3600);
    health(&project, &[]).says("stale-draft").says("has ended");
    assert_eq!(health(&project, &["--fix", "--yes"]).exits(0).outcomes(), ["applied"]);
    Answer::of(&mut python(&project, &format!("{open}print(len(box), os.listdir('work/tmp'))")))
        .says("2 []");
}

#[test]
#[ignore = "needs Snakemake"]
fn snakemake() {
    let project = Project::new();
    let job = "echo half >{output}; test -e ../ready || {{ touch ../ready; sleep 600; }}; echo whole >>{output}";
    project.write("work/Snakefile", format!("rule one:\n  output: 'out.txt'\n  shell: '{job}'\n"));
    let snakemake = |flags: &[&str]| {
        let mut command = project.peer("snakemake");
        command.args(["--cores", "1"]).args(flags).current_dir(project.root.join("work"));
        command
    };
    live_and_then_killed(&project, &mut snakemake(&[]), &[], "snakemake");
    let answer = health(&project, &["--fix", "--yes"])
        .exits(1)
        .says("--unlock")
        .says("--rerun-incomplete")
        .says("stands for out.txt");
    assert_eq!(answer.outcomes(), [""; 0]);
    Answer::of(&mut snakemake(&["--unlock"])).exits(0);
    Answer::of(&mut snakemake(&["--rerun-incomplete"])).exits(0);
    assert_eq!(
        std::fs::read_to_string(project.root.join("work/out.txt")).unwrap(),
        "half\nwhole\n"
    );
    health(&project, &[]).exits(0);

    // A job that outlives Snakemake still owns the lock and its marker.
    for file in ["ready", "work/out.txt"] {
        std::fs::remove_file(project.root.join(file)).unwrap();
    }
    let mut main = Started::new(&mut snakemake(&[]));
    until("the job", || project.has("ready"));
    main.signal(nix::sys::signal::Signal::SIGKILL);
    main.finish();
    health(&project, &[]).exits(0);
}

const LOCKFILES: &[&str] = &["--layout", "lockfiles"];

#[test]
#[ignore = "needs filelock"]
fn soft_file_lock() {
    let project = Project::new();
    let take = "import filelock\nlock = filelock.SoftFileLock('work/deep/data.lock', timeout=0)\nlock.acquire()\n";
    live_and_then_killed(
        &project,
        &mut python(&project, &format!("{take}hang()")),
        LOCKFILES,
        "lockfiles",
    );
    health(&project, LOCKFILES).exits(1).says("has ended");
    assert_eq!(
        health(&project, &[LOCKFILES, &["--fix", "--yes"]].concat()).exits(0).outcomes(),
        ["applied"]
    );
    Answer::of(&mut python(&project, take)).exits(0);
}

#[test]
#[ignore = "needs proper-lockfile"]
fn proper_lockfile() {
    let project = Project::new();
    project.write("work/data", "");
    let node = |then: &str| {
        let mut command = project.command("node");
        command.env("NODE_PATH", source("target/peers/node_modules"));
        command.args([
            "-e",
            &format!("require('proper-lockfile').lock('work/data').then(release => {{ {then} }})"),
        ]);
        command
    };
    // It is looked at when it has held the lock for longer than a stale one lasts.
    let hold = "setTimeout(() => require('fs').writeFileSync('ready', ''), 12000); setInterval(() => {}, 1000)";
    live_and_then_killed(&project, &mut node(hold), LOCKFILES, "lockfiles");
    let_time_pass(&project, 11);
    health(&project, LOCKFILES).exits(1).says("data.lock");
    let_time_pass(&project, 600);
    assert_eq!(
        health(&project, &[LOCKFILES, &["--fix", "--yes"]].concat()).exits(0).outcomes(),
        ["applied"]
    );
    Answer::of(&mut node("release()")).exits(0);
}

/// Returns how often it has looked.
fn fix_in_a_loop(project: &Project, tool: &mut Started, arguments: &[&str]) -> usize {
    let fix = || project.health(&[arguments, &["--fix", "--yes", "--json"]].concat()).outcomes();
    std::iter::from_fn(|| tool.is_running().then(fix))
        .inspect(|outcomes| assert_eq!(*outcomes, [""; 0]))
        .count()
}

#[test]
#[ignore = "needs proper-lockfile"]
fn a_proper_lockfile_holder_that_is_busy_for_14_s_keeps_its_lock() {
    let project = Project::new();
    project.write("work/data", "");
    let busy = "require('proper-lockfile').lock('work/data').then(release => {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 14000); setTimeout(release, 500) })";
    let mut holder = Started::new(
        project
            .command("node")
            .env("NODE_PATH", source("target/peers/node_modules"))
            .args(["-e", busy]),
    );
    assert!(fix_in_a_loop(&project, &mut holder, &["./work", "--layout", "lockfiles"]) > 10);
    assert_eq!(holder.finish(), 0);
}

#[test]
#[ignore = "needs filelock and root"]
fn a_filelock_holder_in_a_container_keeps_its_lock() {
    for rename in ["", "hostname web-1;"] {
        let project = Project::new();
        project.write("work/.keep", "");
        let hold =
            python(&project, "import filelock\nwith filelock.SoftFileLock('data/db.lock'): hang()");
        let script = format!(
            "{rename} mkdir data; mount --bind work data; echo {} >/proc/sys/kernel/ns_last_pid; \"$@\"; :",
            dead_pid()
        );
        let mut container = project.command("unshare");
        container
            .args(["-mupf", "--mount-proc", "sh", "-c", &script, "sh"])
            .arg(hold.get_program())
            .args(hold.get_args());
        live_and_then_killed(&project, &mut container, LOCKFILES, "lockfiles");
    }
}

#[test]
#[ignore = "needs Dovecot and root"]
fn dovecot_copies_3000_mails_beside_a_fix_under_another_host_name() {
    let project = Project::new();
    for folder in ["new", "tmp", ".Copy/cur", ".Copy/new", ".Copy/tmp"] {
        std::fs::create_dir_all(project.root.join("work").join(folder)).unwrap();
    }
    for number in 0..3000 {
        project.write(
            &format!("work/cur/1700000000.M{number}P1.old:2,S"),
            format!("Subject: {number}\n\n"),
        );
    }
    let_time_pass(&project, 30 * 86_400);
    project.write(
        "dovecot.conf",
        "mail_location = maildir:~/work\nssl = no\nstats_writer_socket_path =\n",
    );
    let copy = "hostname imap-2 && chown -R nobody . && USER=nobody setpriv --reuid=nobody --regid=nogroup --clear-groups \
        sh -c 'for first in $(seq 1 100 3000); do doveadm -c dovecot.conf copy Copy mailbox INBOX $first:$((first + 99)) || exit; done'";
    let mut dovecot = Started::new(project.command("unshare").args(["-u", "sh", "-c", copy]));
    assert!(fix_in_a_loop(&project, &mut dovecot, &["./work/.Copy"]) > 10);
    let count = |folder: &str| {
        std::fs::read_dir(project.root.join("work/.Copy").join(folder)).unwrap().count()
    };
    assert_eq!((dovecot.finish(), count("cur") + count("new")), (0, 3000));
}
