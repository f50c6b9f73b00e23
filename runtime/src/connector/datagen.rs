//! The `datagen` source: random or counted values, at a limited rate.

use std::ops::RangeInclusive;
use std::time::Instant;

use dyetrace_expr::calendar::{self, DAY_MS};
use dyetrace_trace::graph::Changelog;
use dyetrace_trace::{DataType, Decimal, RowBuilder, RowKind, Timestamp, Value};
use jiff::tz::TimeZone;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::options::{Checked, OptionError, Options};
use super::table::{Declared, SourcePlan};
use super::{ConnectorError, Polled, Positions, Site, Source};

/// The most characters or elements that one value may have.
const MAX_LENGTH: usize = 1 << 20;

pub(super) struct Datagen {
    fields: Vec<Field>,
    rows_per_second: u64,
    rows: u64,
}

impl Datagen {
    pub fn new(declared: &Declared<'_>) -> Checked<Self> {
        let (options, fields) = (&declared.options, declared.options.within("fields"));
        let fields = declared.physical.iter().map(|column| Field::new(&fields.within(&column.name), &column.data_type));
        let fields = fields.collect::<Checked<Vec<_>>>()?;
        let rows =
            fields.iter().map(Field::supply).fold(options.count("number-of-rows")?.unwrap_or(u64::MAX), u64::min);
        let rate = options.parsed("rows-per-second", "above 0", |text| text.trim().parse().ok().filter(|n| *n > 0))?;
        Ok(Self { fields, rows_per_second: rate.unwrap_or(10_000), rows })
    }
}

impl SourcePlan for Datagen {
    fn changelog(&self) -> Changelog {
        Changelog::Append
    }

    fn open(self: Box<Self>, site: &Site<'_>) -> Result<Box<dyn Source>, ConnectorError> {
        let lane_count = site.restored.map(Positions::len).filter(|count| *count > 0).unwrap_or(site.parallelism);
        let lane = |lane: usize| (lane, site.restored_position(&lane.to_string()).unwrap_or(lane as u64));
        let lanes: Vec<_> = (site.subtask..lane_count).step_by(site.parallelism).map(lane).collect();
        Ok(Box::new(Generator {
            rate: self.rows_per_second as f64 * lanes.len() as f64 / lane_count as f64,
            plan: *self,
            lanes,
            stride: lane_count as u64,
            splits: ["datagen".into()],
            started: None,
            emitted: 0,
            allowed: 0,
            builder: RowBuilder::default(),
            draw: Draw { random: rand::make_rng(), zone: site.zone()?, index: 0 },
        }))
    }
}

struct Generator {
    plan: Datagen,
    /// Rows are dealt out to lanes, which outlast a change of parallelism. Each has its number and next row.
    lanes: Vec<(usize, u64)>,
    stride: u64,
    rate: f64,
    splits: [String; 1],
    started: Option<Instant>,
    emitted: u64,
    allowed: u64,
    builder: RowBuilder,
    draw: Draw,
}

impl Source for Generator {
    fn poll(&mut self) -> Result<Polled, ConnectorError> {
        let next = self.lanes.iter_mut().map(|(_, next)| next).min().filter(|next| **next < self.plan.rows);
        let Some(next) = next else { return Ok(Polled::Ended) };
        if self.emitted >= self.allowed {
            let elapsed = self.started.get_or_insert_with(Instant::now).elapsed();
            // No more than a second's rows are made up for after a stall.
            let due = ((elapsed.as_secs_f64() * self.rate) as u64).saturating_add(1);
            self.emitted = self.emitted.max(due.saturating_sub(self.rate.ceil() as u64));
            self.allowed = due;
            if self.emitted >= self.allowed {
                return Ok(Polled::Pending);
            }
        }
        self.draw.index = *next;
        *next = next.saturating_add(self.stride);
        self.emitted += 1;
        self.plan.fields.iter().for_each(|field| self.builder.push(&field.generate(&mut self.draw)));
        Ok(Polled::Row { kind: RowKind::Insert, row: self.builder.finish(), split: 0, offset: self.draw.index + 1 })
    }

