use std::collections::HashSet;

use fastrand::Rng;
use serde_json::Value;

use crate::wire::samples::sample;
use crate::wire::{ALL_FORMATS, FORMATS, body, call_ids, join, results_in};

const WORDS: [&str; 20] = [
    "",
    "a",
    "a_2",
    "{",
    "{}",
    "type",
    "id",
    "call_id",
    "role",
    "assistant",
    "message",
    "choices",
    "content",
    "output",
    "function",
    "custom",
    "tool_calls",
    "tool_use",
    "function_call",
    "function_call_output",
];

fn any(rng: &mut Rng, depth: u8) -> Value {
    let word = |rng: &mut Rng| WORDS[rng.usize(..WORDS.len())];
    match rng.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => Value::Null,
        1 => rng.u8(..3).into(),
        2 | 3 => word(rng).into(),
        4 => (0..rng.u8(..3)).map(|_| any(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (word(rng), any(rng, depth - 1))).collect(),
    }
}

fn damage(value: &mut Value, rng: &mut Rng) {
    match value {
        _ if rng.u8(..14) == 0 => *value = any(rng, 3),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, rng)),
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, rng)),
        _ => {}
    }
}

#[test]
fn whatever_is_read_has_one_answer_for_each_call_under_an_id_of_its_own() {
    let mut rng = Rng::with_seed(7);
    let mut answered = 0;
    for _ in 0..3000 {
        let calls: Vec<_> =
            (0..rng.u8(..4)).map(|_| (any(&mut rng, 0), "look", any(&mut rng, 2))).collect();
        let mut value = body(FORMATS[rng.usize(..3)], &calls);
        damage(&mut value, &mut rng);
        for format in FORMATS.into_iter() {
            let Ok(reply) = format.read(value.clone()) else { continue };
            let ids = call_ids(&reply);
            assert_eq!(
                ids.iter().filter(|id| !id.is_empty()).collect::<HashSet<_>>().len(),
                ids.len(),
                "{value}"
            );
            let results: Vec<_> =
                results_in(format, &reply.answer(&[])).into_iter().map(|(id, _)| id).collect();
            assert_eq!(results, ids, "{value}");
            answered += ids.len();
        }
    }
    assert!(answered > 3000, "only {answered} calls survived the damage");
}

#[test]
fn a_damaged_stream_gives_an_error_or_a_reply_that_can_be_answered() {
    let mut rng = Rng::with_seed(11);
    let mut replies = 0;
    for round in 0..2500 {
        let format = ALL_FORMATS[round % 5];
        let (mut body, mut events) = sample(format);
        for _ in 0..4 {
            let place = rng.usize(..events.len());
            damage(&mut events[place], &mut rng);
        }
        damage(&mut body, &mut rng);
        let joined = join(format, &events).map(|(_, reply)| reply);
        for reply in [joined, format.read(body)].into_iter().flatten() {
            assert_eq!(reply.answer(&[]).is_empty(), reply.calls().is_empty(), "{events:?}");
            replies += 1;
        }
    }
    assert!(replies > 2500, "only {replies} replies survived the damage");
}
