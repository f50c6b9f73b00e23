//! A window table function by itself: each row once per window, with that window's bounds.

use dyetrace_trace::Row;
use dyetrace_trace::graph::{Window, WindowShape};

use super::{ALL_PROPERTIES, Windows, session};
use crate::operators::{Operator, Outcome, Placement, Setup};
use crate::record::Record;
use crate::step::Step;

struct Assign(Windows);

pub fn assign(setup: &mut Setup<'_>, window: &Window) -> Outcome<Box<dyn Operator>> {
    let windows = Windows::new(setup, window)?;
    Ok(if windows.is_session() { session::assign(setup, windows) } else { Box::new(Assign(windows)) })
}

impl Operator for Assign {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        let ends = self.0.ends(&record.row, step.now())?;
        if ends.first > ends.last {
            step.drop_filtered();
        }
        let emit = |end| {
            let bounds = self.0.schedule.properties(&ALL_PROPERTIES, self.0.start(end), end);
            step.emit_for_window(record.kind, record.row.concat(&Row::new(&bounds)), end);
        };
        match self.0.window.shape {
            WindowShape::Hop { .. } => ends.iter().rev().for_each(emit),
            _ => ends.iter().for_each(emit),
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Windowed(self.0.clone())
    }
}
