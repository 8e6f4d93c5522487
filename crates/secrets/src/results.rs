//! Chooses which texts of a result are masked. The code destructures every field of a run and a
//! result, so a new field does not compile until someone has decided whether it can hold a secret.

use super::masker::{Masker, Source, Values};
use chatstorm_core::result::{
    Budget, Capacity, Comparison, ErrorGroup, FaultExample, GateOutcome, Mark, Results, Run, Trace,
    Traces, Trial,
};

const MAX_EXAMPLE_CHARS: usize = 500;

#[derive(Default)]
struct Texts<'a> {
    /// From the scenario, the command line or chatstorm itself.
    own: Vec<&'a mut String>,
    /// From users or the server. They are shortened once they are masked.
    examples: Vec<&'a mut String>,
    /// chatstorm's sentences that quote a server. They stay whole.
    quoting: Vec<&'a mut String>,
    /// Channel names. They stay readable, because they help to find a message in the server's logs.
    channels: Vec<&'a mut String>,
}

pub(crate) fn mask_run(run: &mut Run, settings: Values, all: Values) {
    let mut texts = Texts::default();
    texts.add_run(run);
    texts.mask(settings, all);
}

pub(crate) fn mask_results(results: &mut Results, settings: Values) {
    let mut texts = Texts::default();
    texts.add_results(results);
    texts.mask(settings, settings);
}

impl<'a> Texts<'a> {
    fn mask(mut self, settings: Values, all: Values) {
        let mut public = Vec::from_iter(self.channels.iter().map(|name| name.to_string()));
        public.sort();
        public.dedup();
        let masker = |values, source| Masker { values, source, public: &public };
        Masker { public: &[], ..masker(settings, Source::Own) }.mask_all(&mut self.own);
        masker(all, Source::Own).mask_all(&mut self.channels);
        masker(all, Source::Server).mask_all(&mut self.examples);
        masker(all, Source::Server).mask_all(&mut self.quoting);
        for text in self.examples {
            if let Some((end, _)) = text.char_indices().nth(MAX_EXAMPLE_CHARS) {
                text.replace_range(end.., "…");
            }
        }
    }

    #[rustfmt::skip]
    fn add_results(&mut self, results: &'a mut Results) {
        let Results {
            gates, runs, about, command, comparison, capacity,
            format: _, scenario: _, verdict: _, headlines: _, sweep: _, started_at: _, seed: _,
            version: _, machine: _, load: _, inputs: _,
        } = results;
        self.own.extend(command.iter_mut().chain([about]));
        gates.iter_mut().for_each(|gate| self.add_gate(gate));
        runs.iter_mut().for_each(|run| self.add_run(run));
        if let Some(Comparison { invalid, notes, old_runs, figures, .. }) = comparison {
            self.own.extend(figures.iter_mut().filter(|it| it.is_gate).map(|it| &mut it.figure));
            self.own.extend(invalid.iter_mut().chain(notes));
            old_runs.iter_mut().for_each(|run| self.add_run(run));
        }
        if let Some(Capacity { trials, .. }) = capacity {
            for Trial { broke, invalid, value: _, outcome: _, runs: _ } in trials {
                self.own.extend(invalid);
                broke.iter_mut().for_each(|gate| self.add_gate(gate));
            }
        }
    }

    /// Params and the names of figures are skipped here, because masking could make two of them
    /// equal. They are masked where they are made, and kept distinct there.
    #[rustfmt::skip]
    fn add_run(&mut self, run: &'a mut Run) {
        let Run {
            errors, gates, invalid, notes, faults, target, timeline, stopped_by, workers,
            setup_failure,
            traces: Traces { slowest, lost },
            variant: _, round: _, verdict: _, duration_us: _, latency: _, delivery: _, kinds: _,
            counters: _, probes: _, reconnects: _, traffic: _, generator: _, users: _, params: _,
            local_target: _, protocol: _, server: _, started_at: _, warmup_us: _,
            counter_families: _, recorded: _,
        } = run;
        self.own.extend(invalid.iter_mut().chain(notes).chain([target]));
        self.quoting.extend(setup_failure);
        self.own.extend(workers.iter_mut().flat_map(|worker| &mut worker.lost));
        gates.iter_mut().chain(stopped_by).for_each(|gate| self.add_gate(gate));
        self.examples.extend(timeline.marks.iter_mut().map(|Mark { text, at_us: _ }| text));
        for ErrorGroup { step, example, kind: _, code: _, count: _ } in &mut errors.groups {
            self.own.push(step);
            self.examples.push(example);
        }
        for FaultExample { story, frame, mend, channel, fault: _, of: _ } in faults {
            self.own.extend(mend);
            self.examples.extend(frame.iter_mut().chain([story]));
            self.channels.extend(channel);
        }
        self.channels.extend(slowest.iter_mut().chain(lost).map(|trace| {
            let Trace {
                channel,
                kind: _, stamp: _, sent_at: _, sender: _, receivers: _, audience: _, missing: _,
                latency_us: _,
            } = trace;
            channel
        }));
    }

    fn add_gate(&mut self, GateOutcome { rule, note, budget, .. }: &'a mut GateOutcome) {
        self.own.extend(note.iter_mut().chain([rule]));
        if let Some(Budget { label, means, cure }) = budget {
            self.own.extend([label, means, cure]);
        }
    }
}
