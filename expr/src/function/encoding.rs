//! Hashes, encodings and URLs.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use dyetrace_trace::DataType::{Bytes, Int};
use dyetrace_trace::Value;
use regex::Regex;
use sha2::Digest;

use super::Param::{Any, Binary, Integer, Text};
use super::{Args, Function, STRING, string};
use crate::error::{Outcome, failed};
use crate::java;

pub(super) fn all() -> Vec<Function> {
    let on_bytes = |name, run| Function::new(name, &[Binary], STRING, run);
    vec![
        on_bytes("MD5", |a| digest::<md5::Md5>(a)),
        on_bytes("SHA1", |a| digest::<sha1::Sha1>(a)),
        on_bytes("SHA224", |a| digest::<sha2::Sha224>(a)),
        on_bytes("SHA256", |a| digest::<sha2::Sha256>(a)),
        on_bytes("SHA384", |a| digest::<sha2::Sha384>(a)),
        on_bytes("SHA512", |a| digest::<sha2::Sha512>(a)),
        Function::new("SHA2", &[Binary, Integer], STRING, sha2_of_length),
        Function::new("HASH_CODE", &[Any], Int, hash_code),
        on_bytes("TO_BASE64", |a| string(STANDARD.encode(a.bytes(0)?))),
        Function::new("FROM_BASE64", &[Text], STRING, from_base64),
        Function::new("BIN", &[Integer], STRING, |a| string(format!("{:b}", a.integer(0)?))),
        Function::new("HEX", &[Any], STRING, to_hex),
        Function::new("UNHEX", &[Text], Bytes, from_hex),
        Function::new("ENCODE", &[Text, Text], Bytes, encode),
        Function::new("DECODE", &[Binary, Text], STRING, decode),
        Function::new("URL_ENCODE", &[Text], STRING, url_encode),
        Function::new("URL_DECODE", &[Text], STRING, |a| Ok(url_decode(a.text(0)?).unwrap_or_default())),
        Function::new("PARSE_URL", &[Text, Text, Text], STRING, parse_url).requires(2),
    ]
}

fn digest<D: Digest>(args: &Args) -> Outcome {
    string(hex::encode(D::digest(args.bytes(0)?)))
}

fn sha2_of_length(args: &mut Args) -> Outcome {
    match args.integer(1)? {
        224 => digest::<sha2::Sha224>(args),
        256 => digest::<sha2::Sha256>(args),
        384 => digest::<sha2::Sha384>(args),
        512 => digest::<sha2::Sha512>(args),
        other => failed(format!("SHA2 takes 224, 256, 384 or 512 bits, and not {other}")),
    }
}

fn hash_code(args: &mut Args) -> Outcome {
    match args.get(0) {
        text @ Value::String(_) => Ok(Value::Int(java::hash_code(text).wrapping_abs())),
        Value::Decimal(_) | Value::Bytes(_) | Value::Array(_) | Value::Map(_) | Value::Row(_) => Err(args.mismatch()),
        other => Ok(Value::Int(java::hash_code(other))),
    }
}

fn from_base64(args: &mut Args) -> Outcome {
    let text = args.text(0)?;
    match STANDARD_NO_PAD.decode(text.trim_end_matches('=')) {
        Ok(bytes) => string(String::from_utf8_lossy(&bytes)),
        Err(_) => failed(format!("{text:?} is not Base64")),
    }
}

fn to_hex(args: &mut Args) -> Outcome {
    match args.get(0).as_i64() {
        Some(number) => string(format!("{number:X}")),
        None => string(hex::encode_upper(args.bytes(0)?)),
    }
}

/// A first digit without a partner gives a zero.
fn from_hex(args: &mut Args) -> Outcome {
    let text = args.text(0)?;
    let even = text.get(text.len() % 2..).filter(|_| text.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let bytes = even.and_then(|even| hex::decode("00".repeat(text.len() % 2) + even).ok());
    Ok(bytes.map_or(Value::Null, |bytes| Value::Bytes(bytes.into())))
}

fn unknown_charset<T>(name: &str) -> Outcome<T> {
    failed(format!("{name:?} is none of US-ASCII, ISO-8859-1, UTF-8, UTF-16BE, UTF-16LE and UTF-16"))
}

fn encode(args: &mut Args) -> Outcome {
    let text = args.text(0)?;
    let narrow = |last: char| text.chars().map(|c| if c <= last { c as u8 } else { b'?' }).collect();
    Ok(Value::Bytes(match args.text(1)?.to_ascii_uppercase().as_str() {
        "UTF-8" => text.as_bytes().into(),
        "US-ASCII" => narrow('\x7f'),
        "ISO-8859-1" => narrow('\u{ff}'),
        "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "UTF-16" if text.is_empty() => [].into(),
        "UTF-16" => [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect(),
        other => return unknown_charset(other),
    }))
}

fn decode(args: &mut Args) -> Outcome {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    string(match (args.text(1)?.to_ascii_uppercase().as_str(), args.bytes(0)?) {
        ("UTF-8", bytes) => String::from_utf8_lossy(bytes).into(),
        ("US-ASCII", bytes) => {
            bytes.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '\u{fffd}' }).collect()
        }
        ("ISO-8859-1", bytes) => bytes.iter().map(|&byte| char::from(byte)).collect(),
        ("UTF-16", [0xff, 0xfe, bytes @ ..]) | ("UTF-16LE", bytes) => wide(bytes, u16::from_le_bytes),
        ("UTF-16", [0xfe, 0xff, bytes @ ..]) | ("UTF-16" | "UTF-16BE", bytes) => wide(bytes, u16::from_be_bytes),
        (other, _) => return unknown_charset(other),
    })
}

fn url_encode(args: &mut Args) -> Outcome {
    let encoded = args.text(0)?.bytes().map(|byte| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    string(encoded.collect::<String>())
}

fn url_decode(text: &str) -> Option<Value> {
    let spaced = text.replace('+', " ");
    let mut parts = spaced.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.extend(hex::decode(code).ok()?.into_iter().chain(rest.bytes()));
    }
    Some(Value::string(String::from_utf8_lossy(&bytes)))
}

fn parse_url(args: &mut Args) -> Outcome {
    const PARTS: &str = r"(?xs) ^(?<PROTOCOL>(?i:https?|ftp|file|mailto)):
        (?://(?<AUTHORITY> (?:(?<USERINFO>[^/?\#@]*)@)? (?<HOST>\[[^\]]*\]|[^/?\#:]*) (?::[0-9]*)? ))?
        (?<FILE> (?<PATH>[^?\#]*) (?:\?(?<QUERY>[^\#]*))? ) (?:\#(?<REF>.*))?$";
    static URL: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PARTS).ok());
    let (url, wanted) = (args.text(0)?.trim(), args.text(1)?);
    let part = URL.as_ref().and_then(|regex| Some(regex.captures(url)?.name(wanted)?.as_str()));
    let part = match args.get(2).as_str() {
        None => part,
        Some(key) => part
            .filter(|_| wanted == "QUERY")
            .and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))),
    };
    Ok(part.map_or(Value::Null, Value::string))
}
