//! The workers of one run, from submitting them to deleting them.
//!
//! The workers' Job owns every other object, so it is created first, with no pods. If this process
//! is killed, the Job ends when its workers give up or its deadline passes, and Kubernetes then
//! deletes it.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::LocalBoxFuture;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use url::Url;

use chatstorm_transport::is_local;

use super::Settings;
use super::api::{Namespace, apply, ask};
use super::forward::forward;
use super::objects::{Objects, REDIS_PASSWORD, REDIS_PORT, REDIS_URL, RUN_ID, RUN_LABEL, variable};
use super::patch::{Role, merge};
use super::trouble::{Diagnosis, Snapshot, Watch};

/// The Job's deadline is kept this far in the future, and is moved every `RENEWAL`.
const LEASE: Duration = Duration::from_secs(600);
const RENEWAL: Duration = Duration::from_secs(60);
/// How long Kubernetes keeps a Job that has ended, if we do not delete it first.
const KEPT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);

pub struct Job {
    namespace: Namespace,
    objects: Objects,
    /// Whether the request to create the Job was sent, so that the Job may exist.
    is_sent: bool,
    trouble: watch::Sender<Option<String>>,
    tasks: JoinSet<()>,
}

// The futures are boxed so that their code is compiled in this crate, which is not optimised, and
// not again in the caller's.
impl Job {
    /// Reads the kubeconfig, and creates nothing. `title` goes into the objects' names.
    pub fn new<'a>(settings: &'a Settings, title: &'a str) -> LocalBoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let mut objects = Objects::new(settings, title);
            // A random suffix keeps two runs with the same title from changing or deleting each other's
            // objects.
            objects.name += &format!("-{:08x}", rand::random::<u32>());
            Ok(Self {
                namespace: Namespace::open(settings).await?,
                objects,
                is_sent: false,
                trouble: watch::Sender::new(None),
                tasks: JoinSet::new(),
            })
        })
    }

    /// Starts the workers, and a Redis unless one is given. Returns the coordinator's URL for it.
    ///
    /// Call `delete` afterwards, also if this fails or is dropped half-way.
    pub fn submit<'a>(
        &'a mut self,
        run_id: &'a str,
        workers: u32,
        redis: Option<&'a Url>,
    ) -> LocalBoxFuture<'a, Result<Url>> {
        Box::pin(async move {
            if redis.is_some_and(is_local) && !self.objects.settings.host_network {
                bail!(
                    "pods cannot reach a Redis on this machine's loopback; give an address that \
                 they can reach, or leave --redis out"
                );
            }
            // Check now that we may list pods and read Jobs. Otherwise failing pods would go unnoticed.
            look(&self.namespace, &self.objects).await?;

            let env = [self.objects.secret_variable(REDIS_URL), variable(RUN_ID, run_id)];
            let mut job = self.objects.workers(workers, &env);
            let spec = json!({
                "parallelism": 0,
                "activeDeadlineSeconds": LEASE.as_secs(),
                "ttlSecondsAfterFinished": KEPT.as_secs(),
            });
            merge(&mut job["spec"], spec);
            self.is_sent = true;
            let owner = apply(&self.namespace.jobs, &job).await?.owner_ref(&());
            let owned = json!({ "metadata": { "ownerReferences": [owner] } });
            let (namespace, objects) = (self.namespace.clone(), self.objects.clone());
            self.tasks.spawn(renew_lease(namespace.clone(), self.name()));
            self.tasks.spawn(watch_pods(namespace, objects, self.trouble.clone()));

            let for_coordinator = match redis {
                Some(url) => {
                    self.keep_secret(&owned, json!({ REDIS_URL: url.as_str() })).await?;
                    url.clone()
                }
                None => self.bring_redis(&owned).await?,
            };
            let start = json!({ "parallelism": workers });
            change(&self.namespace, &self.name(), "start the workers", start).await?;
            Ok(for_coordinator)
        })
    }

    /// The name of the workers' Job.
    pub fn name(&self) -> String {
        self.objects.name_of(Role::Worker)
    }

    /// Resolves when a pod cannot start or has failed, with a message that says which pod and why.
    pub fn trouble(&self) -> LocalBoxFuture<'_, String> {
        Box::pin(async move {
            let mut trouble = self.trouble.subscribe();
            let found = trouble.wait_for(Option::is_some).await;
            found.ok().and_then(|it| it.clone()).expect("we hold the sender")
        })
    }

    /// Deletes the Job. Kubernetes then deletes its pods and the other objects that it owns.
    pub fn delete(mut self) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            self.tasks.abort_all();
            if !self.is_sent {
                return Ok(());
            }
            let (name, params) = (self.name(), DeleteParams::background());
            let what = format!("delete the Job {name} in namespace {}", self.namespace.name);
            ask(&what, self.namespace.jobs.delete_opt(&name, &params)).await.map(drop)
        })
    }

    async fn keep_secret(&self, owned: &Value, data: Value) -> Result<()> {
        let mut secret = self.objects.object("v1", "Secret", None, owned.clone());
        secret["stringData"] = data;
        apply(&self.namespace.secrets, &secret).await.map(drop)
    }

    /// Starts a Redis pod for this run. Workers reach it by the pod's IP address, which needs
    /// neither a Service nor DNS.
    async fn bring_redis(&mut self, owned: &Value) -> Result<Url> {
        let password = format!("{:032x}", rand::random::<u128>());
        self.keep_secret(owned, json!({ REDIS_PASSWORD: password })).await?;

        let spec = json!({ "containers": [self.objects.redis_container(true)] });
        let template = self.objects.template(Role::Redis, spec);
        let mut pod = self.objects.object("v1", "Pod", Some(Role::Redis), template);
        merge(&mut pod, owned.clone());
        let pod = apply(&self.namespace.pods, &pod).await?.name_any();
        let address = tokio::select! {
            address = self.address_when_ready(&pod) => address?,
            trouble = self.trouble() => bail!(trouble),
        };

        let url = |address: SocketAddr| format!("redis://:{password}@{address}");
        let for_workers = url((address, REDIS_PORT).into());
        self.keep_secret(owned, json!({ REDIS_PASSWORD: password, REDIS_URL: for_workers }))
            .await?;
        let local = forward(self.namespace.pods.clone(), pod, &mut self.tasks).await?;
        Ok(url(local).parse()?)
    }

    async fn address_when_ready(&self, pod: &str) -> Result<IpAddr> {
        loop {
            let pod = ask("see the Redis pod", self.namespace.pods.get(pod)).await?;
            let status = pod.status.unwrap_or_default();
            let mut conditions = status.conditions.iter().flatten();
            let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
            if let Some(address) = status.pod_ip.filter(|_| is_ready) {
                return address.parse().context("the Redis pod's address");
            }
            tokio::time::sleep(POLL / 4).await;
        }
    }
}

