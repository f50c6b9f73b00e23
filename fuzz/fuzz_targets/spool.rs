//! A spool's segment. A batch written before any damage must still be read.

#![no_main]

use dyetrace_tracer_agent::spool::segment::{self, Entry};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = segment::read_header(&mut &*data);
    let mut file = Vec::new();
    segment::encode(data, &mut file);
    file.extend_from_slice(data);
    let mut rest = &file[..];
    let mut next = || segment::read(&mut rest, &mut false).expect("memory can be read");
    assert_eq!(next(), Entry::Batch(data.to_vec().into()));
    while next() != Entry::End {}
});
