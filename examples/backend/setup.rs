//! The whole set-up of the library.

use std::{collections::HashMap, path::Path, time::Duration};

use tower::BoxError;
use tower_tool::layer::{BudgetLayer, PermissionLayer, TimeoutLayer, only};
use tower_tool::{Runtime, Session, ToolCall, plugins::Metrics, policy::Decision, store::Store};

use crate::{directory::Directory, tools};

pub struct Backend {
    pub directory: Directory,
    pub store: Store,
    pub runtime: Runtime,
    /// One for each tenant, because a session's subscribers get only that session's events.
    pub sessions: HashMap<String, Session>,
}

impl Backend {
    pub async fn start(directory: Directory, state: &Path) -> Result<Self, BoxError> {
        let store = Store::sqlite(state.join("state.db"));
        store.connect().await?;
        let rights = directory.clone();
        let permission = PermissionLayer::from_async(|call| decide(rights, call));
        let cents_a_day = BudgetLayer::rate(100_000, Duration::from_secs(24 * 60 * 60))
            .per_attribute("tenant")
            .cost(|call| call.input()["cents"].as_u64().unwrap_or(u64::MAX))
            .counted_in(store.clone(), "refunds");
        let runtime = Runtime::builder()
            .layer(permission.approver(store.approver()))
            // A refund that times out counts, since it may have been paid.
            .layer(only("refund", cents_a_day))
            .layer(TimeoutLayer::new(Duration::from_secs(30)))
            .plugin(Metrics::new())
            .tools(tools::all(state))
            .start()
            .await?;

        let mut sessions = HashMap::new();
        for tenant in directory.tenants().await? {
            sessions.insert(tenant, runtime.session().await?);
        }
        Ok(Self { directory, store, runtime, sessions })
    }
}

/// This is asked again after a manager's yes, so a right that was revoked stops the refund.
async fn decide(directory: Directory, call: ToolCall) -> Result<Decision, BoxError> {
    let caller = call.principal().ok_or("the call has no principal")?;
    let limit = directory.by_id(caller.id()).await?.and_then(|user| user.refund_limit);
    Ok(match (call.name(), limit, call.input()["cents"].as_u64()) {
        ("list_refunds", ..) => Decision::allow(),
        (_, None, _) => Decision::deny("you may not refund"),
        ("refund", Some(limit), Some(cents)) if cents <= limit => Decision::allow(),
        _ => Decision::ask_another_person("the refund is over your limit"),
    })
}
