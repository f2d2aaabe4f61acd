//! `tower-tool verify`, with real logrotate, and the manual's own check of a chain.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use tower_tool::journal::Journal;

use crate::journal::chain::{folder, head_of, rotated, write_calls};
use crate::journal::command::{path, run, run_on};
use crate::journal::support::{PATIENCE, Scratch, VERSION_1, call, echoing};

/// Runs the Python of the format's page, and gives the head that it prints.
fn head_by_the_manual(files: &[&Path]) -> Option<String> {
    let page = std::fs::read_to_string("docs/journal.md").unwrap();
    let script = page.split_once("```python\n").unwrap().1.split_once("```").unwrap().0;
    let output = Command::new("python3").args(["-c", script]).args(files).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().into())
}

#[tokio::test]
async fn the_manuals_python_finds_the_same_head_and_the_same_edits() {
    let file = Scratch::new();
    write_calls(file.journal().rotate(4000, 1), 10).await;
    let files = [&*rotated(&file, 1), &file.path];
    assert_eq!(head_by_the_manual(&files), Some(head_of(folder(&file)).to_string()));

    let older = fs::read_to_string(files[0]).unwrap();
    let without_last = &older[..=older.trim_end().rfind('\n').unwrap()];
    for edited in [&older.replacen("ping", "pong", 1), without_last] {
        fs::write(files[0], edited).unwrap();
        assert_eq!(head_by_the_manual(&files), None);
        assert_eq!(run(&["verify", folder(&file).to_str().unwrap()]).0, 1);
    }
}

#[tokio::test]
async fn it_prints_the_head_or_the_first_wrong_line_and_exits_to_match() {
    let file = Scratch::new();
    write_calls(file.journal(), 2).await;
    let (name, text, head) = (path(&file), file.text(), head_of(&file.path).to_string());
    let intact = format!("{name}: intact: 12 lines\nhead {head}\n");
    assert_eq!(run(&["verify", name, "--head", &head]), (0, intact, String::new()));

    let lines = Vec::from_iter(text.split_inclusive('\n'));
    fs::write(&file.path, lines[..9].concat()).unwrap();
    let (status, said, _) = run(&["verify", name, "--head", &head]);
    assert!(status == 1 && said.contains("line 9 is the last: the end was cut off"), "{said}");

    fs::write(&file.path, text.replacen("ping", "pong", 1)).unwrap();
    let wrong = 1 + lines.iter().position(|line| line.contains("ping")).unwrap();
    let changed = format!("{name}: line {wrong} was changed\n");
    assert_eq!(run(&["verify", name]), (1, changed, String::new()));

    assert_eq!(run(&["verify", name, "--head", "abc"]).0, 2);
    fs::write(&file.path, "").unwrap();
    for unchained in [VERSION_1, name] {
        let (status, said, error) = run(&["verify", unchained]);
        assert!(status == 2 && said.is_empty() && error.contains("nothing is verified"), "{error}");
    }
}

#[tokio::test]
async fn standard_input_may_hold_whole_files_in_any_order() {
    let (file, other) = (Scratch::new(), Scratch::new());
    write_calls(file.journal().rotate(4000, 1), 10).await;
    write_calls(other.journal(), 1).await;
    let older = fs::read_to_string(rotated(&file, 1)).unwrap();
    let joined = Scratch::holding(file.text() + &other.text() + &older);
    let (status, said, _) = run_on(File::open(&joined.path).unwrap(), &["verify", "-"]);
    assert_eq!((status, said.matches("head ").count()), (0, 2), "{said}");
    assert!(said.contains(&head_of(folder(&file)).to_string()), "{said}");
}

#[tokio::test]
async fn the_chain_goes_on_whichever_way_logrotate_rotates() {
    let logrotate = Path::new("/usr/sbin/logrotate");
    if !logrotate.exists() {
        return assert!(std::env::var_os("TOWER_TOOL_NO_SKIP").is_none(), "logrotate is missing");
    }
    let ways = ["create", "nocreate", "copytruncate", "compress", "copytruncate\ncompress"];
    let dated = "dateext\ndateformat -%Y%m%d-ROUND\ncompress";
    for way in ways.into_iter().chain(["compress\ndelaycompress", dated]) {
        let (file, settings) = (Scratch::new(), Scratch::new());
        let running = echoing(file.journal()).await;
        for round in 0..3 {
            assert!(running.events().flush(PATIENCE).await);
            let way = way.replace("ROUND", &round.to_string());
            fs::write(&settings.path, format!("{} {{\nrotate 9\n{way}\n}}\n", path(&file)))
                .unwrap();
            let mut command = Command::new(logrotate);
            command.args(["--force", "--state"]).arg(settings.path.with_extension("state"));
            assert!(command.arg(&settings.path).status().unwrap().success(), "{way}");
            // In one round the first to write is a process that has just started.
            if round == 1 {
                write_calls(Journal::open(&file.path).unwrap(), 1).await;
            }
            running.execute(call("ping")).await.unwrap();
        }
        running.shutdown().await;
        assert_eq!(fs::read_dir(folder(&file)).unwrap().count(), 4, "{way}");
        assert_eq!(head_of(folder(&file)).number(), 24, "{way}");
    }
}
