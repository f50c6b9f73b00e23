//! Operators and operands, with the precedence that they have in Flink.

use dyetrace_trace::DataType;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{Call, Expr, ExprKind, Location, OrderItem, Over, OverWindow};
use crate::sql::error::{Result, fail, unsupported};
use crate::sql::scalar::{integer, null};

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Membership,
    Sum,
    Product,
    Sign,
}

const NILADIC: [&str; 5] = ["CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIMESTAMP", "LOCALTIME"];
const POSTFIX: [&str; 6] = ["IS NULL", "IS NOT NULL", "IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE"];

impl Cursor {
    pub fn expr(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Any)
    }

    /// An expression that stops before `IN`, `AND` and the comparisons.
    pub fn term(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Membership)
    }

    pub fn exprs(&mut self) -> Result<Vec<Expr>> {
        self.list(Self::expr)
    }

    fn tighter_than(&mut self, floor: Level) -> Result<Expr> {
        self.nested(|cursor| {
            let mut left = cursor.prefixed()?;
            while let Some(level) = cursor.next_level().filter(|level| *level > floor) {
                cursor.deepen()?;
                left = cursor.infix(left, level)?;
            }
            Ok(left)
        })
    }

    fn next_level(&self) -> Option<Level> {
        let word = usize::from(self.sees("NOT"));
        Some(match self.peek(0) {
            Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => Level::Comparison,
            Token::Plus | Token::Minus => Level::Sum,
            Token::Mul | Token::Div | Token::Mod | Token::StringConcat => Level::Product,
            _ if self.sees("OR") => Level::Or,
            _ if self.sees("AND") => Level::And,
            _ if self.sees("IS") => Level::Is,
            _ if ["IN", "BETWEEN", "LIKE", "SIMILAR"].iter().any(|name| self.is_word(word, name)) => Level::Membership,
            _ => return None,
        })
    }

    fn infix(&mut self, left: Expr, level: Level) -> Result<Expr> {
        let at = self.at();
        match level {
            Level::Or | Level::And => {
                let word = if level == Level::Or { "OR" } else { "AND" };
                let mut terms = vec![left];
                while self.accept(word) {
                    terms.push(self.tighter_than(level)?);
                }
                Ok(Expr::call(at, word, terms))
            }
            Level::Is => self.test(left),
            Level::Membership => {
                let negated = self.accept("NOT");
                Ok(negate_if(negated, self.membership(left)?))
            }
            _ => {
                let function = match self.peek(0) {
                    Token::Mod => "MOD".into(),
                    symbol => symbol.to_string(),
                };
                self.advance();
                if let Some(word @ ("ALL" | "ANY" | "SOME")) = self.function_name().as_deref() {
                    return unsupported(self.at(), format!("a comparison with {word}"));
                }
                Ok(Expr::call(at, &function, vec![left, self.tighter_than(level)?]))
            }
        }
    }

    fn test(&mut self, value: Expr) -> Result<Expr> {
        let at = self.at();
        if let Some(function) = self.accept_any(&POSTFIX) {
            return Ok(Expr::call(at, function, vec![value]));
        }
        if let Some(function) = self.accept_any(&["IS DISTINCT FROM", "IS NOT DISTINCT FROM"]) {
            return Ok(Expr::call(at, function, vec![value, self.tighter_than(Level::Comparison)?]));
        }
        self.advance();
        let negated = self.accept("NOT");
        let function = match self.accept_any(&["UNKNOWN", "JSON"]) {
            Some("UNKNOWN") => "IS NULL".into(),
            Some(_) => {
                format!("IS JSON {}", self.accept_any(&["VALUE", "OBJECT", "ARRAY", "SCALAR"]).unwrap_or("VALUE"))
            }
            None => return self.expected("NULL, TRUE, FALSE, UNKNOWN, DISTINCT FROM or JSON"),
        };
        Ok(negate_if(negated, Expr::call(at, &function, vec![value])))
    }

    fn membership(&mut self, value: Expr) -> Result<Expr> {
        let at = self.at();
        let mut function = self.expect_any(&["IN", "BETWEEN", "LIKE", "SIMILAR TO"])?;
        if function == "IN" && self.sees_subquery() {
            let query = Box::new(self.parenthesized(Self::query)?);
            return Ok(Expr { kind: ExprKind::InQuery { value: Box::new(value), query }, at });
        }
        let mut args = vec![value];
        match function {
            "IN" => args.extend(self.parenthesized(Self::exprs)?),
            "BETWEEN" => {
                if self.accept_any(&["SYMMETRIC", "ASYMMETRIC"]) == Some("SYMMETRIC") {
                    function = "BETWEEN SYMMETRIC";
                }
                args.push(self.term()?);
                self.expect("AND")?;
                args.push(self.term()?);
            }
            _ => {
                args.push(self.term()?);
                if self.accept("ESCAPE") {
                    args.push(self.term()?);
                }
            }
        }
        Ok(Expr::call(at, function, args))
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let at = self.at();
        if let Some(literal) = self.literal()? {
            return Ok(Expr::literal(at, literal));
        }
        if self.accept("NOT") {
            return Ok(Expr::call(at, "NOT", vec![self.tighter_than(Level::Not)?]));
        }
        if self.accept_token(&Token::Minus) {
            return Ok(Expr::call(at, "-", vec![self.tighter_than(Level::Sign)?]));
        }
        if self.accept_token(&Token::Plus) {
            return self.tighter_than(Level::Sign);
        }
        let mut value = self.operand()?;
        loop {
            if self.accept_token(&Token::LBracket) {
                value = Expr::call(at, "ITEM", vec![value, self.expr()?]);
                self.expect_token(&Token::RBracket)?;
            } else if self.accept_token(&Token::Period) {
                value = Expr { kind: ExprKind::Field { row: Box::new(value), name: self.word()? }, at };
            } else {
                return Ok(value);
            }
            self.deepen()?;
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        let at = self.at();
        if self.sees_subquery() {
            return Ok(Expr { kind: ExprKind::Subquery(Box::new(self.parenthesized(Self::query)?)), at });
        }
        if self.peek(0) == &Token::LParen {
            let mut values = self.parenthesized(Self::exprs)?;
            if self.sees("OVERLAPS") {
                return unsupported(self.at(), "OVERLAPS");
            }
            let is_difference = matches!(&values[..], [only] if matches!(only.as_call(), Some(("-", [_, _]))));
            if is_difference && ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"].iter().any(|unit| self.sees(unit))
            {
                return unsupported(self.at(), "the interval between two times, unlike TIMESTAMPDIFF,");
            }
            return Ok(if values.len() == 1 { values.remove(0) } else { Expr::call(at, "ROW", values) });
        }
        if self.accept("CASE") {
            return self.case(at);
        }
        if self.accept("EXISTS") {
            return Ok(Expr { kind: ExprKind::Exists(Box::new(self.parenthesized(Self::query)?)), at });
        }
        if self.peek(1) == &Token::LBracket
            && let Some(function) = self.accept_any(&["ARRAY", "MAP"])
        {
            self.advance();
            let elements = self.exprs()?;
            self.expect_token(&Token::RBracket)?;
            return Ok(Expr::call(at, function, elements));
        }
        if let Some(function) = self.function_name()
            && (self.sees_name() || self.sees("LEFT") || self.sees("RIGHT"))
        {
            self.advance();
            return self.function_call(function, at);
        }
        if let Some(function) = self.accept_any(&NILADIC) {
            return Ok(Expr::call(at, function, Vec::new()));
        }
        if !self.sees_name() {
            return self.expected("an expression");
        }
        let path = self.path()?;
        if self.peek(0) == &Token::LParen {
            return unsupported(at, format!("the catalog function `{}`", super::dotted(&path)));
        }
        Ok(Expr { kind: ExprKind::Path(path), at })
    }

    /// The next word in upper case, if a bracket follows it.
    pub fn function_name(&self) -> Option<String> {
        match (self.peek(0), self.peek(1)) {
            (Token::Word(word), Token::LParen) => Some(word.value.to_uppercase()),
            _ => None,
        }
    }

    /// In `CASE x WHEN a, b`, each condition is an `IN` that lacks its `x`, which the binder adds.
    fn case(&mut self, at: Location) -> Result<Expr> {
        let simple = !self.sees("WHEN");
        let mut args = if simple { vec![self.expr()?] } else { Vec::new() };
        self.expect("WHEN")?;
        loop {
            args.push(if simple { Expr::call(self.at(), "IN", self.exprs()?) } else { self.expr()? });
            self.expect("THEN")?;
            args.push(self.expr()?);
            if !self.accept("WHEN") {
                break;
            }
        }
        args.push(if self.accept("ELSE") { self.expr()? } else { Expr::literal(at, null(DataType::Null)) });
        self.expect("END")?;
        Ok(Expr::call(at, if simple { "SIMPLE CASE" } else { "CASE" }, args))
    }

    fn function_call(&mut self, function: String, at: Location) -> Result<Expr> {
        if function == "CAST" || function == "TRY_CAST" {
            return self.parenthesized(|cursor| cursor.cast(function != "CAST", at));
        }
        let mut call = Call { function, ..Call::default() };
        self.parenthesized(|cursor| {
            call.distinct = cursor.accept_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
            call.args = cursor.arguments(&call.function)?;
            Ok(())
        })?;
        if let Some(clause) = ["WITHIN GROUP", "IGNORE NULLS", "RESPECT NULLS"].into_iter().find(|it| self.sees(it)) {
            return unsupported(self.at(), clause);
        }
        if self.peek(1) == &Token::LParen && self.accept("FILTER") {
            call.filter = Some(self.parenthesized(|cursor| cursor.expect("WHERE").and_then(|()| cursor.expr()))?);
        }
        if self.accept("OVER") {
            call.over =
                Some(if self.sees_name() { Over::Named(self.name()?) } else { Over::Inline(self.over_window()?) });
        }
        Ok(Expr { kind: ExprKind::Call(Box::new(call)), at })
    }

    pub fn over_window(&mut self) -> Result<OverWindow> {
        self.parenthesized(|cursor| {
            let partition = if cursor.accept("PARTITION BY") { cursor.exprs()? } else { Vec::new() };
            let mut window = OverWindow { partition, order: cursor.order_by()?, range: true, preceding: None };
            let Some(unit) = cursor.accept_any(&["ROWS", "RANGE"]) else { return Ok(window) };
            window.range = unit == "RANGE";
            let between = cursor.accept("BETWEEN");
            let at = cursor.at();
            if cursor.accept("CURRENT ROW") {
                window.preceding = Some(Expr::literal(at, integer(0)));
            } else {
                window.preceding = (!cursor.accept("UNBOUNDED")).then(|| cursor.term()).transpose()?;
                cursor.expect("PRECEDING")?;
            }
            if between && !cursor.accept("AND CURRENT ROW") {
                return fail(cursor.at(), "on a stream, an OVER window must end with AND CURRENT ROW");
            }
            Ok(window)
        })
    }

    pub fn order_by(&mut self) -> Result<Vec<OrderItem>> {
        if !self.accept("ORDER BY") {
            return Ok(Vec::new());
        }
        self.list(|cursor| {
            let value = cursor.expr()?;
            let descending = cursor.accept_any(&["ASC", "DESC"]) == Some("DESC");
            let nulls = cursor.accept_any(&["NULLS FIRST", "NULLS LAST"]);
            Ok(OrderItem { value, descending, nulls_first: nulls.map_or(!descending, |it| it == "NULLS FIRST") })
        })
    }
}

fn negate_if(negated: bool, test: Expr) -> Expr {
    if negated { Expr::call(test.at, "NOT", vec![test]) } else { test }
}
