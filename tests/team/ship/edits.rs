//! What happens to the files on the laptop shows at the server, and stops nothing.

use std::fs;

use super::uploads::rechained;
use super::*;

/// Each finding's kind, after `edit` has changed the text of a journal that was sent.
async fn findings_after(edit: impl Fn(&str) -> String) -> Vec<String> {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    laptop.call(0..3);
    laptop.upload();
    fs::write(laptop.journal(), edit(&fs::read_to_string(laptop.journal()).unwrap())).unwrap();
    for count in [4, 5] {
        laptop.call(count - 1..count);
        laptop.upload();
        assert_eq!(reader.shipped_numbers().await, Vec::from_iter(0..count));
    }
    assert_eq!(reader.shipped_lines().await, [laptop.outbox_text()]);
    reader.findings().await
}

#[tokio::test]
async fn each_edit_of_lines_that_were_sent_shows() {
    let without = |text: &str, word| {
        let call = &matches(&format!(r#"("call_id":\d+),[^\n]*{word}"#), text)[0];
        String::from_iter(text.split_inclusive('\n').filter(|line| !line.contains(call)))
    };
    assert_eq!(findings_after(|text| text.into()).await, [""; 0]);
    assert_eq!(findings_after(|text| text.replace("case-1", "harmless")).await, ["rewritten"]);
    assert_eq!(findings_after(|text| without(text, "case-1")).await, ["rewritten"]);
    assert_eq!(findings_after(|text| rechained(&text.replace("case-1", "x"))).await, ["rewritten"]);
    assert_eq!(findings_after(|text| without(text, "case-2")).await, ["rewritten"]);
    assert_eq!(findings_after(|_| String::new()).await, ["removed"]);
}

#[tokio::test]
async fn the_background_sender_finds_a_rewrite() {
    on_both(async |db| {
        let (_team, reader, laptop) = start(&db).await;
        laptop.call(0..2);
        eventually("it has sent", async || reader.shipped_numbers().await == [0, 1]).await;
        let text = fs::read_to_string(laptop.journal()).unwrap();
        fs::write(laptop.path("edited"), text.replace("case-0", "<b>")).unwrap();
        fs::rename(laptop.path("edited"), laptop.journal()).unwrap();
        laptop.call(2..3);
        eventually("it shows", async || reader.findings().await == ["rewritten"]).await;
        let page = reader.get("/machines?findings=true").await.text;
        assert!(page.contains("journal.jsonl: line 1 was changed"), "{page}");
    })
    .await;
}

#[tokio::test]
async fn a_cut_shows_with_no_further_call() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    laptop.call(0..1);
    let early = fs::read(laptop.journal()).unwrap();
    laptop.call(1..2);
    fs::write(laptop.journal(), early).unwrap();
    laptop.upload();
    assert_eq!(reader.findings().await, ["cut"]);
    assert_eq!(reader.shipped_numbers().await, [0, 1]);
}

#[tokio::test]
async fn what_logrotate_does_is_no_edit() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    let steps = [
        "mv journal.jsonl journal.jsonl-20270101",
        "gzip journal.jsonl-20270101; mv journal.jsonl journal.jsonl-20270102; touch journal.jsonl",
        "rm journal.jsonl-*; gzip -c journal.jsonl > journal.jsonl.1.gz; : > journal.jsonl",
    ];
    for (number, step) in (0..).zip(steps) {
        laptop.call(number..number + 1);
        let mut shell = laptop.in_home("sh");
        shell.args(["-ec", step]).current_dir(laptop.journal().parent().unwrap());
        assert!(shell.status().unwrap().success());
        laptop.upload();
        reader.assert_has_all(&laptop, number + 1).await;
    }
}

#[tokio::test]
async fn lines_that_the_outbox_has_lost_are_a_gap() {
    on_both(async |db| {
        let (_team, reader, laptop) = start(&db).await;
        let (_held, outbox) = (laptop.hold_senders(), laptop.outbox("outbox.jsonl"));
        laptop.call(0..1);
        laptop.upload();
        laptop.call(1..2);
        // As when the outbox is full, and its oldest file goes.
        let lost = laptop.outbox_text().len();
        laptop.call(2..3);
        fs::write(&outbox, &laptop.outbox_text()[lost..]).unwrap();

        let upload = laptop.try_upload(60);
        assert_eq!(upload.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&upload.stderr).contains("never reached"), "{upload:?}");
        laptop.call(3..4);
        laptop.upload();
        assert_eq!(reader.shipped_numbers().await, [0, 2, 3]);
        assert_eq!(reader.findings().await, ["gap"]);

        fs::remove_file(outbox).unwrap();
        laptop.call(4..5);
        laptop.upload();
        assert_eq!(reader.shipped_numbers().await, [0, 2, 3, 4]);
        assert_eq!(reader.findings().await, ["gap", "removed"]);
    })
    .await;
}

#[tokio::test]
async fn a_cloned_disk_is_a_fork_and_both_machines_go_on() {
    on_both(async |db| {
        let (_team, reader, laptop) = start(&db).await;
        let clone = Laptop::new(&laptop.url, &laptop.token);
        let _held = [laptop.hold_senders(), clone.hold_senders()];
        laptop.call(0..1);
        laptop.upload();
        for name in ["outbox.jsonl", "progress.json"] {
            fs::copy(laptop.outbox(name), clone.outbox(name)).unwrap();
        }
        for (number, machine) in (1..5).zip([&laptop, &clone].into_iter().cycle()) {
            machine.call(number..number + 1);
            machine.upload();
        }
        assert_eq!(reader.shipped_numbers().await, [0, 1, 2, 3, 4]);
        assert_eq!(reader.findings().await, ["fork"]);
        let [branch, trunk] = &reader.shipped_lines().await[..] else { panic!() };
        assert_eq!(*trunk, laptop.outbox_text());
        assert!(clone.outbox_text().ends_with(branch) && !branch.contains("case-0"));
        fs::write(clone.path("branch.jsonl"), branch).unwrap();
        assert!(clone.command("verify branch.jsonl").output().unwrap().status.success());
    })
    .await;
}
