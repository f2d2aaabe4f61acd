//! A question's page.

use axum::extract::{Path, State};
use maud::{Markup, html};
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, ApprovalState};

use super::answer::{MAX_MESSAGE, Refusal, Reply};
use super::{
    assets, edit, find, input, is_open, objection, path_of, recent, status, when, withdrawals,
};
use crate::serve::{App, Error, Person, Text, page};

pub async fn show(
    State(app): State<App>,
    person: Person,
    Path(id): Path<String>,
) -> Result<Markup, Error> {
    render(&app, &person, &find(&app, &person, &id).await?, None).await
}

/// The page, with the reply that has just been refused if there is one.
pub async fn render(
    app: &App,
    person: &Person,
    question: &Approval,
    refused: Option<(&Reply, &Refusal)>,
) -> Result<Markup, Error> {
    let withdrawal = withdrawals::of(app, question).await?;
    let recent = recent::show(app, person, question).await;
    let is_pending = question.state() == ApprovalState::Pending;
    let objection = objection(person, question);
    let may_withdraw = withdrawal.is_none()
        && withdrawals::is_possible(question)
        && (objection.is_none() || is_open(question));
    let body = html! {
        (assets())
        @match refused {
            Some((_, Refusal::TooLate)) => p.notice.bad role="alert" {
                strong { "Your answer was not recorded" } ", because this came first: " (status::verdict(question)) "."
            },
            Some((_, Refusal::NotAllowed(why))) => p.notice.bad role="alert" {
                strong { "Your answer was not recorded. " } (why)
            },
            _ => @if let Some(why) = objection.filter(|_| is_pending) { p.notice #objection { (why) } },
        }
        p #offline .notice.bad role="alert" hidden {}
        div data-live={ (path_of(question)) "/status" } { (status::show(question, withdrawal.as_ref())) }
        div.question {
            (origin(question))
            (reasons(question))
            (call(question))
            // The buttons come after the whole input, so that nobody reaches them without passing it.
            @if is_pending && objection.is_none() { (forms(question, refused)) }
            (recent)
            @if may_withdraw { (withdraw_form(question)) }
        }
    };
    Ok(page(app, person, "Question", body))
}

fn origin(question: &Approval) -> Markup {
    let claims = [
        ("Repository", question.attribute("repository")),
        ("Folder", question.attribute("folder")),
        ("Project", question.scope()),
        ("Agent", question.attribute("agent")),
        ("Local login", question.attribute("login")),
    ];
    html! {
        section #origin {
            h2 { "Who asks" }
            dl.facts {
                dt { "Person" }
                dd {
                    strong { (Text(question.user().unwrap_or("not named"))) }
                    @if question.attribute("ci").is_some() { ", through a CI token that they made" }
                }
                @if let Some(machine) = question.attribute("machine") { dt { "Machine" } dd { (Text(machine)) } }
                dt { "Asked" } dd { (when(question.asked_at())) }
            }
            p.claim.faint {
                @if question.attribute("token").is_some() {
                    "The server knows that from the machine's token. All below is the machine's own word."
                } @else {
                    "This question was parked in the database with no token, so all of it is the asking program's own word."
                }
            }
            dl.facts {
                @for (name, value) in claims {
                    @if let Some(value) = value { dt { (name) } dd { (Text(value)) } }
                }
            }
        }
    }
}

fn reasons(question: &Approval) -> Markup {
    html! {
        section #reasons {
            h2 { "Why it needs an answer" }
            ul {
                @for (rule, reason) in question.rules() {
                    li {
                        (Text(reason))
                        @if let Some(rule) = rule { small.faint { "Rule: " (Text(rule)) } }
                    }
                }
            }
            @if question.needs_another_person() { p.faint { "Someone other than the asker must answer." } }
        }
    }
}

fn call(question: &Approval) -> Markup {
    html! {
        section #call {
            h2 { "The call" }
            dl.facts {
                dt { "Tool" } dd { strong { (Text(question.tool())) } }
                @if let Some(server) = question.server() { dt { "MCP server" } dd { (Text(server)) } }
            }
            @if !question.input_is_whole() {
                p.notice.bad {
                    strong { "This is not the whole input. " }
                    "It was too large to keep, so it was shortened. The call runs with the parts that are left out."
                }
            }
            @if question.input_is_redacted() {
                p.notice {
                    strong { "Secrets were taken out. " }
                    "Where this shows [REDACTED], the call runs with the real text."
                }
            }
            (input::show(question.input()))
        }
        @if let Some(Answer::Edit(edited)) = question.answer().map(Answer::unsigned) {
            section #edited { h2 { "What was approved in its place" } (input::show(edited)) }
        }
    }
}

fn forms(question: &Approval, refused: Option<(&Reply, &Refusal)>) -> Markup {
    let (edited, message) = match refused {
        Some((Reply::Edit(typed), _)) => (Some(typed), None),
        Some((Reply::Decline { message }, _)) => (None, Some(message)),
        _ => (None, None),
    };
    // A page that comes back with a fault to mend opens at the forms.
    let action = format!("{}#answer", path_of(question));
    html! {
        section #answer {
            h2 { "Your answer" }
            @if let Some((_, Refusal::Invalid(why))) = refused {
                p.notice.bad role="alert" { strong { "Your answer was not recorded: " } (Text(why)) }
            }
            // Beside an edit that was refused, this button could be taken for the edit's.
            @if edited.is_none() {
                form method="post" action=(action) {
                    button.primary name="answer" value="approve" { "Approve" }
                }
            }
            @if question.input_is_whole() {
                details #edit open[edited.is_some()] {
                    summary { "Edit, then approve" }
                    form method="post" action=(action) {
                        (edit::fields(question.input(), edited))
                        button.primary name="answer" value="edit" { "Approve with these changes" }
                    }
                }
            }
            details #decline open[message.is_some()] {
                summary { "Decline" }
                form method="post" action=(action) {
                    label {
                        "A message for the agent, if you like"
                        textarea name="message" rows="3" maxlength=(MAX_MESSAGE) { @if let Some(message) = message { (message) } }
                    }
                    button.danger name="answer" value="decline" { "Decline this call" }
                }
            }
        }
    }
}

fn withdraw_form(question: &Approval) -> Markup {
    let (action, effect) = match question.state() {
        ApprovalState::Pending => {
            ("Withdraw the question", "If the agent sends the call again, it is asked about anew.")
        }
        ApprovalState::Approved => (
            "Withdraw the approval",
            "The call will not run. If the agent sends it again, it is asked about anew.",
        ),
        ApprovalState::Declined => (
            "Lift the refusal",
            "Until the refusal expires, the same call is refused with no new question. After you lift it, the call is asked about anew.",
        ),
        _ => (
            "Let it be asked again",
            "A call whose outcome is unknown may have taken effect, so the same call can be refused. Find out what happened first.",
        ),
    };
    html! {
        details #withdraw {
            summary { (action) }
            form method="post" action=(path_of(question)) {
                p { (effect) }
                input type="hidden" name="seen" value=(question.state());
                button name="answer" value="withdraw" { (action) }
            }
        }
    }
}
