//! String functions. Positions count characters, from 1.

use dyetrace_trace::DataType::{self, Boolean, Int};
use dyetrace_trace::Value;
use dyetrace_trace::graph::Expr;
use jiff::tz::TimeZone;
use smol_str::{SmolStr, SmolStrBuilder, StrExt};

use super::Param::{Any, Integer, Text};
use super::Returns::Inferred;
use super::{Args, Function, STRING, string};
use crate::error::{Outcome, failed};
use crate::parse_text;
use crate::typing::is_text;

/// The longest text that a function may build from a count.
const MAX_BYTES: usize = 16 << 20;

pub(super) fn all() -> Vec<Function> {
    let unary = |name, run| Function::new(name, &[Text], STRING, run);
    let check = |name, run| Function::new(name, &[Any], Boolean, run).takes_nulls();
    vec![
        Function::new("||", &[Text, Text], Inferred(concatenated_type), concat),
        Function::new("CONCAT", &[Text], STRING, concat).variadic(),
        Function::new("CONCAT_WS", &[Text], STRING, concat_separated).variadic().takes_nulls(),
        Function::new("CHAR_LENGTH, CHARACTER_LENGTH", &[Text], Int, |a| count(a.text(0)?.chars().count())),
        unary("UPPER", |a| cased(a.text(0)?, str::to_ascii_uppercase_smolstr, str::to_uppercase)),
        unary("LOWER", |a| cased(a.text(0)?, str::to_ascii_lowercase_smolstr, str::to_lowercase)),
        unary("INITCAP", capitalize),
        unary("REVERSE", |a| Ok(Value::String(a.text(0)?.chars().rev().collect()))),
        Function::new("SUBSTRING, SUBSTR", &[Text, Integer, Integer], STRING, substring).requires(2),
        Function::new("LEFT", &[Text, Integer], STRING, |a| string(split_at(a.text(0)?, a.integer(1)?).0)),
        Function::new("RIGHT", &[Text, Integer], STRING, right),
        Function::new("OVERLAY", &[Text, Text, Integer, Integer], STRING, overlay).requires(3),
        Function::new("TRIM", &[Text, Text, Text], STRING, |a| trim(a.text(2)?, a.text(1)?, a.text(0)?)),
        Function::new("LTRIM", &[Text, Text], STRING, |a| trim(a.text(0)?, a.text_or(1, " ")?, "LEADING")).requires(1),
        Function::new("RTRIM", &[Text, Text], STRING, |a| trim(a.text(0)?, a.text_or(1, " ")?, "TRAILING")).requires(1),
        Function::new("BTRIM", &[Text, Text], STRING, |a| trim(a.text(0)?, a.text_or(1, " ")?, "BOTH")).requires(1),
        Function::new("LPAD", &[Text, Integer, Text], STRING, |a| pad(a, |text, padding| format!("{padding}{text}"))),
        Function::new("RPAD", &[Text, Integer, Text], STRING, |a| pad(a, |text, padding| format!("{text}{padding}"))),
        Function::new("REPEAT", &[Text, Integer], STRING, repeat),
        Function::new("REPLACE", &[Text, Text, Text], STRING, replace),
        Function::new("TRANSLATE, TRANSLATE3", &[Text, Text, Text], STRING, translate).takes_nulls(),
        Function::new("POSITION, LOCATE", &[Text, Text, Integer], Int, position).requires(2),
        Function::new("INSTR", &[Text, Text, Integer, Integer], Int, nth_position).requires(2),
        Function::new("STARTSWITH", &[Text, Text], Boolean, |a| Ok(Value::Boolean(a.text(0)?.starts_with(a.text(1)?)))),
        Function::new("ENDSWITH", &[Text, Text], Boolean, |a| Ok(Value::Boolean(a.text(0)?.ends_with(a.text(1)?)))),
        Function::new("SPLIT", &[Text, Text], DataType::Array { element: STRING.into() }, split),
        Function::new("SPLIT_INDEX", &[Text, Text, Integer], STRING, split_index),
        Function::new("ELT", &[Integer, Text], STRING, choose).variadic().takes_nulls(),
        Function::new("ASCII", &[Text], Int, ascii),
        Function::new("CHR", &[Integer], STRING, character),
        check("IS_DIGIT", |a| spelled_with(a, |text| text.chars().all(|c| c.is_ascii_digit()))),
        check("IS_ALPHA", |a| spelled_with(a, |text| text.chars().all(char::is_alphabetic))),
        check("IS_DECIMAL", |a| spelled_with(a, |text| parse_text(text, &DataType::Double, &TimeZone::UTC).is_some())),
    ]
}

