//! This machine's limits on descriptors and ports, how many descriptors and how much memory a plan
//! needs, and what the process has used so far.

use std::io;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;

use super::Part;
use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::Start;

/// For the runtimes, the standard streams and the files of a result.
const OWN_DESCRIPTORS: u64 = 16;
const DESCRIPTORS_PER_THREAD: u64 = 6;
const LEAST_BYTES_PER_USER: u64 = 512;

/// Takes all the descriptors that it may, and returns how many that is.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // macOS reports no hard limit, and refuses anything over its own.
    let granted =
        [hard, 1 << 20, 1 << 16, 10_240].into_iter().filter(|limit| (soft..=hard).contains(limit));
    Ok(granted
        .into_iter()
        .find(|limit| setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok())
        .unwrap_or(soft))
}

/// The sockets that a plan is sure to hold at one time.
pub fn sockets_needed(plan: &Plan, part: Part) -> u64 {
    let gathering = plan.groups.iter().filter(|group| group.gathers);
    gathering.map(|group| part.users_of(group) * group.connections).sum()
}

pub fn descriptors_needed(plan: &Plan, part: Part, threads: usize) -> u64 {
    sockets_needed(plan, part) + OWN_DESCRIPTORS + DESCRIPTORS_PER_THREAD * threads as u64
}

/// The least that a plan's users hold, of those who are sure to be there at one time.
pub fn memory_needed(plan: &Plan, part: Part) -> u64 {
    let at_once = plan.groups.iter().filter(|it| it.gathers || it.start == Start::Spread(0));
    at_once.map(|group| part.users_of(group) * LEAST_BYTES_PER_USER).sum()
}

/// Makes the kernel's table of descriptors large now. Each later doubling would stall a thread for
/// tens of milliseconds, in the middle of a ramp.
pub fn make_room_for_descriptors(count: u64) {
    if let Ok(highest) =
        fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(count.min(i32::MAX as u64) as i32))
    {
        let _ = nix::unistd::close(highest);
    }
}

/// How many connections one address can open to another, where the system says.
pub fn local_ports() -> Option<u64> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let (low, high) = range.trim().split_once(char::is_whitespace)?;
    Some(high.trim().parse::<u64>().ok()? + 1 - low.parse::<u64>().ok()?)
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_us: u64,
    pub peak_rss_bytes: u64,
}

impl Usage {
    pub fn so_far() -> Self {
        let rss_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        getrusage(UsageWho::RUSAGE_SELF).map_or_else(
            |_| Self::default(),
            |usage| Self {
                cpu_us: (usage.user_time() + usage.system_time()).num_microseconds() as u64,
                peak_rss_bytes: usage.max_rss() as u64 * rss_unit,
            },
        )
    }
}
