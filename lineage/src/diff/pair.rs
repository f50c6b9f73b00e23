//! Pairs the rows of two tables, and keeps the pairs that differ.

use std::cmp::Ordering;
use std::collections::VecDeque;

use dyetrace_trace::Value;
use foldhash::{HashMap, HashSet};

use super::Difference;
use crate::Record;

/// Adding floating-point numbers in another order moves their sum by about this share.
const DOUBLE_TOLERANCE: f64 = 1e-9;
const FLOAT_TOLERANCE: f64 = 1e-5;

/// Which columns of the two sides stand for one another.
pub(super) struct Alignment(Vec<[usize; 2]>);

impl Alignment {
    /// By name; by position where the columns are as many and some were renamed.
    pub fn of(rows: [Option<&Record>; 2]) -> Self {
        let [before, after] =
            [rows[0].or(rows[1]), rows[1].or(rows[0])].map(|row| row.map_or(&[][..], |row| &row.columns));
        let place = |name: &str| after.iter().position(|column| column.name == name);
        let named =
            Vec::from_iter(before.iter().enumerate().filter_map(|(at, column)| Some([at, place(&column.name)?])));
        let is_renamed = named.len() < before.len() && before.len() == after.len() && named.iter().all(|[a, b]| a == b);
        Self(if is_renamed { (0..before.len()).map(|at| [at, at]).collect() } else { named })
    }

    /// Only these columns of the first side, if it has them all.
    fn narrowed(&self, columns: &[usize]) -> Option<Self> {
        columns
            .iter()
            .map(|&column| self.0.iter().find(|pair| pair[0] == column).copied())
            .collect::<Option<_>>()
            .map(Self)
    }

    /// Equal for rows that hold the same values, whatever their types.
    pub fn identity(&self, side: usize, row: &Record) -> Vec<Option<String>> {
        let text = |value: &Value| match value {
            Value::Null => None,
            Value::Decimal(decimal) if decimal.scale > 0 => {
                Some(decimal.to_string().trim_end_matches('0').trim_end_matches('.').into())
            }
            other => Some(other.to_string()),
        };
        self.0.iter().map(|pair| row.values.get(pair[side]).and_then(text)).collect()
    }
}

/// Gives the number of rows that agree, and the differences. Rows are paired by the first of `keys` that is unique on
/// both sides; each key is columns of the first side. With no such key, a row is only ever added or removed.
pub fn compare(before: Vec<Record>, after: Vec<Record>, keys: &[Vec<usize>]) -> (u64, Vec<Difference>) {
    let all = Alignment::of([before.first(), after.first()]);
    let is_unique = |key: &Alignment| {
        [&before, &after].into_iter().enumerate().all(|(side, rows)| {
            let mut seen = HashSet::default();
            rows.iter().all(|row| seen.insert(key.identity(side, row)))
        })
    };
    let key = keys.iter().filter_map(|key| all.narrowed(key)).find(is_unique);
    let by = key.as_ref().unwrap_or(&all);
    let mut places = HashMap::<_, VecDeque<usize>>::default();
    after.iter().enumerate().for_each(|(at, row)| places.entry(by.identity(1, row)).or_default().push_back(at));
    let mut after = Vec::from_iter(after.into_iter().map(Some));
    let difference = |rows: [Option<Record>; 2], columns| {
        let (side, row) = rows.iter().enumerate().find_map(|(side, row)| Some((side, row.as_ref()?)))?;
        let field = |pair: &[usize; 2]| row.fields().nth(pair[side]).map(|(name, value)| (name.into(), value.clone()));
        let (table, key) = (row.table.clone(), key.iter().flat_map(|key| &key.0).filter_map(field).collect());
        let [before, after] = rows;
        Some(Difference { table, key, before, after, columns, ..Difference::default() })
    };
    let (mut same, mut differences) = (0, Vec::new());
    for row in before {
        let other = places.get_mut(&by.identity(0, &row)).and_then(|places| after[places.pop_front()?].take());
        let differs = |pair: &&[usize; 2]| {
            other.as_ref().is_some_and(|other| !agree(row.values.get(pair[0]), other.values.get(pair[1])))
        };
        let columns = Vec::from_iter(all.0.iter().filter(differs).copied());
        match other.is_some() && columns.is_empty() {
            true => same += 1,
            false => differences.extend(difference([Some(row), other], columns)),
        }
    }
    differences.extend(after.into_iter().flatten().filter_map(|row| difference([None, Some(row)], Vec::new())));
    differences.sort_by_cached_key(|difference| Vec::from_iter(difference.key.iter().map(sort_key)));
    (same, differences)
}

