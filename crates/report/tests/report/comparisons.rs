//! The statistics of a comparison, tested with seeded simulations, and its rules.

use chatstorm_core::result::*;
use chatstorm_verdict::{Method, compare, is_settled, judge_comparison};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::made::{MS, error, judged, latency, results, sound};

const TRIES: u64 = 400;
const FIGURES: [&str; 4] = ["duration", "users", "traffic.frames_in", "traffic.requests"];

/// A machine whose speed drifts, and which now and then makes one round up to three times as slow.
struct Noise {
    random: SmallRng,
    drift: f64,
    burst_chance: f64,
}

impl Noise {
    /// The first figure is `slower` times its usual size.
    fn round(&mut self, round: u32, slower: f64) -> Run {
        let mut normal = || self.random.sample::<f64, _>(StandardNormal);
        self.drift += 0.02 * normal();
        let own: [f64; 4] = std::array::from_fn(|_| 0.025 * normal());
        let burst = if self.random.random_bool(self.burst_chance) {
            self.random.random_range(1.0..3.0)
        } else {
            1.0
        };
        let [first, users, frames_in, requests] =
            own.map(|own| (1e6 * burst * (self.drift + own).exp()) as u64);
        let traffic = Traffic { frames_in, requests, ..Traffic::default() };
        Run { round, duration_us: (first as f64 * slower) as u64, users, traffic, ..Run::default() }
    }
}

fn method(most_pairs: Option<u32>) -> Method {
    Method {
        tolerance: 0.1,
        figures: FIGURES.map(String::from).into(),
        most_pairs,
        together: false,
    }
}

/// The answer of each try, and after how many pairs it came.
fn alternating(slower: f64, burst_chance: f64, method: &Method) -> Vec<(Answer, u32)> {
    let one = |seed| {
        let mut noise = Noise { random: SmallRng::seed_from_u64(seed), drift: 0.0, burst_chance };
        let (mut old, mut new) = (Vec::new(), Results::default());
        for round in 0.. {
            for is_new in [round % 2 == 1, round % 2 == 0] {
                let run = noise.round(round, if is_new { slower } else { 1.0 });
                if is_new { new.runs.push(run) } else { old.push(run) }
            }
            let look = method.looks_after(round + 1).then(|| compare(&old, &new, method));
            if let Some(look) =
                look.filter(|it| is_settled(it) || Some(round + 1) == method.most_pairs)
            {
                return (look.answer, round + 1);
            }
        }
        unreachable!()
    };
    (0..TRIES).map(one).collect()
}

fn times(tries: &[(Answer, u32)], answer: Answer) -> u64 {
    tries.iter().filter(|(given, _)| *given == answer).count() as u64
}

#[test]
fn a_server_is_not_worse_than_itself_on_a_noisy_machine() {
    let tries = alternating(1.0, 0.25, &method(Some(12)));
    assert_eq!([Answer::Worse, Answer::Better].map(|answer| times(&tries, answer)), [0, 0]);
}

/// With a tolerance of 0, false alarms stay rare only because the risk is divided among figures and
/// looks.
#[test]
fn many_figures_and_many_looks_stay_within_the_stated_risk() {
    for burst_chance in [0.0, 0.25] {
        let tries = alternating(1.0, burst_chance, &Method { tolerance: 0.0, ..method(Some(12)) });
        let wrong = times(&tries, Answer::Worse);
        assert!(wrong <= TRIES / 40, "{wrong}");
    }
}

#[test]
fn a_quarter_slower_is_caught_and_mostly_early() {
    let tries = alternating(1.25, 0.05, &method(Some(12)));
    let (caught, early) =
        (times(&tries, Answer::Worse), tries.iter().filter(|it| it.1 < 12).count());
    assert!(caught >= TRIES * 19 / 20 && early as u64 > TRIES / 2, "{caught}, {early}");
    assert_eq!(times(&tries, Answer::NoChange), 0);
}

#[test]
fn a_quiet_machine_tells_no_change_from_better() {
    for (slower, answer) in [(1.0, Answer::NoChange), (0.7, Answer::Better)] {
        let right = times(&alternating(slower, 0.0, &method(Some(20))), answer);
        assert!(right >= TRIES * 9 / 10, "{answer:?}: {right}");
    }
}

