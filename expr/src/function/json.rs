//! Functions that read and build JSON text. Their clauses arrive as keywords after the other arguments.

use base64::Engine;
use dyetrace_trace::DataType::{self, Boolean};
use dyetrace_trace::Value;
use dyetrace_trace::graph::Expr;

use super::Param::{Any, Text};
use super::{Args, Function, STRING, string};
use crate::calendar;
use crate::cast::cast_value;
use crate::error::{Outcome, failed};
use crate::json_path::{Json, JsonPath};

pub(super) fn all() -> Vec<Function> {
    let is = |name, run| Function::new(name, &[Text], Boolean, run).takes_nulls();
    let query = |name, returns: DataType, run| {
        Function::new(name, &[Text, Text, Any], returns, run).requires(2).variadic().takes_nulls()
    };
    let build = |name, run| Function::new(name, &[Any], STRING, run).requires(0).variadic().takes_nulls();
    vec![
        is("IS JSON, IS JSON VALUE", |a| is_json(a, |_| true)),
        is("IS JSON OBJECT", |a| is_json(a, |json| matches!(json, Json::Object(_)))),
        is("IS JSON ARRAY", |a| is_json(a, |json| matches!(json, Json::Array(_)))),
        is("IS JSON SCALAR", |a| is_json(a, Json::is_scalar)),
        query("JSON_EXISTS", Boolean, exists),
        query("JSON_VALUE", STRING, scalar_at),
        query("JSON_QUERY", STRING, document_at),
        build("JSON_OBJECT", object),
        build("JSON_ARRAY", array),
        Function::new("JSON_STRING", &[Any], STRING, |a| string(argument(a, 0).to_string())),
        Function::new("JSON_QUOTE", &[Text], STRING, quote),
        Function::new("JSON_UNQUOTE", &[Text], STRING, unquote),
    ]
}

fn is_json(args: &Args, test: fn(&Json) -> bool) -> Outcome {
    Ok(Value::Boolean(args.get(0).as_str().and_then(Json::parse).is_some_and(|json| test(&json))))
}

enum Found {
    Value(Json),
    Empty,
    Error,
}

/// `accept` says which values the function can give. Any other counts as missing.
fn look_up(args: &Args, accept: impl FnOnce(Json) -> Option<Json>) -> Outcome<Found> {
    let text = args.text(1)?;
    let path = args.memo(text, || JsonPath::new(text))?;
    let value = Json::parse(args.text(0)?).and_then(|document| path.select(&document));
    Ok(match value.filter(|value| *value != Json::Null).and_then(accept) {
        Some(value) => Found::Value(value),
        None if path.lax => Found::Empty,
        None => Found::Error,
    })
}

fn lacks_input(args: &Args) -> bool {
    args.get(0).is_null() || args.get(1).is_null()
}

fn nothing_at_path<T>(args: &Args) -> Outcome<T> {
    failed(format!("{} found nothing that it can give at {}", args.site.name(), args.get(1)))
}

/// May end with what to give on an error: `TRUE`, `FALSE`, `UNKNOWN` or `ERROR`.
fn exists(args: &mut Args) -> Outcome {
    if lacks_input(args) {
        return Ok(Value::Null);
    }
    match (look_up(args, Some)?, args.get(2).as_str()) {
        (Found::Value(_), _) | (Found::Error, Some("TRUE")) => Ok(Value::Boolean(true)),
        (Found::Error, Some("UNKNOWN")) => Ok(Value::Null),
        (Found::Error, Some("ERROR")) => nothing_at_path(args),
        _ => Ok(Value::Boolean(false)),
    }
}

/// May end with clauses: `NULL`, `ERROR`, or `DEFAULT` and a value; then the occasion, `EMPTY` or `ERROR`.
fn scalar_at(args: &mut Args) -> Outcome {
    if lacks_input(args) {
        return Ok(Value::Null);
    }
    let result = |value: &Value, from| cast_value(value, from, args.result_type(), &args.context.zone);
    let occasion = match look_up(args, |json| json.is_scalar().then_some(json))? {
        Found::Value(Json::Text(text) | Json::Bare(text)) => return result(&Value::string(text), &STRING),
        Found::Empty => "EMPTY",
        _ => "ERROR",
    };
    let mut at = 2;
    while let Some(behaviour) = args.get(at).as_str() {
        let end = at + if behaviour == "DEFAULT" { 2 } else { 1 };
        match (behaviour, args.get(end).as_str() == Some(occasion)) {
            ("DEFAULT", true) => return result(args.get(at + 1), args.type_of(at + 1)),
            ("ERROR", true) => return nothing_at_path(args),
            _ => at = end + 1,
        }
    }
    Ok(Value::Null)
}

