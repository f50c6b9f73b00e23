//! Windows, as table functions and in `GROUP BY`.

use dyetrace_trace::graph::{Expr, Spec, Window, WindowProperty, WindowShape, WindowTime};
use dyetrace_trace::{Column, DataType};

use super::expression::Place;
use super::scope::Scope;
use super::{Binder, position};
use crate::sql::error::{Result, fail, unsupported};
use crate::sql::plan::Plan;
use crate::sql::scalar::interval_ms;
use crate::sql::syntax::{Location, WindowFunction};

pub const PROPERTIES: [WindowProperty; 3] = [WindowProperty::Start, WindowProperty::End, WindowProperty::Time];

/// Reads a name such as `TUMBLE_START`.
pub fn property(function: &str) -> Option<(&str, WindowProperty)> {
    let (window, suffix) = function.split_once('_').filter(|(it, _)| matches!(*it, "TUMBLE" | "HOP" | "SESSION"))?;
    match suffix {
        "START" => Some((window, WindowProperty::Start)),
        "END" => Some((window, WindowProperty::End)),
        "ROWTIME" | "PROCTIME" => Some((window, WindowProperty::Time)),
        _ => None,
    }
}

pub fn property_type(property: WindowProperty, time: Option<&DataType>) -> DataType {
    match (property, time) {
        (WindowProperty::Time, Some(DataType::TimestampLtz { .. })) => DataType::TimestampLtz { precision: 3 },
        _ => DataType::Timestamp { precision: 3 },
    }
}

/// The columns of [`PROPERTIES`].
pub fn property_columns(time: &DataType) -> Vec<Column> {
    let named = ["window_start", "window_end", "window_time"].into_iter().zip(PROPERTIES);
    named.map(|(name, property)| Column::new(name, property_type(property, Some(time)))).collect()
}

/// `arguments` are those after the time. That `column` is a time attribute is checked later.
pub fn window(function: &str, column: usize, arguments: &[Expr], at: Location) -> Result<Window> {
    let millis = |argument: &Expr| match (interval_ms(argument), argument.data_type()) {
        (Some(millis), _) => Ok(millis),
        (_, DataType::Time { .. }) => unsupported(at, "a window's alignment to a TIME"),
        _ => fail(at, format!("{function} takes constant intervals of days, hours, minutes or seconds")),
    };
    let mut sizes: Vec<i64> = arguments.iter().map(millis).collect::<Result<_>>()?;
    let offset_ms = match (function, sizes.len()) {
        ("TUMBLE", 2) | ("HOP" | "CUMULATE", 3) => sizes.pop().unwrap_or_default(),
        _ => 0,
    };
    if sizes.iter().any(|size| *size <= 0) {
        return fail(at, format!("the intervals of {function} must be positive"));
    }
    let shape = match (function, &sizes[..]) {
        ("TUMBLE", &[size_ms]) => WindowShape::Tumble { size_ms },
        ("HOP", &[slide_ms, size_ms]) => WindowShape::Hop { size_ms, slide_ms },
        ("CUMULATE", &[step_ms, size_ms]) if size_ms % step_ms == 0 => WindowShape::Cumulate { size_ms, step_ms },
        ("CUMULATE", [_, _]) => return fail(at, "the size of CUMULATE must be a multiple of its step"),
        ("SESSION", &[gap_ms]) => WindowShape::Session { gap_ms },
        _ => return fail(at, format!("{function} does not take {} intervals", arguments.len())),
    };
    Ok(Window { shape, time: WindowTime::Event { column }, offset_ms })
}

impl<'a> Binder<'a> {
    pub(super) fn window_function(&mut self, written: &'a WindowFunction, at: Location) -> Result<Plan> {
        let (plan, _) = self.relation(&written.data, &[])?;
        let time = position(&plan.columns, &written.time)?;
        let intervals = self.exprs(&written.intervals, Place::plain("a window's size", &Scope::default()))?;
        let window = window(&written.function, time, &intervals, at)?;
        let partition: Vec<_> =
            written.partition.iter().map(|it| position(&plan.columns, it)).collect::<Result<_>>()?;
        let is_session = matches!(window.shape, WindowShape::Session { .. });
        if !is_session && !partition.is_empty() {
            return fail(written.partition[0].at, "only SESSION takes a PARTITION BY");
        }
        let added = property_columns(&plan.columns[time].data_type);
        if let Some(taken) = added.iter().find(|added| plan.columns.iter().any(|column| column.name == added.name)) {
            return fail(at, format!("the table already has a column `{}`: rename it", taken.name));
        }
        Ok(plan.then(Spec::WindowAssign { window }, is_session.then_some(partition), added, written.time.at))
    }
}
