//! How a count is declared, so that every output learns of it from one place.
//!
//! A struct of counts is written inside [`figures!`], which also makes its `merge` and a table
//! with one [`Field`] for each count. Gates, the report's tables and sentences, the CSV files and
//! the Prometheus exporter all read that table, and keep no list of their own.

use super::Unit;

/// Declares a struct of counts, its `merge`, and its [`Figures`] table.
///
/// Each field is followed by braces, which hold calls to the builder methods of [`Field`]. With
/// empty braces, the field is a plain count: it is summed, gates can use its name, and it has a
/// column in the report.
macro_rules! figures {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $(
                $(#[$field_attribute:meta])*
                pub $field:ident: $type:ty { $($method:ident($($argument:expr),*)),* $(,)? },
            )*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl $crate::result::Figures for $name {
            const FIELDS: &[$crate::result::Field<Self>] = &[$(
                $crate::result::Field::<Self>::new(stringify!($field), |it| it.$field as i128)
                    $(.$method($($argument),*))*,
            )*];
        }

        impl $name {
            /// Adds the counts of another thread, worker or round to these.
            pub fn merge(&mut self, other: &Self) {
                let [$($field),*] = <Self as $crate::result::Figures>::FIELDS else {
                    unreachable!("the table has one row for each field")
                };
                $(self.$field = $field.merged(self.$field, other.$field);)*
            }
        }
    };
}
pub(super) use figures;

/// A struct of counts that was declared with `figures!`.
pub trait Figures: Sized + 'static {
    /// One row for each field, in the order of `result.json`.
    const FIELDS: &[Field<Self>];

    /// The fields that a gate can name.
    fn in_gates() -> impl Iterator<Item = &'static Field<Self>> {
        Self::FIELDS.iter().filter(|field| field.is_in_gates)
    }

    /// The fields whose default gate is `== 0`, in the order in which gates are listed.
    fn faults() -> impl Iterator<Item = &'static Field<Self>> {
        ordered::<Self>(|field| field.gate_after).filter(|field| field.fault.is_some())
    }

    /// Every field, in the order of the report's columns and sentences.
    fn in_report_order() -> impl Iterator<Item = &'static Field<Self>> {
        ordered::<Self>(|field| field.column_after)
    }
}

/// The fields as declared, except that each follows the field which `after` names for it.
fn ordered<Of: Figures>(
    after: fn(&Field<Of>) -> Option<&'static str>,
) -> impl Iterator<Item = &'static Field<Of>> {
    let mut fields = Vec::from_iter(Of::FIELDS);
    fields.sort_by_key(|field| {
        let anchor = after(field).unwrap_or(field.name);
        (Of::FIELDS.iter().position(|other| other.name == anchor), after(field).is_some())
    });
    fields.into_iter()
}

/// One count of the struct `Of`, and how each output treats it.
#[derive(Debug)]
pub struct Field<Of> {
    /// The name in `result.json`, in gates and in CSV headers.
    pub name: &'static str,
    pub unit: Unit,
    pub column: Shown,
    /// Whether the report shows a value above 0 in red.
    pub is_highlighted: bool,
    /// Present if the count should be 0.
    pub fault: Option<Wording>,
    /// Reads the total that this count is a part of.
    pub whole: Option<fn(&Of) -> u64>,
    /// Whether this counts the samples that are missing from the latency of the same name.
    pub is_missing_samples: bool,
    /// Whether the default gate is `> 0`.
    pub must_be_positive: bool,
    /// Whether the count is up to date during a run, so that `stop_unless` can use it.
    pub is_live: bool,
    pub is_in_csv: bool,
    pub metric: Option<Metric>,
    is_in_gates: bool,
    heading: Option<&'static str>,
    column_after: Option<&'static str>,
    gate_after: Option<&'static str>,
    merge: Merge,
    /// An `i128` holds both the unsigned and the signed fields exactly.
    read: fn(&Of) -> i128,
}

/// When a count has a column in the report's table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown {
    Always,
    /// Only if some row is above 0. This suits counts that few scenarios can have.
    IfAny,
    Never,
}

/// How the report's summary words a fault: an amount such as "3 deliveries", and then `ending`.
#[derive(Clone, Copy, Debug)]
pub struct Wording {
    /// What is counted, in the singular.
    pub noun: &'static str,
    /// `{name}` stands for the name of the kind of stamp, counter or probe, and `{of}` for
    /// " of NAME" (or nothing, for `delivery`). `{share}` is the percentage of [`Field::whole`].
    pub ending: &'static str,
}

