use std::borrow::Cow;
use std::fs;
use std::path::Path;

use serde_json::json;
use tower_tool_redact::Redactor;

use crate::samples::{HARMLESS, SECRETS, Sample, forms};
use crate::support::{leaks, made_up_token, noise};

fn redact(text: &str) -> String {
    Redactor::new().redact(text).into_owned()
}

fn well_known() -> Vec<String> {
    let prefixed = [
        ("ghp", "_", 36),
        ("ghs", "_", 36),
        ("github", "_pat_", 82),
        ("glpat", "-", 20),
        ("sk", "-", 48),
        ("sk", "-proj-", 120),
        ("sk", "-ant-api03-", 95),
        ("sk", "-or-v1-", 64),
        ("sk", "_live_", 24),
        ("rk", "_test_", 24),
        ("xoxb", "-1234567890-", 24),
        ("AI", "za", 35),
        ("ya29", ".", 100),
        ("hf", "_", 34),
        ("npm", "_", 36),
        ("pypi", "-AgE", 70),
    ];
    let mut all: Vec<_> =
        prefixed.iter().map(|(a, b, len)| format!("{a}{b}{}", noise(*len))).collect();
    all.push(format!("{}{}", "AKIA", noise(16).to_uppercase()));
    all.push(format!("eyJ{}.eyJ{}.{}", noise(30), noise(50), noise(43)));
    all.push(format!("SG.{}.{}", noise(22), noise(43)));
    all
}

#[test]
fn well_known_formats_go_and_their_surroundings_stay() {
    for secret in well_known() {
        for (before, after) in [
            ("", ""),
            ("KEY=", "\r\n"),
            ("\"", "\","),
            ("ключ ", " 鍵"),
            ("a\\n", "\\nb"),
            ("?key=", "&x=1"),
        ] {
            assert_eq!(
                redact(&format!("{before}{secret}{after}")),
                format!("{before}[REDACTED]{after}"),
                "{secret}"
            );
        }
    }
}

#[test]
fn secrets_known_by_their_place_go() {
    let hex = "0123456789abcdef".repeat(2).replace("23", "c3").replace("67", "e7");
    let cases = [
        ("plain", "postgres://app:{}@db.example/x", "hunter2".to_owned()),
        ("no user", "redis://:{}@cache.example", "pw".to_owned()),
        ("unescaped", "smtp://me@example.com:{}@mail.example", "p@ss#w0rd?".to_owned()),
        ("digits", "amqp://guest:{}@queue.example", "12345".to_owned()),
        ("dollar", "mysql://root:{}@db.example", "$ecr3t!".to_owned()),
        ("bearer", "Authorization: Bearer {}\n", noise(32)),
        ("chosen bearer", "Authorization: Bearer {}\n", "team-staging-20319".to_owned()),
        ("basic", "-H 'Authorization: Basic {}'", format!("{}==", noise(22))),
        ("aws", "aws_secret_access_key = {}\n", format!("{}/{}", noise(13), noise(26))),
        ("env", "export SERVICE_API_KEY=\"{}\"", hex),
        ("json", r#"{"client_secret": "{}"}"#, noise(40)),
        ("escaped json", r#"{\"accessToken\":\"{}\"}"#, noise(41)),
    ];
    for (name, frame, secret) in cases {
        assert_eq!(
            redact(&frame.replace("{}", &secret)),
            frame.replace("{}", "[REDACTED]"),
            "{name}"
        );
    }
}

/// The forms for which `holds` fails for more than two of 25 fillings, and its failures in all.
fn failures(file: &str, holds: impl Fn(&Sample, &str) -> bool) -> (Vec<&str>, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut failing, mut total) = (Vec::new(), 0);
    for form in forms(file) {
        let samples = (0..25).map(|_| Sample::new(form, &mut random));
        let count = samples.filter(|sample| !holds(sample, &redact(&sample.text))).count();
        failing.extend((count > 2).then_some(form));
        total += count;
    }
    (failing, total)
}

#[test]
fn secrets_go_in_the_forms_that_tools_print() {
    let (failing, total) = failures(SECRETS, Sample::is_gone_from);
    assert_eq!(failing, [""; 0]);
    // Now and then a short random value reads like a name.
    assert!(total * 200 < forms(SECRETS).count() * 25, "{total} were missed");
}

#[test]
fn look_alikes_stay() {
    assert_eq!(failures(HARMLESS, |sample, redacted| sample.text == redacted), (vec![], 0));
}

#[test]
fn only_the_secret_goes() {
    let frames = [
        "\x1b[32mAPI_KEY\x1b[0m=\x1b[1m{}\x1b[0m and more",
        "https://api.example.com/v1?token={}&page=2#top",
        "[docs](https://example.com/?api_key={}), then",
        "Server=db;Password={};User Id=sa",
        "connect(password={}, port=5432)",
        "docker run -e \"DB_PASSWORD={}\" -e A=1 app",
        "TOKEN={}|tee log",
        "DB_PASS={} # rotated\r\nNEXT=1",
        "<password>{}</password>",
        "Cookie: theme=dark; sid={}; lang=en",
        "curl -u admin:{} example.com",
        "token：token={}。完成",
        "Your password is {}.",
    ];
    for frame in frames {
        assert_eq!(redact(&frame.replace("{}", &noise(32))), frame.replace("{}", "[REDACTED]"));
    }
}

#[test]
fn a_password_that_a_person_chose_goes_if_it_mixes_kinds_of_characters() {
    for frame in ["DB_PASSWORD={}", "password: {}", "{\"password\": \"{}\"}", "--password {} -v"] {
        for password in ["Summer2031!", "c0rrect#horse", "Grüße&2031x"] {
            assert_eq!(redact(&frame.replace("{}", password)), frame.replace("{}", "[REDACTED]"));
        }
    }
}

#[test]
fn the_fields_of_an_object_are_names_too() {
    let object = |secret: &str| {
        json!({
            "DB_PASS": secret,
            "headers": {"Authorization": format!("token {secret}"), "X-API-Key": [secret]},
            "Set-Cookie": format!("sid={secret}; Path=/"),
            "env": [{"name": "API_TOKEN", "value": secret}, {"name": "BUILD", "value": noise(33)}],
            "NextForwardToken": noise(40),
            "key": noise(41),
        })
    };
    let redactor = Redactor::new();
    assert_eq!(*redactor.redact_value(&object(&noise(32))), object("[REDACTED]"));
    assert_eq!(redactor.view(&object(&noise(32))), object("[REDACTED]"));
}

#[test]
fn samples_that_are_cut_and_joined_anywhere_settle_in_one_pass() {
    let all: Vec<_> = forms(SECRETS).chain(forms(HARMLESS)).collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let mut text = String::new();
        for _ in 0..3 {
            let sample = Sample::new(random.choice(&all).unwrap(), &mut random).text;
            text.insert_str(text.floor_char_boundary(random.usize(..=text.len())), &sample);
            let odd = random.choice(["é", "鍵", "\\", "\"", "\x1b[0m", "[REDACTED]"]).unwrap();
            text.insert_str(text.floor_char_boundary(random.usize(..=text.len())), odd);
        }
        let once = redact(&text);
        assert_eq!(redact(&once), once, "{text:?}");
    }
}

