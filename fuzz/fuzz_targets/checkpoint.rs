//! A checkpoint whose checksums hold, though its manifest or its segment is damaged. Reading it gives entries or an
//! error.

#![no_main]

use std::fs;

use dyetrace_runtime::checkpoint::Snapshot;

const MANIFEST: &str = include_str!("../../runtime/tests/samples/checkpoint-1/checkpoint-000001");
const SEGMENT: &[u8] = include_bytes!("../../runtime/tests/samples/checkpoint-1/segment-000001");

/// The bytes with `patch` written over them from a place on.
fn patched(bytes: &[u8], place: [u8; 2], patch: &[u8]) -> Vec<u8> {
    let start = usize::from(u16::from_le_bytes(place)) % bytes.len();
    [&bytes[..start], patch, bytes.get(start + patch.len()..).unwrap_or_default()].concat()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, low, high, ref rest @ ..] = data else { return };
    let segment = match choice % 4 {
        0 => rest.to_vec(),
        1 => patched(SEGMENT, [low, high], rest),
        _ => SEGMENT.to_vec(),
    };
    let (_, snapshot) = MANIFEST.split_once("],").expect("a list of segments");
    let (bytes, crc) = (segment.len(), crc32fast::hash(&segment));
    let mut json = format!(r#"{{"segments":[{{"id":1,"bytes":{bytes},"crc":{crc}}}],{snapshot}"#).into_bytes();
    if choice % 4 == 2 {
        json = patched(&json, [low, high], rest);
    }
    let mut manifest = [format!("dyetrace-checkpoint 1 {}\n", crc32fast::hash(&json)).into_bytes(), json].concat();
    if choice % 4 == 3 {
        manifest = patched(&manifest, [low, high], rest);
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::write(folder.path().join("checkpoint-000001"), manifest).expect("room for the manifest");
    fs::write(folder.path().join("segment-000001"), segment).expect("room for the segment");
    if let Ok(snapshot) = Snapshot::read(folder.path()) {
        snapshot.entries().flatten().for_each(|entry| _ = format!("{} {}", entry.key, entry.row));
    }
});
