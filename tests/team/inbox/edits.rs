//! Editing an input in a form.

use serde_json::{Value, json};
use tower_tool::policy::Answer;

use super::{Host, MANAGERS, all, assert_says, buttons, call_of, command, stored};
use crate::team::rig::{Client, Db, Reply, Team, on_both};

fn fields(page: &Reply) -> Vec<String> {
    all(r#"<textarea name="field-\d+"[^>]*>\n(.*?)</textarea>"#, &page.text)
}

/// Changes the text in the form's fields, and sends them as a browser does.
async fn edit(person: &Client, path: &str, change: impl Fn(String) -> String) -> Reply {
    let typed = fields(&person.get(path).await).into_iter().map(change).enumerate();
    let typed = typed.map(|(at, text)| (format!("field-{at}"), text.replace('\n', "\r\n")));
    let typed = Vec::from_iter(typed);
    let mut form = Vec::from_iter(typed.iter().map(|(name, text)| (&**name, &**text)));
    form.push(("answer", "edit"));
    person.post_form(path, &form).await
}

fn made_up_token() -> String {
    format!("{}_{}", "ghp", "a1B2".repeat(9))
}

#[tokio::test]
async fn an_edit_changes_what_the_person_changed_and_nothing_else() {
    let input = |name: &str, count: u64| {
        json!({
            "command": format!("\ncat <<'E' > \"{name}\"\n\t</textarea> &amp;\nE\n"),
            "argv": ["sh", "-c", name],
            "a/b~": { "count": count, "dry": false, "none": null, "list": [], "": "" },
            "windows": format!("one\r\n{name}\r\n"),
            "mixed": format!("\r{name}\r\n\n\0\u{202e}⟦U+0041⟧ "),
        })
    };
    on_both(async |db| {
        let (team, host) = (Team::start(&db).await, Host::on(&db).await);
        let (maria, call) =
            (team.log_in("maria", MANAGERS).await, call_of("ann", "t", input("prod", 77)));

        let path = host.park(&call).await;
        assert_eq!(edit(&maria, &path, |text| text).await.status, 303);
        assert_eq!(stored(&db, &path).await.answer(), Some(&Answer::Once.by("maria")));
        host.send(&call).await.unwrap();

        let path = host.park(&call).await;
        edit(&maria, &path, |text| text.replace("prod", "test").replace("77", " 5 ")).await;
        host.send(&call).await.unwrap();
        assert_eq!(host.tool.inputs(), [input("prod", 77), input("test", 5)]);
        assert_says(&maria.get(&path).await, 200, &["Edited and approved by maria", "> \"test\""]);
    })
    .await;
}

#[tokio::test]
async fn an_edit_that_is_refused_says_why_and_keeps_what_was_typed() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let (maria, token) = (team.log_in("maria", MANAGERS).await, made_up_token());
    let input =
        |count: u64| json!({ "command": format!("push {token}"), "count": count, "to": "me" });
    let call = call_of("ann", "t", input(77));
    let path = host.park(&call).await;

    let cases = [
        ("77", "many", "count must be a number"),
        ("push", "pull", "must stay as it was shown"),
        ("me", &*token, "holds a secret"),
    ];
    for (old, new, why) in cases {
        let page = edit(&maria, &path, |text| text.replace(old, new)).await;
        assert_says(&page, 422, &["not recorded", why]);
        assert_eq!(
            fields(&page),
            ["push [REDACTED]", "77", "me"].map(|text| text.replace(old, new))
        );
        assert!(!buttons(&page).contains(&"approve".into()));
    }
    assert_says(&maria.post_form(&path, &[("answer", "edit")]).await, 422, &["lacks command"]);
    assert_eq!(host.park(&call).await, path);

    edit(&maria, &path, |text| text.replace("77", "7")).await;
    host.send(&call).await.unwrap();
    assert_eq!(host.tool.inputs(), [input(7)]);
}

#[tokio::test]
async fn a_long_text_and_an_input_of_many_values_can_be_edited() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let maria = team.log_in("maria", MANAGERS).await;
    let long = |word: &str| command(&format!("{word}{}", "\né".repeat(60_000))).input().clone();
    let many = |word: &str| json!({ "rows": vec![word; 500] });
    for input in [&long as &dyn Fn(&str) -> Value, &many] {
        let call = call_of("ann", "t", input("prod"));
        let path = host.park(&call).await;
        assert_eq!(fields(&maria.get(&path).await).len(), 1);
        assert_eq!(edit(&maria, &path, |text| text.replace("prod", "test")).await.status, 303);
        host.send(&call).await.unwrap();
        assert!(host.tool.inputs().pop() == Some(input("test")));
    }
}