    fn splits(&self) -> &[String] {
        &self.splits
    }

    fn is_live(&self) -> bool {
        true
    }

    fn positions(&self) -> Option<Positions> {
        Some(self.lanes.iter().map(|(lane, next)| (lane.to_string(), *next)).collect())
    }
}

struct Draw {
    random: SmallRng,
    zone: TimeZone,
    index: u64,
}

struct Field {
    data_type: DataType,
    null_rate: f64,
    values: Values,
}

enum Values {
    Sequence(RangeInclusive<i64>),
    Truths,
    Integers(RangeInclusive<i64>),
    Decimals(RangeInclusive<i128>, u8),
    Floats(RangeInclusive<f64>),
    Text(RangeInclusive<usize>),
    Clock { max_past_ms: i64 },
    Array(usize, Box<Field>),
    Map(usize, Box<[Field; 2]>),
    Row(Vec<Field>),
}

impl Field {
    fn new(options: &Options<'_>, data_type: &DataType) -> Checked<Self> {
        let rate = |text: &str| text.trim().parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
        let null_rate = options.parsed("null-rate", "between 0 and 1", rate)?.unwrap_or(0.0);
        let values = match options.choice("kind", &[("random", false), ("sequence", true)])? {
            Some(true) => {
                options.required("start").and(options.required("end"))?;
                let counted = data_type == &DataType::String || dyetrace_expr::numeric::is_numeric(data_type);
                if !counted {
                    return Err(options.error("kind", format!("cannot be 'sequence' for {data_type}")));
                }
                Values::Sequence(range(options, ["start", "end"], 0..=0, |text| text.parse().ok())?)
            }
            _ => Self::random(options, data_type)?,
        };
        Ok(Self { data_type: data_type.clone(), null_rate, values })
    }

    fn random(options: &Options<'_>, data_type: &DataType) -> Checked<Values> {
        const BOUNDS: [&str; 2] = ["min", "max"];
        let integers = |max: i64| {
            let parse = |text: &str| text.parse().ok().filter(|n| (-max - 1..=max).contains(n));
            range(options, BOUNDS, -max - 1..=max, parse).map(Values::Integers)
        };
        let floats = |max| {
            range(options, BOUNDS, 0.0..=max, |text| text.parse().ok().filter(|n: &f64| n.is_finite()))
                .map(Values::Floats)
        };
        let length = |default| {
            let parse = |text: &str| text.trim().parse().ok().filter(|length| *length <= MAX_LENGTH);
            Ok(options.parsed("length", &format!("a number up to {MAX_LENGTH}"), parse)?.unwrap_or(default))
        };
        let nested = |name: &str, data_type| Self::new(&options.within(name), data_type);
        Ok(match data_type {
            DataType::Boolean => Values::Truths,
            DataType::Tinyint => integers(i8::MAX.into())?,
            DataType::Smallint => integers(i16::MAX.into())?,
            DataType::Int | DataType::IntervalYearMonth => integers(i32::MAX.into())?,
            DataType::Bigint | DataType::IntervalDayTime => integers(i64::MAX)?,
            DataType::Float => floats(f32::MAX.into())?,
            DataType::Double => floats(f64::MAX)?,
            DataType::Decimal { precision, scale } => {
                let parse = |text: &str| dyetrace_expr::parse_text(text, data_type, &TimeZone::UTC)?.as_decimal();
                let all = 0..=10i128.saturating_pow((*precision).into()) - 1;
                Values::Decimals(range(options, BOUNDS, all, |text| Some(parse(text)?.unscaled))?, *scale)
            }
            DataType::Char { length } => {
                Values::Text((*length as usize).min(MAX_LENGTH)..=(*length as usize).min(MAX_LENGTH))
            }
            DataType::String | DataType::Bytes => {
                let most = length(100)?;
                Values::Text(if options.flag("var-len", false)? { most.min(1) } else { most }..=most)
            }
            DataType::Date | DataType::Time { .. } | DataType::Timestamp { .. } | DataType::TimestampLtz { .. } => {
                let max_past_ms = options.duration("max-past")?.unwrap_or_default().as_millis();
                Values::Clock { max_past_ms: max_past_ms.min(DAY_MS as u128 * 365_000) as i64 }
            }
            DataType::Array { element } => Values::Array(length(3)?, nested("element", element)?.into()),
            DataType::Map { key, value } => {
                Values::Map(length(3)?, [nested("key", key)?, nested("value", value)?].into())
            }
            DataType::Row { fields } => {
                Values::Row(fields.iter().map(|field| nested(&field.name, &field.data_type)).collect::<Checked<_>>()?)
            }
            DataType::Null | DataType::Opaque { .. } => {
                return Err(OptionError::new(format!("datagen cannot make values of type {data_type}")));
            }
        })
    }

