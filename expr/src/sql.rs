//! Writes an expression as SQL, for people.

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Column, DataType, Value};

use crate::calendar::{self, DAY_MS};
use crate::cast::to_text;
use crate::typing::{is_temporal, is_text};

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Or,
    And,
    Not,
    Test,
    Sum,
    Product,
    Sign,
    Atom,
}

/// `columns` are those of the expression's input. One that is missing shows as `$3`.
pub fn to_sql(expr: &Expr, columns: &[Column]) -> String {
    write(expr, columns).0
}

fn write(expr: &Expr, columns: &[Column]) -> (String, Binding) {
    match expr {
        Expr::Column { index, .. } => {
            (columns.get(*index).map_or_else(|| format!("${index}"), |column| identifier(&column.name)), Binding::Atom)
        }
        Expr::Literal { text: None, .. } => ("NULL".into(), Binding::Atom),
        Expr::Literal { text: Some(text), data_type } => {
            (literal(text, data_type), if text.starts_with('-') { Binding::Sign } else { Binding::Atom })
        }
        Expr::Call { function, args, data_type } => operator(function, args, columns)
            .unwrap_or_else(|| (function_call(function, args, data_type, columns), Binding::Atom)),
    }
}

fn operator(name: &str, args: &[Expr], columns: &[Column]) -> Option<(String, Binding)> {
    let operand = |expr, least| match write(expr, columns) {
        (text, binding) if binding < least => format!("({text})"),
        (text, _) => text,
    };
    let chain = |own, rest| {
        let operands = args.iter().enumerate().map(|(at, arg)| operand(arg, if at == 0 { own } else { rest }));
        operands.collect::<Vec<_>>().join(&format!(" {name} "))
    };
    let side = |expr| operand(expr, Binding::Sum);
    Some(match (name, args) {
        ("OR", _) => (chain(Binding::Or, Binding::Or), Binding::Or),
        ("AND", _) => (chain(Binding::And, Binding::And), Binding::And),
        ("NOT", [only]) => (format!("NOT {}", operand(only, Binding::Atom)), Binding::Not),
        ("+" | "-", [only]) => (format!("{name}{}", operand(only, Binding::Atom)), Binding::Sign),
        ("+" | "-" | "||", _) => (chain(Binding::Sum, Binding::Product), Binding::Sum),
        ("*" | "/" | "%", _) => (chain(Binding::Product, Binding::Sign), Binding::Product),
        ("BETWEEN", [value, low, high]) => {
            (format!("{} BETWEEN {} AND {}", side(value), side(low), side(high)), Binding::Test)
        }
        ("IN", [value, choices @ ..]) => (format!("{} IN ({})", side(value), list(choices, columns)), Binding::Test),
        ("LIKE" | "SIMILAR TO", [text, pattern, escape]) => {
            (format!("{} {name} {} ESCAPE {}", side(text), side(pattern), side(escape)), Binding::Test)
        }
        ("=" | "<>" | "<" | "<=" | ">" | ">=" | "LIKE" | "NOT LIKE" | "SIMILAR TO", _)
        | ("IS DISTINCT FROM" | "IS NOT DISTINCT FROM", _) => (chain(Binding::Sum, Binding::Sum), Binding::Test),
        (_, [only]) if name.starts_with("IS ") => (format!("{} {name}", side(only)), Binding::Test),
        ("ITEM", [whole, key]) => {
            (format!("{}[{}]", operand(whole, Binding::Atom), to_sql(key, columns)), Binding::Atom)
        }
        ("FIELD", [row, Expr::Literal { text: Some(index), .. }]) => {
            let DataType::Row { fields } = row.data_type() else { return None };
            let field = fields.get(index.parse::<usize>().ok()?)?;
            (format!("{}.{}", operand(row, Binding::Atom), identifier(&field.name)), Binding::Atom)
        }
        _ => return None,
    })
}

fn function_call(name: &str, args: &[Expr], data_type: &DataType, columns: &[Column]) -> String {
    let sql = |expr| to_sql(expr, columns);
    let word = |expr| sql(expr).trim_matches('\'').to_owned();
    match (name, args) {
        ("CAST" | "TRY_CAST", [value]) => format!("{name}({} AS {data_type})", sql(value)),
        ("CASE", _) => {
            let (branches, otherwise) = args.as_chunks();
            let branches = branches.iter().map(|[when, then]| format!(" WHEN {} THEN {}", sql(when), sql(then)));
            let otherwise = otherwise.iter().map(|value| format!(" ELSE {}", sql(value)));
            format!("CASE{} END", branches.chain(otherwise).collect::<String>())
        }
        ("ARRAY" | "MAP", _) => format!("{name}[{}]", list(args, columns)),
        ("EXTRACT", [unit, time]) => format!("EXTRACT({} FROM {})", word(unit), sql(time)),
        ("FLOOR" | "CEIL", [time, unit]) => format!("{name}({} TO {})", sql(time), word(unit)),
        ("TIMESTAMPADD" | "TIMESTAMPDIFF", [unit, rest @ ..]) => {
            format!("{name}({}, {})", word(unit), list(rest, columns))
        }
        ("TRIM", [side, characters, text]) => format!("TRIM({} {} FROM {})", word(side), sql(characters), sql(text)),
        ("POSITION", [part, text]) => format!("POSITION({} IN {})", sql(part), sql(text)),
        ("CURRENT_TIMESTAMP" | "CURRENT_DATE" | "CURRENT_TIME" | "LOCALTIMESTAMP" | "LOCALTIME", []) => name.into(),
        _ => format!("{name}({})", list(args, columns)),
    }
}

fn list(args: &[Expr], columns: &[Column]) -> String {
    args.iter().map(|arg| to_sql(arg, columns)).collect::<Vec<_>>().join(", ")
}

fn identifier(name: &str) -> String {
    let plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '$'));
    if plain { name.into() } else { format!("`{}`", name.replace('`', "``")) }
}

fn literal(text: &str, data_type: &DataType) -> String {
    let interval = |amount: i64, units: &[(i64, &str)]| {
        let (size, unit) = units.iter().find(|(size, _)| amount % size == 0)?;
        Some(format!("INTERVAL '{}' {unit}", amount / size))
    };
    match (Value::parse(text, data_type).unwrap_or_default(), data_type) {
        _ if is_text(data_type) => format!("'{}'", text.replace('\'', "''")),
        (Value::Decimal(decimal), _) => decimal.to_string(),
        (Value::Boolean(_), _) => text.to_ascii_uppercase(),
        (Value::Bytes(bytes), _) => format!("x'{}'", hex::encode(bytes)),
        (Value::Int(months), DataType::IntervalYearMonth) => {
            interval(months.into(), &[(12, "YEAR"), (1, "MONTH")]).unwrap_or_default()
        }
        (Value::Bigint(millis), DataType::IntervalDayTime) => {
            interval(millis, &[(DAY_MS, "DAY"), (3_600_000, "HOUR"), (60_000, "MINUTE")])
                .unwrap_or_else(|| format!("INTERVAL '{}' SECOND", millis as f64 / 1000.0))
        }
        (Value::Timestamp(time) | Value::TimestampLtz(time), _) => {
            format!("TIMESTAMP '{}'", calendar::format_timestamp(time, calendar::significant_digits(time)))
        }
        (value, _) if is_temporal(data_type) => {
            let kind = if *data_type == DataType::Date { "DATE" } else { "TIME" };
            format!("{kind} '{}'", to_text(&value, data_type, &jiff::tz::TimeZone::UTC))
        }
        _ => text.into(),
    }
}
