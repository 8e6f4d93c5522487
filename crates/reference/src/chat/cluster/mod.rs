//! Runs the nodes as child processes, so that a scenario can kill them.
//!
//! They all listen on one port, and the kernel spreads connections among them as a load balancer
//! would. Each node forwards `/metrics` and `/admin` to the supervisor, their parent process.

mod child_node;
mod pages;
mod sentinels;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{self, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::config::ChildNode;
use super::{Answer, Config, restart};
use crate::child::OwnedChild;
use crate::host::{self, Host};
use crate::metrics::OPEN_METRICS;
use crate::refusal::Refusal;
pub(super) use child_node::serve_child_node;
pub(crate) use sentinels::Sentinels;

struct Cluster {
    nodes: Vec<Node>,
    sentinels: Option<Sentinels>,
}

struct Node {
    /// None once the node has been killed.
    process: Option<OwnedChild>,
    /// The port on which the node serves its own controls.
    private_port: u16,
    last_metrics: String,
}

type Supervised = State<Arc<Mutex<Cluster>>>;

pub(crate) async fn supervise(
    config: &Config,
    folder: &Path,
    sentinels: Option<Sentinels>,
    host: Host<'_>,
) -> Result<()> {
    // This socket is bound but does not listen, so it reserves the port without taking connections.
    let public = host::bind_first_shared(host.port)?;
    let private = host::listen(host::bind(0)?)?;
    let (address, supervisor) = (public.local_addr()?, private.local_addr()?.port());
    let mut settings = config.given.clone();
    settings.extend(sentinels.iter().flat_map(Sentinels::settings));
    let start = |index| {
        let child_node = ChildNode { supervisor, index, folder: folder.to_owned() };
        start_node(address.port(), &[&settings[..], &child_node.settings()].concat())
    };
    let nodes = (0..config.nodes).map(start).collect::<Result<_>>()?;
    let cluster = Arc::new(Mutex::new(Cluster { nodes, sentinels }));
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/admin/{action}", post(admin))
        .with_state(cluster.clone());
    let outcome = host.announce(address, host::accept(private, router)).await;
    // End the children now, before their folder is removed. Dropping `cluster` may not do so,
    // because an idle connection can still hold a reference to it.
    *cluster.lock().await = Cluster { nodes: Vec::new(), sentinels: None };
    outcome
}

fn start_node(port: u16, settings: &[(String, String)]) -> Result<Node> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "chat", "--until-stdin-closes", "--port", &port.to_string()]);
    command.envs(chatstorm_support::handover::settings(settings));
    let mut process = OwnedChild::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let mut url = String::new();
    BufReader::new(process.0.stdout.as_mut().expect("stdout is piped")).read_line(&mut url)?;
    let private_port = url.trim().rsplit_once(':').and_then(|(_, port)| port.parse().ok());
    let private_port = private_port.context("a node did not start; its message is above")?;
    Ok(Node { process: Some(process), private_port, last_metrics: String::new() })
}

async fn metrics(State(cluster): Supervised) -> Answer<impl IntoResponse> {
    let mut cluster = cluster.lock().await;
    for node in cluster.nodes.iter_mut().filter(|node| node.process.is_some()) {
        let reply = child_node::request(node.private_port, Method::GET, "/metrics").await?;
        let page = axum::body::to_bytes(reply.into_body(), usize::MAX).await?;
        node.last_metrics = String::from_utf8(page.into())?;
    }
    let pages = cluster.nodes.iter().map(|node| (&*node.last_metrics, node.process.is_some()));
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], pages::merge(pages)))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Restart,
    KillNode,
    KillPrimary,
    KillSentinel,
    RestoreSentinels,
}

#[derive(Deserialize)]
struct Relayed {
    via: usize,
}

async fn admin(
    State(cluster): Supervised,
    extract::Path(action): extract::Path<Action>,
    Query(Relayed { via }): Query<Relayed>,
) -> Answer<StatusCode> {
    let Cluster { nodes, sentinels } = &mut *cluster.lock().await;
    let not_ours =
        || Refusal::conflict("only with redis=sentinel does the service run its own Redis");
    let sentinels = sentinels.as_mut().ok_or_else(not_ours);
    match action {
        Action::Restart => {
            for node in nodes.iter().filter(|node| node.process.is_some()) {
                child_node::request(node.private_port, Method::POST, restart::PATH).await?;
            }
        }
        Action::KillNode => {
            // The node that forwarded this request is spared, because it must carry the reply.
            let mut others = nodes.iter_mut().enumerate().filter(|(index, _)| *index != via);
            let killed = others.find_map(|(_, node)| node.process.take());
            killed.ok_or_else(|| Refusal::conflict("only one node is left"))?;
        }
        Action::KillPrimary => sentinels?.kill_primary().await?,
        Action::KillSentinel => sentinels?.kill_one()?,
        Action::RestoreSentinels => sentinels?.restore()?,
    }
    Ok(StatusCode::NO_CONTENT)
}
