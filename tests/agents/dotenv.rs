//! What a search prints of a denied `.env`.

use crate::agents::support::{AGENTS, Project, after, assert_has};

#[test]
fn under_the_starter_its_secrets_reach_neither_the_model_nor_the_journal() {
    let project = Project::empty();
    project.run(&["init"]);
    project.write(".env", "PORT=8080\nMODE=development\nDB_PASSWORD=hunter2\n");
    let found = project.program("grep").args(["-r", "--include=.e*", "=", "."]).output().unwrap();
    for agent in AGENTS {
        let before = project.shell(agent, "grep -r = .");
        let event = after(agent, &before, &String::from_utf8_lossy(&found.stdout));
        let reply = project.reply(agent, &event);
        for shown in ["PORT=8080", "MODE=development", "DB_PASSWORD=[REDACTED]"] {
            assert_has(&reply, shown);
        }
    }
    assert!(!project.read("journal.jsonl").contains("hunter2"));
}
