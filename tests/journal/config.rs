//! The `[journal]` section, and the policy's hash in records.

use std::fs;

use tower_tool::ErrorKind;
use tower_tool::config::Config;
use tower_tool::testing::MockTool;

use crate::journal::support::{Scratch, call};

const ALLOW: &str = "[permission]\ndefault = \"allow\"\n";

#[tokio::test]
async fn each_call_names_the_policy_that_was_in_force_for_it() {
    let (file, policy) = (Scratch::new(), Scratch::holding(ALLOW));
    let config = Config::load(&policy.path, ".").unwrap();
    let journal = config.open_journal(Some(&file.path)).unwrap().unwrap().with_agent("clerk");
    let runtime = config.builder().journal(journal).fallback(MockTool::new());
    let runtime = runtime.start().await.unwrap();
    runtime.execute(call("before")).await.unwrap();
    fs::write(&policy.path, ALLOW.replace("allow", "deny")).unwrap();
    config.reload().unwrap();
    runtime.execute(call("after")).await.unwrap_err();
    runtime.shutdown().await;

    // As `sha256sum` gives them.
    let (old, new) = ("96c14b1e0eaffa19", "5f94c4731c9ba2d6");
    let requests = file.named("tool.requested");
    assert_eq!([&requests[0]["policy"], &requests[1]["policy"]], [old, new]);
    assert_eq!(file.named("permission.denied")[0]["policy"], new);
    assert_eq!(config.policy_hash(), new);
    assert_eq!(requests[0]["agent"], "clerk");
}

#[cfg(unix)]
#[tokio::test]
async fn the_files_layers_stop_a_call_that_they_cannot_record() {
    for required in [true, false] {
        let (file, tool) = (Scratch::new(), MockTool::new());
        let text = format!("{ALLOW}[journal]\nrequired = {required}");
        let config = Config::from_toml(&text, ".").unwrap();
        assert_eq!(config.open_journal(None).is_err(), required);
        let journal = config.open_journal(Some(&file.path)).unwrap();
        let builder = config.audited(journal.as_ref()).builder().fallback(tool.clone());
        let runtime = builder.start().await.unwrap();
        runtime.execute(call("ping")).await.unwrap();
        file.remove_folder();
        let refusal = runtime.execute(call("ping")).await.err().map(|error| error.kind());
        assert_eq!(refusal, Some(ErrorKind::InterceptorFailed));
        assert_eq!(tool.call_count(), 1);
    }
}

#[test]
fn no_file_lifts_what_an_included_one_requires() {
    let company = Scratch::holding("[journal]\nrequired = true");
    let text = format!("include = ['run.jsonl']\n{ALLOW}[journal]\nrequired = false");
    let config = Config::from_toml(&text, company.path.parent().unwrap()).unwrap();
    assert!(config.open_journal(None).unwrap_err().to_string().contains("`required = true`"));
}

#[tokio::test]
async fn the_file_sets_the_rotation() {
    let error = Config::from_toml(&format!("{ALLOW}[journal]\nkeep = 3"), ".").unwrap_err();
    assert!(error.line() == Some(4) && error.to_string().contains("max_bytes"), "{error}");

    let config = Config::from_toml(&format!("{ALLOW}[journal]\nmax_bytes = 1\nkeep = 2"), ".");
    let (config, file) = (config.unwrap(), Scratch::new());
    let builder = config.builder().journal(config.open_journal(Some(&file.path)).unwrap());
    builder.start().await.unwrap().shutdown().await;
    assert_eq!(fs::read_dir(file.path.parent().unwrap()).unwrap().count(), 3);
}
