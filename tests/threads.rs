//! One test in a binary of its own, since it counts the threads of the whole process.
#![cfg(target_os = "linux")]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tower_tool::event::Events;

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[tokio::test]
async fn idle_handlers_have_no_threads() {
    let (events, handled) = (Events::default(), Arc::new(AtomicUsize::new(0)));
    let before = threads();
    for _ in 0..1000 {
        let handled = handled.clone();
        events.on("note", move |_| _ = handled.fetch_add(1, Relaxed));
    }
    assert_eq!(threads(), before);

    events.publish_json("note", serde_json::json!({}));
    assert!(events.flush(Duration::from_secs(120)).await);
    assert_eq!(handled.load(Relaxed), 1000);
    assert!(threads() < before + 100, "{} threads", threads());
}
