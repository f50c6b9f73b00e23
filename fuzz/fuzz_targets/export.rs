//! The file that `export` writes and `import` reads.

#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

fn unpack(file: &[u8]) {
    let _ = dyetrace_store::archive::unpack(file, |batch| {
        batch.events.iter().for_each(|event| drop(event.row().to_string()));
        Ok(())
    });
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    unpack(data);
    // Random bytes would seldom get past gzip's checks.
    let mut file = GzEncoder::new(b"dyetrace run\n\0\0\0\x01".to_vec(), Compression::none());
    file.write_all(data).expect("memory can be written");
    unpack(&file.finish().expect("memory can be written"));
});
