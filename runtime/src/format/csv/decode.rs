//! Reads CSV records as rows.

use dyetrace_trace::{Column, DataType, RowBuilder, Value};

use super::Csv;
use super::record::Record;
use crate::format::scalar::{self, Standard};
use crate::format::{Decoder, Item, MAX_RECORD_BYTES, Progress, excerpt, too_long};

const USUAL_DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(crate) struct CsvDecoder {
    csv: Csv,
    columns: Vec<Column>,
    record: Record,
    /// For each column, its field in a record. Only a header changes it.
    positions: Vec<usize>,
    width: usize,
    /// Until a file's first row, a line may be a title or a header, and may show another delimiter.
    at_start: bool,
    has_header: bool,
    builder: RowBuilder,
}

impl Decoder for CsvDecoder {
    fn message(&mut self, bytes: &[u8], items: &mut Vec<Item>) -> Result<(), String> {
        self.at_start = false;
        if self.line(bytes, items)? == Progress::Continues {
            self.line(&[], items)?;
        }
        Ok(())
    }

    fn line(&mut self, line: &[u8], items: &mut Vec<Item>) -> Result<Progress, String> {
        if self.record.is_open() && (line.is_empty() || self.record.size() > MAX_RECORD_BYTES) {
            self.record.clear();
            let problem = if line.is_empty() { "a quote is never closed".into() } else { too_long() };
            return self.reject(problem + &self.unquoted_hint(), items).map(|()| Progress::Complete);
        }
        let is_comment = !self.record.is_open() && line.trim_ascii_start().starts_with(b"#");
        if !self.record.is_open() {
            if line.is_empty() || (self.csv.allow_comments && (is_comment || line.trim_ascii().is_empty())) {
                return Ok(Progress::Complete);
            }
            if matches!(line, b"\n" | b"\r" | b"\r\n") {
                return self.blank_line(items).map(|()| Progress::Complete);
            }
            if self.at_start && self.csv.delimiter.is_none() && !self.csv.ignore_errors {
                self.detect_delimiter(line, items);
            }
        }
        // Looking for a comment, Flink passes over a line's leading spaces for good.
        let indent = line.iter().take_while(|byte| **byte == b' ' && self.csv.allow_comments && !self.record.is_open());
        self.record.feed(&line[indent.count()..]);
        if self.record.is_open() {
            return Ok(Progress::Continues);
        }
        if let Err(problem) = self.row(items) {
            let excuse = if self.csv.ignore_errors { None } else { self.excuse(is_comment) };
            match excuse {
                Some(notice) => items.push(Item::Notice(notice)),
                None => self.reject(problem, items)?,
            }
        }
        Ok(Progress::Complete)
    }
}

impl CsvDecoder {
    pub(in crate::format) fn new(csv: Csv, columns: &[Column]) -> Self {
        Self {
            record: Record::new(&csv, csv.delimiter()),
            csv,
            columns: columns.to_vec(),
            positions: (0..columns.len()).collect(),
            width: columns.len(),
            at_start: true,
            has_header: false,
            builder: RowBuilder::default(),
        }
    }

    fn setting(&self, key: &str, value: &str) -> String {
        format!("'{}{key}' = '{value}'", self.csv.prefix)
    }

    fn unquoted_hint(&self) -> String {
        format!("; if quotes are plain text here, set {}", self.setting("disable-quote-character", "true"))
    }

    fn reject(&self, problem: String, items: &mut Vec<Item>) -> Result<(), String> {
        if !self.csv.ignore_errors {
            return Err(format!(
                "{problem}; {} carries on past such rows",
                self.setting("ignore-parse-errors", "true")
            ));
        }
        items.push(Item::Skipped(problem));
        Ok(())
    }

    /// To Flink it is a record of one empty field.
    fn blank_line(&mut self, items: &mut Vec<Item>) -> Result<(), String> {
        let first = self.columns.first().map(|column| self.value("", &column.data_type));
        match first {
            Some(first) if self.csv.ignore_errors || (self.columns.len() == 1 && first.is_some()) => {
                self.builder.clear();
                self.builder.push(&first.unwrap_or_default());
                (1..self.columns.len()).for_each(|_| self.builder.push(&Value::Null));
                let fix = self.setting("allow-comments", "true");
                items.push(Item::Notice(format!("an empty line is read as a row, as on Flink; {fix} skips it")));
                items.push(Item::insert(self.builder.finish()));
            }
            _ => {
                let fix = self.setting("allow-comments", "true");
                items.push(Item::Notice(format!("empty lines are skipped; Flink needs {fix} for that")));
            }
        }
        Ok(())
    }