async fn change(namespace: &Namespace, job: &str, what: &str, spec: Value) -> Result<()> {
    let patch = Patch::Merge(json!({ "spec": spec }));
    ask(what, namespace.jobs.patch(job, &PatchParams::default(), &patch)).await.map(drop)
}

async fn renew_lease(namespace: Namespace, job: String) {
    let start = Instant::now();
    loop {
        tokio::time::sleep(RENEWAL).await;
        let deadline = json!({ "activeDeadlineSeconds": (start.elapsed() + LEASE).as_secs() });
        // A failure is ignored, since there are several more tries before the deadline passes.
        let _ = change(&namespace, &job, "move the deadline", deadline).await;
    }
}

async fn watch_pods(namespace: Namespace, objects: Objects, found: watch::Sender<Option<String>>) {
    let Settings { max_wait, tell, .. } = objects.settings;
    let mut watch = Watch::new(max_wait);
    loop {
        // Errors are ignored, because a busy API server is no reason to end a run.
        let snapshot = look(&namespace, &objects).await.ok();
        match snapshot.and_then(|snapshot| watch.judge(&snapshot, Instant::now())) {
            Some(Diagnosis::Trouble(text)) => return drop(found.send_replace(Some(text))),
            Some(Diagnosis::Delay(text)) => {
                tell.iter().for_each(|tell| tell(&format!("Still waiting: {text}")))
            }
            None => {}
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn look(namespace: &Namespace, objects: &Objects) -> Result<Snapshot> {
    let ours = ListParams::default().labels(&format!("{RUN_LABEL}={}", objects.name));
    let pods = ask("list pods", namespace.pods.list(&ours)).await?.items;
    let job = ask("see Jobs", namespace.jobs.get_opt(&objects.name_of(Role::Worker))).await?;

    let counts = job.as_ref().and_then(|job| Some((job.spec.as_ref()?, job.status.as_ref()?)));
    let is_running = counts.is_some_and(|(spec, status)| status.ready == spec.completions);
    let mut warnings = Vec::new();
    if !is_running {
        // Events only improve an explanation, so not being allowed to read them is no error.
        let only_warnings = ListParams::default().fields("type=Warning");
        let events = ask("list events", namespace.events.list(&only_warnings)).await;
        warnings.extend(events.into_iter().flatten());
        warnings.sort_by_key(|event| event.last_timestamp.clone());
    }
    Ok(Snapshot { job, pods, warnings })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redis_on_loopback_is_told_from_one_that_pods_can_reach() {
        let on_loopback = |host| is_local(&format!("redis://{host}:1").parse().unwrap());
        assert!(["localhost", "127.0.0.2", "[::1]"].into_iter().all(on_loopback));
        assert!(!["redis.example", "192.0.2.1", "[2001:db8::1]"].into_iter().any(on_loopback));
    }
}
