//! ClickHouse's Native format: rows in blocks, column by column, which the server takes without parsing each value.

use prost::encoding::encode_varint;

/// Writes one block. Each call adds a column.
pub(crate) struct Block<'a, T> {
    out: &'a mut Vec<u8>,
    rows: &'a [T],
}

impl<'a, T> Block<'a, T> {
    pub fn start(out: &'a mut Vec<u8>, columns: usize, rows: &'a [T]) -> Self {
        encode_varint(columns as u64, out);
        encode_varint(rows.len() as u64, out);
        Self { out, rows }
    }

    /// `value` gives the little-endian bytes of a value of `data_type`.
    pub fn fixed<const N: usize>(&mut self, name: &str, data_type: &str, value: impl Fn(&T) -> [u8; N]) {
        self.encoded(name, data_type, &[]);
        self.out.extend(self.rows.iter().flat_map(value));
    }

    pub fn optional(&mut self, name: &str, value: impl Fn(&T) -> Option<i64>) {
        self.fixed(name, "Nullable(Int64)", |row| [value(row).is_none().into()]);
        self.out.extend(self.rows.iter().flat_map(|row| value(row).unwrap_or_default().to_le_bytes()));
    }

    pub fn string(&mut self, name: &str, value: impl Fn(&T) -> &[u8]) {
        self.encoded(name, "String", &[]);
        self.rows.iter().for_each(|row| push_string(self.out, value(row)));
    }

    /// A column whose streams the caller has built.
    pub fn encoded(&mut self, name: &str, data_type: &str, streams: &[&[u8]]) {
        push_string(self.out, name.as_bytes());
        push_string(self.out, data_type.as_bytes());
        streams.iter().for_each(|stream| self.out.extend_from_slice(stream));
    }
}

#[inline]
pub(crate) fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    match text.len() {
        0 => return out.push(0),
        short @ ..0x80 => out.push(short as u8),
        long => encode_varint(long as u64, out),
    }
    out.extend_from_slice(text);
}