/// The Prometheus series that a count is exported in. Counts that share a series are summed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// A gauge may fall. Any other metric is a Prometheus counter.
    pub is_gauge: bool,
    /// The name and value of a label that tells this count from others in the same metric.
    pub label: Option<(&'static str, &'static str)>,
}

impl Metric {
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, help, is_gauge: false, label: None }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { name, help, is_gauge: true, label: None }
    }

    pub const fn labelled(self, name: &'static str, value: &'static str) -> Self {
        Self { label: Some((name, value)), ..self }
    }
}

/// How the values of two threads, workers or rounds become one.
#[derive(Clone, Copy, Debug)]
pub(super) enum Merge {
    Sum,
    Largest,
    First,
}

impl<Of> Field<Of> {
    pub fn value(&self, counts: &Of) -> f64 {
        (self.read)(counts) as f64
    }

    /// The exact value, or 0 if it is negative.
    pub fn count(&self, counts: &Of) -> u64 {
        (self.read)(counts).try_into().unwrap_or(0)
    }

    /// The heading of the field's column in the report.
    pub fn heading(&self) -> String {
        self.heading.unwrap_or(self.name).replace('_', " ")
    }

    pub(super) fn merged<T: Ord + std::ops::Add<Output = T>>(&self, ours: T, theirs: T) -> T {
        match self.merge {
            Merge::Sum => ours + theirs,
            Merge::Largest => ours.max(theirs),
            Merge::First => ours,
        }
    }
}

/// The builder methods, for use inside `figures!`.
impl<Of> Field<Of> {
    pub(super) const fn new(name: &'static str, read: fn(&Of) -> i128) -> Self {
        Self {
            name,
            unit: Unit::Count,
            column: Shown::Always,
            is_highlighted: false,
            fault: None,
            whole: None,
            is_missing_samples: false,
            must_be_positive: false,
            is_live: true,
            is_in_csv: true,
            metric: None,
            is_in_gates: true,
            heading: None,
            column_after: None,
            gate_after: None,
            merge: Merge::Sum,
            read,
        }
    }

    pub(super) const fn unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// The count should be 0. It gets a default gate, a red cell and a sentence in the summary.
    pub(super) const fn fault(self, noun: &'static str, ending: &'static str) -> Self {
        Self { fault: Some(Wording { noun, ending }), is_highlighted: true, ..self }
    }

    /// The summary gives the fault as a part of this total: "3 of 100 deliveries".
    pub(super) const fn out_of(self, whole: fn(&Of) -> u64) -> Self {
        Self { whole: Some(whole), ..self }
    }

    /// The count fills the "missing" column beside the latency, in the report and `latency.csv`.
    pub(super) const fn missing_samples(self) -> Self {
        Self { is_missing_samples: true, ..self }
    }

    /// The count gets a red cell when it is above 0, but no default gate.
    pub(super) const fn highlighted(self) -> Self {
        Self { is_highlighted: true, ..self }
    }

    /// For `Delivery` and `Counter`: 0 means that nothing was checked, so the default gate is `> 0`.
    pub(super) const fn positive(self) -> Self {
        Self { must_be_positive: true, ..self }
    }

    pub(super) const fn known_at_end(self) -> Self {
        Self { is_live: false, ..self }
    }

    pub(super) const fn shown(self, column: Shown) -> Self {
        Self { column, ..self }
    }

    pub(super) const fn headed(self, heading: &'static str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    /// Moves the field's column and sentence to just after those of another field.
    pub(super) const fn column_after(self, other: &'static str) -> Self {
        Self { column_after: Some(other), ..self }
    }

    /// Moves the field's default gate to just after that of another field.
    pub(super) const fn gate_after(self, other: &'static str) -> Self {
        Self { gate_after: Some(other), ..self }
    }

    pub(super) const fn not_in_gates(self) -> Self {
        Self { is_in_gates: false, ..self }
    }

    /// Leaves a count of `Traffic` out of `timeline.csv`.
    pub(super) const fn not_in_csv(self) -> Self {
        Self { is_in_csv: false, ..self }
    }

    /// Serves a count of `Delivery`, `Traffic` or `Reconnects` to Prometheus during the run.
    pub(super) const fn exported(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    pub(super) const fn merged_by(self, merge: Merge) -> Self {
        Self { merge, ..self }
    }
}
