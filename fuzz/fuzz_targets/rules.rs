//! Rules and record ids. What parses must read back the same.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use dyetrace_trace::EventId;
use dyetrace_trace::rules::Level;

fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse().ok(), Some(parsed));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<Level>(text);
    reads_back::<EventId>(text);
});
