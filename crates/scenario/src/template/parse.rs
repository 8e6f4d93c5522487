//! From YAML to a template, with every name checked and every constant worked out.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::Object;
use regex::Regex;

use super::expression::{Expression, Input, NoUser, explain};
use super::functions::{ENVIRONMENT, VARYING};
use super::{Arguments, HeldId, Part, Template, calls, keys};
use crate::DELIVERY;
use crate::data::Table;
use crate::error::{Checked, Position, ScenarioError};
use crate::yaml::{self, Node, Shape};
use chatstorm_secrets::{self as secrets, Env};

/// Each operator nests an expression one level deeper, and this limit keeps minijinja's recursive
/// compiler from overflowing the stack.
const MAX_OPERATORS: usize = 500;

pub(crate) type Outside = (Option<Input>, Option<Arguments>);

/// What a template may name at one place in a scenario.
#[derive(Clone, Default)]
pub struct Names {
    inputs: IndexMap<String, Input>,
    table: Option<Arc<Table>>,
    /// The kinds of stamp in the templates parsed so far.
    pub kinds: Vec<String>,
    /// The held stamps that are in the values which the expressions parsed so far use.
    pub carried: Vec<HeldId>,
    /// The held stamps that may be in each saved value.
    pub stamped: IndexMap<String, Vec<HeldId>>,
    /// The names that the top-level `setup` saves.
    pub saved_by_setup: Vec<String>,
    /// The `args` of the action that is being compiled.
    arguments: Option<Arguments>,
}

impl Names {
    pub fn new(env: &Arc<Env>) -> Self {
        let mut names = Self::default();
        names.define("env", Input::Constant(Value::from_dyn_object(env.clone())));
        names
    }

    /// Defines a name, and returns its previous meaning for [`Self::restore`].
    pub fn define(&mut self, name: &str, input: Input) -> Option<Input> {
        self.inputs.insert(name.to_owned(), input)
    }

    pub fn restore(&mut self, name: &str, before: Option<Input>) {
        match before {
            Some(input) => self.define(name, input),
            None => self.inputs.shift_remove(name),
        };
    }

    /// Gives `args` its meaning inside an action. Returns the one outside, for
    /// [`Self::leave_action`].
    pub(crate) fn enter_action(&mut self, arguments: Arguments) -> Outside {
        (
            self.define("args", Input::Arguments(arguments.binding)),
            self.arguments.replace(arguments),
        )
    }

    pub(crate) fn leave_action(&mut self, (input, arguments): Outside) {
        self.restore("args", input);
        self.arguments = arguments;
    }

    /// If the text is only `{{ args.NAME }}`, what the caller wrote for that name.
    pub(crate) fn argument(&self, text: &str) -> Option<&Template> {
        let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
        self.arguments.as_ref()?.get(inside.trim().strip_prefix("args.")?)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.inputs.contains_key(name)
    }