fn agree(a: Option<&Value>, b: Option<&Value>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    let tolerance = match (a, b) {
        (Value::Float(_), _) | (_, Value::Float(_)) => FLOAT_TOLERANCE,
        (Value::Double(_), _) | (_, Value::Double(_)) => DOUBLE_TOLERANCE,
        _ => 0.0,
    };
    let is_close = |(a, b): (f64, f64)| (a - b).abs() < tolerance * a.abs().max(b.abs());
    a.compare(b) == Some(Ordering::Equal)
        || a.as_f64().zip(b.as_f64()).is_some_and(is_close)
        || (a.is_null() == b.is_null() && a.to_string() == b.to_string())
}

/// Orders exact numbers by size, and all else by its text.
fn sort_key((_, value): &(String, Value)) -> (Option<i128>, String) {
    (value.as_decimal().map(|number| number.unscaled), value.to_string())
}

#[cfg(test)]
mod tests {
    use dyetrace_trace::{Column, DataType, Decimal, EventId, RowKind};

    use super::*;

    fn table(names: &str, rows: &[&[Value]]) -> Vec<Record> {
        let record = |values: &&[Value]| Record {
            id: EventId(0),
            table: "t".into(),
            kind: RowKind::Insert,
            columns: names.split(' ').map(|name| Column::new(name, DataType::String)).collect(),
            values: values.to_vec(),
            position: None,
            time_ms: 0,
            watermark: None,
        };
        rows.iter().map(record).collect()
    }

    fn summary(before: Vec<Record>, after: Vec<Record>) -> (u64, String) {
        let (same, differences) = compare(before, after, &[vec![0]]);
        (same, Vec::from_iter(differences.iter().map(|difference| difference.change().to_string())).join(" "))
    }

    #[test]
    fn rows_pair_by_a_unique_key_or_else_as_a_multiset() {
        let row = |key, value| [Value::Int(key), Value::Int(value)];
        let before = || table("k v", &[&row(10, 1), &row(9, 1), &row(3, 1)]);
        assert_eq!(
            summary(before(), table("k v", &[&row(3, 1), &row(10, 2), &row(4, 1)])),
            (1, "added removed changed".into())
        );
        assert_eq!(
            summary(before(), table("k v", &[&row(3, 1), &row(3, 1), &row(9, 1), &row(10, 2)])),
            (2, "removed added added".into())
        );
        assert_eq!(summary(before(), table("v k", &[&row(1, 10), &row(1, 9), &row(1, 3)])), (3, String::new()));
        assert_eq!(
            summary(before(), table("k renamed", &[&row(10, 1), &row(9, 1), &row(3, 2)])),
            (2, "changed".into())
        );
        assert_eq!(summary(before(), Vec::new()), (0, "removed removed removed".into()));
    }

    #[test]
    fn values_agree_across_types_but_null_is_not_its_name() {
        let decimal = |unscaled, scale| Value::Decimal(Decimal { unscaled, scale });
        for (a, b, expected) in [
            (Value::Int(20), decimal(2000, 2), true),
            (Value::Double(0.1 + 0.2), Value::Double(0.3), true),
            (Value::Double(f64::NAN), Value::Double(f64::NAN), true),
            (Value::Double(1.0), Value::Double(1.000001), false),
            (Value::Bigint(i64::MAX), Value::Bigint(i64::MAX - 1), false),
            (Value::Null, Value::string("null"), false),
        ] {
            assert_eq!(agree(Some(&a), Some(&b)), expected, "{a} and {b}");
        }
    }
}