#[test]
fn intervals_of_stored_rounds_hold_the_true_ratio_as_often_as_they_say() {
    for (old_rounds, new_rounds) in [(5, 5), (3, 8), (1, 3)] {
        let misses = |seed: &u64| {
            let mut noise =
                Noise { random: SmallRng::seed_from_u64(*seed), drift: 0.0, burst_chance: 0.0 };
            let mut side = |rounds, slower| -> Vec<Run> {
                (0..rounds).map(|round| (noise.drift = 0.0, noise.round(round, slower)).1).collect()
            };
            let (old, runs) = (side(old_rounds, 1.0), side(new_rounds, 1.25));
            let figures =
                compare(&old, &Results { runs, ..Results::default() }, &method(None)).figures;
            let outside = |(it, truth): (&Change, f64)| {
                it.interval.is_none_or(|(low, high)| truth < low || high < truth)
            };
            figures.iter().zip([1.25, 1.0, 1.0, 1.0]).any(outside)
        };
        let missed = (0..TRIES).filter(misses).count() as u64;
        assert!(missed <= TRIES * 7 / 100, "{old_rounds} against {new_rounds}: {missed}");
    }
}

/// Each round's deliveries all take that many milliseconds.
fn rounds(ms: &[u64]) -> Results {
    let round = |(round, ms): (u32, &u64)| {
        let mut run = Run { round, ..sound("default") };
        run.latency = [("delivery", ms * MS), ("connect", MS)]
            .map(|(name, us)| (name.into(), latency(&[(us, 1000)])))
            .into();
        run
    };
    results((0..).zip(ms).map(round).collect(), &[])
}

fn usual(old: &Results, new: &Results, most_pairs: Option<u32>) -> Comparison {
    compare(&old.runs, new, &Method { figures: Vec::new(), ..method(most_pairs) })
}

#[test]
fn one_round_on_each_side_proves_nothing_however_many_samples_it_has() {
    let comparison = usual(&rounds(&[10]), &rounds(&[20]), None);
    assert_eq!(comparison.answer, Answer::CannotTell);
    let figures: Vec<_> = comparison
        .figures
        .iter()
        .map(|it| (&*it.figure, it.ratio.map(f64::round), it.interval))
        .collect();
    assert_eq!(
        figures,
        ["delivery.p10", "delivery.p50", "delivery.p99"].map(|name| (name, Some(2.0), None))
    );
}

#[test]
fn pairs_cancel_a_drift_that_separate_runs_cannot() {
    let (old, new) = (rounds(&[100, 200, 400, 800]), rounds(&[130, 260, 521, 1039]));
    assert_eq!(usual(&old, &new, Some(4)).answer, Answer::Worse);
    assert_eq!(usual(&old, &new, None).answer, Answer::CannotTell);
}

#[test]
fn any_new_fault_is_worse_though_all_is_faster_and_an_old_one_is_not() {
    type Spoil = fn(&mut Run);
    let faults: [(&str, Spoil); 5] = [
        ("delivery.lost", |run| run.delivery.lost = 1),
        ("kinds.typing.duplicated", |run| run.kinds[0].duplicated = 1),
        ("counters.votes.behind", |run| run.counters[0].behind = 1),
        ("errors.closed", |run| run.errors.add(&error(ErrorKind::Closed, ""))),
        ("runs stopped by a gate", |run| run.stopped_by = Some(GateOutcome::default())),
    ];
    for (name, fault) in faults {
        let (mut old, mut new) = (rounds(&[20; 4]), rounds(&[10; 4]));
        old.runs[0].errors.add(&error(ErrorKind::Timeout, ""));
        fault(&mut new.runs[2]);
        let comparison = usual(&old, &new, Some(12));
        assert_eq!((comparison.answer, &*comparison.figures[0].figure), (Answer::Worse, name));
        assert!(!is_settled(&comparison), "the old side may yet have it too");

        fault(&mut old.runs[2]);
        assert_eq!(usual(&old, &new, Some(12)).answer, Answer::Better, "{name}");
    }
}

