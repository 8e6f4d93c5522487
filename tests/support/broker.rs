//! The third-party servers that the scripts in `tests/servers/brokers` start.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use chatstorm_reference::child::{OwnedChild, free_ports};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

/// Killed when dropped, with all that it started.
pub struct Broker {
    pub ports: [u16; 3],
    process: OwnedChild,
    folder: TempDir,
}

impl Broker {
    pub fn start(name: &str) -> Self {
        let (folder, ports) = (TempDir::new().unwrap(), free_ports::<3>().unwrap());
        let log = fs::File::create(folder.path().join("output")).unwrap();
        let usual = || env::home_dir().unwrap().join(".cache/chatstorm/parts");
        let mut script = Command::new("sh");
        script
            .arg(format!("{}/tests/servers/brokers/{name}.sh", env!("CARGO_MANIFEST_DIR")))
            .envs(["PORT", "PORT2", "PORT3"].into_iter().zip(ports.map(|port| port.to_string())))
            .env("PARTS", env::var_os("CHATSTORM_PARTS").map_or_else(usual, PathBuf::from))
            .env("PATH", env::var("PATH").unwrap() + ":/usr/sbin")
            .current_dir(folder.path())
            .process_group(0);
        script.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut broker = Self { ports, process: OwnedChild::spawn(&mut script).unwrap(), folder };

        let deadline = Instant::now() + Duration::from_secs(180);
        while TcpStream::connect(("127.0.0.1", ports[0])).is_err() {
            let is_starting =
                broker.process.0.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(
                is_starting,
                "{name} did not start; .ci/install-brokers installs it\n{}",
                broker.output()
            );
            thread::sleep(Duration::from_millis(50));
        }
        broker
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    pub fn output(&self) -> String {
        self.read("output")
    }

    /// A file that it wrote.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.0.id() as i32), Signal::SIGKILL);
    }
}
