//! The workers of a run on Kubernetes: submitted through a kubeconfig, or written out as YAML.

mod api;
mod forward;
mod job;
mod manifest;
mod objects;
mod patch;
mod trouble;

use std::time::Duration;

pub use job::Job;
pub use manifest::{CoordinatorPod, manifest};
pub use patch::PodPatch;

/// Where the pods run, and their image, resources and options.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The kubeconfig's context. None means its current context.
    pub context: Option<String>,
    /// None means the context's namespace.
    pub namespace: Option<String>,
    /// The image for workers and the coordinator. Its entry point must be `chatstorm`.
    pub image: String,
    pub redis_image: String,
    /// What each worker requests, as Kubernetes quantities.
    pub cpu: String,
    pub memory: String,
    /// Workers use their node's network.
    pub host_network: bool,
    pub patch: PodPatch,
    /// Workers may run the scenario's `exec` steps.
    pub allow_exec: bool,
    /// How long pods may take to start, and wait for each other.
    pub max_wait: Duration,
    /// Shows the user a status message.
    pub tell: Option<fn(&str)>,
}
