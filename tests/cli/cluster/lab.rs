//! A private network: a hub with Redis, the server and the coordinator, and a host for each worker.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Chatstorm, Running, Server};

pub const HUB: &str = "10.9.0.1";
pub const REDIS: &str = "redis://10.9.0.1:6379";

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    /// Returns once it has printed a line that holds `ready`.
    pub fn start(mut command: Command, ready: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(ready)), "{command:?} did not start");
        Self(child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A namespace, which lasts as long as the process that holds it.
pub struct Host {
    holder: Process,
    id: String,
}

impl Host {
    fn new(mut unshare: Command) -> Self {
        unshare.args(["--net", "sh", "-c", "ip link set lo up && echo up && exec cat"]);
        unshare.env("PATH", path());
        let holder = Process::start(unshare, "up");
        Self { id: holder.0.id().to_string(), holder }
    }

    fn enter(&self) -> [&str; 6] {
        ["nsenter", "--user", "--net", "--preserve-credentials", "--target", &self.id]
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(&self.enter()[1..]).arg(program).env("PATH", path());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn chatstorm(&self, wrapper: &[&str], arguments: &[&str]) -> Chatstorm {
        Chatstorm::under(&[&self.enter(), wrapper].concat(), arguments.iter().copied())
    }
}

fn path() -> String {
    std::env::var("PATH").unwrap() + ":/usr/sbin"
}

pub struct Lab {
    pub redis: Process,
    pub hub: Host,
    pub hosts: Vec<Host>,
}

impl Lab {
    pub fn new(hosts: usize) -> Self {
        Self::with_redis(hosts, &[])
    }

    pub fn with_redis(hosts: usize, options: &[&str]) -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user"]);
        let hub = Host::new(unshare);
        hub.shell(&format!(
            "ip link add hub type bridge; ip address add {HUB}/24 dev hub; ip link set hub up"
        ));
        let join = |index| {
            let host = Host::new(hub.command("unshare"));
            let (wire, id) = (format!("wire{index}"), host.holder.0.id());
            hub.shell(&format!(
                "ip link add {wire} type veth peer name eth netns {id}; ip link set {wire} master hub up"
            ));
            host.shell(&format!(
                "ip address add 10.9.0.{}/24 dev eth; ip link set eth up",
                index + 10
            ));
            host
        };
        let hosts = (0..hosts).map(join).collect();
        let mut redis = hub.command("redis-server");
        redis.args(["--bind", HUB, "--protected-mode", "no", "--save", ""]).args(options);
        Self { redis: Process::start(redis, "Ready to accept"), hub, hosts }
    }

    /// `ws.js` on the hub, with a script that replaces its handlers.
    pub fn server(&self, script: &str) -> Server {
        let on_hub = format!(
            "const listen = server.listen.bind(server);
             server.listen = (where, done) => listen({{ ...where, host: '{HUB}', port: 80 }}, done);
             {script}"
        );
        let mut node = self.hub.command("node");
        node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers"));
        Server::start(node.args(["ws.js", &on_hub]))
    }

    /// On the hub, in one process.
    pub fn alone(&self, scenario: &str) -> Chatstorm {
        let run =
            ["run", "s.yaml", "--out", "out", "--threads", "2", "--target", "http://10.9.0.1"];
        self.hub.chatstorm(&[], &run).scenario_file(scenario)
    }

    pub fn coordinator(&self, scenario: &str) -> Chatstorm {
        let workers = self.hosts.len().to_string();
        self.alone(scenario)
            .args(["--workers", &workers, "--wait-for-workers", "1m"])
            .env("CHATSTORM_REDIS", REDIS)
    }

    pub fn worker(&self, index: usize, wrapper: &[&str]) -> Chatstorm {
        let worker = self.hosts[index].chatstorm(wrapper, &["worker", "--wait-for-workers", "1m"]);
        worker.env("CHATSTORM_REDIS", REDIS).env("JOB_COMPLETION_INDEX", &index.to_string())
    }

    pub fn workers(&self) -> Vec<Running> {
        (0..self.hosts.len()).map(|index| self.worker(index, &[]).start()).collect()
    }

    /// Runs a coordinator with its workers, which must all end well.
    #[track_caller]
    pub fn run(&self, coordinator: Chatstorm, code: i32) -> crate::support::Outcome {
        let (workers, outcome) = (self.workers(), coordinator.exits(code));
        workers.into_iter().for_each(|worker| _ = worker.finish().exited(0));
        outcome
    }

    /// Stops Redis for a while, from when the server first answers a GET with `true`.
    pub fn pause_redis_when_told(&self, length: Duration) {
        let (began, redis) = (Instant::now(), Pid::from_raw(self.redis.0.id() as i32));
        while self.ask_server() != true {
            assert!(began.elapsed() < Duration::from_secs(60), "the load never started");
        }
        kill(redis, Signal::SIGSTOP).unwrap();
        std::thread::sleep(length);
        kill(redis, Signal::SIGCONT).unwrap();
    }

    /// The JSON that the server answers a GET with.
    pub fn ask_server(&self) -> serde_json::Value {
        let script = format!("fetch('http://{HUB}/').then(it => it.text()).then(console.log)");
        serde_json::from_slice(
            &self.hub.command("node").args(["-e", &script]).output().unwrap().stdout,
        )
        .unwrap()
    }
}
