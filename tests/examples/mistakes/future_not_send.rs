use std::sync::{Arc, Mutex};

use tower_tool::ToolCall;
use tower_tool::layer::{Next, from_fn};

pub fn count(calls: Arc<Mutex<u32>>) {
    from_fn(|call: ToolCall, next: Next| async move {
        let mut calls = calls.lock().unwrap();
        let result = next.run(call).await;
        *calls += 1;
        result
    });
}
