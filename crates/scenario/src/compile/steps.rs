//! Compiles lists of steps: identifies each step by its keyword, and reads the options that all
//! steps share.

use super::{Compiler, refuse_stamps};
use crate::error::Checked;
use crate::fields::{Fields, same_key};
use crate::step::{Operation, Step, Steps};
use crate::template::{Input, Template, is_true};
use crate::yaml::{Node, Shape};

/// One step as it was written.
#[derive(Clone, Copy)]
pub(crate) struct Written<'a> {
    pub keyword: &'static str,
    /// What follows the keyword.
    pub value: &'a Node,
    pub fields: Fields<'a>,
}

type Compile = for<'a, 'b, 'c> fn(&'a mut Compiler<'b>, Written<'c>) -> Checked<Operation>;

/// Actions that call each other twice would otherwise double a scenario at each level.
const MAX_CALLED_STEPS: usize = 100_000;

const HTTP: &[&str] = &[
    "json",
    "form",
    "body",
    "file",
    "random_bytes",
    "headers",
    "status",
    "check",
    "timeout",
    "name",
    "save",
    "audit",
    "redirects",
    "on",
    "bump",
];

/// Each step's keyword, its options, and how it is compiled.
const STEPS: &[(&str, &[&str], Compile)] = &[
    (
        "connect",
        &[
            "headers",
            "subprotocols",
            "auth",
            "namespace",
            "as",
            "name",
            "timeout",
            "max_frame",
            "may_close",
            "fail_on",
            "deflate",
            "heartbeat",
            "ready",
            "version",
            "polling",
            "skip_negotiation",
            "bump",
        ],
        |c, step| c.connect(step),
    ),
    ("send", &["binary", "on", "timeout", "bump"], |c, step| c.send(step)),
    (
        "emit",
        &["data", "args", "binary", "ack", "name", "timeout", "check", "save", "on", "bump"],
        |c, step| c.emit(step),
    ),
    (
        "publish",
        &[
            "data", "event", "binary", "qos", "ack", "name", "timeout", "check", "save", "on",
            "bump",
        ],
        |c, step| c.publish(step),
    ),
    (
        "subscribe",
        &[
            "channel", "data", "qos", "ready", "match", "at", "decode", "name", "timeout", "check",
            "save", "on", "history", "own", "intact", "order", "bump",
        ],
        |c, step| c.subscribe(step),
    ),
    ("unsubscribe", &["channel", "data", "on"], |c, step| c.unsubscribe(step)),
    ("expect", &["timeout", "optional", "save", "name", "on"], |c, step| c.expect(step)),
    ("get", HTTP, |c, step| c.http(step)),
    ("post", HTTP, |c, step| c.http(step)),
    ("put", HTTP, |c, step| c.http(step)),
    ("patch", HTTP, |c, step| c.http(step)),
    ("delete", HTTP, |c, step| c.http(step)),
    ("listen", &["match", "at", "decode", "on", "history", "own", "intact", "order"], |c, step| {
        c.listen(step)
    }),
    ("unlisten", &["on"], |c, step| c.unlisten(step)),
    ("watch", &["at", "count", "match", "from", "own", "on"], |c, step| c.watch(step)),
    ("react", &["save", "steps", "on"], |c, step| c.react(step)),
    ("disconnect", &[], |c, step| c.disconnect(step)),
    ("pause_reading", &["on"], |c, step| c.pause_reading(step)),
    ("offline", &["on"], |c, step| c.offline(step)),
    ("barrier", &["share"], |c, step| c.barrier(step)),
    ("wait", &[], |c, step| c.wait(step)),
    ("every", &["times", "for", "steps", "together"], |c, step| c.every(step)),
    ("repeat", &["steps", "until", "for"], |c, step| c.repeat(step)),
    ("for_each", &["steps"], |c, step| c.for_each(step)),
    ("pick", &[], |c, step| c.pick(step)),
    ("timed", &["steps"], |c, step| c.timed(step)),
    ("background", &[], |c, step| c.background(step)),
    ("probe", &["write", "read", "at", "interval", "timeout"], |c, step| c.probe(step)),
    ("do", &["args", "name", "bump", "timeout", "on"], |c, step| c.block(step)),
    ("steps", &[], |c, step| c.block(step)),
    ("assert", &["message"], |c, step| c.assert(step)),
    ("record", &[], |c, step| c.record(step)),
    ("set", &["on"], |c, step| c.set(step)),
    ("mark", &[], |c, step| c.mark(step)),
    ("exec", &["timeout"], |c, step| c.exec(step)),
];

