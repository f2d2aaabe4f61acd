//! The event before a call: the file's layers run, and the tool beneath them only says "go ahead".

use std::future::ready;
use std::iter;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tower::BoxError;
use tower_tool::config::Config;
use tower_tool::event::payload::{Payload, PermissionGranted};
use tower_tool::event::{Subscription, Topic};
use tower_tool::policy::{
    Answer, ApprovalRequest, Approver, Decision, DecisionSource, Effect, Policy,
};
use tower_tool::store::{ParkingApprover, StoreError};
use tower_tool::{ErrorKind, Tool, ToolCall, ToolError, ToolOutput, ToolResult, tool_fn};

use super::Args;
use super::record::Recorder;
use crate::agents::{Agent, Clearance, HookEvent, Reply};
use crate::flags::config_flags;

pub async fn judge(
    args: &Args,
    config: &Config,
    event: &HookEvent,
    call: ToolCall,
    mut recorder: Option<Recorder>,
) -> anyhow::Result<Reply> {
    let question = Arc::new(OnceLock::new());
    // The same command does something else in another folder.
    let folder = event.working_folder().map(Path::to_string_lossy).unwrap_or_default();
    let prompt = AgentPrompt {
        parking: config.parking_approver().map(|approver| approver.bound_to(&folder)),
        agent: args.agent,
        question: (event.can_ask() && !args.unattended).then(|| question.clone()),
    };
    let passed = Arc::new(OnceLock::new());
    let go_ahead = Tool::new(call.name(), {
        let passed = passed.clone();
        tool_fn(move |call| {
            passed.get_or_init(|| call);
            ready(Ok(ToolOutput::default()))
        })
    });
    let builder = config.clone().approver(prompt).decision_builder();
    let runtime = builder
        .guard(rewrite_guard(event.clone()))
        .tool(if event.is_read_only() { go_ahead.read_only() } else { go_ahead })
        .fallback(tool_fn(|call| ready(Err(cannot_route(&call)))))
        .start()
        .await?;
    recorder.iter_mut().for_each(|recorder| recorder.listen(runtime.events()));
    // A grant shares the input of its call, which may be larger than the usual bound.
    let grants =
        runtime.events().subscribe(Topic::new(PermissionGranted::NAME).max_bytes(usize::MAX));

    let result = runtime.execute(call.clone()).await;
    // The model reads the answer, so the store's own words go to the agent's log of its hooks.
    let cause = result.as_ref().err().and_then(ToolError::cause);
    if let Some(error) = cause.and_then(|cause| cause.downcast_ref::<StoreError>()) {
        crate::output::complain(&error.to_string());
    }
    let passed = passed.get().unwrap_or(&call);
    if let Some(recorder) = recorder {
        let input = event.input_to_run(passed.input()).unwrap_or_default();
        let (record, events) = recorder.finish(&call, &input);
        let record = record.with_context(&call, event.is_read_only());
        record.record_decision(&events, question.get().is_some())?;
    }
    Ok(match result {
        Ok(output) => {
            let clearance = match question.get() {
                Some(reason) => Clearance::Ask(config.redactor().redact(reason).into()),
                None => clearance(config, grants),
            };
            event.proceed(clearance, passed, output.context())
        }
        Err(error) => event.refuse(&match error.approval_id() {
            Some(id) => {
                let flags = config_flags(&args.config, &args.root());
                format!("{error}\nTo approve it, the user runs: tower-tool approvals approve {id} {flags}")
            }
            None => error.to_string(),
        }),
    })
}

/// Only a rule that is in force, or a person's answer to one, lifts the agent's own prompts.
fn clearance(config: &Config, mut grants: Subscription) -> Clearance {
    let lifts = |grant: PermissionGranted| match grant.source() {
        Some(DecisionSource::Rule) => true,
        Some(DecisionSource::Default) => grant.effect() == Some(Effect::Ask),
        _ => false,
    };
    let mut grants = iter::from_fn(|| grants.try_recv()).filter_map(|event| event.payload());
    if config.rules().is_enforced() && grants.any(lifts) {
        Clearance::Allowed
    } else {
        Clearance::NoObjection
    }
}

/// Denies a rewrite that the agent would not run as it was judged.
fn rewrite_guard(event: HookEvent) -> impl Policy {
    move |call: &ToolCall| match event.input_to_run(call.input()) {
        Ok(_) => Decision::allow(),
        Err(why) => Decision::deny(why.to_string()).with_source(DecisionSource::Guard),
    }
}

fn cannot_route(call: &ToolCall) -> ToolError {
    let (named, stand_in) = (call.original_name(), call.name());
    let message = format!("`{named}` is not run here. Call `{stand_in}` in its place.");
    ToolError::new(ErrorKind::Denied, message)
}

/// Leaves a question to the agent, which asks after the hook has ended, or else parks it.
struct AgentPrompt {
    agent: Agent,
    /// Where the question's reason goes, if the agent can ask.
    question: Option<Arc<OnceLock<String>>>,
    parking: Option<ParkingApprover>,
}

impl Approver for AgentPrompt {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        // The person at the agent is the call's own principal.
        let needs_another = request.decision().needs_another_person();
        if let Some(question) = self.question.as_ref().filter(|_| !needs_another) {
            question.get_or_init(|| request.reason().into());
            // So that the guard and the limits have their say before anyone is asked.
            return Ok(Answer::Once);
        }
        if let Some(parking) = &self.parking {
            return parking.ask(request).await;
        }
        let whom = if needs_another { "another person" } else { "anyone" };
        Ok(Answer::Unavailable(format!(
            "{} cannot ask {whom} here. The user can allow it by a rule, or set `approvals = true` \
             under [store] to answer with `tower-tool approvals`",
            self.agent
        )))
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        let agent_asks = self.question.as_ref().is_some_and(|question| question.get().is_some());
        if let Some(parking) = self.parking.as_ref().filter(|_| !agent_asks) {
            parking.call_ended(request, result).await;
        }
    }
}
