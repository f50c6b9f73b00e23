//! Sorts records in a bounded buffer, which spills to files that have no name and so cannot be left behind.

use std::io;
use std::path::{Path, PathBuf};

use super::{Merge, Run, Sorted, Writer};

/// This many runs of one size are merged into one of the next, which bounds the open files and their buffers.
const FAN_IN: usize = 32;
const HEAD_BYTES: usize = 16;

/// Records with equal keys keep their order.
pub struct Sorter {
    folder: PathBuf,
    budget: usize,
    buffer: Buffer,
    /// Oldest first, each with how often it was merged.
    runs: Vec<(u32, Run)>,
}

impl Sorter {
    pub fn new(folder: PathBuf, budget: usize) -> Self {
        Self { folder, budget, buffer: Buffer::default(), runs: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.buffer.push(key, value);
        if self.buffer.size() < self.budget {
            return Ok(());
        }
        self.buffer.sort();
        self.runs.push((0, write(&self.folder, &mut self.buffer)?));
        self.buffer.clear();
        while let Some(start) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[start].0 == self.runs[start + FAN_IN - 1].0
        {
            let level = self.runs[start].0 + 1;
            let mut merge = Merge::new(self.runs.drain(start..).map(|(_, run)| run.read()).collect());
            self.runs.push((level, write(&self.folder, &mut merge)?));
        }
        Ok(())
    }

    /// Takes all the records, and leaves the sorter empty.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.folder.clone(), self.budget))
    }

    pub fn into_sorted(mut self) -> Merge<'static> {
        self.buffer.sort();
        let spilled = self.runs.iter().map(|(_, run)| run.read());
        Merge::new(spilled.chain([Box::new(self.buffer) as Box<dyn Sorted>]).collect())
    }
}

fn write(folder: &Path, records: &mut impl Sorted) -> io::Result<Run> {
    let mut write = || {
        let mut writer = Writer::new(tempfile::tempfile_in(folder)?);
        while records.advance()? {
            writer.push(records.key(), records.value())?;
        }
        writer.finish().map(|(run, _)| run)
    };
    write().map_err(|error| io::Error::other(format!("cannot spill to {}: {error}", folder.display())))
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    places: Vec<Place>,
    /// How many records have been read.
    read: usize,
}

struct Place {
    /// The start of the key, which mostly spares a look at the rest.
    head: u128,
    start: usize,
    key_length: u32,
    value_length: u32,
}

impl Place {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key_length as usize]
    }
}

impl Buffer {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        let (mut head, known) = ([0; HEAD_BYTES], key.len().min(HEAD_BYTES));
        head[..known].copy_from_slice(&key[..known]);
        let (key_length, value_length) = (key.len() as u32, value.len() as u32);
        self.places.push(Place { head: u128::from_be_bytes(head), start: self.bytes.len(), key_length, value_length });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    fn size(&self) -> usize {
        self.bytes.len() + self.places.len() * size_of::<Place>()
    }

    fn sort(&mut self) {
        self.places.sort_unstable_by(|a, b| {
            let by_rest = || match a.key_length.min(b.key_length) as usize {
                ..=HEAD_BYTES => a.key_length.cmp(&b.key_length),
                _ => a.key(&self.bytes).cmp(b.key(&self.bytes)),
            };
            a.head.cmp(&b.head).then_with(by_rest).then(a.start.cmp(&b.start))
        });
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.places.clear();
        self.read = 0;
    }
}

impl Sorted for Buffer {
    fn advance(&mut self) -> io::Result<bool> {
        self.read += 1;
        Ok(self.read <= self.places.len())
    }

    fn key(&self) -> &[u8] {
        self.places[self.read - 1].key(&self.bytes)
    }

    fn value(&self) -> &[u8] {
        let place = &self.places[self.read - 1];
        &self.bytes[place.start + place.key_length as usize..][..place.value_length as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_stably_however_often_it_spills() {
        let record =
            |n: u32| ([vec![0; n as usize % 3 * 9], vec![(n * 7 % 5) as u8]].concat(), n.to_be_bytes().to_vec());
        let mut expected: Vec<_> = (0..3000).map(record).collect();
        expected.sort();
        for budget in [100, 5000, usize::MAX] {
            let mut sorter = Sorter::new(std::env::temp_dir(), budget);
            (0..3000).map(record).for_each(|(key, value)| sorter.push(&key, &value).unwrap());
            assert!(sorter.runs.len() < 2 * FAN_IN && sorter.runs.is_empty() == (budget == usize::MAX));
            let (mut sorted, mut found) = (sorter.into_sorted(), Vec::new());
            while sorted.advance().unwrap() {
                found.push((sorted.key().to_vec(), sorted.value().to_vec()));
            }
            assert_eq!(found, expected);
        }
    }
}
