//! `LIKE`, `SIMILAR TO` and regular expressions.

use std::sync::Arc;

use dyetrace_trace::DataType::{self, Boolean, Int};
use dyetrace_trace::Value;
use regex::Regex;

use super::Param::{Integer, Text};
use super::{Args, Function, STRING, string};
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
        on_text("REGEXP", Boolean, |a| {
            let found = search(a, |regex, text| Some(Value::Boolean(regex.is_match(text))))?;
            Ok(Value::Boolean(found == Value::Boolean(true)))
        }),
        on_text("REGEXP_COUNT", Int, |a| {
            search(a, |regex, text| Some(Value::Int(regex.find_iter(text).count() as i32)))
        }),
        on_text("REGEXP_INSTR", Int, |a| search(a, match_position)),
        on_text("REGEXP_SUBSTR", STRING, |a| search(a, |regex, text| Some(Value::string(regex.find(text)?.as_str())))),
        Function::new("REGEXP_EXTRACT", &[Text, Text, Integer], STRING, extract).requires(2),
        Function::new("REGEXP_EXTRACT_ALL", &[Text, Text, Integer], texts, extract_all).requires(2),
        Function::new("REGEXP_REPLACE", &[Text, Text, Text], STRING, replace),
        Function::new("STR_TO_MAP", &[Text, Text, Text], text_map, text_to_map).requires(1),
    ]
}

fn like(args: &Args, similar: bool) -> Outcome<bool> {
    let (pattern, escape) = (args.text(1)?, args.text_or(2, "")?);
    let compile = || like_regex(pattern, escape.chars().next(), similar);
    let regex =
        if args.values.len() < 3 || args.is_literal(2) { args.memo(pattern, compile)? } else { compile()?.into() };
    Ok(regex.is_match(args.text(0)?))
}

fn like_regex(pattern: &str, escape: Option<char>, similar: bool) -> Outcome<Regex> {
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
    Regex::new(&format!("(?s)^(?:{regex})$")).or_else(|_| failed(format!("{pattern:?} is not a valid pattern")))
}

/// Compiles a pattern in Java's syntax. `None` is one that Java refuses too, for which Flink gives NULL.
fn java_regex(pattern: &str) -> Outcome<Option<Regex>> {
    const ASCII_CLASSES: [(char, &str); 3] = [('d', "digit"), ('w', "word"), ('s', "space")];
    const POSIX_CLASSES: [&str; 12] =
        ["Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper"];
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        translated.push_str(plain);
        let mut characters = escaped.chars();
        let Some(letter) = characters.next() else { return Ok(None) };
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
    let needs_backtracking = ["(?=", "(?!", "(?<=", "(?<!", "(?>", "\\k<"].iter().any(|part| pattern.contains(part))
        || (1..=9).any(|group| pattern.contains(&format!("\\{group}")));
    match Regex::new(&translated) {
        Ok(regex) => Ok(Some(regex)),
        Err(_) if needs_backtracking => {
            Err(EvalError::UnknownFunction(format!("with look-around or a back reference, as in {pattern:?},")))
        }
        Err(_) => Ok(None),
    }
}

/// Applies the pattern in the second argument to the first.
fn search(args: &Args, apply: impl FnOnce(&Regex, &str) -> Option<Value>) -> Outcome {
    let (text, pattern) = (args.text(0)?, args.text(1)?);
    let regex = args.memo(pattern, || java_regex(pattern))?;
    Ok(Option::as_ref(&regex).and_then(|regex| apply(regex, text)).unwrap_or_default())
}

fn match_position(regex: &Regex, text: &str) -> Option<Value> {
    Some(Value::Int(regex.find(text).map_or(0, |found| text[..found.start()].chars().count() as i32 + 1)))
}

fn extract(args: &mut Args) -> Outcome {
    let group = usize::try_from(args.integer_or(2, 0)?).ok();
    search(args, |regex, text| Some(Value::string(regex.captures(text)?.get(group?)?.as_str())))
}

fn extract_all(args: &mut Args) -> Outcome {
    let group = usize::try_from(args.integer_or(2, 1)?).ok();
    search(args, |regex, text| {
        let group = group.filter(|group| *group < regex.captures_len())?;
        let found = regex.captures_iter(text).map(|captures| captures.get(group).map(|found| found.as_str()));
        Some(Value::Array(found.map(|found| found.map_or(Value::Null, Value::string)).collect()))
    })
}

fn replace(args: &mut Args) -> Outcome {
    let replacement = args.text(2)?;
    search(args, |regex, text| string(regex.replace_all(text, regex::NoExpand(replacement))).ok())
}

fn text_to_map(args: &mut Args) -> Outcome {
    let patterns = [args.text_or(1, ",")?, args.text_or(2, "=")?];
    let compile = || Ok(java_regex(patterns[0])?.zip(java_regex(patterns[1])?));
    let compiled: Arc<Option<(Regex, Regex)>> = args.memo(&format!("{patterns:?}"), compile)?;
    let Some((between_pairs, within_pair)) = &*compiled else { return failed("a delimiter is no regular expression") };
    let mut pairs: Vec<_> = between_pairs.split(args.text(0)?).collect();
    while pairs.last() == Some(&"") {
        pairs.pop();
    }
    let entry = |pair| {
        let mut parts = within_pair.splitn(pair, 2).map(Value::string);
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    };
    Ok(hash_map(pairs.into_iter().map(entry).collect()))
}