    /// The parts of a condition that it compares or joins, each with its text. Constants are left
    /// out.
    pub(crate) fn operands(&mut self, source: &str, at: Position) -> Vec<(String, Template)> {
        static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[=!<>]=|[<>]|(?-u:\b)(?:and|or|not|in|is)(?-u:\b)").expect("valid")
        });
        let outside = Vec::from_iter(keys::outermost(source).map(|(at, _)| at));
        let operators = OPERATOR.find_iter(source).filter(|it| outside.contains(&it.start()));
        let (mut found, mut start) = (IndexMap::new(), 0);
        for range in
            operators.map(|it| it.range()).chain(std::iter::once(source.len()..source.len()))
        {
            let text = source[start..range.start].trim();
            if let Ok(operand @ Template::Expression(_)) = self.expression(text, at) {
                found.insert(text.to_owned(), operand);
            }
            start = range.end;
        }
        found.into_iter().collect()
    }

    pub fn define_rows(&mut self, table: &Arc<Table>) {
        self.define("row", Input::Row);
        self.define("rows", Input::Constant(Value::from_dyn_object(table.clone())));
        self.table = Some(table.clone());
    }

    pub fn template(&mut self, node: &Node) -> Checked<Template> {
        let template = match &node.shape {
            Shape::Scalar { text, quoted: false } if !text.contains('{') => {
                Template::constant(yaml::typed(text))
            }
            Shape::Scalar { text, .. } => self.text(text, node.at)?,
            Shape::List(items) => Template::List(
                items.iter().map(|item| self.template(item)).collect::<Checked<_>>()?,
            ),
            Shape::Map(entries) => Template::Map(
                entries
                    .iter()
                    .map(|entry| {
                        Ok((self.text(&entry.key, entry.at)?, self.template(&entry.value)?))
                    })
                    .collect::<Checked<_>>()?,
            ),
        };
        match template {
            Template::Constant(..) => Ok(template),
            _ if template.is_fixed() => fold(&template, node.at),
            _ => Ok(template),
        }
    }

    /// Parses a scalar as text, even if it looks like a number. Literals and expressions stay
    /// separate parts.
    pub fn text(&mut self, text: &str, at: Position) -> Checked<Template> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((literal, tail)) = rest.split_once("{{") {
            let unclosed = || at.error("this `{{` is never closed", "end the expression with `}}`");
            let end = closing_braces(tail).ok_or_else(unclosed)?;
            parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.to_owned())));
            parts.push(Part::Value(self.expression(tail[..end].trim(), at)?));
            rest = &tail[end + 2..];
        }
        refuse_statements(&parts, rest, at)?;
        Ok(match parts.as_slice() {
            [] => Template::constant(text.into()),
            [Part::Value(only)] if rest.is_empty() => only.clone(),
            _ => {
                parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.to_owned())));
                Template::Text(parts)
            }
        })
    }

    /// An expression, with or without its braces.
    pub fn condition(&mut self, node: &Node) -> Checked<Template> {
        let template = match node.scalar() {
            Some(text) if !text.contains("{{") => self.expression(text, node.at)?,
            Some(text) => self.text(text, node.at)?,
            None => Template::List(Vec::new()),
        };
        match template {
            Template::Constant(..) | Template::Expression(_) => Ok(template),
            _ => Err(node.error(
                "a condition is one expression",
                r#"put all of it inside the braces: "{{ user.index < 10 }}""#,
            )),
        }
    }

    fn expression(&mut self, source: &str, at: Position) -> Checked<Template> {
        static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
            let text = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[0-9]+\.[0-9]+|[,\[]\s*-"#;
            Regex::new(&format!(
                r"{text}|([-+*/%~|.(<>=]|\]\s*\[|(?-u:\b)(?:and|or|if|is|in)(?-u:\b))"
            ))
            .expect("valid")
        });
        if source.len() > MAX_OPERATORS
            && OPERATOR.captures_iter(source).filter(|it| it.get(1).is_some()).count()
                > MAX_OPERATORS
        {
            let cause = format!("this expression has more than {MAX_OPERATORS} operators");
            return Err(at.error(cause, "split it with `set`, or use a data file"));
        }
        let compiled =
            ENVIRONMENT.compile_expression_owned(source.to_owned()).map_err(|error| {
                at.error(format!("`{source}`: {}", explain(&error)), "write a Jinja expression")
            })?;
        calls::check(source, at)?;
        let mut paths: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
        paths.extend(self.sliced_paths(source));
        paths.sort();
        paths.dedup();
        let guarded = source.contains("default") || source.contains("defined");
        let (mut inputs, mut varies, mut stamps) = (Vec::new(), false, false);
        for path in &paths {
            let mut segments = path.split('.');
            let name = segments.next().unwrap_or(path);
            let is_function = ENVIRONMENT.globals().any(|(function, _)| function == name);
            // A param called `text` does not hide the function.
            if is_function && source.contains(&format!("{name}(")) {
                varies |= VARYING.contains(&name);
                stamps |= name == "stamp";
            } else if let Some(input) = self.inputs.get(name) {
                let field = segments.next();
                // Reading the variable now puts it among those that are sent to workers.
                field.filter(|_| name == "env").inspect(|field| _ = self.is_set(field));
                if let Some(field) = field.filter(|_| !guarded) {
                    self.check_field(name, field, at)?;
                }
                let arguments = self.arguments.as_ref().filter(|_| name == "args");
                self.carried.extend(self.stamped.get(name).into_iter().flatten());
                self.carried.extend(arguments.into_iter().flat_map(|it| it.carried_by(field)));
                let is_constant = |it: &&Arguments| {
                    let mut used = paths.iter().map(|path| path.split('.'));
                    used.all(|mut path| path.next() != Some(name) || it.is_constant(path.next()))
                };
                let input = match arguments.filter(is_constant) {
                    Some(arguments) => Input::Constant(arguments.constants()),
                    None => input.clone(),
                };
                varies |= !matches!(input, Input::Constant(_));
                inputs.push((name.to_owned(), input));
            } else if !guarded || is_function {
                return Err(self.undefined(name, at));
            }
        }
        if varies && paths.iter().any(|path| path == "env") {
            self.env().inspect(|env| env.is_open_ended.store(true, Relaxed));
        }
        keys::sources(source).for_each(|key| self.note_key(key));
        if stamps {
            self.note_kinds(source, at)?;
        }
        let template = Template::Expression(Expression::new(source, compiled, inputs, stamps));
        if varies { Ok(template) } else { fold(&template, at) }
    }

    /// The known names, with their fields, in an expression that may take a slice. minijinja does
    /// not list the names in the value that is sliced, as `rooms` is in `rooms[:3]`.
    fn sliced_paths(&self, source: &str) -> Vec<String> {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let skipped = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[.|] *[A-Za-z0-9_.]+"#;
            Regex::new(&format!("{skipped}|([A-Za-z_][A-Za-z0-9_.]*)")).expect("valid")
        });
        if !source.contains('[') || !source.contains(':') {
            return Vec::new();
        }
        let paths = PATH.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str()));
        let is_known = |path: &&str| {
            let name = path.split('.').next().unwrap_or(path);
            self.has(name) || VARYING.contains(&name) && source.contains(&format!("{name}("))
        };
        paths.filter(is_known).map(String::from).collect()
    }

    fn env(&self) -> Option<Arc<Env>> {
        let Input::Constant(env) = self.inputs.get("env")? else { return None };
        env.downcast_object()
    }

    fn is_set(&self, variable: &str) -> bool {
        self.env().is_some_and(|env| env.get_value(&variable.into()).is_some())
    }

    fn check_field(&self, name: &str, field: &str, at: Position) -> Checked<()> {
        let known: Option<Vec<&str>> = match (self.inputs.get(name), &self.arguments) {
            (Some(Input::Run), _) => Some(vec!["id", "seconds"]),
            (Some(Input::Setup), _) => Some(self.saved_by_setup.iter().map(|it| &**it).collect()),
            (Some(Input::Arguments(_)), Some(arguments)) => Some(arguments.names().collect()),
            _ => None,
        };
        if let Some(known) = known.filter(|known| !known.contains(&field)) {
            return Err(at.unknown(&format!("field of `{name}`"), field, known));
        }
        match (name, &self.table) {
            ("user", _) if !["index", "id"].contains(&field) => {
                Err(at.unknown("field of `user`", field, ["index", "id"]))
            }
            ("row", Some(table)) if table.column(field).is_none() => {
                let columns = || table.columns().iter().map(String::as_str);
                let is_no_name = |it: &&str| !it.chars().all(|c| c.is_alphanumeric() || c == '_');
                Err(
                    match chatstorm_support::suggest::nearest(field, columns()).filter(is_no_name) {
                        Some(near) => at.error(
                            format!("unknown column `{field}`"),
                            format!("did you mean `row['{near}']`?"),
                        ),
                        None => at.unknown("column", field, columns()),
                    },
                )
            }
            ("env", _) if !self.is_set(field) => Err(at.error(
                format!("the environment variable {field} is not set"),
                format!("set it, or write `env.{field} | default('…')`"),
            )),
            _ => Ok(()),
        }
    }

    fn undefined(&self, name: &str, at: Position) -> ScenarioError {
        let mend = match name {
            "user" => "`user` is known only in a group's steps and headers",
            "row" | "rows" if !self.inputs.contains_key("user") => {
                "a data file is known only in a group's steps and headers; move this part there"
            }
            "row" | "rows" => "give the group a `data` file",
            "args" => "`args` is known only inside an action",
            "run" => "`run` is known only in steps and headers",
            "setup" => "`setup` is known only in steps and headers, of a scenario that has one",
            "round" => "`round` is known only inside a loop",
            "item" => "`item` is known only inside `for_each`",
            "probe" => "`probe` is known only inside a `probe` step",
            _ => {
                let functions = VARYING.into_iter().filter(|function| *function != name);
                return at.unknown(
                    "name",
                    name,
                    self.inputs.keys().map(String::as_str).chain(functions),
                );
            }
        };
        at.error(format!("`{name}` is undefined here"), mend)
    }

    /// Registers a signing key for masking: its quoted literals, and each param that it uses. Rows
    /// and saved values are masked anyway.
    fn note_key(&self, source: &str) {
        static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|\[[^\]]*\]"#).expect("valid")
        });
        let constant = |name: &str| match self.inputs.get(name) {
            Some(Input::Constant(value)) => Some(value.clone()),
            Some(Input::Arguments(_)) => self.arguments.as_ref().map(Arguments::constants),
            _ => None,
        };
        let Some(env) = self.env() else { return };
        let typed = QUOTED.captures_iter(source).filter_map(|found| found.get(1).or(found.get(2)));
        typed.for_each(|key| env.remember_key(key.as_str()));
        let Ok(compiled) = ENVIRONMENT.compile_expression_owned(source.to_owned()) else { return };
        for path in compiled.undeclared_variables(true) {
            let mut names = path.split('.');
            let param = names.next().filter(|name| *name != "rows").and_then(constant);
            let value = names.fold(param, |value, field| value?.get_attr(field).ok());
            let keys = value.iter().flat_map(|value| secrets::values_in(value, true));
            keys.for_each(|key| env.remember_key(&key));
        }
    }

    /// Records the kinds of stamp that an expression names. They must be constant, because gates
    /// are checked before the run.
    fn note_kinds(&mut self, source: &str, at: Position) -> Checked<()> {
        static KIND: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#", *kind *= *(?:"([^"]*)"|'([^']*)'|([^ ,)]+))"#).expect("valid")
        });
        let mut kinds = Vec::new();
        for found in KIND.captures_iter(source) {
            let param = found.get(3).and_then(|name| match self.inputs.get(name.as_str()) {
                Some(Input::Constant(value)) => value.as_str(),
                _ => None,
            });
            let kind = found.get(1).or(found.get(2)).map(|kind| kind.as_str()).or(param);
            let unknowable = || at.error("a stamp's kind must be fixed", "write `kind='typing'`");
            kinds.push(kind.ok_or_else(unknowable)?.to_owned());
        }
        if source.matches("stamp(").count() > kinds.len() {
            kinds.push(DELIVERY.to_owned());
        }
        self.kinds.extend(kinds);
        Ok(())
    }
}

