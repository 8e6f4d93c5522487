//! Progress on stderr: one live line on a terminal, and plain lines elsewhere.

use std::io::IsTerminal;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::tell;
use chatstorm_core::format::{count, duration};
use chatstorm_core::result::{Run, Trial};
use chatstorm_engine::Progress;
use chatstorm_report::{trial_line, visible};
use chatstorm_run::{Exporter, Observer};

const PLAIN_EVERY_US: u64 = 5_000_000;

#[derive(Default)]
pub struct Display {
    label: String,
    estimated_us: u64,
    bars: MultiProgress,
    bar: Option<ProgressBar>,
    printed_us: u64,
    pub exporter: Option<Exporter>,
}

impl Display {
    /// A second display, for runs that happen at the same time as this display's.
    pub fn beside(&self) -> Self {
        let exporter = self.exporter.as_ref().map(Exporter::beside);
        Self { bars: self.bars.clone(), exporter, ..Self::default() }
    }

    fn line(&self, progress: &Progress) -> String {
        let mut parts = vec![
            format!("{} users", count(progress.users)),
            format!("{}/s", count(progress.per_second)),
        ];
        parts.extend(progress.p99.iter().map(|(name, us)| format!("{name} p99 {}", duration(*us))));
        parts.push(format!("{} lost", count(progress.lost)));
        parts.extend((progress.errors > 0).then(|| format!("{} errors", count(progress.errors))));
        parts.push(
            match self.estimated_us.saturating_sub(progress.elapsed_us).div_ceil(1_000_000) {
                _ if progress.draining => "draining".to_owned(),
                0 => format!("{} s so far", progress.elapsed_us / 1_000_000),
                seconds => format!(
                    "{} left",
                    humantime::format_duration(std::time::Duration::from_secs(seconds))
                ),
            },
        );
        visible(&parts.join(", "))
    }
}

impl Observer for Display {
    fn starting(&mut self, label: &str, estimated_us: u64) {
        (self.label, self.estimated_us, self.printed_us) = (visible(label), estimated_us, 0);
        if std::io::stderr().is_terminal() {
            let style =
                ProgressStyle::with_template("{prefix:.bold} {bar:8} {wide_msg}").expect("valid");
            let bar = self.bars.add(ProgressBar::new(estimated_us.max(1)));
            self.bar = Some(bar.with_style(style).with_prefix(self.label.clone()));
        } else {
            tell(&format!("{}: starting", self.label));
        }
    }

    fn progress(&mut self, progress: &Progress) {
        if let Some(exporter) = &self.exporter {
            exporter.show(&self.label, &progress.so_far, progress.users);
        }
        if let Some(bar) = &self.bar {
            bar.set_position(progress.elapsed_us);
            bar.set_message(self.line(progress));
        } else if progress.elapsed_us / PLAIN_EVERY_US > self.printed_us / PLAIN_EVERY_US {
            self.printed_us = progress.elapsed_us;
            tell(&format!("{}: {}", self.label, self.line(progress)));
        }
    }

    fn finished(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            self.bars.remove(&bar);
        }
    }

    fn measured(&mut self, run: &Run) {
        self.exporter.iter().for_each(|exporter| exporter.show(&self.label, run, 0));
    }

    fn tried(&mut self, param: &str, trial: &Trial) {
        tell(&trial_line(param, trial));
    }
}
