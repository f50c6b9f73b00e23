//! Edits a script's text, and leaves the rest as its author wrote it. It reads only tokens, so it also takes scripts
//! that only Flink can plan.

use std::ops::Range;

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer, Whitespace};

use crate::Result;
use crate::error::refuse;

struct Word {
    token: Token,
    at: Range<usize>,
    /// How many parentheses are open around it. A parenthesis is outside itself.
    depth: usize,
}

impl Word {
    fn is(&self, keyword: &str) -> bool {
        matches!(&self.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
    }

    fn text(&self) -> Option<&str> {
        match &self.token {
            Token::Word(word) => Some(&word.value),
            Token::SingleQuotedString(text) => Some(text),
            _ => None,
        }
    }
}

/// A script's words by statement, its hints, and the edits so far.
struct Editor<'a> {
    text: &'a str,
    statements: Vec<Vec<Word>>,
    hints: Vec<Range<usize>>,
}

type Edits = Vec<(Range<usize>, String)>;

impl<'a> Editor<'a> {
    fn new(text: &'a str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, text)
            .tokenize_with_location()
            .or_else(|error| refuse(format!("the script cannot be read: {error}")))?;
        let (mut characters, mut here, mut offset) = (text.chars(), Location::new(1, 1), 0);
        let mut offset_of = |location: Location| {
            while here < location
                && let Some(character) = characters.next()
            {
                here = if character == '\n' {
                    Location::new(here.line + 1, 1)
                } else {
                    Location::new(here.line, here.column + 1)
                };
                offset += character.len_utf8();
            }
            offset
        };
        let (mut statements, mut statement, mut hints, mut depth) = (Vec::new(), Vec::new(), Vec::new(), 0usize);
        for token in tokens {
            let at = offset_of(token.span.start)..offset_of(token.span.end);
            depth = depth.saturating_sub(usize::from(token.token == Token::RParen));
            let opens = token.token == Token::LParen;
            match token.token {
                Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => hints.push(at),
                Token::Whitespace(_) => {}
                Token::SemiColon => statements.push(std::mem::take(&mut statement)),
                token => statement.push(Word { token, at, depth }),
            }
            depth += usize::from(opens);
        }
        statements.push(statement);
        Ok(Self { text, statements, hints })
    }

    /// Each table that is declared, by its name without catalog and database, with the words after that.
    fn tables(&self) -> impl Iterator<Item = (&str, &[Word])> {
        self.statements.iter().filter_map(|words| {
            let declares = words.first().is_some_and(|first| first.is("CREATE") || first.is("REPLACE"));
            let mut rest = &words[words.iter().take(5).position(|word| word.is("TABLE")).filter(|_| declares)? + 1..];
            if rest.first()?.is("IF") {
                rest = rest.get(3..)?;
            }
            while rest.get(1).is_some_and(|word| word.token == Token::Period) {
                rest = &rest[2..];
            }
            Some((rest.first()?.text()?, &rest[1..]))
        })
    }

    fn dropping_hints(&self, name: &str) -> Edits {
        let named = self.hints.iter().filter(|&at| self.text[at.clone()].to_ascii_uppercase().contains(name));
        named.map(|at| (at.clone(), " ".into())).collect()
    }

    fn apply(&self, mut edits: Edits) -> String {
        edits.sort_by_key(|(at, _)| std::cmp::Reverse(at.start));
        let mut text = self.text.to_owned();
        let mut untouched = text.len();
        for (at, replacement) in edits {
            if at.end <= untouched {
                untouched = at.start;
                text.replace_range(at, &replacement);
            }
        }
        text
    }
}

