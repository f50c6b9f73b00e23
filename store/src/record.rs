//! Events as table rows, in ClickHouse's RowBinary format.

use bytes::Bytes;
use dyetrace_trace::{Event, RowBuilder};
use prost::Message;
use serde::Deserialize;

use crate::cells::{Cells, assemble};
use crate::{Result, StoreError};

pub(crate) const RECORD_TABLE: &str = "record_events (day, run, id, kind, step_offset, time_ms, selection, parent, head, \
    side, row_kind, fields, fields_types, fields_raw, entry, entry_types, entry_raw, key, key_text, window_end, \
    event_time, watermark, name, count, text, split, offset, flag)";
pub(crate) const CONTROL_TABLE: &str =
    "control_events (day, run, id, kind, time_ms, watermark, count, flag, text, counters, body)";

/// Rows for one insert.
#[derive(Default)]
pub(crate) struct Rows(pub Vec<u8>);

impl Rows {
    pub fn fixed<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        self.0.extend_from_slice(&bytes);
        self
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.length(text.as_ref().len()).0.extend_from_slice(text.as_ref());
        self
    }

    /// The day, the run and the id, with which the rows of most tables begin.
    pub fn start(&mut self, day: u16, run: u64, id: u64) -> &mut Self {
        self.fixed(day.to_le_bytes()).fixed(run.to_le_bytes()).fixed(id.to_le_bytes())
    }

    fn length(&mut self, length: usize) -> &mut Self {
        prost::encoding::encode_varint(length as u64, &mut self.0);
        self
    }

    /// A value of a protobuf enum. One too large to be of any version becomes 255.
    fn variant(&mut self, value: i32) -> &mut Self {
        self.fixed([u8::try_from(value).unwrap_or(u8::MAX)])
    }

    fn optional(&mut self, number: Option<i64>) -> &mut Self {
        match number {
            Some(number) => self.fixed([0]).fixed(number.to_le_bytes()),
            None => self.fixed([1]),
        }
    }

    fn row(&mut self, cells: &mut Cells, row: &Bytes) -> &mut Self {
        if row.is_empty() {
            return self.fixed([0; 3]);
        }
        cells.set(row);
        self.length(cells.texts().len());
        for text in cells.texts() {
            self.string(text);
        }
        self.string(cells.types()).string(cells.raw())
    }

    pub fn control(&mut self, day: u16, run: u64, event: &Event) {
        self.start(day, run, event.id).variant(event.kind).fixed(event.time_ms.to_le_bytes()).optional(event.watermark);
        self.fixed(event.count.to_le_bytes()).fixed([event.flag.into()]).string(&event.text);
        let mut counters = Vec::from_iter(event.detail.iter().flat_map(|detail| &detail.counters));
        counters.sort_unstable();
        self.length(counters.len());
        for (name, count) in counters {
            self.string(name).fixed(count.to_le_bytes());
        }
        self.string(event.encode_to_vec());
    }
}

/// Writes record events. It remembers the last row and key, which the events of a step mostly share.
#[derive(Default)]
pub(crate) struct RecordEncoder {
    fields: Cells,
    entry: Cells,
    key: Bytes,
    key_text: String,
}

impl RecordEncoder {
    pub fn encode(&mut self, rows: &mut Rows, day: u16, run: u64, event: &Event) {
        if self.key != event.key {
            self.key = event.key.clone();
            self.key_text = if event.key.is_empty() { String::new() } else { event.key_row().to_string() };
        }
        rows.start(day, run, event.id).variant(event.kind).fixed(event.step_offset.to_le_bytes());
        rows.fixed(event.time_ms.to_le_bytes()).variant(event.selection);
        rows.fixed(event.parent.to_le_bytes()).fixed(event.head.to_le_bytes());
        rows.fixed(event.side.to_le_bytes()).variant(event.row_kind);
        rows.row(&mut self.fields, &event.fields).row(&mut self.entry, &event.entry);
        rows.string(&event.key).string(&self.key_text);
        rows.optional(event.window_end).optional(event.event_time).optional(event.watermark);
        rows.string(&event.name).fixed(event.count.to_le_bytes()).string(&event.text);
        rows.string(&event.split).fixed(event.offset.to_le_bytes()).fixed([event.flag.into()]);
    }
}

#[derive(clickhouse::Row, Deserialize)]
pub(crate) struct Record<'a> {
    pub id: u64,
    kind: u8,
    step_offset: u32,
    time_ms: i64,
    selection: u8,
    parent: u64,
    head: u64,
    side: u32,
    row_kind: u8,
    #[serde(borrow)]
    fields: Vec<&'a str>,
    fields_types: &'a str,
    fields_raw: &'a [u8],
    #[serde(borrow)]
    entry: Vec<&'a str>,
    entry_types: &'a str,
    entry_raw: &'a [u8],
    key: &'a [u8],
    window_end: Option<i64>,
    event_time: Option<i64>,
    watermark: Option<i64>,
    name: &'a str,
    count: u64,
    text: &'a str,
    split: &'a str,
    offset: u64,
    flag: bool,
}

impl Record<'_> {
    pub fn into_event(self, builder: &mut RowBuilder) -> Result<Event> {
        let mut row = |texts, types, raw| assemble(texts, types, raw, builder).ok_or_else(|| damaged(self.id));
        Ok(Event {
            id: self.id,
            kind: self.kind.into(),
            step_offset: self.step_offset,
            time_ms: self.time_ms,
            selection: self.selection.into(),
            parent: self.parent,
            head: self.head,
            side: self.side,
            row_kind: self.row_kind.into(),
            fields: row(&self.fields, self.fields_types, self.fields_raw)?,
            entry: row(&self.entry, self.entry_types, self.entry_raw)?,
            key: Bytes::copy_from_slice(self.key),
            window_end: self.window_end,
            event_time: self.event_time,
            watermark: self.watermark,
            name: self.name.into(),
            count: self.count,
            text: self.text.into(),
            split: self.split.into(),
            offset: self.offset,
            flag: self.flag,
            detail: None,
        })
    }
}

#[derive(clickhouse::Row, Deserialize)]
pub(crate) struct Control<'a> {
    pub id: u64,
    body: &'a [u8],
}

impl Control<'_> {
    pub fn into_event(self) -> Result<Event> {
        Event::decode(self.body).map_err(|_| damaged(self.id))
    }
}

fn damaged(id: u64) -> StoreError {
    StoreError::Invalid(format!("the stored event {} is damaged", dyetrace_trace::EventId(id)))
}
