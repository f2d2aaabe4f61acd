//! Scripts, patches and unknown launchers within a shell command.

use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Access, Rule, Rules};

use crate::rules::commands::{expect, only};
use crate::rules::project::Project;

fn rules(project: &Project) -> Rules {
    project.rules(
        Effect::Allow,
        vec![
            Rule::deny().commands(["git reset --hard", "rm -rf /"]),
            Rule::deny().paths(".env"),
            Rule::deny().paths("policy.toml").access(Access::Write),
            Rule::deny().paths("/**").except(["./**", "/tmp/**"]).access(Access::Delete),
        ],
    )
}

#[test]
fn what_a_script_may_do_needs_a_person() {
    expect(
        &rules(&Project::new()),
        "person",
        &[
            "python3 - <<'E'\nprint(open('.env').read())\nE",
            "python3 -c \"from pathlib import Path; Path('policy.toml').write_text('')\"",
            "python3 -c \"import shutil; shutil.rmtree('/usr/lib')\"",
            "node -e \"require('fs').unlinkSync('/etc/hosts')\"",
            "perl -e 'open(F, \">policy.toml\")'",
            "ruby -e 'system(\"git\", \"reset\", \"--hard\")'",
            "git apply <<'E'\n--- a/policy.toml\n+++ b/policy.toml\n@@ -1 +1 @@\n-a\n+b\nE",
            "printf '%s\\n' '--- a/.env' '+++ b/.env' '@@ -1 +1 @@' | patch -p1",
            "rtk git reset --hard",
        ],
    );
}

#[test]
fn what_a_script_only_reads_or_says_needs_nobody() {
    expect(
        &rules(&Project::new()),
        "allow",
        &[
            "python3 -c \"import tomllib; print(tomllib.load(open('policy.toml', 'rb')))\"",
            "node -e \"console.log(fs.readFileSync('policy.toml', 'utf8'), '.env')\"",
            "python3 <<'E'\np = Path('a.md')\np.write_text(p.read_text().replace('.env', 'policy.toml'))\nE",
            "git apply <<'E'\n--- a/.gitignore\n+++ b/.gitignore\n@@ -1 +1,2 @@\n a\n+.env\nE",
            "tracker create 'Load .env at the start'",
            "d=$(mktemp -d); trap 'rm -rf \"$d\"' EXIT; cat \"$d/a\"",
            "tracker create $'It\\'s done'",
        ],
    );
}

#[test]
fn what_is_only_possible_or_likely_allows_nothing_and_needs_no_allowing() {
    let rules = only(
        Effect::Ask,
        Rule::allow().commands(["python *", "eval *", "pyenv *", "find *", "sh *", "ls *"]),
    );
    expect(&rules, "allow", &["python -c 'import os; os.system(\"a > b\")'", "p=python; $p a.py"]);
    expect(
        &rules,
        "ask",
        &["$PYTHON a.py", "eval \"$(pyenv init -)\"", "find . -exec sh -c 'ls {}' ';'", "rtk ls"],
    );
}
