//! How many times larger a figure has become, from its value in each round.
//!
//! Noise on a shared machine multiplies times, so the calculation uses logarithms. Noise also comes
//! in bursts that spoil whole rounds, so the mean is trimmed. The confidence interval is Tukey and
//! McLaughlin's for paired rounds, and Yuen's for separate runs.

use distrs::StudentsT;

use chatstorm_core::result::Distribution;

/// The least uncertainty of a value. Histograms keep three digits, so values that look equal may
/// differ by this share.
const RESOLUTION: f64 = 0.001;
/// The largest log ratio, which keeps an interval finite: e to this power is about a million.
const WIDEST: f64 = 14.0;

#[derive(Clone, Copy)]
pub(crate) struct Estimator {
    /// Whether `old[i]` and `new[i]` ran side by side.
    pub paired: bool,
    /// The share of the rounds that is set aside at each end.
    pub trim: f64,
    /// The chance that the interval misses the true ratio.
    pub risk: f64,
}

/// A trimmed mean.
struct Centre {
    mean: f64,
    /// How many values are left after trimming.
    kept: f64,
    /// The variance of the mean. None for a single value.
    variance: Option<f64>,
}

impl Centre {
    fn of(mut values: Vec<f64>, trim: f64) -> Self {
        values.sort_by(f64::total_cmp);
        let cut = (values.len() as f64 * trim) as usize;
        let middle = &values[cut..values.len() - cut];
        let kept = middle.len() as f64;
        let drawn_in = || values.iter().map(|it| it.max(middle[0]).min(middle[middle.len() - 1]));
        let centre = drawn_in().sum::<f64>() / values.len() as f64;
        let squares: f64 = drawn_in().map(|value| (value - centre).powi(2)).sum();
        let variance = (squares / (kept * (kept - 1.0))).max(RESOLUTION.powi(2) / kept);
        Self {
            mean: middle.iter().sum::<f64>() / kept,
            kept,
            variance: (middle.len() > 1).then_some(variance),
        }
    }
}

impl Estimator {
    /// The ratio of new to old, and its interval where the rounds show a spread. None if a side is
    /// empty or has a negative value.
    pub(crate) fn ratio(&self, old: &[f64], new: &[f64]) -> Option<(f64, Option<(f64, f64)>)> {
        let all = || old.iter().chain(new).copied();
        if old.is_empty() || new.is_empty() || all().any(|value| value < 0.0) {
            return None;
        }
        // Zero has no logarithm, so it is replaced by half of the smallest positive value.
        let floor = all().filter(|value| *value > 0.0).reduce(f64::min).unwrap_or(1.0) / 2.0;
        let logs = |values: &[f64]| values.iter().map(|it| it.max(floor).ln()).collect::<Vec<_>>();
        let (old, new) = (logs(old), logs(new));

        let (mean, spread) = if self.paired {
            let steps =
                Centre::of(new.iter().zip(old).map(|(new, old)| new - old).collect(), self.trim);
            (steps.mean, steps.variance.map(|variance| (variance, steps.kept - 1.0)))
        } else {
            let (old, new) = (Centre::of(old, self.trim), Centre::of(new, self.trim));
            (new.mean - old.mean, spread_of_difference(&old, &new))
        };
        let ratio = |log: f64| log.clamp(-WIDEST, WIDEST).exp();
        let interval = spread.map(|(variance, freedom)| {
            let whole = (freedom + 1e-9).floor().max(1.0);
            let reach = StudentsT::ppf(1.0 - self.risk / 2.0, whole) * variance.sqrt();
            (ratio(mean - reach), ratio(mean + reach))
        });
        Some((ratio(mean), interval))
    }
}

/// The median ratio of a new sample to an old one (the Hodges–Lehmann estimate). When noise delays
/// about half of the samples, a plain median jumps between the delayed and the undelayed ones from
/// round to round. This estimate stays steady.
pub(crate) fn shift(old: &Distribution, new: &Distribution) -> f64 {
    const POINTS: u32 = 64;
    let [old, new] = [old, new].map(|latency| {
        let samples = latency.samples();
        let at = |point| samples.quantile_us((f64::from(point) + 0.5) / f64::from(POINTS));
        Vec::from_iter((0..POINTS).map(|point| at(point).max(1) as f64))
    });
    let mut ratios =
        Vec::from_iter(new.iter().flat_map(|new| old.iter().map(move |old| new / old)));
    let middle = ratios.len() / 2;
    *ratios.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The variance and degrees of freedom of the difference between the means. A side with only one
/// round is assumed to vary as much as the other side.
fn spread_of_difference(old: &Centre, new: &Centre) -> Option<(f64, f64)> {
    let lent = |variance: f64, kept: f64| (variance * (1.0 + kept), kept - 1.0);
    match (old.variance, new.variance) {
        (Some(a), Some(b)) => {
            let parts = a.powi(2) / (old.kept - 1.0) + b.powi(2) / (new.kept - 1.0);
            Some((a + b, (a + b).powi(2) / parts))
        }
        (Some(variance), None) => Some(lent(variance, old.kept)),
        (None, Some(variance)) => Some(lent(variance, new.kept)),
        (None, None) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: [f64; 7] = [10.0, 11.0, 9.5, 10.4, 30.0, 10.1, 9.9];
    const NEW: [f64; 7] = [12.9, 12.5, 12.2, 13.4, 12.0, 41.0, 12.6];

    #[track_caller]
    fn gives(paired: bool, trim: f64, expected: [f64; 3]) {
        let (ratio, interval) = Estimator { paired, trim, risk: 0.05 }.ratio(&OLD, &NEW).unwrap();
        let found = [interval.unwrap().0, ratio, interval.unwrap().1];
        assert!(found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-4), "{found:?}");
    }

    /// The figures are SciPy's, from `ttest_rel` and `ttest_ind(trim=0.2)`, at whole degrees of freedom.
    #[test]
    fn the_intervals_are_those_of_another_implementation() {
        gives(true, 0.0, [0.677_173, 1.258_955, 2.340_566]);
        gives(true, 0.2, [1.143_302, 1.252_882, 1.372_964]);
        gives(false, 0.2, [1.143_052, 1.237_629, 1.340_031]);
    }

    #[test]
    fn too_little_gives_no_interval_and_zeros_give_a_finite_one() {
        let estimator = Estimator { paired: false, trim: 0.2, risk: 1e-9 };
        assert_eq!(estimator.ratio(&[], &[1.0]), None);
        assert_eq!(estimator.ratio(&[1.0], &[1.0]), Some((1.0, None)));
        let (_, interval) = estimator.ratio(&[0.0, 9.0], &[0.0]).unwrap();
        assert!(interval.is_some_and(|(low, high)| low > 0.0 && high.is_finite()));
    }
}
