use std::{env, fs};

use tower_tool::Runtime;
use tower_tool::event::payload::{CloseReason, HookFailed};
use tower_tool::plugins::{AutoCommit, Committed, ProtectedFiles};
use tower_tool::testing::EventRecorder;

use crate::plugins::repo::{Repo, isolated};

/// What the plugin publishes when one session ends.
async fn end_session(plugin: AutoCommit) -> Result<Option<Committed>, String> {
    end_session_after(plugin, || {}).await
}

async fn end_session_after(
    plugin: AutoCommit,
    work: impl FnOnce(),
) -> Result<Option<Committed>, String> {
    let runtime = Runtime::builder().plugin(plugin).start().await.unwrap();
    work();
    let recorder = EventRecorder::new(runtime.events());
    runtime.session_with_id("s1").await.unwrap().close(CloseReason::Finished).await;
    match (&recorder.payloads::<HookFailed>()[..], recorder.payloads().pop()) {
        ([], committed) => Ok(committed),
        ([failed], None) if failed.name() == "auto-commit" => Err(failed.error().to_owned()),
        other => panic!("{other:?}"),
    }
}

async fn commit(repo: &Repo) -> Result<Option<Committed>, String> {
    let protected = ProtectedFiles::new(repo.path(), [".env", "keys"]).unwrap();
    end_session(AutoCommit::new(repo.path()).leave_out(protected)).await
}

async fn fails_and_harms_nothing(repo: &Repo, cause: &str) {
    let before = repo.snapshot();
    let error = commit(repo).await.unwrap_err();
    assert!(error.contains(cause), "expected {cause:?}: {error}");
    assert_eq!(repo.snapshot(), before);
}

#[tokio::test]
async fn new_changed_and_removed_files_are_committed_but_not_ignored_ones() {
    let repo = Repo::new();
    repo.sh("echo more >> a.txt; rm b.txt; mkdir new; echo c > new/c.txt; echo '*.log' > .gitignore; touch x.log");
    let committed = end_session(AutoCommit::new(repo.path()).message("--amend $(this)"))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(repo.last_commit(), "A\t.gitignore\nM\ta.txt\nD\tb.txt\nA\tnew/c.txt\n");
    assert_eq!(
        repo.sh("git log -1 --format=%H%n%B"),
        format!("{}\n--amend $(this)\n\nSession: s1\n\n", committed.commit())
    );
    assert_eq!(repo.status(), "");
}

#[tokio::test]
async fn nothing_happens_without_a_change_to_commit() {
    let undone = "echo x > a.txt; git add a.txt; echo a > a.txt";
    for script in ["true", "touch a.txt", "touch .env", undone, "git init inner; touch inner/x"] {
        let repo = Repo::new();
        repo.sh(script);
        let before = repo.snapshot();
        assert_eq!((commit(&repo).await, repo.snapshot()), (Ok(None), before), "{script}");
    }
    assert_eq!(commit(&Repo::without_commits()).await, Ok(None));
}

