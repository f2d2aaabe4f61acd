//! What the lists and a question's page show.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Host, MANAGERS, all, approve, assert_says, buttons, call_of, command, words};
use crate::team::rig::{Client, Db, Team, on_both};

/// The questions of each page, from `first` on.
async fn pages(person: &Client, first: &str) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(first.to_owned()));
    while let Some(path) = next {
        let page = person.get(&path).await.text;
        pages.push(all(r#"href="(/questions/\w+)""#, &page));
        next = all(r#"rel="next" href="([^"]+)""#, &page).pop();
    }
    pages
}

#[tokio::test]
async fn the_lists_are_paged_and_leave_nothing_out() {
    on_both(async |db| {
        let (team, host) = (Team::start(&db).await, Host::on(&db).await);
        let (maria, mut parked) = (team.log_in("maria", MANAGERS).await, BTreeSet::new());
        assert_says(&maria.get("/").await, 200, &["Nothing waits"]);
        for number in 0..27 {
            parked.insert(host.park(&command(&format!("make {number}"))).await);
        }
        let waiting = pages(&maria, "/").await;
        for path in &parked {
            approve(&maria, path).await;
        }
        for pages in [waiting, pages(&maria, "/answers").await] {
            assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [25, 2]);
            assert_eq!(BTreeSet::from_iter(pages.concat()), parked);
        }
        assert_says(
            &maria.get("/").await,
            200,
            &["Nothing waits", "Approved by maria", "All answers"],
        );
        for path in ["/questions/0123", "/questions/%00", "/?after=%22%3E"] {
            assert_eq!(maria.get(path).await.status, 404, "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_row_says_in_words_what_its_call_is_about() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let patch = "*** Begin Patch\n*** Add File: a.py\n+x\n*** Delete File: b.py\n*** End Patch\n";
    let long = format!("ls{}; rm{}", " ".repeat(500), " a".repeat(100));
    for input in
        [json!({ "patch": patch }), json!({ "amount": 5, "to": "Zoë" }), json!({ "command": long })]
    {
        host.park(&call_of("ann", "t", input)).await;
    }
    let rows = ["Add File: a.py, Delete File: b.py", "amount: 5, to: Zoë", "ls ; rm a a", "…"];
    assert_says(&team.log_in("maria", MANAGERS).await.get("/").await, 200, &rows);
}

#[tokio::test]
async fn no_part_of_a_command_is_out_of_sight_and_all_text_stays_text() {
    on_both(async |db| {
        let (team, host) = (Team::start(&db).await, Host::on(&db).await);
        let (gap, tabs, lines) = (" ".repeat(5000), "\t".repeat(9), "\n \t".repeat(300));
        let text = format!("ls{gap}one{tabs}two{lines}\nthree\rfour\u{202e}five\u{200b}\0\n\n    six");
        let markup = "<img src=x>\u{2066}\0";
        let input = json!({ "command": text, "quoted": markup, markup: [[[[[[markup]]]]]] });
        let path = host.park(&call_of("<img src=x>", markup, input).with_server(markup)).await;

        let maria = team.log_in("maria", MANAGERS).await;
        let shown = "ls5000 spacesone9 tabstwo\n300 blank lines\nthreeU+000DfourU+202EfiveU+200BU+0000\n\n    six\n";
        assert_says(&maria.get(&path).await, 200, &[shown, "command (304 lines)"]);
        for path in ["/", "/waiting", &path] {
            let page = maria.get(path).await;
            assert!(words(&page).contains("<img src=x>") && !page.text.contains("<img"));
            assert!(!page.text.contains(['\0', '\r', '\u{202e}', '\u{200b}', '\u{2066}']), "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_space_at_the_end_of_a_line_is_marked() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let input = json!({ "command": "echo \\ \nreboot \t\necho \\\nhalt", "separator": " " });
    let path = host.park(&call_of("ann", "bash", input)).await;
    let shown = ["echo \\1 space\nreboot2 spaces and tabs\necho \\\nhalt\n", "separator1 space"];
    assert_says(&team.log_in("maria", MANAGERS).await.get(&path).await, 200, &shown);
}

#[tokio::test]
async fn a_command_whose_code_would_be_hidden_as_a_secret_is_not_parked() {
    let db = Db::sqlite();
    let host = Host::on(&db).await;
    for text in [
        "deploy --password \"abc1$(touch made)\"",
        "API_TOKEN=abc123xyz;touch${IFS}made make",
        "export SECRET_KEY=\"aB3dE5fG7h$(touch made)\"",
        "make API_TOKEN=abc123xyz${IFS}clean",
    ] {
        let refusal = host.refusal(&command(text)).await;
        assert!(refusal.to_string().contains("read that part as code"), "{text}: {refusal}");
    }
    assert!(db.store().approvals().all().await.unwrap().is_empty());

    let token = format!("{}_{}", "ghp", "a1B2".repeat(9));
    for text in [
        "deploy --password \"abc1;x&y\" > \"$LOG\"".into(),
        format!("sudo env GH_TOKEN={token} make && docker run image {token}"),
        format!("T={token}; curl -H \"Authorization: Bearer $T\" example.org | tee out"),
        format!("cat > .env <<E\nGH_TOKEN={token}\nE"),
    ] {
        let path = host.park(&command(&text)).await;
        assert!(super::stored(&db, &path).await.input_is_redacted(), "{text}");
    }
    assert_eq!(host.tool.call_count(), 0);
}

#[tokio::test]
async fn a_page_shows_a_file_as_text_and_says_what_it_leaves_out() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let maria = team.log_in("maria", MANAGERS).await;
    let page_of = async |content: &str| {
        let input = json!({ "content": content, "file_path": "a.py" });
        maria.get(&host.park(&call_of("ann", "Write", input)).await).await
    };
    let notes = ["Secrets were taken out", "not the whole input"];
    let has_notes = |page| notes.map(|note| words(page).contains(note));

    let content = "if a:\n\tprint(\"C:\\é\")\n".repeat(500);
    let whole = page_of(&content).await;
    assert_says(&whole, 200, &[&format!("file_patha.py\ncontent (1000 lines){content}")]);
    assert_eq!(has_notes(&whole), [false, false]);

    let token = format!("{}_{}", "ghp", "a1B2".repeat(9));
    let redacted = page_of(&format!("token = {token}")).await;
    assert_eq!((has_notes(&redacted), redacted.text.contains(&token)), ([true, false], false));

    let shortened = page_of(&content.repeat(40)).await;
    assert_eq!(has_notes(&shortened), [false, true]);
    assert_eq!(buttons(&shortened), ["approve", "decline", "withdraw"]);
}