#[test]
fn a_private_key_goes_however_it_is_shown() {
    let line = |word: &str| format!("-----{word} RSA {} KEY-----", "PRIVATE");
    let body = [noise(64), noise(65), noise(66), format!("{}==", noise(10))];
    let lines: Vec<_> =
        [line("BEGIN")].into_iter().chain(body.clone()).chain([line("END")]).collect();
    let numbered: Vec<_> =
        lines.iter().enumerate().map(|(n, line)| format!("keys/id-1.pem:{n}:\t{line}")).collect();
    let encrypted = lines.join("\n").replacen(
        '\n',
        "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n",
        1,
    );

    for key in ["\n", "\r\n", "\\n", " ", "\n+", "\n    ", "\\n\" +\n  \""]
        .map(|between| lines.join(between))
    {
        assert_eq!(redact(&format!("before {key}\nafter")), "before [REDACTED]\nafter", "{key}");
    }
    assert_eq!(redact(&encrypted), "[REDACTED]");
    assert_eq!(redact(&numbered.join("\n")), "keys/id-1.pem:0:\t[REDACTED]");
    // As `head` leaves it.
    assert_eq!(redact(&format!("{}\n$ ls", lines[..5].join("\n"))), "[REDACTED]\n$ ls");
}

#[test]
fn ordinary_code_comes_back_unchanged() {
    let begin = format!("-----BEGIN {} KEY-----", "PRIVATE");
    let end = begin.replace("BEGIN", "END");
    let wrapping = format!("pem = f\"{begin}\\n{{body}}\\n{end}\"");
    let constants = format!("const A = \"{begin}\";\nconst B = \"{end}\";");
    let code = [
        "max_tokens=100",
        "token = cfg.token",
        "Authorization: Bearer ${KEY}",
        "headers['Authorization'] = f\"Bearer {api_key}\"",
        "curl -H 'Authorization: Bearer YOUR_API_KEY_GOES_HERE'",
        "Bearer authentication is described elsewhere",
        "password = os.environ[\"DATABASE_PASSWORD\"]",
        "let secret = derive_hmac_sha256_from_x509_v3(seed);",
        "accessToken = getOAuth2AccessTokenFromAWSSecretsManager()",
        "token: HTTPSConnectionPoolForOAuthAPIToken,",
        "API_KEY=your-api-key-goes-here-123",
        "private_key: /etc/ssl/private/server-2024/key.pem",
        "postgres://app:${DB_PASSWORD}@db/app",
        "postgres://${USER:-app}:${PASSWORD:-app}@db/app",
        "postgres://app:$PASSWORD@db/app",
        "format!(\"redis://{}:{}@{}\", user, password, host)",
        "\"mysql://%s:%s@%s\" % parts",
        "https://user:<password>@example.com",
        "http://localhost:8080/users/@me",
        "http://localhost:3000?email=me@example.com",
        "[\"http://localhost:80\",\"me@example.com\"]",
        "docker://alpine:3@sha256:0a1b2c",
        "git@example.com:team/repo.git",
        "class=\"task-administration-dashboard-overview sk-fading-circle-container\"",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "id = \"123e4567-e89b-12d3-a456-426614174000\"",
        "next_page_token=a1b2c3d4e5f6a7b8c9d0e1f2",
        "Next page token: a1b2c3d4e5f6a7b8c9d0e1f2",
        "<protocol>://[<user>[:<password>]@]<host>",
        &wrapping,
        &constants,
    ];
    for code in code {
        assert!(
            matches!(Redactor::new().redact(code), Cow::Borrowed(_)),
            "{code} became {}",
            redact(code)
        );
    }
}