/// May end with the wrapper (`WITHOUT_ARRAY`, `WITH_CONDITIONAL_ARRAY`, `WITH_UNCONDITIONAL_ARRAY`), then what to give
/// when empty and on an error (`NULL`, `ERROR`, `EMPTY_ARRAY`, `EMPTY_OBJECT`).
fn document_at(args: &mut Args) -> Outcome {
    if lacks_input(args) {
        return Ok(Value::Null);
    }
    let wrap = |json| match (args.get(2).as_str(), json) {
        (Some("WITH_CONDITIONAL_ARRAY"), array @ Json::Array(_)) => Some(array),
        (Some("WITH_CONDITIONAL_ARRAY" | "WITH_UNCONDITIONAL_ARRAY"), json) => Some(Json::Array(vec![json])),
        (_, json) => (!json.is_scalar()).then_some(json),
    };
    let behaviour = match look_up(args, wrap)? {
        Found::Value(json) => return string(json.to_string()),
        Found::Empty => args.get(3),
        Found::Error => args.get(4),
    };
    match behaviour.as_str() {
        Some("EMPTY_ARRAY") => string("[]"),
        Some("EMPTY_OBJECT") => string("{}"),
        Some("ERROR") => nothing_at_path(args),
        _ => Ok(Value::Null),
    }
}

/// The index of the first argument after any `NULL_ON_NULL` or `ABSENT_ON_NULL`, and whether NULLs are kept.
fn null_clause(args: &Args, kept_by_default: bool) -> (usize, bool) {
    match args.get(0).as_str().filter(|_| args.is_literal(0)) {
        Some("NULL_ON_NULL" | "NULL") => (1, true),
        Some("ABSENT_ON_NULL" | "ABSENT") => (1, false),
        _ => (0, kept_by_default),
    }
}

fn object(args: &mut Args) -> Outcome {
    let (first, keeps_nulls) = null_clause(args, true);
    let keys = (first..args.values.len()).step_by(2).filter(|key| keeps_nulls || !args.get(key + 1).is_null());
    let members = keys.map(|key| Ok((args.text(key)?.into(), argument(args, key + 1))));
    string(Json::sorted_object(members.collect::<Outcome<Vec<_>>>()?).to_string())
}

fn array(args: &mut Args) -> Outcome {
    let (first, keeps_nulls) = null_clause(args, false);
    let kept = (first..args.values.len()).filter(|index| keeps_nulls || !args.get(*index).is_null());
    string(Json::Array(kept.map(|index| argument(args, index)).collect()).to_string())
}

/// What another JSON function built is nested as it is, and not as text.
fn argument(args: &Args, index: usize) -> Json {
    match (args.expr(index), args.get(index)) {
        (Some(Expr::Call { function, .. }), Value::String(text))
            if ["JSON_OBJECT", "JSON_ARRAY"].contains(&&**function) =>
        {
            Json::Bare(text.to_string())
        }
        (_, value) => to_json(value, args.type_of(index)),
    }
}

fn to_json(value: &Value, data_type: &DataType) -> Json {
    let iso = |time| calendar::format_timestamp(time, 0).replace(' ', "T");
    match (value, data_type) {
        (Value::Null, _) => Json::Null,
        (Value::Array(items), DataType::Array { element }) => {
            Json::Array(items.iter().map(|item| to_json(item, element)).collect())
        }
        (Value::Map(entries), DataType::Map { value, .. }) => {
            Json::sorted_object(entries.iter().map(|(key, entry)| (key.to_string(), to_json(entry, value))))
        }
        (Value::Row(values), DataType::Row { fields }) => Json::sorted_object(
            fields.iter().zip(values.iter()).map(|(field, v)| (field.name.clone(), to_json(v, &field.data_type))),
        ),
        (Value::Bytes(bytes), _) => Json::Text(base64::engine::general_purpose::STANDARD.encode(bytes)),
        (Value::Timestamp(time), _) if calendar::nano_of_second(*time) == 0 => Json::Text(iso(*time)),
        (Value::Decimal(decimal), _) => Json::Bare(crate::stripped_decimal(*decimal, false)),
        (Value::Boolean(_), _) => Json::Bare(value.to_string()),
        _ if value.as_f64().is_some_and(f64::is_finite) => Json::Bare(value.to_string()),
        _ => Json::Text(value.to_string()),
    }
}

fn quote(args: &mut Args) -> Outcome {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b'/') => "\\/".into(),
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    string(Json::Text(args.text(0)?.into()).to_string().encode_utf16().map(escape).collect::<String>())
}

fn unquote(args: &mut Args) -> Outcome {
    match Json::parse(args.text(0)?) {
        Some(Json::Text(text)) => string(text),
        _ => Ok(args.get(0).clone()),
    }
}
