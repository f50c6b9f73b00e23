//! One file of the spool.
//!
//! It starts with `DYESPOOL` and a version. Each record is the batch's length, a CRC-32 of that length, a CRC-32 of
//! the batch, and the batch. All numbers are 32 bits, little-endian.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use dyetrace_trace::frame::MAX_FRAME_BYTES;

pub const HEADER: &[u8; 12] = b"DYESPOOL\x01\0\0\0";
const MAGIC_BYTES: usize = 8;
pub const RECORD_OVERHEAD: usize = 12;

pub fn encode(batch: &[u8], out: &mut Vec<u8>) {
    let length = (batch.len() as u32).to_le_bytes();
    out.extend_from_slice(&length);
    out.extend_from_slice(&crc32fast::hash(&length).to_le_bytes());
    out.extend_from_slice(&crc32fast::hash(batch).to_le_bytes());
    out.extend_from_slice(batch);
}

/// Refuses another version's file. A damaged header is let through, since each record has its own checks.
pub fn read_header(file: &mut impl Read) -> io::Result<()> {
    let mut header = Vec::new();
    file.take(HEADER.len() as u64).read_to_end(&mut header)?;
    if header.len() == HEADER.len() && header.starts_with(&HEADER[..MAGIC_BYTES]) && header != HEADER {
        return Err(io::Error::other("it was written by a newer dyetrace"));
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    Batch(Bytes),
    /// Bytes that fail their checksum. Reading goes on after them.
    Damaged,
    /// The end, or a record that was being written when the agent died, and so was never acknowledged.
    End,
}

/// `skipped` is set if bytes had to be passed over to find the record.
pub fn read(file: &mut impl BufRead, skipped: &mut bool) -> io::Result<Entry> {
    match read_record(file, skipped) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Entry::End),
        entry => entry,
    }
}

fn read_record(file: &mut impl BufRead, skipped: &mut bool) -> io::Result<Entry> {
    let mut head = [0; RECORD_OVERHEAD];
    file.read_exact(&mut head)?;
    let word = |head: &[u8], at: usize| u32::from_le_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]);
    while crc32fast::hash(&head[..4]) != word(&head, 4) || word(&head, 0) as usize > MAX_FRAME_BYTES {
        *skipped = true;
        head.rotate_left(1);
        file.read_exact(&mut head[RECORD_OVERHEAD - 1..])?;
    }
    let mut batch = vec![0; word(&head, 0) as usize];
    file.read_exact(&mut batch)?;
    Ok(if crc32fast::hash(&batch) == word(&head, 8) { Entry::Batch(batch.into()) } else { Entry::Damaged })
}
