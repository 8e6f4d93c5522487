//! The code that runs inside a node's child process: it serves the API, and relays `/metrics` and
//! `/admin` to the supervisor.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::body::Body;
use axum::http::{Method, Request, Uri, header};
use axum::response::Response;
use axum::routing::{get, post};
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
use tokio::net::TcpStream;

use crate::chat::config::ChildNode;
use crate::chat::{Shared, node, unavailable};
use crate::host::{self, Host};
use crate::metrics::LoopLag;

/// Serves the API on the shared port, and this node's controls on a private port. The private port
/// is the one announced to the supervisor.
pub(in crate::chat) async fn serve_child_node(
    child_node: &ChildNode,
    chat: &Shared,
    host: Host<'_>,
) -> Result<()> {
    let ChildNode { supervisor, index, .. } = *child_node;
    let relay = move |method: Method, uri: Uri| async move {
        let target = format!("{}?via={index}", uri.path());
        request(supervisor, method, &target).await.map_err(unavailable)
    };
    let lag = LoopLag::default();
    let api =
        node::start(chat, &lag).route("/metrics", get(relay)).route("/admin/{action}", post(relay));
    let labelled = Registry::with_labels([("node".into(), index.to_string().into())].into_iter());
    let controls = node::controls(chat, labelled, &lag);
    let public = host::listen(host::bind_shared(host.port)?)?;
    let private = host::listen(host::bind(0)?)?;
    let address = private.local_addr()?;
    let serve_both = async {
        tokio::try_join!(host::accept(public, api), host::accept(private, controls)).map(drop)
    };
    host.announce(address, serve_both).await
}

/// Sends a request with no body to another process of the cluster.
pub(crate) async fn request(port: u16, method: Method, target: &str) -> Result<Response> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(target).header(header::HOST, "localhost");
    Ok(sender.send_request(request.body(Body::empty())?).await?.map(Body::new))
}
