//! The tokens of JSON that can be read without a second thought.

use serde::Deserialize;
use serde_json::value::RawValue;
use wide::u8x32;

/// More digits may not fit a BIGINT.
const SAFE_DIGITS: usize = 18;
const ONES: u64 = u64::MAX / 0xff;

/// A member's name as it stands in JSON, in a form that is quick to compare.
pub(super) struct Name {
    quoted: Box<[u8]>,
    /// Its first bytes, and the bits of a word that those fill.
    start: u128,
    mask: u128,
}

impl Name {
    /// `None` for one that needs an escape.
    pub fn new(name: &str) -> Option<Self> {
        let quoted = format!("\"{name}\"").into_bytes();
        let (mut start, length) = ([0; 16], quoted.len().min(16));
        start[..length].copy_from_slice(&quoted[..length]);
        let (start, mask) = (u128::from_le_bytes(start), u128::MAX >> (8 * (16 - length)));
        (!name.bytes().any(ends_plain_text)).then(|| Self { quoted: quoted.into(), start, mask })
    }
}

/// A method that gives `None` has passed nothing but white space.
pub(super) struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline(always)]
    pub fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                token if token > b' ' || !matches!(token, b' ' | b'\t' | b'\n' | b'\r') => return Some(token),
                _ => self.at += 1,
            }
        }
    }

    #[inline(always)]
    pub fn take(&mut self, token: u8) -> Option<()> {
        (self.next_token()? == token).then(|| self.at += 1)
    }

    #[inline(always)]
    pub fn take_name(&mut self, name: &Name) -> bool {
        self.next_token();
        let is_there = match self.rest().first_chunk() {
            Some(word) if name.quoted.len() <= 16 => u128::from_le_bytes(*word) & name.mask == name.start,
            _ => self.rest().starts_with(&name.quoted),
        };
        self.at += if is_there { name.quoted.len() } else { 0 };
        is_there
    }

    /// A string without escapes.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        self.next_token().filter(|token| *token == b'"')?;
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let end = plain_end(bytes, start).filter(|end| bytes[*end] == b'"')?;
        self.at = end + 1;
        self.text.get(start..end)
    }

    #[inline(always)]
    pub fn integer(&mut self) -> Option<i64> {
        let sign = usize::from(self.rest().first() == Some(&b'-'));
        let rest = &self.rest()[sign..];
        let (mut number, mut digits) = rest.first_chunk().map_or((0, 0), leading_digits);
        while let Some(digit @ b'0'..=b'9') = rest.get(digits).filter(|_| digits >= 8 || rest.len() < 8) {
            (number, digits) = (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), digits + 1);
        }
        let is_whole = !matches!(rest.get(digits), Some(b'.' | b'e' | b'E'));
        (is_whole && (1..=SAFE_DIGITS).contains(&digits) && (rest[0] != b'0' || digits == 1)).then(|| {
            self.at += sign + digits;
            if sign == 0 { number } else { -number }
        })
    }

    pub fn any_value(&mut self) -> Option<&'a str> {
        self.next_token()?;
        let value =
            <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.text.get(self.at..)?)).ok()?;
        self.at += value.get().len();
        Some(value.get())
    }
}

/// The number that these bytes start with, and its count of digits. A loop's end would be mispredicted.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8]) -> (i64, usize) {
    let values = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(b'0'));
    // The top bit is set in the first byte that is above 9, and in none before it.
    let count = ((values.wrapping_add(ONES * (0x7f - 9)) | values) & (ONES << 7)).trailing_zeros() / 8;
    let digits = values.unbounded_shl(64 - 8 * count);
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    ((fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32).into(), count as usize)
}

fn ends_plain_text(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..0x20)
}

/// The place of the first quote, backslash or control character from `start` on.
#[inline(always)]
fn plain_end(bytes: &[u8], mut start: usize) -> Option<usize> {
    let ends = |chunk: &[u8; 32]| {
        let chunk = u8x32::from_array(*chunk);
        let is = |byte| chunk.simd_eq(u8x32::splat(byte));
        (is(b'"') | is(b'\\') | chunk.min(u8x32::splat(0x1f)).simd_eq(chunk)).to_bitmask()
    };
    while let Some(chunk) = bytes.get(start..)?.first_chunk() {
        match ends(chunk) {
            0 => start += 32,
            found => return Some(start + found.trailing_zeros() as usize),
        }
    }
    match bytes.last_chunk() {
        Some(last) => {
            let found = ends(last).unbounded_shr((32 - (bytes.len() - start)) as u32);
            (found != 0).then(|| start + found.trailing_zeros() as usize)
        }
        None => (start..bytes.len()).find(|&at| ends_plain_text(bytes[at])),
    }
}
