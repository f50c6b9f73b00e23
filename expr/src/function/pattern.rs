//! `LIKE`, `SIMILAR TO` and regular expressions.

use dyetrace_trace::DataType::{self, Boolean, Int};
use dyetrace_trace::Value;
use fancy_regex::{NoExpand, Regex};

use super::Param::{Integer, Text};
use super::{Args, Function, STRING};
use crate::error::{EvalError, Outcome, failed};
use crate::hash_map;

pub(super) fn all() -> Vec<Function> {
    let texts = DataType::Array { element: STRING.into() };
    let text_map = DataType::Map { key: STRING.into(), value: STRING.into() };
    let on_text = |name, returns: DataType, run| Function::new(name, &[Text, Text], returns, run);
    vec![
        Function::new("LIKE", &[Text, Text, Text], Boolean, |a| like(a, false).map(Value::Boolean)).requires(2),
        Function::new("NOT LIKE", &[Text, Text, Text], Boolean, |a| Ok(Value::Boolean(!like(a, false)?))).requires(2),
        Function::new("SIMILAR TO", &[Text, Text, Text], Boolean, |a| like(a, true).map(Value::Boolean)).requires(2),
        on_text("REGEXP", Boolean, |a| Ok(Value::Boolean(!search(a, first_match)?.is_null()))),
        on_text("REGEXP_COUNT", Int, |a| search(a, count_matches)),
        on_text("REGEXP_INSTR", Int, |a| search(a, match_position)),
        on_text("REGEXP_SUBSTR", STRING, |a| search(a, first_match)),
        Function::new("REGEXP_EXTRACT", &[Text, Text, Integer], STRING, extract).requires(2),
        Function::new("REGEXP_EXTRACT_ALL", &[Text, Text, Integer], texts, extract_all).requires(2),
        Function::new("REGEXP_REPLACE", &[Text, Text, Text], STRING, replace),
        Function::new("STR_TO_MAP", &[Text, Text, Text], text_map, text_to_map).requires(1),
    ]
}

fn like(args: &Args, similar: bool) -> Outcome<bool> {
    let (pattern, escape) = (args.text(1)?, args.text_or(2, "")?);
    let compile = || like_regex(pattern, escape.chars().next(), similar);
    let (text, has_one_escape) = (args.text(0)?, args.values.len() < 3 || args.is_literal(2));
    Ok(if has_one_escape { args.memo(pattern, compile)?.is_match(text) } else { compile()?.is_match(text) })
}

fn like_regex(pattern: &str, escape: Option<char>, similar: bool) -> Outcome<regex::Regex> {
    let (mut regex, mut characters, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some(next) => regex.push_str(&regex::escape(&next.to_string())),
                None => return failed(format!("the pattern {pattern:?} ends in its escape character")),
            },
            '%' if !in_class => regex.push_str(".*"),
            '_' if !in_class => regex.push('.'),
            '[' | ']' | '(' | ')' | '|' | '^' | '-' | '+' | '*' | '?' | '{' | '}' if similar => {
                in_class = character == '[' || (in_class && character != ']');
                regex.push(character);
            }
            _ => regex.push_str(&regex::escape(&character.to_string())),
        }
    }
    regex::Regex::new(&format!("(?s)^(?:{regex})$")).or_else(|_| failed(format!("{pattern:?} is not a valid pattern")))
}

/// Compiles a pattern in Java's syntax. `None` is one that Java refuses too, for which Flink gives NULL.
fn java_regex(pattern: &str) -> Option<Regex> {
    const ASCII_CLASSES: [(char, &str); 3] = [('d', "digit"), ('w', "word"), ('s', "space")];
    const POSIX_CLASSES: [&str; 12] =
        ["Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper"];
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        translated.push_str(plain);
        let mut characters = escaped.chars();
        let letter = characters.next()?;
        rest = characters.as_str();
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let ascii = ASCII_CLASSES.iter().find(|(class, _)| class.eq_ignore_ascii_case(&letter));
        match (letter, ascii, braced) {
            (_, Some((_, class)), _) => translated.push_str(&format!("[[:{negation}{class}:]]")),
            ('p' | 'P', _, Some((class, after))) if POSIX_CLASSES.contains(&class) => {
                translated.push_str(&format!("[[:{negation}{}:]]", class.to_lowercase()));
                rest = after;
            }
            ('Q', ..) => {
                let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                translated.push_str(&regex::escape(quoted));
                rest = after;
            }
            _ if letter.is_ascii_alphanumeric() => translated.extend(['\\', letter]),
            _ => translated.push_str(&regex::escape(&letter.to_string())),
        }
    }
    translated.push_str(rest);
    Regex::new(&translated).ok()
}

