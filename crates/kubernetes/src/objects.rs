//! Builds the Kubernetes objects that are the same whether the run is submitted directly or printed
//! as a manifest.

use serde_json::{Value, json};

use super::Settings;
use super::patch::{Role, merge};

pub(crate) const REDIS_URL: &str = "CHATSTORM_REDIS";
pub(crate) const REDIS_PASSWORD: &str = "CHATSTORM_REDIS_PASSWORD";
pub(crate) const RUN_ID: &str = "CHATSTORM_RUN_ID";
pub(crate) const REDIS_PORT: u16 = 6379;
pub(crate) const RUN_LABEL: &str = "app.kubernetes.io/instance";
pub(crate) const ROLE_LABEL: &str = "app.kubernetes.io/component";
/// The non-root user id that the Dockerfile sets.
pub(crate) const USER: u32 = 65532;
/// The title is cut to this length, so that with our prefix, suffixes and a pod's index it fits the
/// 63 characters of a host name.
const LONGEST_TITLE: usize = 28;

/// Makes the objects of one run.
#[derive(Clone, Debug)]
pub(crate) struct Objects {
    pub settings: Settings,
    /// The prefix of every object's name, and the value of the label that marks the run's objects.
    pub name: String,
}

impl Objects {
    pub(crate) fn new(settings: &Settings, title: &str) -> Self {
        let title = title.to_ascii_lowercase();
        let words = title.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut title = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        title.truncate(LONGEST_TITLE);
        let name = format!("chatstorm-{title}").trim_end_matches('-').to_owned();
        Self { settings: settings.clone(), name }
    }

    pub(crate) fn name_of(&self, role: Role) -> String {
        format!("{}-{}", self.name, role.name())
    }

    pub(crate) fn labels(&self, role: Option<Role>) -> Value {
        let mut labels = json!({ "app.kubernetes.io/name": "chatstorm", RUN_LABEL: self.name });
        merge(&mut labels, json!({ ROLE_LABEL: role.map(Role::name) }));
        labels
    }

    /// An object that is named after its role, or after the run if it has no role.
    pub(crate) fn object(
        &self,
        version: &str,
        kind: &str,
        role: Option<Role>,
        body: Value,
    ) -> Value {
        let name = role.map_or_else(|| self.name.clone(), |role| self.name_of(role));
        let mut object = json!({ "apiVersion": version, "kind": kind, "metadata": {} });
        let namespace = &self.settings.namespace;
        let metadata = json!({ "name": name, "namespace": namespace, "labels": self.labels(role) });
        merge(&mut object["metadata"], metadata);
        merge(&mut object, body);
        object
    }

    /// A pod template that meets the "restricted" security standard, and whose pod is never
    /// restarted or moved by an autoscaler.
    pub(crate) fn template(&self, role: Role, spec: Value) -> Value {
        let mut template = json!({
            "metadata": {
                "labels": self.labels(Some(role)),
                "annotations": {
                    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                    "karpenter.sh/do-not-disrupt": "true",
                },
            },
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 10,
                "automountServiceAccountToken": false,
                // A Service's variables could clash with ours, or with a scenario's.
                "enableServiceLinks": false,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
            },
        });
        merge(&mut template["spec"], spec);
        self.settings.patch.apply(role, &mut template);
        template
    }

    pub(crate) fn container(&self, role: Role, body: Value) -> Value {
        let mut container = json!({ "name": role.name(), "image": self.settings.image });
        merge(&mut container, body);
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        container["securityContext"] =
            json!({ "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } });
        container
    }

    pub(crate) fn workers(&self, workers: u32, env: &[Value]) -> Value {
        let Settings { cpu, memory, host_network, allow_exec, .. } = &self.settings;
        let mut args = vec!["worker".to_owned(), self.max_wait_argument()];
        args.extend(allow_exec.then(|| "--allow-exec".to_owned()));
        // There is no CPU limit, because throttling would pause a worker, and the pause would be
        // measured as latency.
        let resources = json!({ "requests": { "cpu": cpu, "memory": memory } });
        let worker = json!({ "args": args, "env": env, "resources": resources });
        let mut pod = json!({
            "containers": [self.container(Role::Worker, worker)],
            "topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": { "matchLabels": self.labels(Some(Role::Worker)) },
            }],
        });
        let ports = json!({ "name": "net.ipv4.ip_local_port_range", "value": "1024 65535" });
        let network = match host_network {
            true => json!({ "hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet" }),
            false => json!({ "securityContext": { "sysctls": [ports] } }),
        };
        merge(&mut pod, network);
        let spec = json!({
            "completionMode": "Indexed",
            "completions": workers,
            "parallelism": workers,
            // With `backoffLimit: 0`, one failure would kill the others before they report.
            "backoffLimitPerIndex": 0,
            "podReplacementPolicy": "Failed",
            "template": self.template(Role::Worker, pod),
        });
        self.object("batch/v1", "Job", Some(Role::Worker), json!({ "spec": spec }))
    }

    /// A Redis that keeps nothing on disk. Its password, if any, is in the run's Secret.
    pub(crate) fn redis_container(&self, has_password: bool) -> Value {
        let mut args = Vec::from(["--save", "", "--protected-mode", "no"].map(String::from));
        let mut env = Vec::new();
        if has_password {
            args.extend(["--requirepass".to_owned(), format!("$({REDIS_PASSWORD})")]);
            env.push(self.secret_variable(REDIS_PASSWORD));
        }
        let redis = json!({
            "image": self.settings.redis_image,
            "command": ["redis-server"],
            "args": args,
            "env": env,
            "resources": { "requests": { "cpu": "250m", "memory": "128Mi" } },
            "readinessProbe": { "tcpSocket": { "port": REDIS_PORT }, "periodSeconds": 1 },
        });
        self.container(Role::Redis, redis)
    }

    pub(crate) fn max_wait_argument(&self) -> String {
        format!("--wait-for-workers={}", humantime::format_duration(self.settings.max_wait))
    }

    pub(crate) fn secret_variable(&self, name: &str) -> Value {
        json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": self.name, "key": name } } })
    }
}

pub(crate) fn variable(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": unexpanded(value) })
}

/// Escapes `$`, because in arguments and variables the kubelet expands `$(NAME)` and turns `$$`
/// into `$`.
pub(crate) fn unexpanded(text: &str) -> String {
    text.replace('$', "$$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_title_gives_a_valid_name() {
        let name = |title: &str| Objects::new(&Settings::default(), title).name;
        assert_eq!(name("Büro_Day.v2 "), "chatstorm-b-ro-day-v2");
        assert_eq!(name("語"), "chatstorm");
        assert_eq!(name(&"abc ".repeat(40)), format!("chatstorm{}", "-abc".repeat(7)));
    }
}
