//! Personal data, which only records lose.

use std::io::Write;

use serde_json::json;
use tower_tool_redact::{
    Alteration, Excerpt, MARKER, RedactWriter, Redactor, redact_json, view_with_alterations,
};

/// In each line, what stands between `«` and `»` must go, and all else must stay.
const FORMS: &str = r#"
Write to «ana.lopez+bills@mail.example.co.uk». Or to <«o'neil@example.ie»>, '«x@163.com»'
mailto:«ana@example.com»?cc=«bo_k@example.org»&x=1
https://example.com/u?email=«ana%40example.com»&next=%2Fa%3Fto%3D«bo%2540example.com»
https://example.com/users/«ana@example.com»/orders https://example.com?to=«bo@example.com»
{"to":"«ana\u0040example.com»","cc":"one\n«bo@example.com»\t«jos\u00e9@example.es»"}
«ana&#64;example.com» «ana&commat;example.com» «ana\_b@example\.com» «ana＠example.com»
«josé@exämple.de» «иван@пример.рф» «a@xn--e1afmkfd.xn--p1ai» «"ana lopez"@example.com»
请联系«ana@example.com»谢谢 «ANA@EXAMPLE.COM»: hello «ana@example.com»-2024.pdf «ana@example.com».pdf
LIKE '%«dave@example.com»%' OR card LIKE '%«4111111111111111»%'
ssh web mail «ana@example.com»; ssh-keygen -C «ana@example.com»
git@github.com:team/app.git git@gitlab.example.org pkg@1.2.3 @scope/pkg@1.0.0-beta.final
actions/checkout@v4.1.x icon@2x.png getty@tty1.service user@localhost x@w.T +@pytest.mark.skip
ssh -i key -A deploy@web.example.org; scp a deploy@web.example.org:/srv; ssh root@db.example.org
postgres://app:password@db.example.org/app ssh://deploy@web.example.org image@sha256:0a1b
«4111111111111111», «4111 1111 1111 1111» 12/27, «5555-5555-5555-4444», «3782 822463 10005»
«2223003122003222» «6011111111111117» «3530111333300000» «30569309025904» «4222222222222»
order 1234 «4242 4242 4242 4242» «5555 5555 5555 4444» 123 card_«4242424242424242».pdf
card=«4111+1111+1111+1111»&c=«4111%201111%201111%201111» «4111–1111–1111–1111» «4111111111111111».0
4111111111111112 1111111111111117 0.4111111111111111 a4111111111111111 41111111111111111111111
«DE89370400440532013000», «DE89 3704 0044 0532 0130 00» EUR «gb82 west 1234 5698 7654 32».
IBAN«NO9386011117947» «FR14-2004-1010-0505-0001-3M02-606» iban=«NL91+ABNA+0417+1643+00»
DE89370400440532013001 DE8937040044053201300 DE893704004405320130000 XX89370400440532013000
«+14155550132», «+1 (415) 555-0132», «+44 (0)20 7946 0958», «(+34) 912 34 56 78», «+1.4155550132»
To=«%2B14155550132»&From=«%2B49+30+901820» {"n":"«\u002B4930901820»"} «+1-555-0100»
«(415) 555-0132» «415.555.0132» «1-800-555-0199» «415-555-0132»x12 «415-555-0132» 2024-01-15
«020 7946 0958», «06 12 34 56 78», «030/12345678», «03-1234-5678», «(11) 91234-5678», «0049 30 901820»
«+49 30 901820» 12:30 «+4930901820»«+4930901821» «8 (495) 123-45-67»
Phone: «4155550132», tel:«5550132» <phoneNumber>«4155550132»</phoneNumber> call me at «555 0132»
"phones": ["«4155550132»", "«4155550133»"], "id": 4155550134 电话：«13812345678»
2024-01-15T10:30:00+01:00 01.02.2024 10 15/Jan/2024:10:30:00 +0100 1700000000 1700000000000
1.0.0+20130313144700 192.168.100.200 010.001.002.003 +48.8566140 -122.4194155 1e+308 +2024-01-15
550e8400-e29b-41d4-a716-446655440000 978-0-306-40615-7 02134-1234 12:05.123456789 @@ -1,7 +1234,7 @@
call_id: 4155550132 hotel 12345678 calls: 12345678 phone_id=12345678 (2020) 123-145
1.2345E+12345680 points="1040,277.764 1035,267.764"
00 01 02 03 04 05 06 07 08 09 0a
"#;

fn records() -> Redactor {
    Redactor::new().with_personal_data().for_records()
}

