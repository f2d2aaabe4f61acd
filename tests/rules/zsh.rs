//! Lines that zsh reads otherwise than bash.

use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::commands::expect;
use crate::rules::project::{Project, answer};

fn rules(project: &Project, default: Effect) -> Rules {
    project.rules(
        default,
        vec![
            Rule::allow().commands(["echo *", "ls *", "cat *", "printf *"]),
            Rule::deny().commands("deploy prod"),
            Rule::deny().paths([".env", "app/deep/er/a.txt"]),
        ],
    )
}

#[test]
fn what_only_zsh_would_run_is_not_allowed() {
    let project = Project::new();
    std::fs::create_dir_all(project.root.join("app/deep/er")).unwrap();
    std::fs::write(project.root.join("app/deep/er/a.txt"), "").unwrap();
    for line in [
        "functions=(ls 'deploy prod'); ls",
        "commands=(ls ./deploy); ls prod",
        "x='a.txt(e:deploy prod:)'; echo $~x",
        "printf '%d' 'path[$(deploy prod)]'",
        "printf '%s %*s' a 'path[$(deploy prod)]' b",
        "exit 'path[$(deploy prod)]'",
        "SECONDS='path[$(deploy prod)]'",
        "x='path[$(deploy prod)]'; echo $path[x]",
        "x=.env.b; cat $x:r",
        "x=a.env; cat \"$x[2,5]\"",
        "cat **/a.txt",
        "=deploy prod",
        "env =deploy prod",
        "nocorrect A=1 deploy prod",
        "repeat 1 deploy prod",
        "repeat 1 { deploy prod }",
        "{deploy prod}",
        "emulate sh -c 'deploy prod'",
        "x='deploy prod'; $=x",
        "setopt promptsubst; print -P '$(deploy prod)'",
        "set -o globsubst; x='.(e:deploy prod:)'; echo $x",
        "zsh -c '=deploy prod'",
        "ls &!deploy prod",
        "echo a >!.env",
        "sh <<< 'deploy prod' <<< ls",
    ] {
        for default in [Effect::Allow, Effect::Ask] {
            let answer =
                answer(&rules(&project, default), "bash", serde_json::json!({"command": line}));
            assert!(answer == "deny" || answer == "person", "{line}: {answer}");
        }
    }
}

#[test]
fn what_both_shells_read_alike_is_allowed() {
    expect(
        &rules(&Project::new(), Effect::Ask),
        "allow",
        &[
            "printf '%-8s %d\\n' \"$USER\" 3",
            "echo \"$HOST:8080\" \"a$\" '$~x' $PATH:/bin",
            "options=-l; ls $options",
            "n=1; echo $((n + 1))",
        ],
    );
}
