//! One Jinja expression, bound before the run to where each of its names comes from.

use std::cell::RefMut;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ValueKind};
use rand::rngs::Xoshiro256PlusPlus;
use scoped_tls_hkt::scoped_thread_local;

use super::Rendered;

#[derive(Clone, Debug)]
pub enum Input {
    Constant(Value),
    /// A slot among the group's saved values.
    Saved(usize),
    User,
    Row,
    Round,
    Item,
    Shared,
    Probe,
    /// The `args` of one call. Those that Goose's code gives have the number 0.
    Arguments(u32),
    Run,
    /// What the top-level `setup` has saved.
    Setup,
}

/// The user that a template is rendered for.
pub trait Scope {
    fn input(&self, input: &Input) -> Option<Value>;
    fn stamp(&self, channel: &str, kind: &str) -> Rendered<Value>;
    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>>;
}

/// The scope for expressions that are worked out before the run.
pub struct NoUser;

impl Scope for NoUser {
    fn input(&self, _: &Input) -> Option<Value> {
        None
    }

    fn stamp(&self, _: &str, _: &str) -> Rendered<Value> {
        Err("only a user can send a stamp".into())
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        None
    }
}

// minijinja's contexts and functions must be `Send + 'static`, and a user is neither.
scoped_thread_local!(pub(super) static SCOPE: for<'a> &'a (dyn Scope + 'a));

#[derive(Debug)]
struct Context(Vec<(String, Input)>);

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match &self.0.iter().find(|(name, _)| name == key)?.1 {
            Input::Constant(value) => Some(value.clone()),
            input => SCOPE.with(|scope| scope.input(input)),
        }
    }
}

/// An expression that only names a value, such as `row.name`. Most are, and need no interpreter.
#[derive(Debug)]
struct Path {
    input: Input,
    fields: Vec<String>,
}

impl Path {
    fn of(source: &str, inputs: &[(String, Input)]) -> Option<Self> {
        let is_name = |word: &str| {
            word.starts_with(char::is_alphabetic)
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let mut words = source.split('.');
        let name = words.next()?;
        let (_, input) = inputs.iter().find(|(known, _)| known == name)?;
        let fields = words.map(|word| is_name(word).then(|| word.to_owned()));
        Some(Self { input: input.clone(), fields: fields.collect::<Option<_>>()? })
    }

    /// Returns None if the value is missing. The caller then runs the interpreter, which explains
    /// what is wrong.
    fn follow(&self, scope: &dyn Scope) -> Option<Value> {
        let first = scope.input(&self.input)?;
        let last = self.fields.iter().try_fold(first, |value, field| value.get_attr(field).ok());
        last.filter(|value| !matches!(value.kind(), ValueKind::Undefined | ValueKind::Invalid))
    }
}

#[derive(Clone, Debug)]
pub struct Expression(Arc<Bound>);

#[derive(Debug)]
struct Bound {
    source: String,
    compiled: minijinja::Expression<'static, 'static>,
    context: Arc<Context>,
    stamps: bool,
    builds_collections: bool,
    path: Option<Path>,
}

impl Expression {
    pub(super) fn new(
        source: &str,
        compiled: minijinja::Expression<'static, 'static>,
        inputs: Vec<(String, Input)>,
        stamps: bool,
    ) -> Self {
        Self(Arc::new(Bound {
            source: source.to_owned(),
            compiled,
            path: Path::of(source, &inputs),
            context: Arc::new(Context(inputs)),
            stamps,
            builds_collections: source.contains(['[', '{']),
        }))
    }

    pub fn stamps(&self) -> bool {
        self.0.stamps
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.0.context.0.iter().map(|(_, input)| input)
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Rendered<Value> {
        let Bound { source, compiled, context, builds_collections, path, .. } = &*self.0;
        if let Some(value) = path.as_ref().and_then(|path| path.follow(scope)) {
            return Ok(value);
        }
        let value = SCOPE.set(scope, || compiled.eval(Value::from_dyn_object(context.clone())));
        let value = value.map_err(|error| format!("`{source}`: {}", explain(&error)))?;
        // Even when strict, minijinja lets an undefined value out, alone or inside a list.
        if value.is_undefined() || *builds_collections && holds_undefined(&value) {
            return Err(format!("`{source}` is undefined"));
        }
        Ok(value)
    }
}

pub(super) fn explain(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

pub(super) fn holds_undefined(value: &Value) -> bool {
    let mut items = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => items.any(|item| holds_undefined(&item)),
        ValueKind::Map => items.any(|key| value.get_item(&key).is_ok_and(|v| holds_undefined(&v))),
        kind => kind == ValueKind::Undefined,
    }
}
