//! Requests to the API server, each with a time limit and an error that says what was wanted.

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use hyper::Uri;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod, Secret};
use kube::api::{Api, Patch, PatchParams};
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, KubeconfigError};
use kube::{Client, Config};
use serde_json::Value;

use super::Settings;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Namespace {
    pub name: String,
    pub jobs: Api<Job>,
    pub pods: Api<Pod>,
    pub secrets: Api<Secret>,
    pub events: Api<Event>,
}

impl Namespace {
    /// Reads the kubeconfig, and sends nothing.
    pub(crate) async fn open(settings: &Settings) -> Result<Self> {
        let options = KubeConfigOptions { context: settings.context.clone(), ..Default::default() };
        // The pod's own credentials are used only if there is no kubeconfig. Falling back from a
        // broken kubeconfig could send the run to another cluster.
        let has_kubeconfig = std::env::var_os("KUBECONFIG").is_some()
            || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let own_pod = (!has_kubeconfig && settings.context.is_none()).then(Config::incluster);
        let mut config = match own_pod {
            Some(Ok(config)) => config,
            _ => Config::from_kubeconfig(&options).await.map_err(|error| {
                let cause = without_credentials(&error).unwrap_or(error.to_string());
                anyhow!("cannot use the kubeconfig: {cause}; check KUBECONFIG and `kubectl config get-contexts`")
            })?,
        };
        if let Some(namespace) = &settings.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let name = config.default_namespace.clone();
        config.proxy_url = proxy(&config)?;
        let client = Client::try_from(config).map_err(|error| {
            let cause = without_credentials(&error).unwrap_or(error.to_string());
            anyhow!("cannot log in to Kubernetes: {cause}")
        })?;
        Ok(Self {
            name,
            jobs: Api::default_namespaced(client.clone()),
            pods: Api::default_namespaced(client.clone()),
            secrets: Api::default_namespaced(client.clone()),
            events: Api::default_namespaced(client),
        })
    }
}

/// Chooses the proxy. The library has already applied `HTTPS_PROXY` and `NO_PROXY`. Like kubectl,
/// we also ignore `HTTPS_PROXY` for loopback and for plain HTTP, and assume `http` for a proxy with
/// no scheme.
fn proxy(config: &Config) -> Result<Option<Uri>> {
    let Some(proxy) = &config.proxy_url else { return Ok(None) };
    let is_it = |name| std::env::var(name).is_ok_and(|it| it.parse().ok().as_ref() == Some(proxy));
    let server = config.cluster_url.to_string().parse::<url::Url>();
    let is_exempt =
        server.is_ok_and(|url| url.scheme() == "http" || chatstorm_transport::is_local(&url));
    match proxy.scheme_str() {
        _ if is_exempt && (is_it("HTTPS_PROXY") || is_it("https_proxy")) => Ok(None),
        None => Ok(Some(format!("http://{proxy}").parse()?)),
        Some("http" | "https" | "socks5" | "socks5h") => Ok(Some(proxy.clone())),
        // The library's own error would print the proxy's password.
        Some(other) => bail!("cannot reach Kubernetes through a {other} proxy; use http or socks5"),
    }
}

/// A replacement message for errors that would quote the kubeconfig or its plugin's output, which
/// may hold credentials.
fn without_credentials(error: &(dyn Error + 'static)) -> Option<String> {
    std::iter::successors(Some(error), |error| (*error).source()).find_map(|error| {
        if let Some(KubeconfigError::Parse(yaml)) = error.downcast_ref() {
            let line = yaml.location().map(|at| format!(" at line {}", at.line()));
            return Some(format!("it cannot be read{}", line.unwrap_or_default()));
        }
        match error.downcast_ref()? {
            AuthError::AuthExecParse(_) => {
                Some("its `exec` plugin printed no credential".to_owned())
            }
            AuthError::AuthExecRun { cmd, out } => {
                let complaint = String::from_utf8_lossy(&out.stderr);
                Some(format!("{cmd} ended with {} {}", out.status, complaint.trim()))
            }
            _ => None,
        }
    })
}

/// Awaits a request, with a time limit. An error reads "cannot `what`: cause".
pub(crate) async fn ask<T>(
    what: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let cause = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => format!("Kubernetes says: {}", status.message),
        Ok(Err(error)) if let Some(cause) = without_credentials(&error) => cause,
        Ok(Err(error @ kube::Error::Service(_))) => {
            let cause = anyhow!(error).root_cause().to_string();
            format!("the API server is out of reach ({cause}); check `kubectl cluster-info`")
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server does not answer; check `kubectl cluster-info`".to_owned(),
    };
    bail!("cannot {what}: {cause}")
}

/// Creates or changes an object. Unlike a plain create, it refuses a misspelt field.
pub(crate) async fn apply<K>(api: &Api<K>, object: &Value) -> Result<K>
where
    K: k8s_openapi::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let (params, patch) = (PatchParams::apply("chatstorm"), Patch::Apply(object));
    ask(&format!("create the {} {name}", K::KIND), api.patch(name, &params, &patch)).await
}
