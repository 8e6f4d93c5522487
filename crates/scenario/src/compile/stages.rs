//! How many users a group has, and how they are spread over time.

use super::Compiler;
use crate::error::Checked;
use crate::fields::Fields;
use crate::plan::{Start, Stretch};
use crate::units;
use crate::yaml::Node;

const EXAMPLE: &str =
    "`stages: [{ ramp: 30s, to: 500/s }, { hold: 1m }, { spike: 5s, to: 2000/s }]`";
const KINDS: [&str; 3] = ["ramp", "hold", "spike"];

/// One stage as it was written: its kind, its length, and its `to`.
type Stage<'a> = (&'static str, u64, Option<&'a Node>);

impl Compiler<'_> {
    /// Reads how many users a group without `stages` has, and how they start.
    pub(super) fn size(&mut self, fields: Fields) -> Checked<(u64, Start)> {
        fields.one_of(&["users", "for"])?;
        fields.one_of(&["arrive", "ramp"])?;
        match fields.one_of(&["users", "arrive"])? {
            Some(("users", node)) => {
                let ramp =
                    fields.get("ramp").map(|node| self.fixed(node, units::duration)).transpose()?;
                Ok((self.fixed(node, units::count)?, ramp.map_or(Start::Gentle, Start::Spread)))
            }
            Some((_, node)) => {
                let per_second = self.fixed(node, units::rate)?;
                let length_us = self.fixed(fields.need("for", "10s")?, units::duration)?;
                // Count every arrival that is due before the end. The 1e-6 allows for rounding in
                // the rate.
                let users = (per_second * length_us as f64 / 1e6 - 1e-6).ceil();
                Ok((users as u64, Start::Spread((users * 1e6 / per_second).round() as u64)))
            }
            None => Err(fields.at.error(
                "this group has no size",
                "add `users: 10`, or `arrive: 10/s` with `for: 10s`",
            )),
        }
    }

    /// Reads `stages`. Returns how many users start, over how long, and at what rate in each
    /// stretch.
    pub(super) fn stages(
        &mut self,
        group: Fields,
        node: &Node,
    ) -> Checked<(u64, Start, Vec<Stretch>)> {
        group.one_of(&["stages", "ramp", "for"])?;
        let stages = node.list(EXAMPLE)?.iter().map(|stage| self.stage(stage));
        let stages = stages.collect::<Checked<Vec<_>>>()?;
        let stretches = match group.one_of(&["users", "arrive"])? {
            _ if stages.is_empty() => {
                return Err(node.error("there are no stages", format!("write {EXAMPLE}")));
            }
            Some(("users", start)) => self.stretches_of_users(start, &stages)?,
            Some((_, start)) => self.stretches_of_arrivals(start, &stages)?,
            None => {
                let mend = "add `arrive: 0/s` for a rate, or `users: 0` for a number of users";
                return Err(node.error("these stages have nothing to start from", mend));
            }
        };
        let users: f64 = stretches.iter().map(|stretch| stretch.users).sum();
        let over_us = stretches.iter().fold(0, |sum: u64, it| sum.saturating_add(it.length_us));
        Ok(((users - 1e-6).ceil() as u64, Start::Spread(over_us), stretches))
    }

    fn stage<'a>(&mut self, node: &'a Node) -> Checked<Stage<'a>> {
        let fields = Fields::of(node, &["ramp", "hold", "spike", "to"])?;
        let Some((kind, length)) = fields.one_of(&KINDS)? else {
            return Err(node.error("this stage has no length", "add `ramp`, `hold` or `spike`"));
        };
        fields.one_of(&["hold", "to"])?;
        let to = if kind == "hold" { None } else { Some(fields.need("to", "…")?) };
        Ok((kind, self.fixed(length, units::duration)?, to))
    }

    fn stretches_of_arrivals(&mut self, start: &Node, stages: &[Stage]) -> Checked<Vec<Stretch>> {
        let mut level = self.fixed(start, units::rate)?;
        let mut stretches = Vec::new();
        for &(kind, length_us, to) in stages {
            let to = self.fixed_or(to, units::rate, level)?;
            let from = if kind == "spike" { to } else { std::mem::replace(&mut level, to) };
            let users = (from + to) / 2.0 * length_us as f64 / 1e6;
            let rise = if users > 0.0 { (to - from) / (to + from) } else { 0.0 };
            stretches.push(Stretch { length_us, users, rise });
        }
        Ok(stretches)
    }

    fn stretches_of_users(&mut self, start: &Node, stages: &[Stage]) -> Checked<Vec<Stretch>> {
        let even = |length_us, users: u64| Stretch { length_us, users: users as f64, rise: 0.0 };
        let mut level = self.fixed(start, units::count)?;
        let mut stretches = vec![even(0, level)];
        for &(kind, length_us, node) in stages {
            let to = self.fixed_or(node, units::count, level)?;
            let Some(more) = to.checked_sub(level) else {
                return Err(node.unwrap_or(start).error(
                    format!("{level} users have started by then, and a stage cannot take any away"),
                    "users leave when their steps end; for a load that falls, use `arrive`",
                ));
            };
            level = to;
            match kind {
                "spike" => stretches.extend([even(0, more), even(length_us, 0)]),
                _ => stretches.push(even(length_us, more)),
            }
        }
        Ok(stretches)
    }

    pub(super) fn is_poisson(&mut self, node: Option<&Node>, start: Start) -> Checked<bool> {
        let Some(node) = node else { return Ok(false) };
        if start == Start::Gentle {
            let mend = "add `ramp`, or use `arrive`";
            return Err(node.error("these users have no schedule to space", mend));
        }
        self.choice(node, "spacing", &[("even", false), ("poisson", true)])
    }
}
