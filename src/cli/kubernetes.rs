//! The arguments that say where a run's pods go, and what they are made of.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use chatstorm_cluster::kubernetes::{PodPatch, Settings};

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesArgs {
    /// The image of this version of chatstorm, as the Dockerfile builds it
    #[arg(long, default_value = concat!("chatstorm:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where the pods go [default: the context's]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The cores that each worker requests
    #[arg(long, value_name = "QUANTITY", default_value = "1", value_parser = quantity)]
    worker_cpu: String,
    /// The memory that each worker requests
    #[arg(long, value_name = "QUANTITY", default_value = "512Mi", value_parser = quantity)]
    worker_memory: String,
    /// The image of the Redis that the run brings, without --redis
    #[arg(long, value_name = "IMAGE", default_value = "redis:7.2-alpine")]
    redis_image: String,
    /// Put the workers on their nodes' network
    #[arg(long)]
    host_network: bool,
    /// YAML to merge into the pod templates: node selectors, tolerations, pull secrets and so on
    #[arg(long, value_name = "FILE")]
    pod_patch: Option<PathBuf>,
}

impl KubernetesArgs {
    /// These settings as command-line arguments, for repeating the run.
    pub fn arguments(&self) -> Vec<String> {
        let pod_patch = self.pod_patch.as_ref().map(|path| path.display().to_string());
        let values = [
            ("--image", Some(&self.image)),
            ("--context", self.context.as_ref()),
            ("--namespace", self.namespace.as_ref()),
            ("--worker-cpu", Some(&self.worker_cpu)),
            ("--worker-memory", Some(&self.worker_memory)),
            ("--redis-image", Some(&self.redis_image)),
            ("--pod-patch", pod_patch.as_ref()),
        ];
        let given =
            values.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?.clone()]));
        given.flatten().chain(self.host_network.then(|| "--host-network".into())).collect()
    }

    pub fn settings(&self, max_wait: Duration, allow_exec: bool) -> Result<Settings> {
        let patch = self.pod_patch.as_ref().map(|path| {
            let yaml = std::fs::read_to_string(path).map_err(anyhow::Error::new);
            yaml.and_then(|yaml| PodPatch::parse(&yaml))
                .with_context(|| format!("--pod-patch {}", path.display()))
        });
        Ok(Settings {
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            image: self.image.clone(),
            redis_image: self.redis_image.clone(),
            cpu: self.worker_cpu.clone(),
            memory: self.worker_memory.clone(),
            host_network: self.host_network,
            patch: patch.transpose()?.unwrap_or_default(),
            allow_exec,
            max_wait,
            tell: Some(super::tell),
        })
    }
}

/// Quantities are checked here, because a printed manifest reaches an API server only much later.
fn quantity(text: &str) -> Result<String, &'static str> {
    let form = regex::Regex::new(r"^([0-9]+\.?[0-9]*|\.[0-9]+)([mkMGT]|[KMGT]i)?$").expect("valid");
    form.is_match(text).then(|| text.to_owned()).ok_or("write it as 2, 500m, 512Mi or 4Gi")
}
