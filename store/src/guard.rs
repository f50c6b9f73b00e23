//! Keeps users' SQL within the trace.
//!
//! The server refuses writes in a read-only session. It does not refuse all that reaches beyond its tables: the
//! embedded build lets any user call `file()`. So a query is also read here, as the server itself prints it, which
//! leaves one spelling for every name and no comments.

use crate::{Result, StoreError};

/// The table functions that only count. The others read files or hosts, or take SQL in a string.
const HARMLESS: [&str; 4] = ["numbers", "zeros", "generate_series", "generateseries"];
const FORBIDDEN_FUNCTIONS: [&str; 7] =
    ["file", "catboostevaluate", "aiclassify", "aiembed", "aiextract", "aigenerate", "aitranslate"];

pub(crate) fn check(printed: &str, table_functions: &[String]) -> Result<()> {
    let refuse = |why: String| Err(StoreError::Invalid(why));
    if !["SELECT ", "WITH ", "("].iter().any(|start| printed.starts_with(start)) {
        return refuse("only SELECT, SHOW TABLES and DESCRIBE can be used on a trace".into());
    }
    for (before, word, after) in words(printed) {
        let name = word.to_lowercase();
        let forbidden = FORBIDDEN_FUNCTIONS.contains(&name.as_str());
        if word == "SETTINGS" {
            // Within a subquery, the server does not hold them to the session's limits.
            return refuse("SETTINGS is not allowed: a query's limits are set in [store]".into());
        } else if after.starts_with('(') {
            let reaches_out = table_functions.iter().any(|function| function.eq_ignore_ascii_case(word));
            if forbidden || (reaches_out && !HARMLESS.contains(&name.as_str())) {
                return refuse(format!("{word}() is not allowed: a query reads only the trace"));
            }
        } else if forbidden && !before.ends_with('.') && !before.ends_with(" AS ") {
            // A bare name can stand for its function, as in `arrayMap(file, paths)`.
            return refuse(format!("the function {word} is not allowed; write a column of that name as VIEW.{word}"));
        }
    }
    Ok(())
}

/// Each name and keyword outside strings, without its quotes, between the text before and after it.
fn words(sql: &str) -> Vec<(&str, &str, &str)> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (bytes, mut words, mut at) = (sql.as_bytes(), Vec::new(), 0);
    while let Some(first) = bytes.get(at) {
        let start = at;
        at += 1;
        if matches!(first, b'\'' | b'`' | b'"') {
            while bytes.get(at).is_some_and(|byte| byte != first) {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            at += 1;
            if *first != b'\'' && at <= sql.len() {
                words.push((&sql[..start], &sql[start + 1..at - 1], &sql[at..]));
            }
        } else if in_word(first) {
            at += bytes[at..].iter().take_while(|byte| in_word(byte)).count();
            words.push((&sql[..start], &sql[start..at], &sql[at..]));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_count_not_strings_or_columns() {
        let table_functions = ["url", "numbers"].map(String::from);
        for (sql, allowed) in [
            (r"SELECT 'é file(\' url(', url, t.file AS file, `a file(` FROM numbers(3)", true),
            (r"SELECT '\\', file('a')", false),
            ("SELECT arrayMap(`file`, ['a'])", false),
            ("SELECT 1 IN URL('a')", false),
            ("DROP TABLE t", false),
        ] {
            assert_eq!(check(sql, &table_functions).is_ok(), allowed, "{sql}");
        }
    }
}