type Matched = fancy_regex::Result<Value>;

fn gave_up(error: fancy_regex::Error) -> EvalError {
    EvalError::Failed(format!("a regular expression gave up: {error}"))
}

/// Applies the pattern in the second argument to the first.
fn search(args: &Args, apply: impl FnOnce(&Regex, &str) -> Matched) -> Outcome {
    let (text, pattern) = (args.text(0)?, args.text(1)?);
    let regex = args.memo(pattern, || Ok(java_regex(pattern)))?;
    Option::as_ref(&regex).map_or(Ok(Value::Null), |regex| apply(regex, text).map_err(gave_up))
}

fn text_of(found: Option<fancy_regex::Match<'_>>) -> Value {
    found.map_or(Value::Null, |found| Value::string(found.as_str()))
}

fn first_match(regex: &Regex, text: &str) -> Matched {
    regex.find(text).map(text_of)
}

fn count_matches(regex: &Regex, text: &str) -> Matched {
    regex.find_iter(text).try_fold(0, |count, found| found.map(|_| count + 1)).map(Value::Int)
}

fn match_position(regex: &Regex, text: &str) -> Matched {
    Ok(Value::Int(regex.find(text)?.map_or(0, |found| text[..found.start()].chars().count() as i32 + 1)))
}

/// The group that the third argument names. No pattern has one below zero.
fn group(args: &Args, default: i64) -> Outcome<usize> {
    Ok(args.integer_or(2, default)?.try_into().unwrap_or(usize::MAX))
}

fn extract(args: &mut Args) -> Outcome {
    let group = group(args, 0)?;
    search(args, |regex, text| {
        let captures = regex.captures(text)?.filter(|_| group < regex.captures_len());
        Ok(text_of(captures.and_then(|captures| captures.get(group))))
    })
}

fn extract_all(args: &mut Args) -> Outcome {
    let group = group(args, 1)?;
    search(args, |regex, text| {
        let found = regex.captures_iter(text).map(|captures| Ok(text_of(captures?.get(group))));
        if group < regex.captures_len() { found.collect::<Result<_, _>>().map(Value::Array) } else { Ok(Value::Null) }
    })
}

fn replace(args: &mut Args) -> Outcome {
    let replacement = args.text(2)?;
    search(args, |regex, text| regex.try_replacen(text, 0, NoExpand(replacement)).map(Value::string))
}

fn text_to_map(args: &mut Args) -> Outcome {
    let patterns = [args.text_or(1, ",")?, args.text_or(2, "=")?];
    let compiled = args.memo(&format!("{patterns:?}"), || Ok(patterns.map(java_regex)))?;
    let [Some(between_pairs), Some(within_pair)] = &*compiled else {
        return failed("a delimiter of STR_TO_MAP is no regular expression");
    };
    let mut pairs = between_pairs.split(args.text(0)?).collect::<Result<Vec<_>, _>>().map_err(gave_up)?;
    while pairs.last() == Some(&"") {
        pairs.pop();
    }
    let entry = |pair: &str| match within_pair.find(pair).map_err(gave_up)? {
        Some(found) => Ok((Value::string(&pair[..found.start()]), Value::string(&pair[found.end()..]))),
        None => Ok((Value::string(pair), Value::Null)),
    };
    Ok(hash_map(pairs.into_iter().map(entry).collect::<Outcome<_>>()?))
}
