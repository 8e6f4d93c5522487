//! How long a plan should take against a server that answers at once.

use super::plan::{Plan, Start};
use super::step::{Limit, Operation, Step};
use super::template::Setting;

impl Plan {
    /// A lower bound on the run's length, for showing progress. A duration that is computed for
    /// each user counts as zero.
    pub fn estimated_us(&self) -> u64 {
        let start = |start| if let Start::Spread(over_us) = start { over_us } else { 0 };
        let mut releases = vec![0; self.barriers.len()];
        let mut end = 0;
        // Each pass fixes the release time of at least one more barrier.
        for _ in 0..=self.barriers.len() {
            for group in self.groups.iter().filter(|group| group.users > 0) {
                let mut now = start(group.start);
                for step in &group.steps[group.setup_steps..] {
                    now = now.saturating_add(length(step));
                    if let Operation::Barrier { index, .. } = step.operation {
                        releases[index] = now.max(releases[index]);
                        now = releases[index];
                    }
                }
                let driven_us =
                    group.driver.as_ref().map_or(0, |driver| driver.seconds * 1_000_000);
                end = end.max(now).max(start(group.start) + driven_us);
            }
        }
        end
    }
}

fn length(step: &Step) -> u64 {
    let all = |steps: &[Step]| steps.iter().map(length).fold(0, u64::saturating_add);
    let known = |setting: &Setting<u64>| setting.fixed().copied().unwrap_or(0);
    let rounds = |limit: &Limit, round_us: u64| match limit {
        Limit::Times(times) => known(times).saturating_mul(round_us),
        Limit::For(length) => known(length),
        Limit::None => 0,
    };
    match &step.operation {
        Operation::Wait(range) | Operation::Offline { length: range, .. } => {
            range.fixed().map_or(0, |(_, longest)| *longest)
        }
        Operation::Every(every) => {
            rounds(&every.limit, known(&every.interval_us).max(all(&every.steps)))
        }
        Operation::Repeat(repeat) => rounds(&repeat.limit, all(&repeat.steps)),
        Operation::Timed { steps, .. } | Operation::Block(steps) => all(steps),
        _ => 0,
    }
}
