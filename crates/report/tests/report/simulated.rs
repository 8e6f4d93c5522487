//! Results of any length, from the real histograms and timeline on a simulated clock.

use chatstorm_core::result::*;
use chatstorm_verdict::{Method, compare, judge_comparison};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::made::{MS, results, sound};

const NAMES: [&str; 6] =
    ["each", "batched", "ids-once", "3-nodes", "集約", "a-name-that-is-rather-long"];
const LABEL: &str = "Simulated: no server was measured.";

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub variants: usize,
    pub seconds: u64,
}

impl Size {
    /// Latencies round `typical_us`, with a slow hump that grows, and a stall at half time.
    fn run(self, variant: usize, typical_us: f64, seed: u64) -> Run {
        let mut random = SmallRng::seed_from_u64(seed * 6 + variant as u64);
        let typical_us =
            typical_us * (1 + variant * variant) as f64 * random.random_range(0.97..1.03);
        let mut run =
            Run { duration_us: self.seconds * 1000 * MS, users: 500, ..sound(NAMES[variant]) };
        while run.timeline.interval_us * (Timeline::MAX_INTERVALS as u64) < run.duration_us {
            run.timeline.interval_us *= 2;
        }
        let (width_us, mut all) = (run.timeline.interval_us, Samples::new(Precision::Run));
        let (mut recent, times) = (Samples::new(Precision::Interval), width_us / (100 * MS));
        for at_us in (0..run.duration_us).step_by(width_us as usize) {
            let (share, length_us) =
                (at_us as f64 / run.duration_us as f64, width_us.min(run.duration_us - at_us));
            for _ in 0..40 * length_us / width_us {
                let hump = if random.random_bool(share / 10.0) { 12.0 } else { 1.0 };
                let stall = if (0.5..0.54).contains(&share) { 6.0 } else { 1.0 };
                let us = typical_us
                    * hump
                    * stall
                    * (random.random::<f64>() - random.random::<f64>()).exp();
                [&mut all, &mut recent].iter_mut().for_each(|it| it.record(us as u64, times));
            }
            let traffic = Traffic { frames_in: recent.count(), ..Traffic::default() };
            let latency = [("delivery".into(), recent.finish())].into();
            run.timeline
                .add(at_us, &Interval { latency, traffic, users: 500, ..Interval::default() });
            recent.clear();
        }
        (run.delivery.expected, run.delivery.delivered) = (all.count(), all.count());
        (run.traffic.frames_in, run.latency[0]) = (all.count(), all.finish());
        Run { kinds: [("typing".into(), run.kinds[0])].into(), notes: vec![LABEL.into()], ..run }
    }

    fn labelled(runs: Vec<Run>) -> Results {
        Results { about: LABEL.into(), ..results(runs, &["delivery.p50 < 1s"]) }
    }

    fn rounds(self, rounds: u32, typical_us: f64, seed: u64) -> Results {
        let all =
            (0..rounds).flat_map(|round| (0..self.variants).map(move |variant| (round, variant)));
        let run = |(round, variant)| Run {
            round,
            ..self.run(variant, typical_us, seed + u64::from(round))
        };
        Self::labelled(all.map(run).collect())
    }

    pub(crate) fn plain(self) -> Results {
        self.rounds(1, 2000.0, 0)
    }

    pub(crate) fn comparison(self) -> Results {
        let (old, mut new) = (self.rounds(3, 2000.0, 0), self.rounds(3, 3000.0, 9));
        let method =
            Method { tolerance: 0.1, figures: Vec::new(), most_pairs: Some(3), together: false };
        let comparison = compare(&old.runs, &new, &method);
        judge_comparison(&mut new, Comparison { old_runs: old.runs, ..comparison });
        new
    }

    pub(crate) fn capacity(self) -> Results {
        let (mut all, mut trials) = (Self::labelled(Vec::new()), Vec::new());
        for (value, typical_us) in [(10, 1e3), (90, 2e3), (310, 2e6), (300, 2e4)] {
            let mut part = self.rounds(1, typical_us, value);
            part.runs
                .iter_mut()
                .for_each(|run| run.params = [("users".into(), value.into())].into());
            let broke = part.runs[0]
                .gates
                .iter()
                .filter(|gate| gate.holds == Some(false))
                .cloned()
                .collect();
            let outcome = if value > 300 { TrialOutcome::Failed } else { TrialOutcome::Held };
            let runs = all.runs.len()..all.runs.len() + self.variants;
            trials.push(Trial { value, outcome, broke, invalid: None, runs });
            all.runs.extend(part.runs);
        }
        let (param, holds, fails) = ("users".to_owned(), Some(300), Some(310));
        (all.sweep, all.verdict) = (Some(param.clone()), Verdict::Pass);
        let boundary = vec![3, 2];
        all.capacity = Some(Capacity {
            param,
            holds,
            fails,
            confirmed: true,
            trials,
            boundary,
            generator_limit: None,
        });
        all
    }

    /// A week of results, which get slower on a smaller machine from the fifth.
    pub(crate) fn week(self) -> Vec<Results> {
        let day = |day: u64| {
            let mut results = self.rounds(1, if day < 5 { 2000.0 } else { 3000.0 }, day);
            results.started_at = format!("2026-03-0{day}T02:00:00Z");
            results.machine.cores = if day < 5 { 4 } else { 2 };
            results
        };
        (1..=7).map(day).collect()
    }
}