#[tokio::test]
async fn protected_files_are_left_out_whether_tracked_staged_or_new() {
    let repo = Repo::new();
    repo.sh("mkdir keys sub; touch keys/changed keys/removed; git add .; git commit -m Keys
             echo x > keys/changed; rm keys/removed; echo x > .env; git add .env; touch sub/.ENV; echo x > a.txt");
    assert_eq!(commit(&repo).await.unwrap().unwrap().left_out(), 4);
    assert_eq!(repo.last_commit(), "M\ta.txt\n");
    assert_eq!(repo.status(), "A  .env\n M keys/changed\n D keys/removed\n?? sub/\n");
}

#[tokio::test]
async fn a_file_that_gains_a_secret_is_left_out() {
    let (old, new) = (format!("ghp_{}", "k7Qz".repeat(9)), format!("ghp_{}", "a1B2".repeat(9)));
    let repo = Repo::new();
    repo.sh(&format!(
        "mkdir app; cd app; echo {old} > known; echo {old} > rotated; echo plain > gained
         git add .; git commit -m Keys
         echo more >> known; echo {new} > rotated; echo {new} >> gained; echo plain > harmless
         printf 'caf\\351\\nTOKEN={new}\\n' > .env; git add .env"
    ));
    let committed = end_session(AutoCommit::new(repo.path().join("app"))).await.unwrap().unwrap();
    assert_eq!(repo.last_commit(), "A\tapp/harmless\nM\tapp/known\n");
    assert_eq!(repo.status(), "A  app/.env\n M app/gained\n M app/rotated\n");
    assert_eq!(committed.left_out(), 3);
}

#[tokio::test]
async fn a_very_large_file_is_searched_too() {
    let repo = Repo::new();
    // The key lies across the end of the first 32 MiB.
    let padding = " ".repeat((32 << 20) - 20);
    for (name, end) in [("dump", format!("ghp_{}", "k7Qz".repeat(9))), ("data", "a ".repeat(20))] {
        std::fs::write(repo.path().join(name), format!("{padding}{end}\n")).unwrap();
    }
    commit(&repo).await.unwrap();
    assert_eq!(repo.status(), "?? dump\n");
}

#[tokio::test]
async fn a_committed_secret_that_only_moves_leaves_nothing_out() {
    let key = |part: &str| format!("ghp_{}", part.repeat(9));
    let (renamed, moved, indented, new) = (key("k7Qz"), key("m3Xy"), key("p9Rs"), key("a1B2"));
    let repo = Repo::new();
    repo.sh(&format!(
        "echo {renamed} > before; echo {moved} > from; echo {indented} > nested
         git add .; git commit -m Keys
         mv before after; mv from to; echo plain > from; echo '  {indented}' > nested
         echo {new} > leak"
    ));
    commit(&repo).await.unwrap();
    assert_eq!(repo.status(), "?? leak\n");
}

#[tokio::test]
async fn the_commit_holds_what_git_add_all_would_stage() {
    let scripts = [
        r#"touch -- '*' ':(top)x' --force 'two words' 'é' '"' "$(printf 'two\nlines')""#,
        "git mv a.txt c.txt; echo more >> c.txt",
        "rm a.txt; mkdir a.txt; touch a.txt/inside",
        "mkdir d; touch d/x; git add d; git commit -m d; rm -r d; touch d",
        "mkdir d; touch d/x; git add d; git commit -m d; mv d e; ln -s e d",
        "git rm --cached a.txt b.txt; echo a.txt > .gitignore",
        "chmod +x a.txt; rm b.txt; ln -s missing b.txt",
        "echo '*.log' > .gitignore; touch x.log; git add -f x.log",
        "echo x > later; git add -N later; touch gone; git add gone; rm gone",
        "git checkout --detach; echo x > a.txt",
        "git update-index --skip-worktree b.txt; rm b.txt; echo x > a.txt",
        "git update-index --split-index; echo x > a.txt",
    ];
    for script in scripts {
        let (ours, gits) = (Repo::new(), Repo::new());
        ours.sh(script);
        gits.sh(script);
        commit(&ours).await.expect(script).expect(script);
        gits.sh("git add --all; git commit -m Same");
        assert_eq!(ours.sh("git ls-tree -r HEAD"), gits.sh("git ls-tree -r HEAD"), "{script}");
        assert_eq!(ours.status(), "", "{script}");
    }
}

#[tokio::test]
async fn the_first_commit_and_a_linked_work_tree_work_too() {
    let repo = Repo::without_commits();
    repo.sh("touch a.txt .env; git add .env");
    commit(&repo).await.unwrap();
    assert_eq!((repo.last_commit().as_str(), repo.status().as_str()), ("A\ta.txt\n", "A  .env\n"));

    repo.sh("git worktree add side; touch side/b.txt");
    end_session(AutoCommit::new(repo.path().join("side"))).await.unwrap();
    assert_eq!(repo.sh("git diff --name-status main side --"), "A\tb.txt\n");
}

#[tokio::test]
async fn only_the_given_folder_is_committed() {
    let repo = Repo::new();
    repo.sh("mkdir app; touch app/x app/secret; echo x > a.txt; git add a.txt");
    let app = repo.path().join("app");
    end_session(AutoCommit::new(&app).leave_out(ProtectedFiles::new(&app, ["/secret"]).unwrap()))
        .await
        .unwrap();
    assert_eq!(
        (repo.last_commit().as_str(), repo.status().as_str()),
        ("A\tapp/x\n", "M  a.txt\n?? app/secret\n")
    );
}

#[tokio::test]
async fn sessions_that_end_together_make_one_commit() {
    let repo = Repo::new();
    let runtime = Runtime::builder().plugin(AutoCommit::new(repo.path())).start().await.unwrap();
    let recorder = EventRecorder::new(runtime.events());
    let [cancelled, dropped, _open] =
        [runtime.session().await, runtime.session().await, runtime.session().await]
            .map(Result::unwrap);
    repo.sh("touch c.txt");
    cancelled.cancel();
    drop(dropped);
    runtime.shutdown().await;
    assert_eq!(
        (recorder.payloads::<Committed>().len(), recorder.payloads::<HookFailed>()),
        (1, vec![])
    );
    assert_eq!(repo.sh("git rev-list --count HEAD"), "2\n");
}

#[tokio::test]
async fn work_under_way_is_reported_and_left_alone() {
    let cases = [
        ("! git merge side", "a merge is under way"),
        ("! git merge side; echo both > a.txt; git add a.txt", "a merge is under way"),
        ("! git rebase side", "a rebase is under way"),
        ("! git cherry-pick side", "a cherry-pick is under way"),
        ("echo x > a.txt; git stash; git checkout side; ! git stash pop", "unresolved conflicts"),
    ];
    for (script, cause) in cases {
        let repo = Repo::new();
        repo.sh("git checkout -b side; echo side > a.txt; git commit -am Side; git checkout main; echo main > a.txt; git commit -am Main");
        repo.sh(script);
        fails_and_harms_nothing(&repo, cause).await;
    }
}

#[tokio::test]
async fn a_refusing_hook_and_a_locked_index_are_reported_and_what_was_staged_stays() {
    let hook = r"mkdir -p .git/hooks; printf '#!/bin/sh\necho Lint failed; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*";
    for (script, cause) in [(hook, "Lint failed"), ("touch .git/index.lock", "index.lock")] {
        let repo = Repo::new();
        repo.sh("echo staged > a.txt; git add a.txt; echo unstaged > a.txt; touch c.txt");
        repo.sh(script);
        fails_and_harms_nothing(&repo, cause).await;
    }
}

#[tokio::test]
async fn no_repository_and_no_identity_are_reported() {
    // These depend on the environment, so the test runs itself again in one of its own.
    if env::var_os("IS_ISOLATED").is_none() {
        let (folder, other) = (tempfile::tempdir().unwrap(), Repo::new());
        let mut again = isolated(env::current_exe().unwrap());
        again
            .arg("no_repository_and_no_identity")
            .env("IS_ISOLATED", "1")
            .env("TMPDIR", folder.path());
        again
            .env("GIT_CEILING_DIRECTORIES", folder.path())
            .env("GIT_DIR", other.path().join(".git"));
        let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "a").unwrap();
    let error = end_session(AutoCommit::new(folder.path())).await.unwrap_err();
    assert!(error.contains("not a git repository"), "{error}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    let repo = Repo::new();
    repo.sh("git config --remove-section user; touch c.txt");
    fails_and_harms_nothing(&repo, "identity unknown").await;
}

/// Defines `plant FOLDER`, which puts hooks there that leave the file `.git/ran` behind.
const PLANT: &str = r"plant() {
    mkdir -p $1
    for hook in pre-commit post-commit post-index-change reference-transaction; do
        printf '#!/bin/sh\ntouch .git/ran\n' > $1/$hook; chmod +x $1/$hook
    done
}
";

async fn commit_after(
    plugin: fn(AutoCommit) -> AutoCommit,
    before: &str,
    during: &str,
) -> (Result<Option<Committed>, String>, bool) {
    let repo = Repo::new();
    repo.sh(&format!("{PLANT}{before}"));
    let work = || _ = repo.sh(&format!("{PLANT}echo new > a.txt; {during}"));
    let outcome = end_session_after(plugin(AutoCommit::new(repo.path())), work).await;
    (outcome, repo.path().join(".git/ran").exists())
}

#[tokio::test]
async fn no_hook_runs_that_the_session_could_have_changed() {
    for (before, during) in [
        ("plant hooks; git config core.hooksPath hooks", ""),
        ("git config core.hooksPath hooks", "plant hooks"),
        ("plant hooks; rm -rf .git/hooks; ln -s ../hooks .git/hooks", ""),
        ("plant hooks; mkdir -p .git/hooks; ln -s ../../hooks/pre-commit .git/hooks/", ""),
        ("", "plant .git/hooks"),
        ("plant .git/hooks", "echo true >> .git/hooks/pre-commit"),
        ("plant .git/hooks; chmod -x .git/hooks/*", "chmod +x .git/hooks/*"),
        ("plant .git/other", "git config core.hooksPath .git/other"),
    ] {
        let (outcome, ran) = commit_after(|plugin| plugin, before, during).await;
        assert!(outcome.unwrap().unwrap().hooks_skipped() && !ran, "{before} / {during}");
    }
    let monitor = "plant tools; git config core.fsmonitor tools/pre-commit";
    let (outcome, ran) = commit_after(|plugin| plugin, monitor, "").await;
    assert!(outcome.unwrap().is_some() && !ran);
}

#[tokio::test]
async fn unchanged_hooks_outside_the_work_tree_run_unless_they_are_turned_off() {
    let (outcome, ran) =
        commit_after(|plugin| plugin, "plant .git/hooks", "git config color.ui never").await;
    assert!(!outcome.unwrap().unwrap().hooks_skipped() && ran);
    let (outcome, ran) = commit_after(AutoCommit::without_hooks, "plant .git/hooks", "").await;
    assert!(outcome.unwrap().unwrap().hooks_skipped() && !ran);
    assert!(!commit_after(|plugin| plugin, "", "").await.0.unwrap().unwrap().hooks_skipped());
}

#[tokio::test]
async fn a_filter_that_the_session_set_up_stops_the_commit() {
    let filter =
        "git config filter.new.clean 'touch .git/ran'; echo '* filter=new' > .gitattributes";
    let (outcome, ran) = commit_after(|plugin| plugin, "", filter).await;
    assert!(outcome.unwrap_err().contains("`filter.new.clean` changed") && !ran);
}
