//! Users' own SQL: read-only, over readable views of one run.

use serde_json::Value as Json;

use crate::error::code;
use crate::{Reader, Result, RunInfo, StoreError, views};

/// An answer is held in memory, so it may not be larger.
const MAX_ANSWER_BYTES: usize = 1 << 30;
/// Functions that reach beyond the trace. A read-only session is refused table functions such as `url` by the server.
const FORBIDDEN_FUNCTIONS: [&str; 2] = ["file", "catboostevaluate"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SqlTable {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Json>>,
    /// There were more rows than asked for.
    pub cut: bool,
}

impl Reader {
    /// Runs one `SELECT`, `SHOW TABLES` or `DESCRIBE VIEW`. Without a run, only the view `runs` has rows. A
    /// `max_rows` of 0 means all.
    pub fn sql(&self, run: Option<&RunInfo>, query: &str, max_rows: usize) -> Result<SqlTable> {
        let operators = run.map(|run| self.control_where(&views::graphs(run))).transpose()?.unwrap_or_default();
        let views = views::of(run, &operators);
        let query = query.trim().trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        let (verb, rest) = query.split_once(char::is_whitespace).unwrap_or((query, ""));
        let statement = match verb.to_ascii_uppercase().as_str() {
            "SHOW" if rest.trim().eq_ignore_ascii_case("tables") => {
                let rows = views.iter().map(|view| vec![view.name.clone().into(), view.about.clone().into()]);
                return Ok(SqlTable { columns: vec!["name".into(), "about".into()], rows: rows.collect(), cut: false });
            }
            "DESCRIBE" | "DESC" => {
                let name = rest.trim_start().strip_prefix("TABLE ").unwrap_or(rest);
                let (select, name) = (views::with(&views, name), name.trim());
                let mut table = self.guest_query(&format!("DESCRIBE ({select} SELECT * FROM {name})"), max_rows)?;
                table.columns.truncate(2);
                table.rows.iter_mut().for_each(|row| row.truncate(2));
                return Ok(table);
            }
            _ => format!("{} SELECT * FROM (\n{query}\n)", views::with(&views, query)),
        };
        self.check(query)?;
        self.guest_query(&statement, max_rows).map_err(|error| without_views(error, &views))
    }

    /// Has the server parse the query alone, so that a syntax error's position is in the user's own text.
    fn check(&self, query: &str) -> Result<()> {
        const EXPLAIN: &str = "EXPLAIN AST ";
        let refused = || StoreError::Invalid("only SELECT, SHOW TABLES and DESCRIBE can be used on a trace".into());
        let tree = match self.guest_query(&format!("{EXPLAIN}{query}"), 0) {
            Err(StoreError::Refused { code: code::SYNTAX_ERROR, message }) => {
                return Err(StoreError::Invalid(syntax_error(&message, EXPLAIN.len())));
            }
            tree => tree?,
        };
        let nodes = Vec::from_iter(tree.rows.iter().filter_map(|row| row.first()?.as_str()).map(str::trim_start));
        if !nodes.first().is_some_and(|root| root.starts_with("Select")) {
            return Err(refused());
        }
        let functions = nodes.iter().filter_map(|node| node.strip_prefix("Function ")?.split(' ').next());
        match functions.map(str::to_lowercase).find(|name| FORBIDDEN_FUNCTIONS.contains(&name.as_str())) {
            Some(name) => Err(StoreError::Invalid(format!("{name}() is not allowed: a query reads only the trace"))),
            None => Ok(()),
        }
    }

    fn guest_query(&self, statement: &str, max_rows: usize) -> Result<SqlTable> {
        let query = self
            .limited(self.store.connection().guest.clone())
            .with_setting("readonly", "1")
            .with_setting("max_query_size", (16 << 20).to_string())
            .with_setting("output_format_json_quote_64bit_integers", "0")
            .with_setting("output_format_json_quote_denormals", "1")
            .with_setting("output_format_json_quote_decimals", "1")
            .with_setting("output_format_decimal_trailing_zeros", "1")
            .with_setting("output_format_json_validate_utf8", "1")
            .with_setting("http_write_exception_in_output_format", "0")
            .query_raw(statement);
        // The names, the rows, and one more to show that there are more.
        let wanted_lines = if max_rows == 0 { usize::MAX } else { max_rows.saturating_add(2) };
        let text = self.wait(async {
            let mut cursor = query.fetch_bytes("JSONCompactEachRowWithNames")?;
            let (mut text, mut lines) = (Vec::new(), 0);
            while lines < wanted_lines
                && text.len() <= MAX_ANSWER_BYTES
                && let Some(chunk) = cursor.next().await?
            {
                lines += chunk.iter().filter(|&&byte| byte == b'\n').count();
                text.extend_from_slice(&chunk);
            }
            Ok(text)
        })?;
        if text.len() > MAX_ANSWER_BYTES {
            return Err(StoreError::Invalid("the answer is larger than 1 GiB: add a LIMIT".into()));
        }
        let unreadable = |_| StoreError::Invalid("the answer cannot be read: leave out FORMAT".into());
        let mut lines = text.split_inclusive(|&byte| byte == b'\n').take(wanted_lines);
        let columns = serde_json::from_slice(lines.next().unwrap_or(b"[]")).map_err(unreadable)?;
        let mut rows = lines.map(serde_json::from_slice).collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        let cut = max_rows != 0 && rows.len() > max_rows;
        rows.truncate(rows.len() - usize::from(cut));
        Ok(SqlTable { columns, rows, cut })
    }
}

/// Keeps the place of a syntax error, counted from the user's first character, and drops the list of all keywords.
fn syntax_error(message: &str, prefix: usize) -> String {
    let message = message.split(" Expected one of").next().unwrap_or(message);
    let shifted = message.split_once("position ").and_then(|(before, after)| {
        let (position, after) = after.split_once(' ')?;
        Some(format!("{before}position {} {after}", position.parse::<usize>().ok()?.checked_sub(prefix)?))
    });
    shifted.unwrap_or_else(|| message.into())
}

/// ClickHouse quotes the whole statement, with the views' definitions, which the user never wrote.
fn without_views(error: StoreError, views: &[views::View]) -> StoreError {
    let StoreError::Refused { code, message } = error else { return error };
    let mut short = [" in scope ", " In scope ", ": In scope "]
        .iter()
        .fold(message.as_str(), |text, scope| text.split(scope).next().unwrap_or(text))
        .to_owned();
    if code == code::UNKNOWN_TABLE {
        let names = Vec::from_iter(views.iter().map(|view| view.name.as_str()));
        short = format!("{short}; the views are {}", names.join(", "));
    } else if let Some((_, hint)) = message.rsplit_once("Maybe you meant").filter(|_| !short.contains("Maybe you")) {
        short = format!("{short}. Maybe you meant{hint}");
    }
    StoreError::Refused { code, message: short }
}
