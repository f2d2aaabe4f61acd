//! A streaming agent loop over [async-openai](https://docs.rs/async-openai) and a tower-tool session.
//!
//! ```no_run
//! use serde_json::json;
//!
//! # async fn example(session: tower_tool::Session) -> Result<(), tower_tool_async_openai::Error> {
//! let client = async_openai::Client::new();
//! let mut request = json!({"model": "my-model", "messages": [{"role": "user", "content": "Hello"}]});
//! let reply = tower_tool_async_openai::run(&client, &session, &mut request, 30, |text| print!("{text}")).await?;
//! # Ok(()) }
//! ```
//!
//! Requests and chunks pass as JSON, since async-openai's types would drop the reasoning and the
//! signatures that compatible servers add. For HTTPS, turn on one of async-openai's TLS features.

use async_openai::Client;
use async_openai::config::Config;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tower_tool::Session;
use tower_tool::wire::{Format, Reply};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Asks the model and runs its calls until it makes none, and gives that last reply.
///
/// `request` is the body of a Chat Completions request. Its `messages` grow with each whole step, so
/// after a failure the same request can be run again. `show` gets the model's text as it arrives.
///
/// # Errors
///
/// If a request or its stream fails, a call's error is fatal, or `max_steps` are not enough.
pub async fn run(
    client: &Client<impl Config>,
    session: &Session,
    request: &mut Value,
    max_steps: usize,
    mut show: impl FnMut(&str),
) -> Result<Reply, Error> {
    if !request["messages"].is_array() {
        return Err("the request has no list of `messages`".into());
    }
    let _turn = session.turn();
    for step in 1..=max_steps {
        let _step = session.step();
        let reply = ask(client, session, request.clone(), &mut show).await?;
        session.events().publish(reply.to_event(step.to_string()));
        let results = session.batch(reply.calls().to_vec()).await;

        let messages = request["messages"].as_array_mut().expect("it was checked above");
        messages.extend_from_slice(reply.messages());
        messages.extend(reply.answer(&results));
        if let Some(fatal) =
            results.into_iter().filter_map(Result::err).find(|error| error.is_fatal())
        {
            return Err(fatal.into());
        }
        if reply.calls().is_empty() {
            return Ok(reply);
        }
    }
    Err(format!("the model was not done after {max_steps} steps").into())
}

async fn ask(
    client: &Client<impl Config>,
    session: &Session,
    mut request: Value,
    show: &mut impl FnMut(&str),
) -> Result<Reply, Error> {
    let tools = Format::OpenAiChat.tool_set(&session.offered_tools());
    if !tools.definitions().is_empty() {
        request["tools"] = tools.definitions().into();
    }
    request["stream"] = true.into();
    request["stream_options"] = json!({"include_usage": true});

    let mut chunks = client.chat().create_stream_byot::<_, Value>(request).await?;
    let mut joiner = tools.joiner();
    while let Some(chunk) = chunks.next().await {
        show(joiner.push(chunk?)?);
    }
    Ok(joiner.finish()?)
}
