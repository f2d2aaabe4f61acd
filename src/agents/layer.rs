use std::sync::Arc;

use tower::Layer;

use super::{Script, ScriptView, relay};
use crate::layer::{Next, PermissionLayer, from_fn};
use crate::policy::{Decision, DecisionSource, Effect, guard_only};
use crate::service::output_of_mut;
use crate::util::text::quoted;
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Runs scripts that were written for Claude Code's `PreToolUse` and `PostToolUse` hooks.
///
/// ```
/// use tower_tool::agents::{Script, ScriptLayer};
/// use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let check = Script::pre_tool_use("if grep -q sudo; then echo 'no sudo' >&2; exit 2; fi");
/// let runtime = Runtime::builder()
///     .layer(ScriptLayer::new([check.tools("Bash")]))
///     .tool(Tool::new("Bash", MockTool::new()))
///     .start()
///     .await?;
///
/// let call = ToolCall::from_json("Bash", r#"{"command": "sudo make install"}"#);
/// assert_eq!(runtime.execute(call).await.unwrap_err().kind(), ErrorKind::Denied);
/// # Ok(()) }
/// ```
///
/// A script reads the event as JSON from its standard input. It refuses with the exit status 2, or
/// exits with 0 and may print one of Claude Code's JSON answers. `[[hooks]]` in a configuration file
/// builds this layer. If your tools are not Claude Code's, attach a [`ScriptView`](super::ScriptView)
/// to each call, so that scripts get the name and the arguments that they expect.
///
/// Scripts run one after another, and each sees the input as the earlier ones left it. They get the
/// input and the result unredacted. A script that fails refuses the call or withholds its result,
/// unless it is [advisory](Script::advisory).
///
/// When a script allows a call, that only means that it has no objection. Put this layer above the
/// [`PermissionLayer`], so that the policy judges what a script rewrote.
///
/// A script has failed if it exits with another status, prints broken JSON, times out, prints over
/// 1 MiB more than its event, or gives an `updatedInput` of over 250,000 values. When it ends, its
/// process group is killed.
///
/// The service is always ready.
#[derive(Clone, Debug)]
pub struct ScriptLayer {
    scripts: Arc<[Script]>,
    permission: PermissionLayer,
}

/// What the scripts hold against a call. The call carries it to the permission layer.
struct Objection(Decision);

impl ScriptLayer {
    /// Runs `scripts` in this order. What they ask about is refused.
    pub fn new(scripts: impl IntoIterator<Item = Script>) -> Self {
        let permission = PermissionLayer::new(|_: &ToolCall| Decision::allow());
        Self { scripts: scripts.into_iter().collect(), permission }
    }

    /// Handles a script's ask as `permission` handles its own. Given the layer that stands
    /// beneath, nobody is asked twice, or asked about a call that its policy denies.
    #[must_use]
    pub fn ask_through(mut self, permission: PermissionLayer) -> Self {
        self.permission = permission;
        self
    }
}

impl<S: ToolService> Layer<S> for ScriptLayer {
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        let objections = self.permission.delegate(|call: &ToolCall| {
            call.extension::<Objection>()
                .map_or_else(Decision::allow, |objection| objection.0.clone())
        });
        // Only a call that a script objects to meets this layer, so it guards no tool.
        let judged = guard_only(Vec::<&str>::new(), || Next::new(objections.layer(inner.clone())));
        let scripts = self.scripts.clone();
        let layer = from_fn(|call, next| async move { run(&scripts, call, next, judged).await });
        Next::new(layer.layer(inner))
    }
}

/// `judged` is `next` behind a permission layer that enforces an [`Objection`].
async fn run(scripts: &[Script], mut call: ToolCall, next: Next, judged: Next) -> ToolResult {
    let (mut decision, mut context, mut stop) = (Decision::allow(), Vec::new(), false);
    let is_before_run = !call.has_run();
    let applied = relay::applied(scripts, &call).await?;
    for script in scripts.iter().filter(|script| !script.is_after && is_before_run) {
        if decision.effect() == Effect::Deny || !script.applies_to(&call) {
            continue;
        }
        let mut reply = script.consult(&call, None).await?;
        relay::change_once(script, &call, &applied, &mut reply);
        context.extend(reply.context);
        stop |= reply.stop;
        if let Some((effect, reason)) = reply.objection {
            let reason = reason_or_name(reason, script);
            let own = if effect == Effect::Deny { Decision::deny } else { Decision::ask };
            let objection = own(reason).labelled(format!("hook {}", script.label()));
            decision = decision.strictest(objection.with_source(DecisionSource::Script));
        }
        if let Some(rewrite) = reply.input {
            call = rewrite.apply(call, format!("rewritten by the hook {}", script.label()));
            call.check_input()?;
        }
    }

    relay::note_reviewers(scripts, &call);
    if let Some(step) = call.external_step() {
        context.iter().for_each(|note| step.leave_note(note));
    }
    let mut result = match decision.effect() {
        Effect::Allow => next.run(call.clone()).await,
        _ => judged.run(call.clone().with_extension(Objection(decision))).await,
    };
    let shows_failure = call.extension::<ScriptView>().is_some_and(|view| view.shows_failure);
    if result.as_ref().err().is_none_or(|error| shows_failure && error.started()) {
        context.extend(review(scripts, &call, output_of_mut(&mut result)).await?);
    }
    if !context.is_empty() {
        call.explain_result("a hook added context");
        output_of_mut(&mut result).context_mut().extend(context);
    }
    result.map_err(|error| if stop { error.fatal() } else { error })
}

/// Runs the `PostToolUse` scripts, and gives their notes. As in Claude Code, a block leaves the
/// result in place, since the tool has run, and tells the model why.
async fn review(
    scripts: &[Script],
    call: &ToolCall,
    output: &mut ToolOutput,
) -> Result<Vec<String>, ToolError> {
    let mut notes = Vec::new();
    for script in scripts.iter().filter(|script| script.is_after) {
        let Some(shown) = relay::for_review(script, call) else { continue };
        let reply = script.consult(&shown, Some(output)).await?;
        let reason = reply.objection.map(|(_, reason)| reason_or_name(reason, script));
        if let Some(reason) = reason.as_deref().filter(|_| reply.stop) {
            let message = format!("The tool ran, and then a hook stopped the run: {reason}");
            return Err(call.complete_error(ToolError::failed(message).fatal()));
        }
        if let Some(body) = reply.output {
            call.explain_result(format!("replaced by the hook {}", script.label()));
            output.set_body(body);
        }
        notes.extend(reason.into_iter().chain(reply.context));
    }
    Ok(notes)
}

fn reason_or_name(reason: String, script: &Script) -> String {
    if reason.trim().is_empty() {
        format!("the hook {} objects", quoted(script.label()))
    } else {
        reason
    }
}
