//! Functions whose value does not follow from their arguments: the clocks and chance.

use dyetrace_trace::DataType::{self, Boolean, Date, Double, Int};
use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Timestamp, Value};

use super::Param::{Any, Integer};
use super::{Args, Function, Returns};
use crate::cast::cast_value;
use crate::error::{Outcome, failed};

const INSTANT: DataType = DataType::TimestampLtz { precision: 3 };

pub(super) fn all() -> Vec<Function> {
    let functions = [
        Function::new("PROCTIME, NOW, CURRENT_TIMESTAMP, CURRENT_ROW_TIMESTAMP", &[], INSTANT, now),
        Function::new("PROCTIME_MATERIALIZE", &[Any], INSTANT, now).takes_nulls(),
        Function::new("LOCALTIMESTAMP", &[], DataType::Timestamp { precision: 3 }, now),
        Function::new("CURRENT_TIME, LOCALTIME", &[], DataType::Time { precision: 0 }, now),
        Function::new("CURRENT_DATE", &[], Date, now),
        Function::new("CURRENT_WATERMARK", &[Any], Returns::Inferred(time_attribute), watermark).takes_nulls(),
        Function::new("PAUSE", &[Integer], Boolean, pause).takes_nulls(),
        Function::new("RAND", &[Integer], Double, |a| Ok(Value::Double(with_generator(a, 1, Generator::double)?)))
            .requires(0),
        Function::new("RAND_INTEGER", &[Integer, Integer], Int, random_integer).requires(1),
        Function::new("UUID", &[], DataType::String, uuid),
    ];
    functions.into_iter().map(Function::volatile).collect()
}

fn now(args: &mut Args) -> Outcome {
    let instant = Value::TimestampLtz(Timestamp::from_millis(args.context.now_ms));
    cast_value(&instant, &INSTANT, args.result_type(), &args.context.zone)
}

fn time_attribute(args: &mut [Expr]) -> Option<DataType> {
    let is_timestamp =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp { .. } | DataType::TimestampLtz { .. });
    Some(args.first()?.data_type().clone()).filter(is_timestamp)
}

fn watermark(args: &mut Args) -> Outcome {
    Ok(match (args.context.watermark, args.result_type()) {
        (i64::MIN, _) => Value::Null,
        (millis, DataType::TimestampLtz { .. }) => Value::TimestampLtz(Timestamp::from_millis(millis)),
        (millis, _) => Value::Timestamp(Timestamp::from_millis(millis)),
    })
}

fn pause(args: &mut Args) -> Outcome {
    let millis = args.get(0).as_i64().and_then(|millis| u64::try_from(millis).ok()).unwrap_or(0);
    args.context.paused_ms = args.context.paused_ms.saturating_add(millis);
    args.context.now_ms = args.context.now_ms.saturating_add_unsigned(millis);
    Ok(Value::Boolean(true))
}

/// The sequence of `java.util.Random`, so that a seed gives the numbers that it gives on Flink.
struct Generator(u64);

impl Generator {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new(seed: i64) -> Self {
        Self(seed.cast_unsigned() ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> i64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        (self.0 >> (48 - count)).cast_signed()
    }

    fn double(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, bound: i64) -> i64 {
        loop {
            let bits = self.bits(31);
            if bound.count_ones() == 1 {
                return (bound * bits) >> 31;
            }
            if bits - bits % bound + bound <= 1 << 31 {
                return bits % bound;
            }
        }
    }
}

/// A call of `seeded_arity` arguments has a seed first. Only a literal one starts a sequence that goes on.
fn with_generator<T>(args: &Args, seeded_arity: usize, draw: impl FnOnce(&mut Generator) -> T) -> Outcome<T> {
    let seed = if args.values.len() == seeded_arity { Some(args.integer(0)?) } else { None };
    if let Some(seed) = seed.filter(|_| !args.is_literal(0)) {
        return Ok(draw(&mut Generator::new(seed)));
    }
    Ok(draw(&mut *args.memo("", || Ok(Generator::new(seed.unwrap_or_else(rand::random))))?))
}

fn random_integer(args: &mut Args) -> Outcome {
    let bound = args.integer(args.values.len().saturating_sub(1))?;
    if !(1..=i32::MAX.into()).contains(&bound) {
        return failed(format!("the bound of RAND_INTEGER must be a positive INT, and is {bound}"));
    }
    Ok(Value::Int(with_generator(args, 2, |generator| generator.below(bound))? as i32))
}

fn uuid(_: &mut Args) -> Outcome {
    let (version_and_variant, their_bits) = (0x4000_8000u128 << 48, 0xf000_c000u128 << 48);
    let hex = format!("{:032x}", rand::random::<u128>() & !their_bits | version_and_variant);
    Ok(Value::string([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
}