/// Refuses Jinja's statements and comments, which would otherwise be sent to the server as text.
fn refuse_statements(parts: &[Part], rest: &str, at: Position) -> Checked<()> {
    let literals =
        parts.iter().map(|part| if let Part::Literal(text) = part { &**text } else { " " });
    let text: String = literals.chain([rest]).collect();
    for (open, close, what, instead) in [
        (
            "{%",
            "%}",
            "statements",
            "write `{{ 'a' if x else 'b' }}`, or use `if` or `for_each` on a step",
        ),
        ("{#", "#}", "comments", "write a YAML comment, after `#`"),
    ] {
        if text.split_once(open).is_some_and(|(_, after)| after.contains(close)) {
            return Err(at.error(
                format!("a template has no `{open} {close}` {what}, only `{{{{ }}}}` expressions"),
                format!("{instead}; to send it as text, write `{{{{ '{close}' }}}}` for `{close}`"),
            ));
        }
    }
    Ok(())
}

fn fold(template: &Template, at: Position) -> Checked<Template> {
    let value = template.value(&NoUser);
    value
        .map(Template::constant)
        .map_err(|cause| at.error(cause, "check its names and their types"))
}

/// Where the `}}` that ends an expression starts, passing over those in strings and mappings.
fn closing_braces(text: &str) -> Option<usize> {
    keys::outermost(text).map(|(at, _)| at).find(|at| text.as_bytes()[*at..].starts_with(b"}}"))
}
