//! The time of `tower-tool run -- true` under the starter with `[sandbox]`, in a small tree and a large one.
//!
//! `cargo bench --features cli --bench confined [-- ROUNDS]`. The trees take turns, 40 times by default.
//! `TOWER_TOOL` names another build of the command, by an absolute path. It needs Linux.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, ensure};

const SIZES: [usize; 2] = [1_000, 100_000];

fn main() -> anyhow::Result<()> {
    let rounds = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let rounds: usize = rounds.map_or(Ok(40), |rounds| rounds.parse()).context("ROUNDS")?;
    ensure!(rounds > 0, "ROUNDS must be above zero");
    // Not under `/tmp`, which may be in memory, and which the sandbox hides.
    let home = tempfile::tempdir_in("/var/tmp")?;
    let trees = [project(home.path(), SIZES[0])?, project(home.path(), SIZES[1])?];

    let mut times = SIZES.map(|_| Vec::new());
    for _ in 0..rounds {
        for (tree, times) in trees.iter().zip(&mut times) {
            times.push(time(tree, &["run", "--", "true"])?);
        }
    }
    let [few, many] =
        times.map(|mut times| times.select_nth_unstable(rounds / 2).1.as_secs_f64() * 1e3);
    println!("Starting in a tree, with 20 files in a folder\n  1,000 files     {few:8.2} ms");
    println!("  100,000 files   {many:8.2} ms  {:.1} ms more (target 50)", many - few);
    Ok(())
}

fn project(home: &Path, files: usize) -> anyhow::Result<PathBuf> {
    let root = home.join(files.to_string());
    fs::create_dir_all(root.join(".git"))?;
    let mut folder = root.clone();
    for number in 0..files {
        if number % 20 == 0 {
            folder = root.join(format!("package-{}/part-{}", number / 400, number / 20));
            fs::create_dir_all(&folder)?;
        }
        fs::write(folder.join(format!("module-{number}.js")), "")?;
    }
    let secret = folder.join(".env");
    fs::write(&secret, "PORT=1\n")?;
    time(&root, &["init"])?;
    let policy = root.join("tower-tool.toml");
    fs::write(&policy, fs::read_to_string(&policy)? + "\n[sandbox]\n")?;
    time(&root, &["trust"])?;
    let check = ["run", "--", "sh", "-c", r#"! cat "$0""#, &secret.to_string_lossy()];
    time(&root, &check).context("the search has missed a secret")?;
    Ok(root)
}

fn time(root: &Path, args: &[&str]) -> anyhow::Result<Duration> {
    let program = env::var_os("TOWER_TOOL").unwrap_or(env!("CARGO_BIN_EXE_tower-tool").into());
    let mut command = Command::new(program);
    command.args(args).current_dir(root).stdin(Stdio::null()).env_clear();
    command.env("HOME", root.parent().context("no home")?).env("USER", "developer");
    command.envs(env::var_os("PATH").map(|path| ("PATH", path)));

    let began = Instant::now();
    let output = command.output()?;
    let time = began.elapsed();
    ensure!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(time)
}
