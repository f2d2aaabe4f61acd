//! Made-up calls as the chained lines that a laptop uploads.

use std::io::Write;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_micros() as u64
}

#[derive(Clone)]
pub struct Call {
    pub id: u64,
    pub time: SystemTime,
    pub tool: String,
    pub input: Value,
    pub result: String,
    /// The rule that denies it.
    pub denied_by: Option<String>,
    /// More fields of each line, such as `host`.
    pub fields: Value,
}

impl Call {
    pub fn bash(id: u64, time: SystemTime, command: &str) -> Self {
        let (tool, input) = ("bash".into(), json!({ "command": command }));
        Self { id, time, tool, input, result: "done".into(), denied_by: None, fields: json!({}) }
    }

    pub fn line(&self, event: &str, mut data: Value) -> String {
        data["tool"] = self.tool.clone().into();
        let time = jiff::Timestamp::try_from(self.time).unwrap().to_string();
        let mut line = json!({
            "v": 1, "runtime": "run", "seq": self.id, "time": time, "event": event,
            "call_id": self.id, "session_id": "chat", "data": data,
        });
        line.as_object_mut().unwrap().extend(self.fields.as_object().unwrap().clone());
        line.to_string()
    }

    pub fn lines(&self) -> Vec<String> {
        let output = json!({ "content": [{ "type": "text", "text": self.result }] });
        let mut lines = vec![self.line("tool.requested", json!({ "input": self.input }))];
        if let Some(rule) = &self.denied_by {
            lines.push(self.line("permission.denied", json!({ "rule": rule, "reason": "no" })));
            let failed = json!({ "duration_us": 90, "kind": "denied", "error": output });
            lines.push(self.line("tool.failed", failed));
        } else {
            lines.push(self.line("tool.finished", json!({ "duration_us": 900, "output": output })));
        }
        lines
    }
}

/// One journal's chain.
pub struct Chain {
    name: u64,
    number: u64,
    hash: String,
}

impl Chain {
    pub fn new() -> Self {
        Self::after(fastrand::u64(..), 0, &"0".repeat(32))
    }

    /// Goes on from the line with this number and hash.
    pub fn after(name: u64, number: u64, hash: &str) -> Self {
        Self { name, number, hash: hash.into() }
    }

    /// The body of the next upload. Each line ends with `}`.
    pub fn upload(&mut self, lines: &[String]) -> Vec<u8> {
        let mut body = GzEncoder::new(Vec::new(), Compression::fast());
        for line in lines {
            self.number += 1;
            let Self { name, number, hash } = self;
            let fields = line.strip_suffix('}').unwrap();
            let hashed = format!(r#"{fields},"chain":"{name:016x}:{number}:{hash}:"#);
            *hash =
                Sha256::digest(&hashed)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
            writeln!(body, r#"{hashed}{hash}"}}"#).unwrap();
        }
        body.finish().unwrap()
    }
}
