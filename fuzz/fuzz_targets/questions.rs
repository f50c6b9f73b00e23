//! A question's `FIELD=VALUE`, and that value as each type of column.

#![no_main]

use dyetrace_lineage::Question;
use dyetrace_trace::{DataType, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Question::parse("table", &[text]);
    for data_type in [
        DataType::Boolean,
        DataType::Tinyint,
        DataType::Bigint,
        DataType::Double,
        DataType::Decimal { precision: 38, scale: 0 },
        DataType::Decimal { precision: 38, scale: 38 },
        DataType::Date,
        DataType::Timestamp { precision: 9 },
        DataType::TimestampLtz { precision: 3 },
    ] {
        let _ = Value::parse(text, &data_type).map(|value| value.to_string());
    }
});
