//! A reference service as a child process, and small clients for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

/// Only a broken service takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The binary, with a fixture cache that is not the user's.
pub fn chatstorm() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chatstorm"));
    command.env("CHATSTORM_CACHE", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub struct Service {
    pub address: String,
    process: Child,
    temporary: TempDir,
}

impl Service {
    /// `settings` are `KEY=VALUE`, with spaces between.
    pub fn start(name: &str, settings: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let mut command = chatstorm();
        command.args(["serve", name, "--port", "0", "--until-stdin-closes"]);
        command.args(settings.split_whitespace().flat_map(|setting| ["--set", setting]));
        command.env("TMPDIR", temporary.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut url = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let address = url.trim().strip_prefix("http://").expect("the service started").into();
        Self { address, process, temporary }
    }

    /// Sends `"METHOD /path"` on a connection of its own, and returns the status and the body.
    pub async fn exchange(&self, user: u32, request: &str, body: Bytes) -> (u16, Bytes) {
        let stream = TokioIo::new(TcpStream::connect(&self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let (method, path) = request.split_once(' ').unwrap();
        let request = hyper::Request::builder().method(method).uri(path).header("x-user", user);
        let request = request.header("content-type", "application/json").body(Full::new(body));
        let reply = sender.send_request(request.unwrap()).await.unwrap();
        (reply.status().as_u16(), reply.into_body().collect().await.unwrap().to_bytes())
    }

    pub async fn status(&self, user: u32, request: &str, body: Value) -> u16 {
        self.exchange(user, request, body.to_string().into()).await.0
    }

    /// The JSON of a reply that must be a success.
    pub async fn call(&self, user: u32, request: &str, body: Value) -> Value {
        let (status, reply) = self.exchange(user, request, body.to_string().into()).await;
        assert!(status < 300, "{request}: {status} {reply:?}");
        serde_json::from_slice(&reply).unwrap_or_default()
    }

    /// The sum of the metric's samples.
    pub async fn metric(&self, name: &str) -> f64 {
        let page = self.exchange(0, "GET /metrics", Bytes::new()).await.1;
        let lines = str::from_utf8(&page).unwrap().lines();
        let samples = lines.filter(|line| line.split(['{', ' ']).next() == Some(name));
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).expect("the metric exists")
    }

    pub async fn connect(&self, user: u32, path: &str) -> Socket {
        let mut request = format!("ws://{}{path}", self.address).into_client_request().unwrap();
        request.headers_mut().insert("x-user", user.into());
        let stream = TcpStream::connect(&self.address).await.unwrap();
        Socket(tokio_tungstenite::client_async(request, stream).await.unwrap().0)
    }
}

/// Every test also shows that its service ends cleanly and leaves no file.
impl Drop for Service {
    fn drop(&mut self) {
        let status = self.process.wait().unwrap();
        if !std::thread::panicking() {
            assert!(status.success(), "the service ended with {status}");
            assert_eq!(self.temporary.path().read_dir().unwrap().count(), 0, "files were left");
        }
    }
}

pub struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    pub async fn send(&mut self, frame: Value) {
        self.0.send(frame.to_string().into()).await.unwrap();
    }

    /// None once the connection has dropped.
    pub async fn try_next(&mut self) -> Option<Value> {
        let frame = tokio::time::timeout(PATIENCE, self.0.next()).await.expect("a frame came");
        serde_json::from_slice(&frame?.ok()?.into_data()).ok()
    }

    /// Whether the connection ends here with neither a frame nor a close handshake.
    pub async fn is_cut(&mut self) -> bool {
        let end = tokio::time::timeout(PATIENCE, self.0.next()).await.expect("something came");
        matches!(end, Some(Err(_)))
    }

    /// The next frame, which must be of this type.
    pub async fn next(&mut self, kind: &str) -> Value {
        let frame = self.try_next().await.expect("the connection is open");
        assert_eq!(frame["type"], kind, "{frame}");
        frame
    }
}