#[test]
fn real_source_files_come_back_unchanged() {
    fn check(path: &Path) -> usize {
        if path.is_dir() {
            return fs::read_dir(path).unwrap().map(|entry| check(&entry.unwrap().path())).sum();
        }
        let code = fs::read_to_string(path).unwrap();
        assert!(redact(&code) == code, "{} was changed", path.display());
        1
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(
        ["src", "../../src/call", "../../src/runtime"]
            .iter()
            .all(|folder| check(&source.join(folder)) > 3)
    );
}

#[test]
fn own_patterns_remove_the_match_or_its_secret_group() {
    let redactor = Redactor::new()
        .with_pattern("ACME-[0-9]{8}")
        .unwrap()
        .with_pattern("pin=(?<secret>[0-9]*)")
        .unwrap();
    assert_eq!(
        redactor.redact("ACME-12345678 pin=4711 pin= ACME-1"),
        "[REDACTED] pin=[REDACTED] pin= ACME-1"
    );
    let error = Redactor::new().with_pattern("ACME-[0-9").unwrap_err();
    assert!(error.to_string().contains("unclosed character class"), "{error}");
}

#[test]
fn exact_values_reach_all_clones_at_any_time() {
    let redactor = Redactor::new();
    let clone = redactor.clone().with_pattern("never").unwrap();
    redactor.add_secret("first value");
    assert_eq!(clone.redact("first value, \"quoted\""), "[REDACTED], \"quoted\"");
    redactor.add_secret("\"quoted\"\r\n");
    redactor.add_secret(" \n");
    assert_eq!(clone.redact(r#"a "quoted" b \"quoted\""#), "a [REDACTED] b [REDACTED]");
    assert!(!format!("{clone:?}").contains("first") && !format!("{clone:?}").contains("never"));
}

#[test]
fn overlapping_secrets_go_whole() {
    let (redactor, token) = (Redactor::new(), made_up_token());
    for value in ["abcdef", "defghi", "cd", "xyxy", &format!("{} tail", &token[30..])] {
        redactor.add_secret(value);
    }
    assert_eq!(redactor.redact("1 abcdefghi 2 xyxyxy 3"), "1 [REDACTED] 2 [REDACTED] 3");
    assert_eq!(redactor.redact(&format!("{token} tail.")), "[REDACTED].");
    assert_eq!(
        redactor.redact(&format!("https://{token}:${{X}}@example.com")),
        "https://[REDACTED]:${X}@example.com"
    );
}

#[test]
fn two_tokens_with_nothing_between_them_go_whole() {
    assert_eq!(redact(&format!("a {0}{0} b", made_up_token())), "a [REDACTED] b");
}

#[test]
fn a_text_that_never_settles_is_withheld() {
    let redactor = Redactor::new().with_pattern(r"\ba").unwrap();
    assert_eq!(redactor.redact(&format!("x {}", "a".repeat(10_000))), "[REDACTED]");
}

#[test]
fn redacting_twice_equals_redacting_once() {
    let awkward =
        Redactor::new().with_pattern("[A-Z]{8}").unwrap().with_pattern(r"pw=\S+").unwrap();
    for value in ["ACT", "D] x", "hunter2", "é["] {
        awkward.add_secret(value);
    }
    let token = made_up_token();
    let header = format!("-----BEGIN {} KEY-----", "PRIVATE");
    let mut pieces = well_known();
    pieces.extend([header.replace("BEGIN", "END"), header, noise(64)]);
    let glue = [
        "[REDACTED]",
        "[",
        "]",
        " ",
        " x",
        "\n",
        "\\n",
        "://",
        ":",
        "@",
        "é",
        "😀",
        "-",
        "pw=",
        "token=",
        "Bearer ",
        "hunter2",
        "${",
    ];
    pieces.extend(glue.iter().chain(&glue).map(|piece| piece.to_string()));

    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..1500 {
        let mut text: String =
            (0..random.usize(..10)).map(|_| random.choice(&pieces).unwrap().as_str()).collect();
        text.insert_str(
            text.floor_char_boundary(random.usize(..=text.len())),
            &format!(" {token} "),
        );
        for redactor in [&Redactor::new(), &awkward] {
            let once = redactor.redact(&text);
            assert_eq!(redactor.redact(&once), once, "{text:?}");
            assert!(
                !once.contains(&token)
                    && (leaks(&text.replace(&token, ""), &token) || !leaks(&once, &token)),
                "{text:?}"
            );
        }
    }
}