#[test]
fn loss_that_grows_is_worse() {
    let (mut old, mut new) = (rounds(&[10; 4]), rounds(&[10; 4]));
    old.runs.iter_mut().zip([10, 11, 9, 10]).for_each(|(run, lost)| run.delivery.lost = lost);
    new.runs.iter_mut().for_each(|run| run.delivery.lost = 100);
    assert_eq!(usual(&old, &new, None).answer, Answer::Worse);
}

#[test]
fn a_round_in_which_the_generator_fell_behind_is_left_out_with_its_pair() {
    let (old, mut new) = (rounds(&[10; 5]), rounds(&[900, 10, 10, 10, 10]));
    let lag =
        |run: &mut Run| (run.verdict, run.generator.lag_p99_us) = (Verdict::Invalid, 900 * MS);
    lag(&mut new.runs[0]);
    let comparison = usual(&old, &new, Some(5));
    assert_eq!((comparison.answer, comparison.figures[0].old.len()), (Answer::NoChange, 4));
    assert!(
        comparison.notes[0].starts_with("Left out 1 of 5 new rounds")
            && comparison.invalid.is_empty()
    );

    new.runs[..3].iter_mut().for_each(lag);
    let comparison = usual(&old, &new, Some(5));
    assert_eq!((comparison.answer, comparison.invalid.len()), (Answer::CannotTell, 1));
}