    fn detect_delimiter(&mut self, line: &[u8], items: &mut Vec<Item>) {
        let width_with = |delimiter: u8| {
            let mut record = Record::new(&self.csv, delimiter);
            record.feed(line);
            record.len()
        };
        let fitting = USUAL_DELIMITERS.into_iter().find(|delimiter| width_with(*delimiter) == self.columns.len());
        if let Some(delimiter) = fitting.filter(|delimiter| *delimiter != b',' && self.columns.len() > 1) {
            let shown = delimiter.escape_ascii().to_string();
            let fix = self.setting("field-delimiter", &shown);
            items.push(Item::Notice(format!("fields are read as separated by '{shown}'; Flink needs {fix} for that")));
            self.csv.delimiter = Some(delimiter);
            self.record = Record::new(&self.csv, delimiter);
        }
    }

    fn row(&mut self, items: &mut Vec<Item>) -> Result<(), String> {
        if self.record.malformed {
            return Err(format!("text follows a closing quote{}", self.unquoted_hint()));
        }
        // Flink allows one delimiter at the end of a line.
        let trailing = self.record.len() == self.width + 1
            && self.record.raw(self.width).is_some_and(|f| f.trim_ascii().is_empty());
        if (self.record.len() > self.width && !trailing) || (self.record.len() < self.width && !self.csv.ignore_errors)
        {
            return Err(self.wrong_width());
        }
        if self.record.len() < self.width {
            items.push(Item::Nulled(self.wrong_width()));
        }
        self.builder.clear();
        for (column, &position) in self.columns.iter().zip(&self.positions) {
            let Some(field) = self.record.raw(position) else {
                self.builder.push(&Value::Null);
                continue;
            };
            let text = str::from_utf8(field).map(Into::into).unwrap_or_else(|_| {
                items.push(Item::Notice("the text is not UTF-8, so some characters are lost; save it as UTF-8".into()));
                String::from_utf8_lossy(field)
            });
            if column.data_type == DataType::String && !self.is_null(&text) {
                self.builder.push_str(&text);
                continue;
            }
            match self.value(&text, &column.data_type) {
                Some(Value::Null) if self.is_null(&text) => self.builder.push(&Value::Null),
                Some(value) => {
                    items.extend(scalar::misreading(&text, &value, &column.name, &column.data_type));
                    self.builder.push(&value);
                }
                None => self.builder.push(&self.unreadable(&text, column, items)?),
            }
        }
        if std::mem::take(&mut self.at_start) && self.header().is_some() {
            items.push(Item::Notice("the header is read as a row, as on Flink; remove it, or filter it out".into()));
        }
        items.push(Item::insert(self.builder.finish()));
        Ok(())
    }

    fn is_null(&self, text: &str) -> bool {
        self.csv.null_literal.as_deref() == Some(text)
    }

    fn value(&self, text: &str, data_type: &DataType) -> Option<Value> {
        let parts = || text.split(&self.csv.element_delimiter).filter(|_| !text.is_empty());
        let part = |text, data_type| self.value(text, data_type).or(self.csv.ignore_errors.then_some(Value::Null));
        match data_type {
            _ if self.is_null(text) => Some(Value::Null),
            DataType::Array { element } => {
                parts().map(|text| part(text, element)).collect::<Option<_>>().map(Value::Array)
            }
            DataType::Row { .. } if text.is_empty() => Some(Value::Null),
            DataType::Row { fields } => {
                let mut parts = parts();
                let values = fields.iter().map(|field| part(parts.next()?, &field.data_type));
                values.collect::<Option<_>>().map(Value::Row)
            }
            _ => scalar::parse(text, data_type, Standard::Sql),
        }
    }

