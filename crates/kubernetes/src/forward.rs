//! Carries connections from a loopback port to the run's Redis, through the API server.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::io::DuplexStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::api::ask;
use super::objects::REDIS_PORT;

/// The port stays open until `tasks` is dropped.
pub(crate) async fn forward(
    pods: Api<Pod>,
    pod: String,
    tasks: &mut JoinSet<()>,
) -> Result<SocketAddr> {
    // Try once now, so that a refusal is reported with its cause. Later it would look as if Redis
    // had closed the connection.
    open(&pods, &pod).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tasks.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((local, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(carry(local, pods.clone(), pod.clone()));
        }
    });
    Ok(address)
}

async fn carry(mut local: TcpStream, pods: Api<Pod>, pod: String) -> Result<()> {
    local.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut local, &mut open(&pods, &pod).await?).await?;
    Ok(())
}

async fn open(pods: &Api<Pod>, pod: &str) -> Result<DuplexStream> {
    let what = "forward a port to Redis (allow pods/portforward, or give --redis)";
    let mut forwarder = ask(what, pods.portforward(pod, &[REDIS_PORT])).await?;
    forwarder.take_stream(REDIS_PORT).context("the forwarded port is missing")
}
