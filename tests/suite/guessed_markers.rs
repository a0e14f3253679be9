//! Guesses for pipelines that mark or rename their items where they lie.

use serde_json::json;

use crate::support::*;

/// A pipeline, as files that are parted by `|`: its two items, the traces of the first as done, and of the second as claimed.
struct Pipeline {
    script: (&'static str, &'static str),
    items: &'static str,
    after_a_kill: &'static str,
    /// The items that have been renamed by then.
    gone: &'static str,
}

const PIPELINES: [Pipeline; 13] = [
    Pipeline {
        script: (
            "w.py",
            "for key in Path('ids.txt').read_text().split():\n out, claim = Path(f'pages/{key}.json'), Path(f'claims/{key}.claim')\n if out.exists(): continue\n open(claim, 'x')\n claim.unlink()",
        ),
        items: "ids.txt|pages/|claims/",
        after_a_kill: "pages/a.json|claims/b.claim",
        gone: "",
    },
    Pipeline {
        script: (
            "w.py",
            "for src in Path('scans').glob('*.raw'):\n out = Path('texts') / (src.stem + '.txt')\n lock = Path('locks') / (src.stem + '.lock')\n if out.exists(): continue\n os.open(lock, os.O_CREAT | os.O_EXCL)\n fcntl.flock(open('tally.lock', 'w'), fcntl.LOCK_EX)\n lock.unlink()",
        ),
        items: "scans/a.raw|scans/b.raw|texts/|locks/",
        after_a_kill: "texts/a.txt|locks/b.lock|tally.lock",
        gone: "",
    },
    Pipeline {
        script: (
            "w.js",
            "for (const f of fs.readdirSync('sheets')) {\nif (load('checkpoint.json').processed.includes(f)) continue;\nconst claim = `work/${f}.claim`;\nfs.writeFileSync(claim, '', {flag: 'wx'});\nfs.renameSync('next.tmp', 'checkpoint.json');\nfs.unlinkSync(claim);\n}",
        ),
        items: "sheets/a.csv|sheets/b.csv|work/|checkpoint.json",
        after_a_kill: "work/b.csv.claim",
        gone: "",
    },
    Pipeline {
        script: (
            "w.sh",
            "for f in takes/*.wav; do\ngrep -qxF \"$f\" processed.txt && continue\nmkdir \"$f.lock\" || continue\necho \"$f\" >> processed.txt\nrmdir \"$f.lock\"\ndone",
        ),
        items: "takes/a.wav|takes/b.wav",
        after_a_kill: "processed.txt|takes/b.wav.lock/",
        gone: "",
    },
    Pipeline {
        script: (
            "w.sh",
            "IN=clips OUT=\"small\"\nfor f in \"$IN\"/*.mp4; do\n[[ -e \"$f.done\" || -e \"$f.failed\" ]] && continue\nmkdir \"$f.lock\" || continue\ncp \"$f\" \"$OUT/$(basename \"$f\" .mp4).webm\" && touch \"$f.done\"\nrm -rf \"$f.lock\"\ndone",
        ),
        items: "clips/a 1.mp4|clips/b.mp4|small/",
        after_a_kill: "clips/a 1.mp4.done|small/a 1.webm|clips/b.mp4.lock/",
        gone: "",
    },
    Pipeline {
        script: (
            "w.sh",
            "LOCKS=\"$ROOT/var/locks\"\nfor doc in \"$ROOT\"/notes/*.md; do\nid=$(basename \"$doc\" .md)\nout=\"$ROOT/answers/$id.json\"\n[ -s \"$out\" ] && continue\nmkdir \"$LOCKS/$id\" || continue\nask >\"$out.tmp\"; mv \"$out.tmp\" \"$out\"\ndone",
        ),
        items: "notes/a.md|notes/b.md|answers/|var/locks/",
        after_a_kill: "var/locks/a/|answers/a.json|var/locks/b/",
        gone: "",
    },
    Pipeline {
        script: (
            "w.py",
            "RUNS = Path(__file__).parent / 'trials'\nfor trial in RUNS.iterdir():\n if (trial / 'DONE').exists(): continue\n lock = trial / '.running'\n os.open(lock, os.O_CREAT | os.O_EXCL)\n (trial / 'DONE').touch()\n lock.unlink()",
        ),
        items: "trials/a/setup.yaml|trials/b/setup.yaml",
        after_a_kill: "trials/a/DONE|trials/b/.running",
        gone: "",
    },
    Pipeline {
        script: (
            "w.js",
            "const SRC = path.join(__dirname, 'photos'), DST = path.join(__dirname, 'previews');\nfor (const name of fs.readdirSync(SRC)) {\nconst target = path.join(DST, name.replace('.jpg', '.png'));\nconst lock = path.join(SRC, name + '.lock');\nif (fs.existsSync(target)) continue;\nfs.writeFileSync(lock, String(process.pid), {flag: 'wx'});\nfs.writeFileSync(target, 'x', {flag: 'wx'});\nfs.unlinkSync(lock);\n}",
        ),
        items: "photos/a.jpg|photos/b.jpg|previews/",
        after_a_kill: "previews/a.png|photos/b.jpg.lock",
        gone: "",
    },
    Pipeline {
        script: (
            "w.py",
            "for account in open('ids.txt').read().split():\n result = os.path.join('bills', f'{account}.pdf')\n claim = os.path.join('claims', account + '.claim')\n if os.path.exists(result): continue\n os.open(claim, os.O_CREAT | os.O_EXCL)\n open(result, 'w').write('x')\n os.remove(claim)",
        ),
        items: "ids.txt|bills/|claims/",
        after_a_kill: "bills/a.pdf|claims/b.claim",
        gone: "",
    },
    Pipeline {
        script: (
            "w.py",
            "def one(p):\n mark = p.with_suffix('.inprogress'); end = p.with_suffix('.done')\n if end.exists(): return\n open(mark, 'x'); end.touch(); mark.unlink()\nlist(map(one, Path('raw').glob('*.csv')))",
        ),
        items: "raw/a.csv|raw/b.csv",
        after_a_kill: "raw/a.done|raw/b.inprogress",
        gone: "",
    },
    Pipeline {
        script: (
            "w.sh",
            "for job in spool/*.req; do\nbase=${job%.req}\nmv \"$job\" \"$base.processing\" || continue\nmv \"$base.processing\" \"$base.done\"\ndone",
        ),
        items: "spool/a.req|spool/b.req",
        after_a_kill: "spool/a.done|spool/b.processing",
        gone: "spool/a.req|spool/b.req",
    },
    Pipeline {
        script: (
            "w.py",
            "for path in glob.glob(os.path.join('box', '*.json')):\n mine = f'{path}.processing'\n os.rename(path, mine)\n os.rename(mine, path + '.done')",
        ),
        items: "box/a.json|box/b.json",
        after_a_kill: "box/a.json.done|box/b.json.processing",
        gone: "box/a.json|box/b.json",
    },
    Pipeline {
        script: (
            "w.js",
            "const dir = join(root, 'mails');\nfor (const f of readdirSync(dir).filter(f => f.endsWith('.eml'))) {\nconst mine = join(dir, `${f}.${process.pid}.wip`);\nrenameSync(join(dir, f), mine);\nrenameSync(mine, join(root, 'sent', f));\n}",
        ),
        items: "mails/a.eml|mails/b.eml|sent/",
        after_a_kill: "sent/a.eml|mails/b.eml.{dead}.wip",
        gone: "mails/a.eml|mails/b.eml",
    },
];