    /// How many values it has to give.
    fn supply(&self) -> u64 {
        match &self.values {
            Values::Sequence(range) => range.end().abs_diff(*range.start()).saturating_add(1),
            _ => u64::MAX,
        }
    }

    fn generate(&self, draw: &mut Draw) -> Value {
        let number = |value: Value| match self.data_type {
            DataType::String => Value::string(value.to_string()),
            _ => dyetrace_expr::numeric::convert(&value, &self.data_type),
        };
        if self.null_rate > 0.0 && draw.random.random_bool(self.null_rate) {
            return Value::Null;
        }
        match &self.values {
            Values::Sequence(range) => number(Value::Bigint(range.start().wrapping_add_unsigned(draw.index))),
            Values::Truths => Value::Boolean(draw.random.random()),
            Values::Integers(range) => number(Value::Bigint(draw.random.random_range(range.clone()))),
            Values::Decimals(range, scale) => {
                Value::Decimal(Decimal { unscaled: draw.random.random_range(range.clone()), scale: *scale })
            }
            Values::Floats(range) => {
                let share: f64 = draw.random.random();
                number(Value::Double(range.start() * (1.0 - share) + range.end() * share))
            }
            Values::Text(lengths) => {
                let length = draw.random.random_range(lengths.clone());
                let digits = (0..length).map(|_| b"0123456789abcdef"[usize::from(draw.random.random::<u8>() % 16)]);
                match self.data_type {
                    DataType::Bytes => Value::Bytes(digits.collect()),
                    _ => Value::String(digits.map(char::from).collect()),
                }
            }
            Values::Clock { max_past_ms } => {
                let millis = jiff::Timestamp::now().as_millisecond() - draw.random.random_range(0..=*max_past_ms);
                let instant = Timestamp::from_millis(millis);
                let local = calendar::to_local(instant, &draw.zone).millis;
                match self.data_type {
                    DataType::Date => Value::Date(local.div_euclid(DAY_MS) as i32),
                    DataType::Time { .. } => Value::Time(local.rem_euclid(DAY_MS) as i32),
                    DataType::Timestamp { .. } => Value::Timestamp(instant),
                    _ => Value::TimestampLtz(instant),
                }
            }
            Values::Array(length, element) => Value::Array((0..*length).map(|_| element.generate(draw)).collect()),
            Values::Map(length, entry) => {
                let mut entries: Vec<(Value, Value)> = Vec::new();
                for _ in 0..*length {
                    let key = entry[0].generate(draw);
                    entries.retain(|(known, _)| *known != key);
                    entries.push((key, entry[1].generate(draw)));
                }
                Value::Map(entries.into())
            }
            Values::Row(fields) => Value::Row(fields.iter().map(|field| field.generate(draw)).collect()),
        }
    }
}

fn range<T: PartialOrd + Copy>(
    options: &Options<'_>,
    [low_key, high_key]: [&str; 2],
    default: RangeInclusive<T>,
    parse: impl Fn(&str) -> Option<T>,
) -> Checked<RangeInclusive<T>> {
    let bound = |key| options.parsed(key, "a number that fits its column", |text| parse(text.trim()));
    let (low, high) = (bound(low_key)?.unwrap_or(*default.start()), bound(high_key)?.unwrap_or(*default.end()));
    if low <= high { Ok(low..=high) } else { Err(options.error(high_key, format!("is below '{low_key}'"))) }
}
