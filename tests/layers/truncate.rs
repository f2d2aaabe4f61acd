use serde_json::{Value, json};
use tower_tool::layer::TruncateLayer;
use tower_tool::{Content, ErrorKind, ToolError, ToolOutput};

use crate::layers::support::*;

async fn truncate(limit: usize, output: ToolOutput) -> ToolOutput {
    through(&TruncateLayer::new(limit), Ok(output)).await.unwrap()
}

fn mixed_text(random: &mut fastrand::Rng, chars: usize) -> String {
    (0..chars)
        .map(|_| random.choice(['a', ' ', '\n', '"', '\u{1}', 'é', '\u{301}', '語', '😀']).unwrap())
        .collect()
}

/// The head, the count and the tail.
fn parts(text: &str) -> Option<(&str, usize, &str)> {
    let (head, rest) = text.split_once("\n[… ")?;
    let (count, tail) = rest.split_once(" bytes left out …]\n")?;
    Some((head, count.parse().unwrap(), tail))
}

#[tokio::test]
async fn mixed_width_text_at_every_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    for chars in [0, 1, 15, 60, 200, 600] {
        let whole = mixed_text(&mut random, chars);
        for limit in 0..whole.len() + 3 {
            let short = truncate(limit, ToolOutput::text(&whole)).await.to_text();
            assert!(short.len() <= limit, "{limit}: {short:?}");
            if whole.len() <= limit {
                assert_eq!(short, whole);
            } else if let Some((head, count, tail)) = parts(&short) {
                assert!(whole.starts_with(head) && whole.ends_with(tail));
                assert_eq!(head.len() + count + tail.len(), whole.len());
                assert!(
                    short.len() + 7 >= limit && head.len().abs_diff(tail.len()) <= 7,
                    "{limit}: {short:?}"
                );
            } else {
                assert!(limit < 32 && short == ".".repeat(limit.min(3)), "{limit}: {short:?}");
            }
        }
    }
}

#[tokio::test]
async fn an_error_is_cut_with_its_last_sentence_inside_the_limit() {
    for limit in 56..400 {
        let error = ToolError::new(ErrorKind::TimedOut, "é".repeat(180)).fatal();
        let error = through(&TruncateLayer::new(limit), Err(error)).await.unwrap_err();
        let text = error.to_string();
        assert!(text.len() <= limit && text.ends_with("may have happened."), "{limit}: {text}");
        assert!(error.is_fatal() && error.kind() == ErrorKind::TimedOut);
    }
}

#[tokio::test]
async fn a_result_within_the_limit_is_not_copied() {
    let output = ToolOutput::text("short").with_context("note");
    assert!(std::ptr::eq(truncate(10, output.clone()).await.content(), output.content()));
    assert_eq!(truncate(usize::MAX, output.clone()).await, output);
}

#[tokio::test]
async fn notes_and_images_outlast_a_long_text() {
    let image = Content::image("A".repeat(10_000), "image/png");
    let content = [Content::text("a".repeat(5000)), image.clone(), Content::text("z".repeat(5000))];
    let short = truncate(300, ToolOutput::new(content).with_context("This is from the web.")).await;
    let (head, _, tail) = parts(short.content()[0].as_text().unwrap()).unwrap();
    assert!(head.starts_with("aaa") && tail.ends_with("zzz"));
    assert_eq!(short.content()[1..], [image]);
    assert_eq!(short.context(), ["This is from the web."]);
}

#[tokio::test]
async fn a_structured_value_keeps_its_shape() {
    let rows: Vec<_> = (0..5000).map(|id| json!({"id": id, "ok": true})).collect();
    let value = json!({
        "log": "x".repeat(50_000), "name": "build", "rows": rows, "tags": ["a", "b"], "total": 5000,
    });
    let short = truncate(2000, ToolOutput::json(value)).await;
    assert!((1700..=2000).contains(&short.to_text().len()), "{}", short.to_text());

    let value = short.structured().unwrap();
    assert_eq!(
        (&value["name"], &value["tags"], &value["total"]),
        (&json!("build"), &json!(["a", "b"]), &json!(5000))
    );
    let (head, count, tail) = parts(value["log"].as_str().unwrap()).unwrap();
    assert_eq!(head.len() + count + tail.len(), 50_000);
    let rows = value["rows"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["ok"] == true));
    assert_eq!((&rows[0]["id"], &rows[rows.len() - 1]["id"]), (&json!(0), &json!(4999)));
    assert_eq!(short.context(), [format!("[… {} entries left out …]", 5000 - rows.len())]);
}

#[tokio::test]
async fn a_structured_value_beside_a_short_text_is_limited_too() {
    let short =
        truncate(500, ToolOutput::text("done").with_structured(json!({"log": "x".repeat(5000)})))
            .await;
    assert_eq!(short.to_text(), "done");
    assert!((450..=500).contains(&short.structured().unwrap().to_string().len()));
}

#[tokio::test]
async fn an_object_too_wide_for_the_limit_loses_fields_and_says_so() {
    let wide: Value = (1000..3000).map(|n| (format!("key{n}"), json!(n))).collect();
    let short = truncate(500, ToolOutput::json(wide)).await;
    let fields = short.structured().unwrap().as_object().unwrap();
    assert!(fields.contains_key("key1000") && fields.contains_key("key2999"));
    assert_eq!(short.context(), [format!("[… {} entries left out …]", 2000 - fields.len())]);
}

fn any_value(random: &mut fastrand::Rng, levels: usize) -> Value {
    let len = random.usize(..6);
    match random.usize(..if levels == 0 { 3 } else { 6 }) {
        0 => json!(random.i32(..)),
        1 => Value::Null,
        2 => mixed_text(random, len * len * 3).into(),
        3 => (0..len).map(|_| (mixed_text(random, 3), any_value(random, levels - 1))).collect(),
        _ => (0..len).map(|_| any_value(random, levels - 1)).collect(),
    }
}

#[tokio::test]
async fn any_output_fits_any_limit() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..150 {
        let piece = |random: &mut fastrand::Rng| match random.usize(..4) {
            0 => Content::image("AAAA", "image/png"),
            1 => Content::Other(json!({"type": "resource", "resource": any_value(random, 1)})),
            n => Content::text(mixed_text(random, n * 30)),
        };
        let mut whole = ToolOutput::new((0..random.usize(..4)).map(|_| piece(&mut random)));
        whole.set_structured(random.bool().then(|| any_value(&mut random, 3)));
        whole.context_mut().extend((0..random.usize(..3)).map(|n| mixed_text(&mut random, n * 40)));
        let size = |output: &ToolOutput| {
            output
                .to_text()
                .len()
                .max(output.structured().map_or(0, |value| value.to_string().len()))
        };
        let full = size(&whole);
        for limit in (0..6)
            .chain((0..20).map(|_| random.usize(..=full)))
            .chain([full.saturating_sub(1), full])
        {
            let short = truncate(limit, whole.clone()).await;
            assert!(size(&short) <= limit, "{limit}: {:?}", short.to_text());
            assert_eq!(short == whole, limit >= full);
        }
    }
}