/// Each step's keyword and its options.
pub(crate) fn step_keys() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    STEPS.iter().map(|(keyword, options, ..)| (*keyword, *options))
}

impl Compiler<'_> {
    pub(super) fn steps(&mut self, node: &Node) -> Checked<Steps> {
        self.nested(|compiler, into| compiler.add_steps(node, into))
    }

    /// Makes a list of steps, one level deeper, from those that `fill` adds.
    pub(super) fn nested(
        &mut self,
        fill: impl FnOnce(&mut Self, &mut Vec<Step>) -> Checked<()>,
    ) -> Checked<Steps> {
        let mut steps = Vec::new();
        self.group.depth += 1;
        fill(self, &mut steps)?;
        self.group.depth -= 1;
        Ok(steps.into())
    }

    pub(super) fn add_steps(&mut self, node: &Node, into: &mut Vec<Step>) -> Checked<()> {
        let nodes = node.list("`- connect: /`, one step to a line")?;
        if nodes.is_empty() {
            return Err(node.error("there are no steps", "add one, such as `- connect: /`"));
        }
        nodes.iter().try_for_each(|node| self.add_step(node, into))
    }

    /// Adds nothing if the step's `if` is known to be false before the run.
    pub(super) fn add_step(&mut self, node: &Node, into: &mut Vec<Step>) -> Checked<()> {
        self.called_steps += usize::from(self.group.calls.is_inside());
        if self.called_steps > MAX_CALLED_STEPS {
            let cause = "written out at each `do`, the actions come to over 100,000 steps";
            return Err(node.error(cause, "use loops instead"));
        }
        if self.group.depth == 1 {
            self.group.top_step = into.len() as u32;
        }
        let nothing = Node { at: node.at, shape: Shape::Scalar { text: "".into(), quoted: false } };
        let (written, compile) = identify(node, &nothing)?;
        let condition = written.fields.get("if").map(|node| self.condition(node)).transpose()?;
        let settled = condition.as_ref().and_then(Template::as_constant).map(is_true);
        if settled == Some(false) {
            // The step may be switched off because an optional action is missing.
            let is_complete = self.called_by(node).values().all(Option::is_some);
            return if is_complete { self.check_only(written, compile) } else { Ok(()) };
        }
        let condition = condition.filter(|_| settled.is_none());
        if condition.is_some() && written.keyword == "barrier" {
            return Err(node.error(
                "with `if`, nobody can know how many users meet here",
                "put these users in a group of their own",
            ));
        }
        let has = |option| written.fields.get(option).is_some();
        if ["do", "steps"].contains(&written.keyword)
            && condition.is_none()
            && !has("name")
            && !has("bump")
        {
            return self.expand(written, into);
        }
        let (kinds_before, carried_before) = (self.names.kinds.len(), self.names.carried.len());
        let operation = compile(self, written)?;
        let sends =
            matches!(operation, Operation::Send(_) | Operation::Http(_) | Operation::Connect(_));
        let carries: Box<[_]> =
            self.names.carried.drain(carried_before..).filter(|_| sends).collect();
        let on = written.fields.get("on");
        let device = match written.keyword {
            "set" => self.slot(on)?,
            "do" => self.device(on)?,
            _ => self.group.calls.device,
        };
        into.push(Step {
            stamps: sends && self.names.kinds.len() > kinds_before || !carries.is_empty(),
            carries,
            bump: written.fields.get("bump").map(|node| self.bumped(node)).transpose()?,
            device,
            condition,
            ..self.plain_step(written, operation)
        });
        Ok(())
    }

    /// A step with no condition, which sends no stamp and no bump.
    pub(super) fn plain_step(&self, written: Written, operation: Operation) -> Step {
        Step {
            place: self.place(written),
            at: written.fields.at,
            device: self.group.calls.device,
            is_joining: self.group.calls.is_joining(),
            condition: None,
            stamps: false,
            carries: Box::default(),
            bump: None,
            listens: matches!(operation, Operation::Listen(_) | Operation::Subscribe(_))
                || operation.inner().iter().any(|steps| steps.iter().any(|step| step.listens)),
            operation,
        }
    }

    /// Compiles a step that will never run, to report its mistakes and declare its names. Its other
    /// effects on the plan are undone.
    fn check_only(&mut self, written: Written, compile: Compile) -> Checked<()> {
        let (kinds, wants) = (self.names.kinds.len(), self.group.wants.len());
        let (counters, probes) = (self.counters.len(), self.probes.len());
        let (runs_programs, gathers) = (self.runs_programs, self.group.gathers);
        let (reacts, goes_offline) = (self.reacts, self.group.goes_offline);
        let was_ruled_out = std::mem::replace(&mut self.group.ruled_out, true);
        let stamped = self.names.stamped.clone();
        compile(self, written)?;
        self.names.stamped = stamped;
        self.group.ruled_out = was_ruled_out;
        self.names.kinds.truncate(kinds);
        self.group.wants.truncate(wants);
        self.counters.truncate(counters);
        self.probes.truncate(probes);
        (self.runs_programs, self.group.gathers) = (runs_programs, gathers);
        (self.reacts, self.group.goes_offline) = (reacts, goes_offline);
        Ok(())
    }

    pub(super) fn place(&self, step: Written) -> crate::step::Place {
        format!("{}: {} ({})", self.group.name, step.keyword, self.tables.line_of(step.fields.at))
            .into()
    }

    pub(super) fn condition(&mut self, node: &Node) -> Checked<Template> {
        let condition = self.names.condition(node)?;
        refuse_stamps(&condition, node)?;
        Ok(condition)
    }

    /// Runs `inside` with one more name available to templates.
    pub(super) fn with_name<T>(
        &mut self,
        name: &str,
        input: Input,
        inside: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = self.names.define(name, input);
        let compiled = inside(self);
        self.names.restore(name, before);
        compiled
    }

    /// Compiles steps that run beside the others. Even if a set-up starts them, they are measured.
    pub(super) fn beside<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::take(&mut self.group.in_setup);
        let compiled = self.detached(inside);
        self.group.in_setup = before;
        compiled
    }

    /// Compiles steps that may run at any later time.
    pub(super) fn detached<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.group.detached, true);
        let compiled = inside(self);
        self.group.detached = before;
        compiled
    }
}