fn concatenated_type(args: &mut [Expr]) -> Option<DataType> {
    Some(match (args.first()?.data_type(), args.last()?.data_type()) {
        (DataType::Char { length: a }, DataType::Char { length: b }) => DataType::Char { length: a.saturating_add(*b) },
        _ => STRING,
    })
}

fn count(count: usize) -> Outcome {
    Ok(Value::Int(count as i32))
}

/// The first `characters` of a text, and the rest.
fn split_at(text: &str, characters: i64) -> (&str, &str) {
    let end = text.char_indices().nth(usize::try_from(characters).unwrap_or(0));
    text.split_at(end.map_or(text.len(), |(end, _)| end))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn concat(args: &mut Args) -> Outcome {
    string((0..args.values.len()).map(|index| args.text(index)).collect::<Outcome<String>>()?)
}

fn concat_separated(args: &mut Args) -> Outcome {
    let Some(separator) = args.get(0).as_str() else { return Ok(Value::Null) };
    string(args.values[1..].iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator))
}

fn cased(text: &str, in_ascii: fn(&str) -> SmolStr, in_general: fn(&str) -> String) -> Outcome {
    Ok(Value::String(if text.is_ascii() { in_ascii(text) } else { in_general(text).into() }))
}

/// The parts between the places of one ASCII character. A search for a `str` takes far longer to set up.
fn parts(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(separator, text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

fn replace(args: &mut Args) -> Outcome {
    let (text, old, new) = (args.text(0)?, args.text(1)?, args.text(2)?);
    let &[old] = old.as_bytes() else { return string(text.replace(old, new)) };
    let mut replaced = SmolStrBuilder::new();
    for (index, part) in parts(text, old).enumerate() {
        replaced.push_str(if index == 0 { "" } else { new });
        replaced.push_str(part);
    }
    Ok(Value::String(replaced.finish()))
}

fn capitalize(args: &mut Args) -> Outcome {
    let mut in_word = false;
    let cased = |c: char| match std::mem::replace(&mut in_word, c.is_ascii_alphanumeric()) {
        true => c.to_ascii_lowercase(),
        false => c.to_ascii_uppercase(),
    };
    Ok(Value::String(args.text(0)?.chars().map(cased).collect()))
}

fn substring(args: &mut Args) -> Outcome {
    let (text, position, wanted) = (args.text(0)?, args.integer(1)?, args.integer_or(2, i64::MAX)?);
    let start = if position < 0 { length(text) + position } else { (position - 1).max(0) };
    match (wanted, start) {
        (..0, _) => Ok(Value::Null),
        (_, ..0) => string(""),
        _ => string(split_at(split_at(text, start).1, wanted).0),
    }
}

fn right(args: &mut Args) -> Outcome {
    let text = args.text(0)?;
    string(split_at(text, length(text).saturating_sub(args.integer(1)?)).1)
}

fn overlay(args: &mut Args) -> Outcome {
    let (text, insert, start) = (args.text(0)?, args.text(1)?, args.integer(2)?);
    let replaced = args.integer_or(3, length(insert))?;
    if start <= 0 || start > length(text) {
        return string(text);
    }
    let (head, rest) = split_at(text, start - 1);
    string([head, insert, if replaced > 0 { split_at(rest, replaced).1 } else { "" }].concat())
}

fn trim(text: &str, characters: &str, side: &str) -> Outcome {
    let unwanted = |c| characters.contains(c);
    string(match side {
        "LEADING" => text.trim_start_matches(unwanted),
        "TRAILING" => text.trim_end_matches(unwanted),
        _ => text.trim_matches(unwanted),
    })
}

fn bounded(args: &Args, bytes: usize) -> Outcome<()> {
    if bytes > MAX_BYTES {
        return failed(format!("{} would make a text of more than {} MiB", args.site.name(), MAX_BYTES >> 20));
    }
    Ok(())
}

fn pad(args: &Args, join: fn(&str, &str) -> String) -> Outcome {
    let (wanted, padding) = (args.integer(1)?, args.text(2)?);
    if wanted < 0 || padding.is_empty() {
        return Ok(Value::Null);
    }
    bounded(args, wanted as usize)?;
    let text = split_at(args.text(0)?, wanted).0;
    string(join(text, &padding.chars().cycle().take((wanted - length(text)) as usize).collect::<String>()))
}

fn repeat(args: &mut Args) -> Outcome {
    let (text, times) = (args.text(0)?, usize::try_from(args.integer(1)?).unwrap_or(0));
    bounded(args, text.len().saturating_mul(times))?;
    string(text.repeat(times))
}

fn translate(args: &mut Args) -> Outcome {
    let Some(text) = args.get(0).as_str() else { return Ok(Value::Null) };
    let [from, to] = [1, 2].map(|index| args.get(index).as_str().unwrap_or(""));
    let translated = |c| from.chars().position(|other| other == c).map_or(Some(c), |at| to.chars().nth(at));
    Ok(Value::String(text.chars().filter_map(translated).collect()))
}

fn position(args: &mut Args) -> Outcome {
    let (part, text) = (args.text(0)?, args.text(1)?);
    let (skipped, rest) = split_at(text, args.integer_or(2, 1)?.saturating_sub(1));
    match rest.find(part) {
        _ if part.is_empty() => count(1),
        Some(at) => count(text[..skipped.len() + at].chars().count() + 1),
        None => count(0),
    }
}

/// A negative start counts from the end, and searches backwards.
fn nth_position(args: &mut Args) -> Outcome {
    let (text, part, start) = (args.text(0)?, args.text(1)?, args.integer_or(2, 1)?);
    let Ok(skip) = usize::try_from(args.integer_or(3, 1)?.saturating_sub(1)) else { return count(0) };
    if part.is_empty() {
        return count(1);
    }
    let found = (1..).zip(text.char_indices()).filter(|(_, (at, _))| text[*at..].starts_with(part));
    let found: Vec<i64> = found.map(|(position, _)| position).collect();
    let last = (length(text) - length(part) + 2).saturating_add(start);
    let nth = match start {
        0 => None,
        1.. => found.into_iter().filter(|position| *position >= start).nth(skip),
        _ => found.into_iter().rev().filter(|position| *position <= last).nth(skip),
    };
    count(nth.unwrap_or(0) as usize)
}

fn split(args: &mut Args) -> Outcome {
    let (text, separator) = (args.text(0)?, args.text(1)?);
    let parts = text.split(separator).filter(|part| !(text.is_empty() || separator.is_empty() && part.is_empty()));
    Ok(Value::Array(parts.map(Value::string).collect()))
}

fn split_index(args: &mut Args) -> Outcome {
    let (text, separator) = (args.text(0)?, args.text(1)?);
    let part = usize::try_from(args.integer(2)?).ok().filter(|_| !text.is_empty()).and_then(|index| match separator {
        "" => text.split(char::is_whitespace).nth(index),
        _ if let [byte] = *separator.as_bytes() => parts(text, byte).nth(index),
        _ => text.split(separator).nth(index),
    });
    Ok(part.map_or(Value::Null, Value::string))
}

fn choose(args: &mut Args) -> Outcome {
    let index = args.get(0).as_i64().and_then(|index| usize::try_from(index).ok()).filter(|index| *index > 0);
    Ok(index.map_or(Value::Null, |index| args.get(index).clone()))
}

fn ascii(args: &mut Args) -> Outcome {
    Ok(Value::Int(args.text(0)?.bytes().next().map_or(0, |byte| byte.cast_signed().into())))
}

fn character(args: &mut Args) -> Outcome {
    match args.integer(0)? {
        ..0 => string(""),
        code => string(char::from(code as u8).to_string()),
    }
}

fn spelled_with(args: &Args, test: fn(&str) -> bool) -> Outcome {
    let value = args.get(0);
    let testable = is_text(args.type_of(0)) || value.as_f64().is_some();
    let text = value.to_string();
    Ok(Value::Boolean(testable && !value.is_null() && !text.is_empty() && test(&text)))
}
