//! The machine that a result was measured on.

use chatstorm_core::result::Machine;

pub fn describe() -> Machine {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cpu = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Machine {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpu: cpu.map(|(_, name)| name.trim().to_owned()).unwrap_or_default(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        #[cfg(target_os = "linux")]
        memory_bytes: nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total()),
        #[cfg(not(target_os = "linux"))]
        memory_bytes: 0,
    }
}
