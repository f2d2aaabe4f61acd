//! Secrets that are known by what is around them, and what is kept out of records only.

use std::io::Write;

use serde_json::{Value, json};
use tower_tool_redact::{RedactWriter, Redactor, redact_json};

use crate::samples::Sample;
use crate::support::{leaks, noise};

fn streamed(redactor: &Redactor, text: &str, size: usize, pauses: bool) -> String {
    let mut shown = Vec::new();
    let mut writer = RedactWriter::new(redactor.clone(), &mut shown);
    for piece in text.as_bytes().chunks(size) {
        writer.write_all(piece).unwrap();
        if pauses {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap();
    String::from_utf8(shown).unwrap()
}

/// The text as each way through the redactor gives it. JSON also goes as a structured result.
fn copies(redactor: &Redactor, text: &str) -> Vec<(String, String)> {
    let texts = [
        redactor.redact(text).into_owned(),
        streamed(redactor, text, 1, true),
        streamed(redactor, text, 7, false),
    ];
    let mut copies = Vec::from(texts.map(|copy| (text.to_owned(), copy)));
    for value in [json!({ "output": text })].into_iter().chain(serde_json::from_str(text)) {
        let json = value.to_string();
        copies.push((json.clone(), redactor.redact_value(&value).to_string()));
        copies.push((json.clone(), redact_json(redactor, &json).unwrap_or(json)));
    }
    copies
}

fn check(form: &str, expected: &str) {
    let (sample, redactor) = (Sample::new(form, &mut fastrand::Rng::with_seed(5)), Redactor::new());
    let for_model = copies(&redactor, &sample.text);
    let mut recorded = copies(&redactor.for_records(), &sample.text);
    recorded.push((sample.text.clone(), redactor.view_text(&sample.text)));
    if let Ok(value) = serde_json::from_str::<Value>(&sample.text) {
        recorded.push((value.to_string(), redactor.view(&value).to_string()));
    }
    for (copies, is_removed) in
        [(for_model, expected == "removed"), (recorded, expected != "unchanged")]
    {
        for (original, copy) in copies {
            let holds = if is_removed { sample.is_gone_from(&copy) } else { copy == original };
            assert!(holds, "{form} should be {expected}, and gave {copy}");
        }
    }
}

/// The cases are model-labelled.
#[test]
fn each_case_holds_whole_in_pieces_and_in_structured_results() {
    for line in include_str!("cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        check(case["text"].as_str().unwrap(), case["expect"].as_str().unwrap());
    }
}

#[test]
fn a_signed_address_reaches_the_model_whole_and_no_record() {
    for query in [
        "X-Amz-Credential=ASIA<u16>%2F20260101%2Feu-west-1%2Fs3%2Faws4_request&X-Amz-Security-Token=<200>%2B<40>&X-Amz-Signature=<h64>",
        "AWSAccessKeyId=AKIA<u16>&Expires=1900000000&Signature=<27>%3D",
        "X-Goog-Expires=900&X-Goog-Signature=<h512>",
        "Expires=1&amp;Signature=<w40>~<w40>__&amp;Key-Pair-Id=K1",
        "a=1\\u0026X-Amz-Security-Token=<80>\\u0026X-Amz-Signature=<h64>",
        "sv=2024-01-01&sr=b&sp=r&sig=<43>%3D",
        "__token__=exp=1900000000~acl=/*~hmac=<h64>",
        "verify=1900000000-<43>%3D",
        "temp_url_sig=<h40>&temp_url_expires=1",
    ] {
        check(&format!("https://files.example.org/a?{query}"), "removed from records");
    }
    check("https://store.example/?sv=2024-01-01&sr=c&sig=<43>%3D", "removed");
    check("https://files.example.org/a?Signature=ghp_<36>", "removed");
}

#[test]
fn a_marker_hides_no_command() {
    let value = noise(40);
    for frame in [
        "curl https://a.example/?Signature={};reboot",
        "curl https://a.example/?Signature={}$(reboot)",
        "echo 'kind: Secret\nstringData:\n  a: {}\n  b: x'; reboot",
    ] {
        assert_eq!(
            Redactor::new().view_text(&frame.replace("{}", &value)),
            frame.replace("{}", "[REDACTED]")
        );
    }
}

#[test]
fn other_fields_of_a_structured_result_say_what_a_value_is() {
    for form in [
        r#"{"apiVersion": "v1", "data": {"A": "<b64>", "B": "<b7>="}, "kind": "Secret"}"#,
        r#"{"kind": "SecretList", "apiVersion": "v1", "items": [{"data": {"A": "<b64>"}, "type": "Opaque"}]}"#,
        r#"{"Name": "/shop/dsn", "Type": "SecureString", "Value": "<24>"}"#,
        r#"{"db_password": {"sensitive": true, "value": "<24>"}}"#,
    ] {
        let sample = Sample::new(form, &mut fastrand::Rng::with_seed(6));
        let (value, redactor) = (serde_json::from_str(&sample.text).unwrap(), Redactor::new());
        assert!(sample.is_gone_from(&redactor.redact(&sample.text)), "{form}");
        assert!(sample.is_gone_from(&redactor.redact_value(&value).to_string()), "{form}");
        assert!(sample.is_gone_from(&redactor.view_result(&value).to_string()), "{form}");
        assert!(sample.is_gone_from(&redact_json(&redactor, &sample.text).unwrap()), "{form}");
    }
}

#[test]
fn a_secret_goes_that_comes_before_the_words_which_give_it_away() {
    for frame in [
        "echo -n '{}' | gcloud secrets create db --data-file=-\n",
        "printf %s {} | npx wrangler secret put DSN\n",
        "aws ssm put-parameter --name /dsn --value {} --type SecureString\n",
    ] {
        let text = frame.replace("{}", &noise(24));
        assert_eq!(streamed(&Redactor::new(), &text, 5, false), frame.replace("{}", "[REDACTED]"));
    }
}

#[test]
fn a_long_kubernetes_secret_goes_in_pieces_too() {
    let value = noise(3000);
    let data: String = (0..20).map(|n| format!("  file{n}: {value}\n")).collect();
    for text in [
        format!("kind: Secret\ndata:\n{data}"),
        format!("apiVersion: v1\ndata:\n{data}kind: Secret\n"),
    ] {
        let shown = streamed(&Redactor::new(), &text, 1000, false);
        assert!(!leaks(&shown, &value));
        assert_eq!(shown, text.replace(&value, "[REDACTED]"));
    }
}
