//! Speaking to a server as a browser or a laptop does.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::rig::Server;

/// It follows no redirect.
#[derive(Clone)]
pub struct Client {
    url: String,
    credential: Option<(HeaderName, String)>,
}

impl Client {
    pub fn of(server: &Server) -> Self {
        Self { url: server.url.clone(), credential: None }
    }

    /// The same cookie or token, at another replica.
    pub fn at(&self, server: &Server) -> Self {
        Self { url: server.url.clone(), ..self.clone() }
    }

    pub fn with(self, header: HeaderName, value: String) -> Self {
        Self { credential: Some((header, value)), ..self }
    }

    pub fn with_cookies_of(self, reply: &Reply) -> Self {
        let pairs = reply.cookies().into_iter().filter_map(|cookie| cookie.split(';').next());
        self.with(COOKIE, Vec::from_iter(pairs.filter(|pair| !pair.ends_with('='))).join("; "))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        // A kept connection would end with the runtime of the test that made it.
        static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
            let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
            client.redirect(reqwest::redirect::Policy::none()).build().unwrap()
        });
        let request = HTTP.request(method, format!("{}{path}", self.url));
        self.credential.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::GET, path).header(ACCEPT, "text/html")).await
    }

    /// Asks again and again until the page has this status.
    pub async fn wait_for(&self, path: &str, status: u16) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.get(path).await.status != status {
            assert!(Instant::now() < deadline, "{path} never gave {status}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn post_form(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.request(Method::POST, path).body(body);
        Reply::of(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")).await
    }

    pub async fn post_json(&self, path: &str, body: &Value) -> Reply {
        Reply::of(self.request(Method::POST, path).json(body)).await
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn location(&self) -> &str {
        self.headers.get("location").unwrap_or_else(|| panic!("{self:?}")).to_str().unwrap()
    }

    /// Each `Set-Cookie`, whole.
    pub fn cookies(&self) -> Vec<&str> {
        self.headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap()).collect()
    }
}
