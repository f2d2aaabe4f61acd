use tower_tool::Runtime;

pub async fn start() {
    let rate = tower::limit::RateLimitLayer::new(5, std::time::Duration::from_secs(1));
    let _ = Runtime::builder().layer(rate).start().await;
}
