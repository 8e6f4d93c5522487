//! Reads the arguments of template functions, and reports those that are wrong.

use minijinja::{Error, ErrorKind, Value};

use super::text_of;
use crate::units;

pub(super) fn refuse(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

pub(super) fn read<T>(value: &Value, reader: units::Reader<T>) -> Result<T, Error> {
    reader(value).map_err(|wanted| refuse(format!("`{}` is not {wanted}", text_of(value))))
}