fn write(project: &Project, files: &str) {
    let content = |name| match name {
        "ids.txt" => "a\nb\n",
        "processed.txt" => "takes/a.wav\n",
        "checkpoint.json" => r#"{"processed": ["a.csv"]}"#,
        _ => "",
    };
    with_files(project, &files.split('|').map(|name| (name, content(name))).collect::<Vec<_>>());
}

#[test]
fn the_second_item_is_pending_again_whether_init_ran_before_the_kill_or_after() {
    for (pipeline, is_before) in PIPELINES.iter().flat_map(|each| [(each, true), (each, false)]) {
        let project = Project::new();
        let init = |is_now: bool| is_now.then(|| project.shell("health init q").exits(0));
        with_files(&project, &[pipeline.script]);
        write(&project, pipeline.items);
        init(is_before);
        for item in pipeline.gone.split_terminator('|') {
            std::fs::remove_file(project.root.join("q").join(item)).unwrap();
        }
        write(&project, pipeline.after_a_kill);
        init(!is_before);
        let report = project.shell("health recover q --yes --json --skip disk").exits(0).json();
        let counts = ["pending", "in_progress", "done"].map(|stage| &report["progress"][stage]);
        assert_eq!(json!(counts), json!([1, 0, 1]), "{}", project.get("health.yaml"));
        let second = pipeline.gone.split('|').nth(1);
        assert!(second.is_none_or(|item| project.has(&format!("q/{item}"))), "{second:?}");
    }
}

#[test]
fn a_script_that_only_skips_what_it_has_made_is_no_pipeline() {
    for script in [
        "for f in src/*.tex; do [ -f \"build/$f.pdf\" ] || typeset \"$f\"; done",
        "STATE=state.txt\nfor f in src/*.tex; do [ -f \"build/$f.pdf\" ] && continue; flock \"$STATE.lock\" true; done",
    ] {
        let project = Project::new();
        with_files(
            &project,
            &[("make.sh", script), ("state.txt", "x"), ("src/a.tex", ""), ("build/", "")],
        );
        project.shell("health init q").exits(4);
    }
}

#[test]
fn a_status_in_a_line_of_text_makes_a_queue() {
    let by_file = "for d in tasks/*; do grep -q queued $d/status || continue; echo running >$d/status; echo done >$d/status; done";
    let statuses =
        |second| [("tasks/a/status", "done\n"), ("tasks/b/status", second), ("w.sh", by_file)];
    let checklist =
        [("plan.md", "# Plan\n- [x] a\n- [~] b\n"), ("w.sh", "sed -i 's/\\[ \\]/[~]/' plan.md")];
    let table = [
        ("rows.csv", "id,status\na,done\nb,running\n"),
        ("w.sh", "sed -i 's/,pending/,running/' rows.csv; echo \"pending\""),
    ];
    for files in [&statuses("running\n")[..], &statuses("queued\n"), &checklist, &table] {
        let project = Project::new();
        with_files(&project, files);
        project.shell("health init q").exits(0);
        let report = project.shell("health recover q --yes --json --skip disk").exits(0).json();
        let counts = ["total", "pending", "done"].map(|stage| &report["progress"][stage]);
        assert_eq!(json!(counts), json!([2, 1, 1]), "{}", project.get("health.yaml"));
    }
    let project = Project::new();
    with_files(&project, &statuses("queued\n"));
    project
        .shell("health init q; cd q; health keep . --workers 1 --yes -- bash w.sh")
        .exits(0)
        .says("2 done");
    project.put("tasks/b/status", "");
    project.shell("health q --skip disk --require finished").exits(5).says("tasks/b/status");
}
