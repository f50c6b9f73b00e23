//! An entry of state as a key and a value, the same in RocksDB and in checkpoints. Numbers in keys are big-endian.
//!
//! ```text
//! key     = address, entry
//! address = u16 operator, u16 state, u16 subtask, length, the row of the key, window
//! length  = u8 below 255 | 255, u32
//! window  = 0 | 1, end as in `ordered::time`
//! value   = varint time of writing, row        or nothing, for an entry that was removed
//! ```

use std::cmp::Ordering;

use dyetrace_trace::{OperatorId, Row};
use indexmap::Equivalent;
use prost::encoding::{decode_varint, encode_varint};

use super::{Entry, Stored, ordered};

const SHELF_BYTES: usize = 6;
const LONG_KEY: u8 = u8::MAX;

/// One state of one subtask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    pub operator: OperatorId,
    pub state: u16,
    pub subtask: u16,
}

impl Shelf {
    /// The `state` of the timers that wait in order, and of those in the heap.
    pub const QUEUED_TIMERS: u16 = u16::MAX - 1;
    pub const HEAP_TIMERS: u16 = u16::MAX;

    pub fn holds_timers(self) -> bool {
        self.state >= Self::QUEUED_TIMERS
    }

    pub fn of(key: &[u8]) -> Option<Self> {
        let [a, b, c, d, e, f] = *key.first_chunk()?;
        let [operator, state, subtask] = [[a, b], [c, d], [e, f]].map(u16::from_be_bytes);
        Some(Self { operator: OperatorId(operator), state, subtask })
    }

    /// What all its keys start with.
    pub fn prefix(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        bytes.extend([self.operator.0, self.state, self.subtask].map(u16::to_be_bytes).as_flattened());
        bytes
    }

    /// With the empty entry, this is what all keys of a cell start with.
    pub fn key(self, Lookup(key, window_end): Lookup<'_>, entry: &[u8]) -> Vec<u8> {
        let (mut bytes, key) = (self.prefix(), key.bytes());
        match u8::try_from(key.len()) {
            Ok(length) if length < LONG_KEY => bytes.push(length),
            _ => bytes.extend([LONG_KEY].into_iter().chain((key.len() as u32).to_be_bytes())),
        }
        bytes.extend_from_slice(key);
        let (window, length) = window_bytes(window_end);
        bytes.extend_from_slice(&window[..length]);
        bytes.extend_from_slice(entry);
        bytes
    }
}

/// A key and the end of a window. Addresses sort as their bytes do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub Row, pub Option<i64>);

#[derive(Clone, Copy, Hash)]
pub struct Lookup<'a>(pub &'a Row, pub Option<i64>);

impl Address {
    pub fn lookup(&self) -> Lookup<'_> {
        Lookup(&self.0, self.1)
    }
}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.bytes().len(), &self.0, self.1).cmp(&(other.0.bytes().len(), &other.0, other.1))
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Lookup<'_> {
    pub fn to_address(self) -> Address {
        Address(self.0.clone(), self.1)
    }
}

impl Equivalent<Address> for Lookup<'_> {
    #[inline]
    fn equivalent(&self, address: &Address) -> bool {
        self.1 == address.1 && *self.0 == address.0
    }
}

/// One entry, with all that says where it belongs.
#[derive(Clone)]
pub struct Item {
    pub shelf: Shelf,
    pub address: Address,
    pub entry: Entry,
    pub stored: Stored,
}

impl Item {
    /// `None` if the bytes are damaged.
    pub fn decode(key: &[u8], value: &[u8]) -> Option<Self> {
        let (row, window_end, entry) = split(key)?;
        let address = Address(Row::from_bytes(row), window_end);
        Some(Self { shelf: Shelf::of(key)?, address, entry: Entry::new(entry), stored: Stored::decode(value)? })
    }

    pub fn key(&self) -> Vec<u8> {
        self.shelf.key(self.address.lookup(), &self.entry)
    }
}

impl Stored {
    pub fn decode(mut value: &[u8]) -> Option<Self> {
        let written_ms = decode_varint(&mut value).ok()?.cast_signed();
        Some(Self::new(Row::from_bytes(value), written_ms))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.value.bytes().len() + 10);
        encode_varint(self.written_ms.cast_unsigned(), &mut bytes);
        bytes.extend_from_slice(self.value.bytes());
        bytes
    }
}

pub fn written_ms(mut value: &[u8]) -> Option<i64> {
    decode_varint(&mut value).ok().map(u64::cast_signed)
}

/// The length of the address that a key starts with.
pub fn address_length(key: &[u8]) -> Option<usize> {
    split(key).map(|(_, _, entry)| key.len() - entry.len())
}

/// The lowest key above all that start with `prefix`.
pub fn past(prefix: &[u8]) -> Vec<u8> {
    let kept = prefix.iter().rposition(|&byte| byte < u8::MAX).unwrap_or(0);
    [&prefix[..kept], &[prefix[kept].saturating_add(1)]].concat()
}

/// The bytes of a window, and how many of them it has.
#[inline]
pub fn window_bytes(window_end: Option<i64>) -> ([u8; 9], usize) {
    let Some(end) = window_end else { return ([0; 9], 1) };
    let mut bytes = [1; 9];
    bytes[1..].copy_from_slice(&ordered::time(end));
    (bytes, bytes.len())
}

/// The window that the bytes start with, and what follows it.
pub fn split_window(bytes: &[u8]) -> Option<(Option<i64>, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => Some((None, rest)),
        (1, rest) => Some((Some(ordered::time_of(rest)), rest.get(8..)?)),
        _ => None,
    }
}

fn split(key: &[u8]) -> Option<(&[u8], Option<i64>, &[u8])> {
    let (length, rest) = match key.get(SHELF_BYTES..)?.split_first()? {
        (&LONG_KEY, rest) => rest.split_first_chunk().map(|(length, rest)| (u32::from_be_bytes(*length), rest))?,
        (&length, rest) => (length.into(), rest),
    };
    let (row, rest) = rest.split_at_checked(length as usize)?;
    split_window(rest).map(|(window_end, entry)| (row, window_end, entry))
}
