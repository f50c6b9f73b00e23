//! What an operator is built from, and where it declares its state.

use dyetrace_expr::Context;
use dyetrace_trace::graph::{Changelog, Graph, Operator};
use jiff::tz::TimeZone;

use super::{Failure, Outcome};
use crate::RunOptions;
use crate::checkpoint::Restored;
use crate::connector::Site;
use crate::hooks::Hooks;
use crate::record::Element;
use crate::sql::parse_duration;
use crate::state::{Backend, Cells, Entries, Field, Shelf, State, StateSpec, Table, Timers};
use crate::step::{Services, WATERMARK};

/// The states that an operator would keep.
pub fn declared_states(graph: &Graph, operator: &Operator) -> Outcome<Vec<StateSpec>> {
    if !operator.spec.is_stateful() {
        return Ok(Vec::new());
    }
    let options = RunOptions::default();
    let site = Site { graph, operator, subtask: 0, parallelism: 1, stdout: &options.stdout, restored: None };
    let mut setup = Setup::new(site, &options, Restored::default())?;
    super::build(&mut setup)?;
    Ok(setup.states)
}

pub struct Setup<'a> {
    pub site: Site<'a>,
    pub options: &'a RunOptions,
    pub zone: TimeZone,
    /// Whether the operator's alarm rings when the job starts.
    pub rings_at_start: bool,
    /// What a restored operator had emitted, and must tell those downstream again.
    pub first_watermark: i64,
    pub restored: Restored,
    pub states: Vec<StateSpec>,
}

impl<'a> Setup<'a> {
    pub fn new(site: Site<'a>, options: &'a RunOptions, restored: Restored) -> Outcome<Self> {
        let zone = site.zone()?;
        Ok(Self { site, options, zone, rings_at_start: false, first_watermark: i64::MIN, restored, states: Vec::new() })
    }

    /// `i64::MIN` unless it was saved.
    pub fn restored_time(&self, name: &str) -> i64 {
        self.restored.progress.get(name).copied().unwrap_or(i64::MIN)
    }

    pub fn graph(&self) -> &'a Graph {
        self.site.graph
    }

    pub fn operator(&self) -> &'a Operator {
        self.site.operator
    }

    pub fn setting<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Outcome<Option<T>> {
        let read = |text: &String| parse(text).ok_or_else(|| Failure::Unfit(format!("{name} cannot be {text:?}")));
        self.graph().settings.get(name).map(read).transpose()
    }

    pub fn duration_ms(&self, name: &str) -> Outcome<Option<i64>> {
        self.setting(name, |text| parse_duration(text)?.try_into().ok())
    }

    /// The operators that feed one input.
    pub fn upstream(&self, side: usize) -> impl Iterator<Item = &'a Operator> + use<'a> {
        let graph = self.graph();
        self.operator().inputs[side].from.iter().filter_map(|id| graph.operator(*id))
    }

    pub fn receives(&self, side: usize, changelog: Changelog) -> bool {
        self.upstream(side).all(|upstream| upstream.changelog == changelog)
    }

    /// The columns that identify a row of the first input across its updates.
    pub fn input_upsert_key(&self) -> Option<Vec<usize>> {
        match self.upstream(0).collect::<Vec<_>>()[..] {
            [only] => only.upsert_key.clone(),
            _ => None,
        }
    }

    pub fn input_fields(&self, side: usize) -> Vec<Field> {
        let columns = |side| self.graph().input_columns(self.operator(), side);
        let offset = if side == 0 { 0 } else { columns(0).len() };
        columns(side).into_iter().zip(offset..).map(|(column, at)| Field::copy(column, vec![at])).collect()
    }

    pub fn ttl_ms(&self, side: usize) -> Option<i64> {
        let ttl_ms = self.operator().inputs[side].ttl_ms.filter(|ttl_ms| *ttl_ms > 0 && !self.options.lossless);
        ttl_ms.map(|ttl_ms| ttl_ms.try_into().unwrap_or(i64::MAX))
    }

    /// False where watermarks come from the feed, or are held back until the input ends.
    pub fn derives_watermarks(&self) -> bool {
        let recorded = self.options.feed.as_ref().map_or(&[][..], |feed| &feed.recorded_watermarks);
        !recorded.contains(&self.operator().id) && !self.options.lossless
    }

    pub fn state(
        &mut self,
        name: impl Into<String>,
        ttl_ms: Option<i64>,
        entries: Entries,
        value: Vec<Field>,
    ) -> State {
        self.states.push(StateSpec { owner: None, name: name.into(), ttl_ms, entries, value });
        State { index: self.states.len() - 1, window_end: None }
    }

    /// A state that holds one input's rows in some order, until its operator removes them.
    pub fn row_buffer(&mut self, name: &str, side: usize) -> State {
        self.state(name, None, Entries::Ordered, self.input_fields(side))
    }

    /// As `row_buffer`, with each row's kind in front.
    pub fn change_buffer(&mut self, name: &str, side: usize) -> State {
        self.state(name, None, Entries::Ordered, [vec![Field::number("kind")], self.input_fields(side)].concat())
    }

    /// A state that holds one time per key.
    pub fn time_state(&mut self, name: &str, ttl_ms: Option<i64>) -> State {
        self.state(name, ttl_ms, Entries::Single, vec![Field::number("time")])
    }

    pub fn into_services(mut self, backend: &Backend) -> Services {
        let (operator, subtask, watermark) = (self.operator(), self.site.subtask as u16, self.restored_time(WATERMARK));
        let mut cells = |state, entries: &Entries| {
            let empty = || Cells::new(backend, Shelf { operator: operator.id, state, subtask }, entries);
            self.restored.cells.remove(&state).unwrap_or_else(empty)
        };
        let mut timers = Timers::new(cells(Shelf::QUEUED_TIMERS, &Entries::Ordered));
        let table = |(spec, state): (StateSpec, u16)| {
            let cells = cells(state, &spec.entries);
            Table::new(spec, cells)
        };
        let tables = self.states.into_iter().zip(0..).map(table).collect();
        self.restored.heap_timers.into_iter().for_each(|timer| timers.push(timer));
        Services {
            context: Context::new(self.zone),
            watermark,
            alarm: self.rings_at_start.then_some(i64::MIN),
            tables,
            timers,
            backend: backend.clone(),
            hooks: Hooks::default(),
            visit: None,
            out: Vec::from_iter((self.first_watermark != i64::MIN).then_some(Element::Watermark(self.first_watermark))),
            emits_update_before: operator.changelog != Changelog::Upsert,
        }
    }
}
