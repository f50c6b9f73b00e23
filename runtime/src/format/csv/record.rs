//! Splits one CSV record, which may come in several lines, into fields.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::Csv;

pub(super) struct Record {
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    filled: usize,
    count: usize,
    /// Whether a quoted field is still open.
    pub open: bool,
}

impl Record {
    pub fn new(csv: &Csv, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).quoting(csv.quote.is_some()).quote(csv.quote.unwrap_or(b'"')).escape(csv.escape);
        Self { reader: builder.build(), bytes: vec![0; 256], ends: vec![0; 16], filled: 0, count: 0, open: false }
    }

    /// Takes a line that is not blank, or the next line of an open record.
    pub fn feed(&mut self, line: &[u8]) {
        if !self.open {
            (self.filled, self.count) = (0, 0);
        }
        self.read(line);
        if self.open && !matches!(line.last(), Some(b'\n' | b'\r')) {
            self.read(b"\n");
        }
    }

    fn read(&mut self, mut input: &[u8]) {
        self.open = true;
        while !input.is_empty() {
            let (result, read, written, ended) =
                self.reader.read_record(input, &mut self.bytes[self.filled..], &mut self.ends[self.count..]);
            (input, self.filled, self.count) = (&input[read..], self.filled + written, self.count + ended);
            match result {
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record | ReadRecordResult::End => {
                    self.open = false;
                    return;
                }
            }
        }
    }

    /// Forgets an open record.
    pub fn abandon(&mut self) {
        self.reader.reset();
        self.open = false;
    }

    pub fn size(&self) -> usize {
        self.filled
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn raw(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.count].get(index)?;
        self.bytes.get(index.checked_sub(1).map_or(0, |previous| self.ends[previous])..end)
    }

    pub fn fields(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.count).filter_map(|index| self.raw(index)).map(String::from_utf8_lossy)
    }
}
