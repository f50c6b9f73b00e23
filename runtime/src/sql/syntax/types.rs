//! Data types as scripts write them.

use dyetrace_trace::{Column, DataType};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::sql::error::{Result, fail, unknown, unsupported};

const TYPE_NAMES: &str = "BOOLEAN TINYINT SMALLINT INT INTEGER BIGINT FLOAT DOUBLE DECIMAL NUMERIC CHAR VARCHAR STRING \
    BINARY VARBINARY BYTES DATE TIME TIMESTAMP TIMESTAMP_LTZ ARRAY MAP ROW";
/// Types nest within expressions, and share their room in the graph's JSON.
const MAX_TYPE_NESTING: usize = 10;

impl Cursor {
    pub fn data_type(&mut self) -> Result<DataType> {
        self.inner_type(1)
    }

    fn inner_type(&mut self, mut depth: usize) -> Result<DataType> {
        self.check_type_depth(depth)?;
        let mut data_type = self.named_type(depth)?;
        loop {
            self.accept_any(&["NOT NULL", "NULL"]);
            if !self.accept("ARRAY") {
                return Ok(data_type);
            }
            depth += 1;
            self.check_type_depth(depth)?;
            data_type = DataType::Array { element: Box::new(data_type) };
        }
    }

    fn check_type_depth(&self, depth: usize) -> Result<()> {
        if depth > MAX_TYPE_NESTING {
            return fail(self.at(), format!("this type is nested more than {MAX_TYPE_NESTING} levels deep"));
        }
        Ok(())
    }

    fn named_type(&mut self, depth: usize) -> Result<DataType> {
        let at = self.at();
        let Some(name) = self.bare_word(0).map(str::to_uppercase) else { return self.expected("a data type") };
        self.advance();
        Ok(match name.as_str() {
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" => DataType::Tinyint,
            "SMALLINT" => DataType::Smallint,
            "INT" | "INTEGER" => DataType::Int,
            "BIGINT" => DataType::Bigint,
            "FLOAT" | "REAL" => DataType::Float,
            "DOUBLE" => {
                self.accept("PRECISION");
                DataType::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal_type()?,
            "CHAR" | "CHARACTER" => DataType::Char { length: self.length()?.unwrap_or(1) },
            "STRING" | "VARCHAR" => self.length().map(|_| DataType::String)?,
            "BYTES" | "BINARY" | "VARBINARY" => self.length().map(|_| DataType::Bytes)?,
            "DATE" => DataType::Date,
            "TIME" => {
                let precision = self.precision(0)?;
                self.accept("WITHOUT TIME ZONE");
                DataType::Time { precision }
            }
            "TIMESTAMP" => {
                let precision = self.precision(6)?;
                match self.accept_any(&["WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]) {
                    Some("WITH LOCAL TIME ZONE") => DataType::TimestampLtz { precision },
                    _ => DataType::Timestamp { precision },
                }
            }
            "TIMESTAMP_LTZ" => DataType::TimestampLtz { precision: self.precision(6)? },
            "ARRAY" => {
                self.expect_token(&Token::Lt)?;
                let element = Box::new(self.inner_type(depth + 1)?);
                self.expect_token(&Token::Gt)?;
                DataType::Array { element }
            }
            "MAP" => {
                self.expect_token(&Token::Lt)?;
                let key = Box::new(self.inner_type(depth + 1)?);
                self.expect_token(&Token::Comma)?;
                let value = Box::new(self.inner_type(depth + 1)?);
                self.expect_token(&Token::Gt)?;
                DataType::Map { key, value }
            }
            "ROW" => self.row_type(depth)?,
            "MULTISET" | "RAW" | "INTERVAL" | "VARIANT" | "STRUCTURED" => {
                return unsupported(at, format!("the type {name}"));
            }
            _ => return unknown(at, "data type", &name, TYPE_NAMES.split(' ')),
        })
    }

    fn row_type(&mut self, depth: usize) -> Result<DataType> {
        let close = if self.accept_token(&Token::LParen) {
            Token::RParen
        } else {
            self.expect_token(&Token::Lt).map(|()| Token::Gt)?
        };
        let fields = self.list(|cursor| {
            let field = Column::new(cursor.name()?.text, cursor.inner_type(depth + 1)?);
            if cursor.accept("COMMENT") || matches!(cursor.peek(0), Token::SingleQuotedString(_)) {
                cursor.string()?;
            }
            Ok(field)
        })?;
        self.expect_token(&close)?;
        Ok(DataType::Row { fields })
    }

    fn decimal_type(&mut self) -> Result<DataType> {
        let at = self.at();
        let digits: Vec<u8> = match self.peek(0) {
            Token::LParen => self.parenthesized(|cursor| cursor.list(Self::whole_number))?,
            _ => vec![10],
        };
        match digits[..] {
            [precision @ 1..=38] => Ok(DataType::Decimal { precision, scale: 0 }),
            [precision @ 1..=38, scale] if scale <= precision => Ok(DataType::Decimal { precision, scale }),
            _ => fail(at, "DECIMAL takes a precision from 1 to 38 and a scale from 0 to the precision"),
        }
    }

    pub fn length(&mut self) -> Result<Option<u32>> {
        (self.peek(0) == &Token::LParen).then(|| self.parenthesized(Self::whole_number)).transpose()
    }

    fn precision(&mut self, default: u8) -> Result<u8> {
        let at = self.at();
        match self.length()? {
            None => Ok(default),
            Some(precision @ 0..=9) => Ok(precision as u8),
            Some(_) => fail(at, "the precision of a time is from 0 to 9"),
        }
    }
}