/// From the first word to the parenthesis that closes the first to open.
fn through_parentheses(words: &[Word]) -> Option<Range<usize>> {
    let first = words.first()?;
    Some(first.at.start..words.iter().find(|word| word.token == Token::RParen && word.depth == first.depth)?.at.end)
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The options that the script's own `SET` statements give.
pub(crate) fn settings(text: &str) -> Vec<(String, String)> {
    let Ok(editor) = Editor::new(text) else { return Vec::new() };
    let setting = |words: &Vec<Word>| {
        let (key, value) =
            words.split_at(words.iter().position(|word| word.token == Token::Eq).filter(|_| words[0].is("SET"))?);
        let spell = |words: &[Word]| match words {
            [Word { token: Token::SingleQuotedString(text), .. }] => Some(text.clone()),
            _ => Some(text[words.first()?.at.start..words.last()?.at.end].to_owned()),
        };
        spell(&key[1..]).zip(spell(&value[1..]))
    };
    editor.statements.iter().filter_map(setting).collect()
}

/// The script with these options in place of its own for the same keys.
pub(crate) fn with_settings(text: &str, settings: &[(String, String)]) -> Result<String> {
    let editor = Editor::new(text)?;
    let mut edits = Edits::new();
    let mut head = String::new();
    for (key, value) in std::collections::BTreeMap::from_iter(settings.iter().cloned()) {
        let statement = format!("SET {} = {}", literal(&key), literal(&value));
        let sets_it = |words: &&Vec<Word>| {
            words.len() > 2
                && self::settings(&text[words[0].at.start..words[words.len() - 1].at.end])
                    .iter()
                    .any(|(own, _)| *own == key)
        };
        let own = Vec::from_iter(editor.statements.iter().filter(sets_it));
        edits.extend(own.iter().map(|words| (words[0].at.start..words[words.len() - 1].at.end, statement.clone())));
        if own.is_empty() {
            head += &format!("{statement};\n");
        }
    }
    Ok(head + &editor.apply(edits))
}

pub(crate) fn with_watermark_delay(text: &str, table: &str, column: &str, interval: &str) -> Result<String> {
    let editor = Editor::new(text)?;
    let clause = |words: &[Word]| {
        let start = words
            .windows(4)
            .position(|w| w[0].is("WATERMARK") && w[1].is("FOR") && w[2].text() == Some(column) && w[3].is("AS"))?;
        let (name, expression) = (&words[start + 2], &words[start + 4..]);
        let last = expression
            .iter()
            .take_while(|word| word.depth > 1 || (word.depth == 1 && word.token != Token::Comma))
            .last()?;
        Some((expression[0].at.start..last.at.end, format!("{} - {interval}", &text[name.at.clone()])))
    };
    // A table declared with LIKE has the clause of another.
    let own =
        editor.tables().filter(|(name, _)| table.rsplit('.').next() == Some(name)).find_map(|(_, words)| clause(words));
    match own.or_else(|| editor.tables().find_map(|(_, words)| clause(words))) {
        Some(edit) => Ok(editor.apply(vec![edit])),
        None => refuse(format!("the script has no `WATERMARK FOR {column}` to change in {table}")),
    }
}

pub(crate) fn without_ttl_hints(text: &str) -> Result<String> {
    let editor = Editor::new(text)?;
    Ok(editor.apply(editor.dropping_hints("STATE_TTL")))
}

/// The script with other connectors. `options` gives a table's new ones, or `None` to leave it alone. A table that
/// gets new ones has its metadata columns made plain, and no partitions.
pub(crate) fn with_connectors(
    text: &str,
    options: impl Fn(&str) -> Option<Vec<(&'static str, String)>>,
) -> Result<String> {
    let editor = Editor::new(text)?;
    // The tables of a catalog, and what ALTER makes of one, could not be kept from their real systems.
    let reaches_out = |words: &&Vec<Word>| {
        words.first().is_some_and(|first| first.is("ALTER") || first.is("CALL"))
            || words.iter().take(3).any(|word| word.is("CATALOG"))
    };
    if let Some(words) = editor.statements.iter().find(reaches_out) {
        let line = text[..words[0].at.start].matches('\n').count() + 1;
        return refuse(format!(
            "line {line} of the script may reach the job's real tables; declare each table with CREATE TABLE alone"
        ));
    }
    let mut edits = editor.dropping_hints("OPTIONS");
    for (name, words) in editor.tables() {
        let Some(options) = options(name) else { continue };
        let options =
            Vec::from_iter(options.iter().map(|(key, value)| format!("{} = {}", literal(key), literal(value))));
        let with = format!("WITH ({})", options.join(", "));
        let head = &words[..words.iter().position(|word| word.depth == 0 && word.is("AS")).unwrap_or(words.len())];
        let clause = |keyword| head.iter().position(|word| word.depth == 0 && word.is(keyword));
        match (clause("WITH").and_then(|at| through_parentheses(&head[at..])), clause("LIKE")) {
            (Some(at), _) => edits.push((at, with)),
            (None, Some(like)) => edits.push((head[like].at.start..head[like].at.start, with + " ")),
            (None, None) => {}
        }
        edits.extend(
            clause("PARTITIONED").and_then(|at| through_parentheses(&head[at..])).map(|at| (at, String::new())),
        );
        let ends_type = |at: usize| {
            at >= 2 && head[at - 1].token != Token::Comma && head[at - 1].depth == 1
                || at >= 2 && head[at - 1].token == Token::RParen
        };
        for (at, word) in
            head.iter().enumerate().filter(|&(at, word)| word.depth == 1 && word.is("METADATA") && ends_type(at))
        {
            let in_clause = |next: &&Word| {
                next.is("FROM") || next.is("VIRTUAL") || matches!(next.token, Token::SingleQuotedString(_))
            };
            edits.push((
                head[at - 1].at.end..head[at + 1..].iter().take_while(in_clause).last().unwrap_or(word).at.end,
                String::new(),
            ));
        }
    }
    Ok(editor.apply(edits))
}

/// The script without the statements that insert only into other tables than these.
pub(crate) fn writing_only(text: &str, is_wanted: impl Fn(&str) -> bool) -> Result<String> {
    let editor = Editor::new(text)?;
    let mut edits = Edits::new();
    let mut in_set = false;
    for words in editor.statements.iter().filter(|words| !words.is_empty()) {
        in_set = (in_set || words.iter().take(3).any(|word| word.is("STATEMENT"))) && !words[0].is("END");
        let target = words
            .iter()
            .skip(2)
            .take_while(|word| !word.is("SELECT") && word.token != Token::LParen)
            .filter_map(Word::text);
        if words[0].is("INSERT") && !in_set && !Vec::from_iter(target).into_iter().any(&is_wanted) {
            let end = words[words.len() - 1].at.end;
            edits.push((words[0].at.start..text[end..].find(';').map_or(end, |at| end + at + 1), String::new()));
        }
    }
    Ok(editor.apply(edits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_connectors_change() {
        let script = "-- é; WITH (x)\ncreate temporary table if not exists c.d.`a b` (metadata INT, t TIMESTAMP(3) METADATA FROM 'timestamp' VIRTUAL, \
                      o BIGINT METADATA COMMENT 'x') PARTITIONED BY (o) with ('connector' = 'kafka', 'p' = ');');\n\
                      CREATE TABLE copy LIKE `a b`; CREATE TABLE kept (a INT) WITH ('a' = 'b');\n\
                      CREATE TABLE made WITH ('connector' = 'jdbc') AS WITH x AS (SELECT 1) SELECT * FROM x /*+ OPTIONS('path' = 'p') */";
        let changed = with_connectors(script, |table| (table != "kept").then(|| vec![("name", format!("{table}'s"))]));
        assert_eq!(
            changed.unwrap(),
            "-- é; WITH (x)\ncreate temporary table if not exists c.d.`a b` (metadata INT, t TIMESTAMP(3), \
             o BIGINT COMMENT 'x')  WITH ('name' = 'a b''s');\n\
             CREATE TABLE copy WITH ('name' = 'copy''s') LIKE `a b`; CREATE TABLE kept (a INT) WITH ('a' = 'b');\n\
             CREATE TABLE made WITH ('name' = 'made''s') AS WITH x AS (SELECT 1) SELECT * FROM x  "
        );
        assert!(with_connectors("SELECT 1;\nUSE CATALOG hive", |_| None).unwrap_err().to_string().contains("line 2"));
    }

    #[test]
    fn a_delay_replaces_the_expression_of_one_table() {
        let table = |name: &str, clause: &str| {
            format!("CREATE TABLE {name} (`t` TIMESTAMP(3), WATERMARK FOR `t` AS {clause}, x INT);")
        };
        let script = table("a", "t") + &table("b", "COALESCE(t, u) - INTERVAL '1' SECOND");
        assert_eq!(with_watermark_delay(&script, "b", "t", "I").unwrap(), table("a", "t") + &table("b", "`t` - I"));
        assert!(with_watermark_delay(&script, "b", "x", "I").is_err());
    }

    #[test]
    fn settings_are_read_and_replaced() {
        let script = "SET 'a.b' = '1 s'; set c.d-e = 2 min; SELECT a = 1";
        assert_eq!(settings(script), [("a.b".into(), "1 s".into()), ("c.d-e".into(), "2 min".into())]);
        let changed = with_settings(script, &[("c.d-e".into(), "x".into()), ("f".into(), "y".into())]);
        assert_eq!(changed.unwrap(), "SET 'f' = 'y';\nSET 'a.b' = '1 s'; SET 'c.d-e' = 'x'; SELECT a = 1");
    }

    #[test]
    fn other_jobs_are_left_out() {
        let set = "EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT 1; INSERT INTO b SELECT 1; END;";
        let script = format!("INSERT INTO b SELECT * FROM a;INSERT INTO d.a (x) SELECT 1;{set}");
        assert_eq!(writing_only(&script, |table| table == "a").unwrap(), format!("INSERT INTO d.a (x) SELECT 1;{set}"));
    }
}