#[test]
fn set_up_is_compared_only_if_it_is_named_or_nothing_else_was_measured() {
    let compared = |measured: &str, rule: &str| {
        let mut run = sound("each");
        run.latency = measured.split(' ').map(|name| (name.into(), latency(&[(MS, 1)]))).collect();
        run.gates = vec![GateOutcome { rule: rule.into(), ..GateOutcome::default() }];
        let new = Results { runs: vec![run], ..Results::default() };
        let figures = compare(&new.runs, &new, &Method { figures: vec![], ..method(None) }).figures;
        let names = figures.iter().filter_map(|it| it.figure.strip_suffix(".p50"));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(compared("connect connect_tcp connect_upgrade http", ""), "connect http");
    let all = "connect connect_tcp http delivery delivery_last reconnect";
    assert_eq!(compared(all, "reconnect.p99 < 1s"), "delivery reconnect");
    assert_eq!(compared(all, "each.connect_tcp.p99 < 1s"), "connect_tcp delivery reconnect");
}

fn verdict(old: &Results, mut new: Results, most_pairs: Option<u32>) -> (Answer, Verdict) {
    let comparison = usual(old, &new, most_pairs);
    let answer = comparison.answer;
    judge_comparison(&mut new, comparison);
    (answer, new.verdict)
}

#[test]
fn a_large_change_does_not_pass_for_want_of_rounds() {
    for (old, new, expected) in [
        (&[10][..], &[1940][..], (Answer::Worse, Verdict::Fail)),
        (&[10, 30], &[1000, 4000], (Answer::Worse, Verdict::Fail)),
        (&[10], &[20], (Answer::CannotTell, Verdict::Invalid)),
        (&[1], &[5], (Answer::CannotTell, Verdict::Invalid)),
        (&[10], &[12], (Answer::CannotTell, Verdict::Pass)),
        (&[1940], &[10], (Answer::Better, Verdict::Pass)),
    ] {
        assert_eq!(verdict(&rounds(old), rounds(new), None), expected, "{old:?} {new:?}");
    }
}

/// Each round has one delivery that takes that many milliseconds, among many quick ones.
fn stalls(ms: &[u64], rules: &[&str]) -> Results {
    let round = |(round, ms): (u32, &u64)| {
        let latency = [("delivery".into(), latency(&[(10 * MS, 1000), (ms * MS, 1)]))].into();
        Run { round, latency, ..sound("default") }
    };
    results((0..).zip(ms).map(round).collect(), rules)
}

#[test]
fn a_gate_that_only_the_new_side_breaks_is_worse_unless_noise_could_have_broken_it() {
    let gate = ["delivery.max < 500ms"];
    for (old, new, answer) in [
        ([450; 4], [550; 4], Answer::Worse),
        ([55; 4], [55, 2000, 55, 55], Answer::Worse),
        ([450; 4], [450, 550, 450, 450], Answer::CannotTell),
        ([550, 450, 450, 450], [450, 550, 550, 450], Answer::NoChange),
        ([550; 4], [550; 4], Answer::NoChange),
    ] {
        // Stored results may not have had the gate.
        for (old_gates, pairs) in [(&gate[..], Some(4)), (&[], None)] {
            let comparison = usual(&stalls(&old, old_gates), &stalls(&new, &gate), pairs);
            assert_eq!(comparison.answer, answer, "{old:?} {new:?}");
        }
    }
    let mut flaky = [450; 12];
    flaky[0] = 550;
    assert_eq!(
        usual(&stalls(&flaky, &gate), &stalls(&[550; 12], &gate), None).answer,
        Answer::Worse
    );
}

#[test]
fn a_gate_across_variants_counts_too() {
    let side = |frames_in| {
        let mut batched = sound("batched");
        batched.traffic.frames_in = frames_in;
        let gate = "batched.traffic.frames_in * 10 < each.traffic.frames_in";
        results(vec![sound("each"), batched], &[gate])
    };
    assert_eq!(usual(&side(10), &side(100), Some(1)).answer, Answer::Worse);
    assert_ne!(usual(&side(100), &side(100), Some(1)).answer, Answer::Worse);
}

/// Rounds of 50 samples that run at once, in which noise delays 30 to 70% of them by up to 6 ms.
/// `slower` applies to all but the quickest fifth.
fn in_bursts(seed: u64, slower: f64) -> Comparison {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut sides = [Vec::new(), Vec::new()];
    for round in 0..24 {
        let delayed = random.random_range(0.3..0.7);
        for (side, slower) in sides.iter_mut().zip([1.0, slower]) {
            let sample = |index| {
                let own =
                    random.random_range(2000.0..2100.0) * if index < 10 { 1.0 } else { slower };
                let wait =
                    f64::from(random.random_bool(delayed)) * random.random_range(0.0..6000.0);
                ((own + wait) as u64, 1)
            };
            let latency =
                [("delivery".into(), latency(&Vec::from_iter((0..50).map(sample))))].into();
            side.push(judged(Run { round, latency, ..sound("default") }, &[]));
        }
    }
    let [old, new] = sides.map(|runs| Results { runs, ..Results::default() });
    usual(&old, &new, Some(24))
}

#[test]
fn bursts_that_delay_half_of_the_samples_neither_make_a_change_nor_hide_one() {
    let count =
        |slower, answer| (0..10).filter(|it| in_bursts(*it, slower).answer == answer).count();
    assert!(count(1.0, Answer::NoChange) >= 8);
    assert_eq!(count(1.6, Answer::Worse), 10);
}

#[test]
fn a_slower_tail_is_worse_and_is_waited_for() {
    let tails = |ms: &[u64]| {
        let mut results = rounds(&vec![10; ms.len()]);
        for (run, ms) in results.runs.iter_mut().zip(ms) {
            run.latency[0] = latency(&[(10 * MS, 95), (ms * MS, 5)]);
        }
        results
    };
    assert_eq!(usual(&tails(&[20; 8]), &tails(&[30; 8]), Some(24)).answer, Answer::Worse);
    let unclear = usual(&tails(&[20; 8]), &tails(&[15, 40, 16, 45, 17, 38, 18, 42]), Some(24));
    assert!(unclear.answer != Answer::Worse && !is_settled(&unclear));
}

#[test]
fn what_is_shown_not_to_be_worse_is_no_change_but_may_yet_be_better() {
    let comparison = usual(&rounds(&[1000; 4]), &rounds(&[930, 950, 960, 910]), Some(4));
    let (low, high) = comparison.figures[0].interval.unwrap();
    assert!(low < 0.9 && high < 1.1, "{low} {high}");
    assert!(comparison.answer == Answer::NoChange && !is_settled(&comparison));
}