    /// What becomes of a field that Flink cannot read.
    #[cold]
    fn unreadable(&self, text: &str, column: &Column, items: &mut Vec<Item>) -> Result<Value, String> {
        let Column { name, data_type } = column;
        let example = scalar::example(data_type, Standard::Sql);
        let respelled = scalar::parse_respelled(text, data_type).filter(|_| !self.csv.ignore_errors);
        if let (Some(value), Some(example)) = (respelled, &example) {
            items.push(Item::Notice(format!("column {name} is read, but Flink needs it written like {example}")));
            return Ok(value);
        }
        let looks_null = ["", "na", "n/a", "null", "none", "nil", "nan", "-", "\\n"].contains(&&*text.to_lowercase());
        let hint = match example {
            _ if looks_null => format!("; if it stands for NULL, set {}", self.setting("null-literal", text)),
            _ if self.at_start && !self.has_header && text.starts_with(char::is_alphabetic) => {
                "; if this line is a header, remove it".into()
            }
            Some(example) => format!("; write it like {example}, or read it as STRING and convert it in the query"),
            None => String::new(),
        };
        let problem = format!("column {name}: {} is not a value of type {data_type}{hint}", excerpt(text));
        if !self.csv.ignore_errors {
            return Err(problem);
        }
        items.push(Item::Nulled(problem));
        Ok(Value::Null)
    }

    fn wrong_width(&self) -> String {
        let unnamed = self.columns.iter().zip(self.named_fields()).filter(|(_, field)| field.is_none());
        let unnamed: Vec<_> = unnamed.map(|(column, _)| column.name.as_str()).collect();
        if self.at_start && !unnamed.is_empty() && unnamed.len() * 2 < self.columns.len() {
            return format!("the header has no column {}", unnamed.join(", "));
        }
        let line = self.record.fields().collect::<Vec<_>>().join(&char::from(self.csv.delimiter()).to_string());
        let mut others = USUAL_DELIMITERS.into_iter().filter(|other| *other != self.csv.delimiter());
        let hint = others.find(|other| line.split(char::from(*other)).count() == self.width).filter(|_| self.width > 1);
        let hint =
            hint.map(|other| format!("; set {}", self.setting("field-delimiter", &other.escape_ascii().to_string())));
        let (found, wanted) = (self.record.len(), self.width);
        format!("expected {wanted} fields and found {found} in {}{}", excerpt(&line), hint.unwrap_or_default())
    }

    /// For each column, the field that holds its name.
    fn named_fields(&self) -> Vec<Option<usize>> {
        let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let names: Vec<_> = self.record.fields().map(|field| plain(&field)).collect();
        self.columns.iter().map(|column| names.iter().position(|name| *name == plain(&column.name))).collect()
    }

    /// If the record names the columns, the field of each.
    fn header(&self) -> Option<Vec<usize>> {
        let found = self.named_fields();
        let in_place = found.iter().enumerate().filter(|(column, field)| **field == Some(*column)).count();
        let partly_renamed = in_place * 2 >= found.len() && in_place == found.iter().flatten().count();
        let positional = (partly_renamed && self.record.len() == found.len()).then(|| (0..found.len()).collect());
        found.into_iter().collect::<Option<_>>().or(positional)
    }

    /// Why a record that is no row can be passed over.
    fn excuse(&mut self, is_comment: bool) -> Option<String> {
        let filled: Vec<_> = self.record.fields().filter(|field| !field.trim().is_empty()).collect();
        let is_title = matches!(&filled[..], [only] if only.starts_with(char::is_alphabetic))
            && (self.columns.len() > 2 || filled[0].contains([' ', '=']));
        let skipped = |what: &str| Some(format!("{what} is skipped; Flink cannot do that, so remove it for Flink"));
        if is_comment {
            return Some(format!(
                "comments are skipped; Flink needs {} for that",
                self.setting("allow-comments", "true")
            ));
        }
        match self.header() {
            _ if filled.is_empty() => skipped("an empty row"),
            Some(positions) => {
                let moved = positions.iter().enumerate().any(|(column, field)| column != *field);
                (self.positions, self.width, self.has_header) = (positions, self.record.len(), true);
                skipped(if moved { "the header, which puts the columns in another order," } else { "the header" })
            }
            None if self.at_start && is_title && self.columns.len() > 1 => skipped("a title"),
            None => None,
        }
    }
}
