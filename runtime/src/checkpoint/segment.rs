//! The bytes of a segment. Numbers are varints, and "sized" is a length and then that many bytes.
//!
//! ```text
//! segment  = operator*
//! operator = id, count, state*, count, timer*
//! state    = count, cell*
//! cell     = sized key, window, count, (sized entry, sized value, written)*    no entries: the cell was removed
//! timer    = sized key, window, domain, time
//! window   = 0 | 1, end
//! ```
//!
//! A cell replaces the one with its key and window in earlier segments. An operator's timers replace all earlier ones.

use std::collections::BTreeMap;
use std::io::{self, Write};

use bytes::Bytes;
use dyetrace_trace::{OperatorId, Row};
use prost::encoding::{decode_varint, encode_varint};

use super::SavedOperator;
use crate::state::{Cell, Cells, Domain, Span, Stored, Timer};

const BLOCK_BYTES: usize = 256 << 10;

pub fn write(operators: &BTreeMap<OperatorId, SavedOperator>, out: &mut impl Write) -> io::Result<()> {
    let mut block = Encoder(Vec::new());
    for (id, saved) in operators {
        block.count(id.0.into()).count(saved.tables.len());
        for cells in &saved.tables {
            block.count(cells.len());
            for ((key, window_end), cell) in cells {
                block.address(key, *window_end).count(cell.len());
                cell.visit(Span::ALL, |entry, stored| {
                    block.sized(entry).sized(stored.value.bytes()).time(stored.written_ms);
                    true
                });
                if block.0.len() >= BLOCK_BYTES {
                    out.write_all(&std::mem::take(&mut block.0))?;
                }
            }
        }
        block.count(saved.timers.len());
        for timer in &saved.timers {
            block.address(&timer.key, timer.window_end).count(timer.domain as usize).time(timer.time);
        }
    }
    out.write_all(&block.0)
}

/// Applies a segment to what the ones before it gave. `None` if it is damaged.
pub fn apply(bytes: &[u8], operators: &mut BTreeMap<OperatorId, SavedOperator>) -> Option<()> {
    let mut input = Decoder(bytes);
    while !input.0.is_empty() {
        let saved = operators.get_mut(&OperatorId(input.count()?.try_into().ok()?))?;
        saved.tables.resize_with(input.count().filter(|count| *count == saved.states.len())?, Cells::default);
        for cells in &mut saved.tables {
            for _ in 0..input.count()? {
                let (address, mut cell) = (input.address()?, Cell::default());
                for _ in 0..input.count()? {
                    cell.put(
                        input.sized()?,
                        Stored { value: Row::from_bytes(input.sized()?), written_ms: input.time()? },
                    );
                }
                _ = if cell.len() == 0 { cells.swap_remove(&address) } else { cells.insert(address, cell) };
            }
        }
        saved.timers = (0..input.count()?).map(|_| input.timer()).collect::<Option<_>>()?;
    }
    Some(())
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn count(&mut self, count: usize) -> &mut Self {
        encode_varint(count as u64, &mut self.0);
        self
    }

    fn time(&mut self, millis: i64) -> &mut Self {
        encode_varint(millis.cast_unsigned(), &mut self.0);
        self
    }

    fn sized(&mut self, bytes: &[u8]) -> &mut Self {
        self.count(bytes.len()).0.extend_from_slice(bytes);
        self
    }

    fn address(&mut self, key: &Row, window_end: Option<i64>) -> &mut Self {
        self.sized(key.bytes()).count(window_end.is_some().into());
        window_end.into_iter().fold(self, Self::time)
    }
}

struct Decoder<'a>(&'a [u8]);

impl Decoder<'_> {
    fn count(&mut self) -> Option<usize> {
        decode_varint(&mut self.0).ok()?.try_into().ok()
    }

    fn time(&mut self) -> Option<i64> {
        decode_varint(&mut self.0).ok().map(u64::cast_signed)
    }

    fn sized(&mut self) -> Option<Bytes> {
        let length = self.count()?;
        self.0.split_off(..length).map(Bytes::copy_from_slice)
    }

    fn address(&mut self) -> Option<(Row, Option<i64>)> {
        let key = Row::from_bytes(self.sized()?);
        Some((key, if self.count()? == 0 { None } else { Some(self.time()?) }))
    }

    fn timer(&mut self) -> Option<Timer> {
        let (key, window_end) = self.address()?;
        let domain = *[Domain::Event, Domain::Processing].get(self.count()?)?;
        Some(Timer { domain, time: self.time()?, key, window_end })
    }
}
