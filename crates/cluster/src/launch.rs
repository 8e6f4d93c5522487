//! Starts the workers through Kubernetes, Slurm or local processes, and cleans up after them.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};
use url::Url;

use super::kubernetes::{Job, Settings};

/// How long dismissed workers get to exit before they are sent SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Who starts the workers, and where the Redis is.
pub enum Launcher {
    /// If `redis` is None, a Redis pod is started with the Job.
    Kubernetes {
        settings: Box<Settings>,
        title: String,
        redis: Option<Url>,
    },
    Slurm(Url),
    /// As processes on this machine.
    Local(Url),
    Manual(Url),
}

#[derive(Default)]
pub(crate) struct Launched {
    job: Option<Job>,
    /// Each child exits when its stdin closes, which happens however this process ends.
    children: Vec<(String, Child)>,
}

impl Launcher {
    pub fn redis(&self) -> Option<&Url> {
        match self {
            Self::Kubernetes { redis, .. } => redis.as_ref(),
            Self::Slurm(redis) | Self::Local(redis) | Self::Manual(redis) => Some(redis),
        }
    }
}

impl Launched {
    /// Starts the workers, and returns the coordinator's URL for Redis. [`Self::end`] must be
    /// called afterwards, even if this fails.
    pub(crate) async fn start(
        &mut self,
        launcher: &Launcher,
        run_id: &str,
        workers: u32,
        allow_exec: bool,
    ) -> Result<Url> {
        let program = std::env::current_exe()?;
        let mut start = |name: String, command: &mut Command, redis: &Url| {
            command
                .args(["worker", "--until-stdin-closes"])
                .args(allow_exec.then_some("--allow-exec"));
            // These go in the environment, because other users of the machine can read a process's
            // arguments.
            command.env("CHATSTORM_REDIS", redis.as_str()).env("CHATSTORM_RUN_ID", run_id);
            // A separate process group keeps Ctrl-C from reaching the worker before its users have
            // stopped.
            command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).kill_on_drop(true);
            let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
            self.children.push((name, child));
            anyhow::Ok(())
        };
        match launcher {
            Launcher::Kubernetes { settings, title, redis } => {
                let job = self.job.insert(Job::new(settings, title).await?);
                return job.submit(run_id, workers, redis.as_ref()).await;
            }
            Launcher::Slurm(redis) => {
                let mut srun = Command::new("srun");
                // When one worker dies, the others must stay alive to report their figures.
                srun.args([&format!("--ntasks={workers}"), "--kill-on-bad-exit=0"]).arg(&program);
                start("srun".to_owned(), &mut srun, redis)?;
            }
            Launcher::Local(redis) => {
                for index in 0..workers {
                    let mut worker = Command::new(&program);
                    start(
                        format!("worker {index}"),
                        worker.env("CHATSTORM_INDEX", index.to_string()),
                        redis,
                    )?;
                }
            }
            Launcher::Manual(_) => {}
        }
        Ok(launcher.redis().expect("only a Job brings its own").clone())
    }

    /// Resolves when a worker has failed or cannot start, with the reason.
    pub(crate) async fn trouble(&mut self) -> String {
        if let Some(job) = &self.job {
            return job.trouble().await;
        }
        // Poll, because `wait` would close the child's stdin and so make it exit.
        loop {
            for (name, child) in &mut self.children {
                if let Ok(Some(status)) = child.try_wait() {
                    return format!("{name} has ended, with {status}");
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub(crate) async fn end(mut self) -> Result<()> {
        self.children.iter_mut().for_each(|(_, child)| drop(child.stdin.take()));
        let deadline = tokio::time::Instant::now() + EXIT_TIMEOUT;
        for (_, mut child) in self.children {
            if tokio::time::timeout_at(deadline, child.wait()).await.is_err() {
                // Send SIGTERM, because after SIGKILL `srun` would leave its tasks running.
                let id = nix::unistd::Pid::from_raw(child.id().expect("not reaped") as i32);
                let _ = nix::sys::signal::kill(id, nix::sys::signal::SIGTERM);
                let _ = tokio::time::timeout(EXIT_TIMEOUT / 5, child.wait()).await;
            }
        }
        match self.job {
            Some(job) => job.delete().await,
            None => Ok(()),
        }
    }
}
