//! Reads a script or a plan as people save them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};

const MAX_BYTES: u64 = 16 << 20;

pub fn read(file: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(file)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "a script may take {} MiB", MAX_BYTES >> 20);
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// UTF-8, or UTF-16 with a byte order mark, as Windows' tools save text.
fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let utf16 = |units: &[u8], decode: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(decode).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes)?,
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes)?,
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{feff}').into(),
            Err(error) => {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                bail!("line {line} is not UTF-8")
            }
        },
    };
    // Where lines end in CR alone, the first comment would swallow the rest.
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_saving_gives_the_same_text() {
        let text = "-- é\nSELECT 1;";
        let utf16 = Vec::from_iter("\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes));
        for saved in [format!("\u{feff}{text}").into_bytes(), text.replace('\n', "\r").into_bytes(), utf16] {
            assert_eq!(decode(&saved).unwrap(), text);
        }
        assert_eq!(decode(b"SELECT\n'\xe9'").unwrap_err().to_string(), "line 2 is not UTF-8");
    }
}
