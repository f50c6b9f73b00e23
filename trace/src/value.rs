//! One SQL value.

use std::cmp::Ordering;
use std::sync::Arc;

use smol_str::SmolStr;

/// `unscaled / 10^scale`. Packing it makes every `Value` a third smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(8))]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

impl Decimal {
    fn compare(self, other: Self) -> Ordering {
        if self.scale > other.scale {
            return other.compare(self).reverse();
        }
        let (own, others, digits) = (self.unscaled, other.unscaled, u32::from(other.scale - self.scale));
        let rescaled = match (i64::try_from(own), 10_i64.checked_pow(digits)) {
            (Ok(small), Some(factor)) => Some(i128::from(small) * i128::from(factor)),
            _ => 10_i128.checked_pow(digits).and_then(|factor| own.checked_mul(factor)),
        };
        match rescaled {
            Some(rescaled) => rescaled.cmp(&others),
            None if own == 0 => 0.cmp(&others),
            None => own.cmp(&0),
        }
    }
}

/// Milliseconds since 1970, and nanoseconds within that millisecond, as in Flink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub millis: i64,
    pub nanos: u32,
}

impl Timestamp {
    #[inline]
    pub fn from_millis(millis: i64) -> Self {
        Self { millis, nanos: 0 }
    }
}

/// `Display` prints a value as Flink's print connector does.
#[derive(Clone, Debug, Default, PartialEq)]
// With a tag of one byte, a move copies the rest from odd places, which stalls the processor.
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    Tinyint(i8),
    Smallint(i16),
    Int(i32),
    Bigint(i64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    String(SmolStr),
    Bytes(Arc<[u8]>),
    /// Days since 1970.
    Date(i32),
    /// Milliseconds since midnight.
    Time(i32),
    Timestamp(Timestamp),
    TimestampLtz(Timestamp),
    Array(Arc<[Value]>),
    Map(Arc<[(Value, Value)]>),
    Row(Arc<[Value]>),
    /// The keyed hash that stands for a masked value in a trace.
    Masked(u64),
    /// A description of a value that could not be decoded, or the start of one that was too long to record.
    Opaque(SmolStr),
}

impl Value {
    #[inline]
    pub fn string(text: impl AsRef<str>) -> Self {
        Self::String(SmolStr::new(text))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The value of any integer type.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Tinyint(n) => Some(n.into()),
            Self::Smallint(n) => Some(n.into()),
            Self::Int(n) => Some(n.into()),
            Self::Bigint(n) => Some(n),
            _ => None,
        }
    }

    /// The value of any exact numeric type.
    #[inline]
    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Decimal(decimal) => Some(*decimal),
            other => other.as_i64().map(|n| Decimal { unscaled: n.into(), scale: 0 }),
        }
    }

    /// The nearest double to a value of any numeric type.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(n) => Some(n.into()),
            Self::Double(n) => Some(n),
            _ => self.as_decimal().map(|d| d.unscaled as f64 / 10f64.powi(d.scale.into())),
        }
    }

    /// The milliseconds of either kind of timestamp.
    #[inline]
    pub fn as_millis(&self) -> Option<i64> {
        match self {
            Self::Timestamp(time) | Self::TimestampLtz(time) => Some(time.millis),
            _ => None,
        }
    }

    /// SQL's order. Numbers of different types compare; NULL, NaN and values of unlike types do not.
    #[inline]
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Date(a), Self::Date(b)) | (Self::Time(a), Self::Time(b)) => {
                Some(a.cmp(b))
            }
            (Self::Bigint(a), Self::Bigint(b)) => Some(a.cmp(b)),
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::String(a), Self::String(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) | (Self::TimestampLtz(a), Self::TimestampLtz(b)) => Some(a.cmp(b)),
            (Self::Float(_) | Self::Double(_), _) | (_, Self::Float(_) | Self::Double(_)) => {
                self.as_f64()?.partial_cmp(&other.as_f64()?)
            }
            _ => Some(self.as_decimal()?.compare(other.as_decimal()?)),
        }
    }
}