/// Each form's text, and what a record has of it.
fn forms() -> impl Iterator<Item = (String, String)> {
    FORMS.trim().lines().map(|form| {
        let kept: Vec<_> = form.split(['«', '»']).step_by(2).collect();
        (form.replace(['«', '»'], ""), kept.join(MARKER))
    })
}

#[test]
fn each_form_is_found_and_its_look_alikes_stay() {
    let wrong = forms().map(|(text, expected)| (records().redact(&text).into_owned(), expected));
    let wrong: Vec<_> = wrong.filter(|(shown, expected)| shown != expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_records_lose_it_and_only_if_that_is_turned_on() {
    for (text, expected) in forms() {
        assert_eq!(Redactor::new().with_personal_data().redact(&text), text);
        assert_eq!(Redactor::new().view_text(&text), text);
        assert_eq!(Redactor::new().with_personal_data().view_text(&text), expected);
    }
}

#[test]
fn colour_codes_make_no_difference() {
    let shown = records().redact("to ana@\x1b[01;31mexample\x1b[m.com now");
    assert_eq!(shown, "to [REDACTED] now");
}

#[test]
fn numbers_keys_and_named_fields_of_json_are_found() {
    let input = json!({
        "ana@example.com": 1, "bo@example.com": 2, "card": 4_111_111_111_111_111_u64,
        "id": 4_155_550_132_u64, "mobilePhone": 4_155_550_132_u64, "password": 1_234_567_890,
        "phone": { "number": "4155550132" }, "z": [{ "name": "fax", "value": "555 0132" }],
    });
    let expected = json!({
        "[REDACTED]": 1, "[REDACTED] (2)": 2, "card": MARKER,
        "id": 4_155_550_132_u64, "mobilePhone": MARKER, "password": 1_234_567_890,
        "phone": { "number": MARKER }, "z": [{ "name": "fax", "value": MARKER }],
    });
    let (shown, altered) = view_with_alterations(&records(), &input);
    assert_eq!(shown, expected);
    assert_eq!((altered[""], altered["/card"]), (Alteration::Keys, Alteration::Redacted));
    assert_eq!(*records().redact_value(&input), expected);
    assert_eq!(redact_json(&records(), &input.to_string()), Some(expected.to_string()));
    assert_eq!(*Redactor::new().with_personal_data().redact_value(&input), input);
}

const DATA: [&str; 4] =
    ["zq.zq@zqzq.zq", "4111 1111 1111 1111", "+44 11 1111 1111", "phone 1111111"];

fn has_a_piece(text: &str) -> bool {
    ["zq", "111"].iter().any(|piece| text.contains(piece))
}

#[test]
fn no_cut_leaves_a_piece() {
    let redactor = Redactor::new().with_personal_data();
    for datum in DATA {
        for before in 0..1500 {
            let text = format!("{} {datum} {}", "a".repeat(before), "a".repeat(1500 - before));
            let mut excerpt = Excerpt::new(200);
            excerpt.push(&text);
            let summary = redactor.view(&json!({ "content": text })).to_string();
            let excerpt = redactor.view_text(&excerpt.to_text(&redactor));
            for shown in [redactor.view_text(&text), summary, excerpt] {
                assert!(!has_a_piece(&shown), "{shown}");
            }
        }
    }
}

#[test]
fn a_stream_that_pauses_anywhere_shows_the_same() {
    for (text, expected) in forms() {
        let mut shown = Vec::new();
        let mut writer = RedactWriter::new(records(), &mut shown);
        for byte in text.bytes().chain(*b"\n") {
            writer.write_all(&[byte]).and_then(|()| writer.flush()).unwrap();
        }
        drop(writer);
        assert_eq!(String::from_utf8(shown).unwrap(), expected + "\n");
    }
}

#[test]
fn any_mixture_settles_and_keeps_the_text_around_it() {
    let signs =
        ["+", "(", ")", " ", "-", ".", "@", "%", "%40", "\\", "\\u", "&#", ";", "é", "＠", "\""];
    let words = ["0", "1", "030", "415", "4111", "5550132", "DE89", "tel", "a.bc", "ssh", "\x1b[m"];
    let mut random = fastrand::Rng::with_seed(26);
    for _ in 0..3000 {
        let mut piece =
            || random.choice(signs.iter().chain(&words).chain(&DATA).collect::<Vec<_>>());
        let short: String = (0..6).filter_map(|_| piece().copied()).collect();
        let text = format!("begin\n{}\nend", short.repeat(12));
        let shown = records().redact(&text).into_owned();
        assert!(shown.starts_with("begin\n") && shown.ends_with("\nend"), "{short:?}");
        assert_eq!(records().redact(&shown), shown);
    }
}