fn identify<'a>(node: &'a Node, nothing: &'a Node) -> Checked<(Written<'a>, Compile)> {
    let find = |key: &str| STEPS.iter().find(|(keyword, ..)| same_key(key, keyword));
    let unknown =
        |key: &str| node.at.unknown("step", key, STEPS.iter().map(|(keyword, ..)| *keyword));
    if let Some(word) = node.scalar() {
        return match find(word.split([':', ' ']).next().unwrap_or(word)) {
            Some((keyword @ "disconnect", _, compile)) if same_key(word, keyword) => {
                Ok((Written { keyword, value: nothing, fields: Fields::none(node.at) }, *compile))
            }
            Some((keyword, ..)) => Err(node.error(
                format!("`{keyword}` needs a value"),
                format!("write `{keyword}: …`, with a space after the colon"),
            )),
            None => Err(unknown(word)),
        };
    }
    let entries = node.map("`- connect: /`")?;
    let mut found = Vec::from_iter(entries.iter().filter_map(|it| Some((find(&it.key)?, it))));
    // Beside another keyword, `steps` is an option of that step.
    if found.len() > 1 {
        found.retain(|((keyword, ..), _)| *keyword != "steps");
    }
    let mut found = found.into_iter();
    let Some(((keyword, options, compile), entry)) = found.next() else {
        let is_option =
            |key: &str| key == "if" || STEPS.iter().any(|(_, options, _)| options.contains(&key));
        let keys = || entries.iter().map(|entry| &*entry.key);
        return Err(match (keys().find(|key| !is_option(key)), keys().next()) {
            (None, Some(option)) => node.error(
                format!("`{option}` is an option, not a step"),
                "remove its `- `, so that it belongs to the step above",
            ),
            (key, _) => unknown(key.unwrap_or_default()),
        });
    };
    if let Some((_, second)) = found.next() {
        let cause = format!("`{keyword}` and `{}` are two steps", second.key);
        return Err(second.at.error(cause, "start each step with `- `"));
    }
    let known: Vec<&str> = [*keyword, "if"].into_iter().chain(options.iter().copied()).collect();
    Ok((Written { keyword, value: &entry.value, fields: Fields::of(node, &known)? }, *compile))
}
