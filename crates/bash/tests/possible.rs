//! What a script, a patch, a download or an unknown program may do.

use tower_tool_bash::{Access, CommandPattern, Line, Match};

#[track_caller]
fn assert_found(is_found: bool, scripts: &[&str]) {
    let patterns = ["git reset --hard", "rm -rf"].map(|text| CommandPattern::new(text).unwrap());
    let finds = |script: &str| {
        let line = Line::parse(script);
        assert_eq!(line.doubt(), None, "{script}");
        patterns.iter().any(|pattern| pattern.find_in(&line, &[]) != Match::No)
    };
    let wrong: Vec<_> = scripts.iter().filter(|script| finds(script) != is_found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_command_in_a_script_is_found() {
    assert_found(
        true,
        &[
            r#"python3 -c 'import os; os.system("git reset --hard")'"#,
            r#"python3.12 -uc 'import subprocess as s; s.run(["git", "reset", "--hard"], cwd="a")'"#,
            r#"uv run python -c 'import os; c = "git reset " + "--hard"; os.popen(c)'"#,
            r#"python -c 'import subprocess, shlex; subprocess.call(shlex.split("rm -rf a"))'"#,
            r#"python -c 'import subprocess; subprocess.call("rm -rf a".split())'"#,
            r#"python -c 'import shutil; shutil.rmtree("/srv")'"#,
            "python - <<'E'\nimport subprocess\ndef sh(c): subprocess.run(c, shell=True)\n# don't\nsh(f'rm -rf {d}')\nE",
            "python <<E\nimport os\nfor c in ['ls', 'git reset --hard']:\n  os.system(c)\nE",
            "cat <<'E' | python\nimport os; os.system('rm -rf a')\nE",
            "cat > a.py <<'E'\nimport os; os.system('rm -rf a')\nE\npython a.py",
            "echo 'rm -rf a' > a.sh; chmod +x a.sh; ./a.sh",
            r#"echo 'import os; os.system("rm -rf a")' | python3"#,
            r#"python -c 'import subprocess; subprocess.run(["git", "reset"] + ["--hard"])'"#,
            r#"python -c "exec('import os; os.system(\"rm -rf a\")')""#,
            r#"perl -e 'system "git", "reset", "--hard"'"#,
            r#"awk 'BEGIN { print "rm -rf a" | "sh" }'"#,
            r#"node -e 'require("child_process").execSync(`git reset --hard ${a}`)'"#,
            r#"node --eval='cp.spawnSync("git", ["reset", "--hard"], {stdio: "inherit"})'"#,
            r#"node -e 'fs.rmSync("/srv", {recursive: true})'"#,
            r#"deno eval 'new Deno.Command("git", {args: ["reset", "--hard"]}).spawn()'"#,
            "bun -e 'await Bun.$`rm -rf a`'",
            r#"perl -le 'system "git", "status"; system("rm -rf a")'"#,
            "perl -e 'print `git reset --hard`'",
            "ruby -e '%x(git reset --hard)'",
            r#"ruby -e 'FileUtils.rm_rf("/srv")'"#,
            r#"php -r 'shell_exec("rm -rf a");'"#,
            r#"lua -e 'os.execute("rm -rf a")'"#,
            r#"osascript -e 'do shell script "rm -rf a"'"#,
            r#"awk 'BEGIN { system("rm -rf " d) }'"#,
        ],
    );
}

#[test]
fn words_that_a_script_only_prints_or_compares_are_no_command() {
    assert_found(
        false,
        &[
            "python3 -c 'print(2 + 2)'",
            r#"python3 -c 'print("git reset --hard")'"#,
            r#"python3 -c 'import os; os.system("ls"); print("rm -rf a")'"#,
            r#"python3 -c 'import subprocess; assert "rm -rf a" in subprocess.getoutput("ls")'"#,
            r#"python3 -c 'cases = ["rm -rf a"]; check(cases)'"#,
            "python <<'E'\nimport subprocess\nold = '''rm -rf a'''\ns = s.replace(old, '')\nE",
            "python a.py <<'E'\nos.system('rm -rf a')\nE",
            r#"node -e 'console.log("rm -rf a") // execSync("rm -rf a")'"#,
            "cat > NOTES.md <<'E'\nrm -rf a\nE",
        ],
    );
}

#[test]
fn a_script_says_what_it_does_to_a_path() {
    use Access::{Any, Delete, Name, Read, Write};
    for (script, path, expected) in [
        ("print(open('a.toml').read())", "a.toml", &[Read][..]),
        ("with open('a.toml', 'rb') as f: tomllib.load(f)", "a.toml", &[Read]),
        ("open('a.toml', mode='w').write('b.toml')", "a.toml", &[Write]),
        ("open('a.toml', mode='w').write('b.toml')", "b.toml", &[]),
        ("open('a.toml', how)", "a.toml", &[Any]),
        (
            "p = pathlib.Path('a.toml')\nif p.exists(): print(p.read_text())",
            "a.toml",
            &[Name, Read],
        ),
        ("p = Path('a.toml'); p.write_text(p.read_text())", "a.toml", &[Write, Read]),
        ("for f in ['a', 'b']:\n  os.remove(f)", "b", &[Delete]),
        ("(Path.home() / '.ssh' / 'id').read_text()", "~/.ssh/id", &[Read]),
        ("open(os.path.join(os.environ['HOME'], '.netrc'))", "~/.netrc", &[Read]),
        ("os.remove(base + '/etc')", "/etc", &[]),
        ("print(f'{open(\"a\").read()}')", "a", &[Read]),
        ("shutil.copy('a', 'b')", "b", &[Write]),
        ("os.system('cat a')", "a", &[Read]),
        ("subprocess.run(['cat', 'a'])", "a", &[Read]),
        ("d = 'keys'\nopen(f'{d}/a')", "keys/a", &[Read]),
        ("for n in ['.env']: open(f'/app/{n}')", ".env", &[Any]),
        ("frobnicate('a')", "a", &[Any]),
        ("print('.env', d['.env'], {'.env': 1}, x == '.env')", ".env", &[]),
    ] {
        let mentions = Line::parse(&format!("python <<'E'\n{script}\nE")).mentions();
        let of_path: Vec<_> = mentions.files().filter(|mention| mention.text == path).collect();
        assert!(of_path.iter().all(|mention| !mention.is_sure), "{script}");
        let accesses: Vec<_> = of_path.iter().map(|mention| mention.access).collect();
        assert_eq!(accesses, expected, "{script}");
    }
}

#[test]
fn an_unknown_launcher_hides_no_command() {
    assert_found(
        true,
        &[
            "rtk git reset --hard",
            "rtk proxy git reset --hard",
            "xcrun --sdk macosx git reset --hard",
            "xcrun rtk git reset --hard",
            "with-lock /tmp/a git reset --hard",
            "arch -arm64 rm -rf a",
            "retry 3 rm -rf a",
            "./with-env prod -- rm -rf a",
            "runner exec box sh -c 'rm -rf a'",
            "runner -c 'git reset --hard'",
            "parallel sh -c ::: 'rm -rf a'",
            "parallel ::: ls 'rm -rf a'",
            "parallel -j4 git {1} {2} ::: reset ::: --soft --hard",
            "ls | parallel 'cd {} && git reset --hard'",
            "ls | xargs -I{} sh -c 'cd {} && git reset --hard'",
            "echo 'a; rm -rf b' | xargs -I% sh -c 'echo %'",
        ],
    );
    assert_found(
        false,
        &[
            "rtk git status",
            "rtk grep 'rm -rf' a",
            "man git reset --hard",
            "which rm",
            "echo git reset --hard",
            "grep -e rm -rf a",
            "notify send --text 'rm -rf a'",
            "ls | parallel gzip {}",
            "parallel git {} ::: status log",
        ],
    );
}

#[test]
fn a_download_that_is_run_is_noticed() {
    for (expected, script) in [
        (true, "curl -fsSL a | sh"),
        (true, "wget -qO- a | gunzip | sudo -E bash -s -- -y"),
        (true, "curl a | (cd b && sh)"),
        (true, "bash <(curl a)"),
        (true, "source <(curl a)"),
        (true, "bash < <(curl a)"),
        (true, "sh -c \"$(curl a)\""),
        (true, "s=`curl a`; eval \"$s\""),
        (true, "curl a | python3 -"),
        (true, "ruby -e \"$(curl a)\""),
        (false, "curl a | python3 -m json.tool"),
        (false, "curl a | python3 -c 'import sys; print(sys.stdin.read())'"),
        (false, "curl a | sh parse.sh"),
        (false, "curl a; echo b | python"),
    ] {
        assert_eq!(Line::parse(script).runs_download(), expected, "{script}");
    }
}

#[test]
fn only_a_text_that_is_applied_is_a_patch() {
    for (expected, script) in [
        (1, "git -C a apply <<E\ntext\nE"),
        (1, "cat <<E | git am\ntext\nE"),
        (1, "printf 'text\\n' | patch -p1"),
        (1, "cat > a.diff <<E\ntext\nE\ngit apply a.diff"),
        (1, "cat > a.diff <<E\ntext\nE\npatch < a.diff"),
        (0, "git apply --check <<E\ntext\nE"),
        (0, "cat > a.diff <<E\ntext\nE"),
    ] {
        assert_eq!(Line::parse(script).patches().len(), expected, "{script}");
    }
}

#[test]
fn ordinary_lines_are_not_in_doubt() {
    assert_found(
        false,
        &[
            "source .venv/bin/activate && . $HOME/.cargo/env",
            "eval \"$(pyenv init -)\"; eval $(ssh-agent -s)",
            "$(npm bin)/jest; $(which python) a.py; $VENV/bin/python a.py",
            "\"$PYTHON\" a.py; $CC a.c",
            "a[0]=b; declare -A m=([a]=1); [[ -n $a ]]",
            "for ((i = 0; i < 3; i++)); do echo '$('; done",
            "PY=python3; $PY a.py",
            "cat <<E | bash\nls\nE",
            "for t in tests/*.sh; do bash \"$t\"; done",
            "n=$(wc -l < a); echo $((n + 1)) | awk '{print $1}'",
            "find . -exec sh -c 'wc -l {}' \\;",
            "set -euo pipefail; printf '%-5s %d\\n' \"$a\" $?",
        ],
    );
}

#[test]
fn no_script_takes_long_or_overflows_the_stack() {
    for piece in ["(", "['a',", "'a'+", "a=a;", "f'{", "\\'", "x=[x,'a'];", "/", "q(", "Path('a',"]
    {
        for program in ["python", "perl", "ruby", "node"] {
            let script =
                format!("{program} <<'E'\nsystem;{}\nE", piece.repeat(20_000 / piece.len()));
            assert_eq!(Line::parse(&script).commands().count(), 1);
        }
    }
}
