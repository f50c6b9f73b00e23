//! Sorted records in a file.
//!
//! A record is three varints and two runs of bytes: how much of its key it shares with the record before, the length
//! of the rest of its key, the length of its value, that rest, and the value.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use prost::encoding::{decode_varint, encode_varint};

use super::Sorted;

const BLOCK_BYTES: usize = 32 << 10;
const MAX_HEADER_BYTES: usize = 30;

pub struct Writer {
    file: File,
    block: Vec<u8>,
    last_key: Vec<u8>,
    bytes: u64,
    crc: crc32fast::Hasher,
}

impl Writer {
    pub fn new(file: File) -> Self {
        Self { file, block: Vec::new(), last_key: Vec::new(), bytes: 0, crc: crc32fast::Hasher::new() }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let shared = key.iter().zip(&self.last_key).take_while(|(own, last)| own == last).count();
        for length in [shared, key.len() - shared, value.len()] {
            encode_varint(length as u64, &mut self.block);
        }
        self.block.extend_from_slice(&key[shared..]);
        self.block.extend_from_slice(value);
        key.clone_into(&mut self.last_key);
        if self.block.len() >= BLOCK_BYTES { self.write_block() } else { Ok(()) }
    }

    /// Gives what was written, and its CRC-32.
    pub fn finish(mut self) -> io::Result<(Run, u32)> {
        self.write_block()?;
        Ok((Run { file: self.file.into(), bytes: self.bytes }, self.crc.finalize()))
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.crc.update(&self.block);
        self.bytes += self.block.len() as u64;
        self.file.write_all(&self.block).map(|()| self.block.clear())
    }
}

/// An open file of records, which can be read even once it has been removed.
#[derive(Clone)]
pub struct Run {
    pub file: Arc<File>,
    pub bytes: u64,
}

impl Run {
    pub fn crc(&self) -> io::Result<u32> {
        let (mut crc, mut block) = (crc32fast::Hasher::new(), vec![0; BLOCK_BYTES]);
        for offset in (0..self.bytes).step_by(BLOCK_BYTES) {
            let block = &mut block[..(self.bytes - offset).min(BLOCK_BYTES as u64) as usize];
            self.file.read_exact_at(block, offset)?;
            crc.update(block);
        }
        Ok(crc.finalize())
    }

    /// Bytes that are no records give an error of the kind `InvalidData`.
    pub fn read(&self) -> Box<dyn Sorted> {
        Box::new(Reader { run: self.clone(), offset: 0, block: Vec::new(), key: Vec::new(), value: 0..0 })
    }
}

struct Reader {
    run: Run,
    /// In the file, of what follows the block.
    offset: u64,
    block: Vec<u8>,
    key: Vec<u8>,
    /// In the block. What follows it is unread.
    value: Range<usize>,
}

impl Reader {
    /// The unread bytes: at least as many as wanted, unless the file ends first.
    fn unread(&mut self, wanted: usize) -> io::Result<&[u8]> {
        let (held, left) = (self.block.len() - self.value.end, self.run.bytes - self.offset);
        if held < wanted && left > 0 {
            let more = left.min((wanted - held).max(BLOCK_BYTES) as u64);
            self.block.drain(..std::mem::take(&mut self.value).end);
            self.block.resize(held + more as usize, 0);
            self.run.file.read_exact_at(&mut self.block[held..], self.offset)?;
            self.offset += more;
        }
        Ok(&self.block[self.value.end..])
    }
}

impl Sorted for Reader {
    fn advance(&mut self) -> io::Result<bool> {
        let mut header = self.unread(MAX_HEADER_BYTES)?;
        let held = header.len();
        if held == 0 {
            return Ok(false);
        }
        let mut length = || decode_varint(&mut header).ok().and_then(|length| usize::try_from(length).ok());
        let (Some(shared), Some(rest), Some(value)) = (length(), length(), length()) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let start = held - header.len();
        let total = start.saturating_add(rest).saturating_add(value);
        if shared > self.key.len() || total as u64 > self.run.bytes || self.unread(total)?.len() < total {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let start = self.value.end + start;
        self.key.truncate(shared);
        self.key.extend_from_slice(&self.block[start..start + rest]);
        self.value = start + rest..start + rest + value;
        Ok(true)
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn value(&self) -> &[u8] {
        &self.block[self.value.clone()]
    }
}
