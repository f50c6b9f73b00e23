//! Queries: `WITH`, set operators, `SELECT` and what stands in `FROM`.

use dyetrace_trace::graph::JoinType;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{
    Alias, Body, Constraint, Expr, Join, Name, Query, Relation, RelationKind, Select, SelectItem, SetOperator,
    WindowFunction,
};
use crate::sql::error::{Result, fail, unsupported};

/// Flink's own limit.
const MAX_GROUPING_SETS: usize = 64;

impl Cursor {
    /// Whether a query starts after any number of opening brackets.
    pub fn sees_query(&self) -> bool {
        let brackets = (0..).take_while(|ahead| self.peek(*ahead) == &Token::LParen).count();
        ["SELECT", "WITH", "VALUES"].iter().any(|word| self.is_word(brackets, word))
    }

    /// Whether the next bracket holds a query, and not an expression or a join that merely starts with one.
    pub fn sees_subquery(&self) -> bool {
        if self.peek(0) != &Token::LParen || !self.sees_query() {
            return false;
        }
        let mut brackets = (0..).take_while(|ahead| self.peek(*ahead) == &Token::LParen).count();
        let (mut ahead, mut open) = (brackets, brackets);
        while brackets > 1 {
            match self.peek(ahead) {
                Token::EOF => break,
                Token::LParen => open += 1,
                Token::RParen => open -= 1,
                _ => {}
            }
            ahead += 1;
            if open < brackets {
                brackets = open;
                let goes_on =
                    ["UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT"].iter().any(|it| self.is_word(ahead, it));
                if !goes_on && self.peek(ahead) != &Token::RParen {
                    return false;
                }
            }
        }
        true
    }

    pub fn query(&mut self) -> Result<Query> {
        self.nested(|cursor| {
            let at = cursor.at();
            if cursor.sees("WITH RECURSIVE") {
                return fail(at, "Flink SQL has no WITH RECURSIVE");
            }
            let with = if cursor.accept("WITH") { cursor.list(Self::common_table)? } else { Vec::new() };
            let body =
                cursor.combination(&["UNION", "EXCEPT"], |it| it.combination(&["INTERSECT"], Self::operand_query))?;
            let mut query = Query { with, body, order: cursor.order_by()?, offset: 0, limit: None, at };
            if cursor.accept("LIMIT") {
                query.limit = Some(cursor.whole_number()?);
            }
            if cursor.accept("OFFSET") {
                query.offset = cursor.whole_number()?;
                cursor.accept_any(&["ROWS", "ROW"]);
            }
            if cursor.accept_any(&["FETCH FIRST", "FETCH NEXT"]).is_some() {
                query.limit = Some(cursor.whole_number()?);
                cursor.expect_any(&["ROWS ONLY", "ROW ONLY"])?;
            }
            Ok(query)
        })
    }

    fn common_table(&mut self) -> Result<(Alias, Query)> {
        let alias = Alias { name: self.name()?, columns: self.optional_names()? };
        self.expect("AS")?;
        Ok((alias, self.parenthesized(Self::query)?))
    }

    fn combination(&mut self, words: &[&'static str], operand: fn(&mut Self) -> Result<Body>) -> Result<Body> {
        let mut body = operand(self)?;
        loop {
            let at = self.at();
            let Some(word) = self.accept_any(words) else { return Ok(body) };
            let next = match (word, self.accept_any(&["ALL", "DISTINCT"]) == Some("ALL")) {
                ("UNION", true) => SetOperator::UnionAll,
                ("UNION", false) => SetOperator::Union,
                ("EXCEPT", false) => SetOperator::Except,
                (_, false) => SetOperator::Intersect,
                (_, true) => return unsupported(at, format!("{word} ALL")),
            };
            match &mut body {
                Body::Combined { operator, operands, .. } if *operator == next => operands.push(operand(self)?),
                _ => {
                    self.deepen()?;
                    body = Body::Combined { operator: next, operands: vec![body, operand(self)?], at };
                }
            }
        }
    }

    fn operand_query(&mut self) -> Result<Body> {
        if self.peek(0) == &Token::LParen {
            Ok(Body::Nested(Box::new(self.parenthesized(Self::query)?)))
        } else if self.accept("VALUES") {
            Ok(Body::Values(self.exprs()?))
        } else {
            Ok(Body::Select(Box::new(self.select()?)))
        }
    }

    fn select(&mut self) -> Result<Select> {
        let at = self.at();
        self.expect("SELECT")?;
        Ok(Select {
            state_ttl: self.hint("STATE_TTL")?,
            distinct: self.accept_any(&["DISTINCT", "ALL"]) == Some("DISTINCT"),
            items: self.list(Self::select_item)?,
            from: self.clause("FROM", Self::joined)?,
            filter: self.clause("WHERE", Self::expr)?,
            groups: self.clause("GROUP BY", Self::grouping_sets)?,
            having: self.clause("HAVING", Self::expr)?,
            windows: self.clause("WINDOW", |cursor| cursor.list(Self::named_window))?.unwrap_or_default(),
            qualify: self.clause("QUALIFY", Self::expr)?,
            at,
        })
    }

    pub fn clause<T>(&mut self, words: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.accept(words).then(|| rule(self)).transpose()
    }

    fn named_window(&mut self) -> Result<(Name, super::OverWindow)> {
        let name = self.name()?;
        self.expect("AS")?;
        Ok((name, self.over_window()?))
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let at = self.at();
        let is_qualifier =
            |n: &usize| matches!((self.peek(2 * n), self.peek(2 * n + 1)), (Token::Word(_), Token::Period));
        let qualifiers = (0..).take_while(is_qualifier).count();
        if self.peek(2 * qualifiers) == &Token::Mul {
            let qualifier = (0..qualifiers).map(|_| self.word().inspect(|_| self.advance())).collect::<Result<_>>()?;
            self.advance();
            return Ok(SelectItem::Star { qualifier, at });
        }
        Ok(SelectItem::Value { value: self.expr()?, alias: self.alias_name()? })
    }

    fn alias_name(&mut self) -> Result<Option<Name>> {
        (self.accept("AS") || self.sees_name()).then(|| self.name()).transpose()
    }

    fn grouping_sets(&mut self) -> Result<Vec<Vec<Expr>>> {
        let at = self.at();
        let mut sets = vec![Vec::new()];
        for choices in self.list(Self::grouping_element)? {
            if sets.len() * choices.len() > MAX_GROUPING_SETS {
                return fail(at, format!("GROUP BY has more than {MAX_GROUPING_SETS} grouping sets"));
            }
            sets = sets.iter().flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat())).collect();
        }
        Ok(sets)
    }

    fn grouping_element(&mut self) -> Result<Vec<Vec<Expr>>> {
        let at = self.at();
        let Some(kind) = self.accept_any(&["GROUPING SETS", "ROLLUP", "CUBE"]) else {
            return Ok(vec![self.grouping_set()?]);
        };
        let parts = self.parenthesized(|cursor| cursor.list(Self::grouping_set))?;
        let count = parts.len();
        Ok(match kind {
            "ROLLUP" if count < MAX_GROUPING_SETS => (0..=count).rev().map(|end| parts[..end].concat()).collect(),
            "CUBE" if count <= MAX_GROUPING_SETS.ilog2() as usize => {
                let chosen = |mask: usize| (0..count).filter(move |part| mask >> (count - 1 - part) & 1 == 1);
                (0..1 << count).rev().map(|mask| chosen(mask).flat_map(|part| parts[part].clone()).collect()).collect()
            }
            "GROUPING SETS" => parts,
            _ => return fail(at, format!("{kind} has more than {MAX_GROUPING_SETS} grouping sets")),
        })
    }

    fn grouping_set(&mut self) -> Result<Vec<Expr>> {
        if (self.peek(0), self.peek(1)) == (&Token::LParen, &Token::RParen) {
            return self.parenthesized(|_| Ok(Vec::new()));
        }
        let value = self.expr()?;
        Ok(match value.as_call() {
            Some(("ROW", fields)) => fields.to_vec(),
            _ => vec![value],
        })
    }

    fn joined(&mut self) -> Result<Relation> {
        self.nested(|cursor| {
            let mut left = cursor.relation()?;
            loop {
                let at = cursor.at();
                let natural = cursor.accept("NATURAL");
                let crossed = cursor.accept_token(&Token::Comma) || cursor.accept("CROSS JOIN");
                let Some(join_type) = (if crossed { Some(JoinType::Inner) } else { cursor.join_type()? }) else {
                    return if natural { cursor.expected("JOIN") } else { Ok(left) };
                };
                let right = cursor.relation()?;
                let constraint = match () {
                    () if natural => Constraint::Natural,
                    () if crossed => Constraint::None,
                    () if cursor.accept("USING") => Constraint::Using(cursor.names()?),
                    () => cursor.expect("ON").and_then(|()| cursor.expr()).map(Constraint::On)?,
                };
                cursor.deepen()?;
                let kind = RelationKind::Join(Box::new(Join { left, right, join_type, constraint }));
                left = Relation { kind, alias: None, as_of: None, at };
            }
        })
    }

    fn join_type(&mut self) -> Result<Option<JoinType>> {
        let join_type = match self.accept_any(&["INNER", "LEFT", "RIGHT", "FULL"]) {
            None => return Ok(self.accept("JOIN").then_some(JoinType::Inner)),
            Some("INNER") => JoinType::Inner,
            Some("LEFT") => JoinType::Left,
            Some("RIGHT") => JoinType::Right,
            Some(_) => JoinType::Full,
        };
        self.accept("OUTER");
        self.expect("JOIN")?;
        Ok(Some(join_type))
    }

    fn relation(&mut self) -> Result<Relation> {
        let at = self.at();
        if self.accept("LATERAL") && self.sees_subquery() {
            return unsupported(at, "a LATERAL subquery");
        }
        let kind = if self.sees_subquery() {
            RelationKind::Query(Box::new(self.parenthesized(Self::query)?))
        } else if self.peek(0) == &Token::LParen {
            return self.parenthesized(Self::joined);
        } else if self.accept("TABLE") {
            self.parenthesized(Self::table_function)?
        } else if self.function_name().is_some() {
            self.table_function()?
        } else {
            self.table()?
        };
        let as_of = self.clause("FOR SYSTEM_TIME AS OF", Self::term)?;
        let alias = match self.alias_name()? {
            Some(name) => Some(Alias { name, columns: self.optional_names()? }),
            None => None,
        };
        if let Some(clause) = ["MATCH_RECOGNIZE", "TABLESAMPLE"].into_iter().find(|word| self.sees(word)) {
            return unsupported(self.at(), clause);
        }
        Ok(Relation { kind, alias, as_of, at })
    }

    fn table(&mut self) -> Result<RelationKind> {
        Ok(RelationKind::Table { path: self.path()?, options: self.hint("OPTIONS")? })
    }

    fn table_function(&mut self) -> Result<RelationKind> {
        let name = self.name()?;
        let function = name.text.to_uppercase();
        let parameters: &[&str] = match function.as_str() {
            "TUMBLE" => &["SIZE", "OFFSET"],
            "HOP" => &["SLIDE", "SIZE", "OFFSET"],
            "CUMULATE" => &["STEP", "SIZE", "OFFSET"],
            "SESSION" => &["GAP"],
            "UNNEST" => {
                let collection = self.parenthesized(Self::expr)?;
                if self.sees("WITH ORDINALITY") {
                    return unsupported(self.at(), "WITH ORDINALITY");
                }
                return Ok(RelationKind::Unnest(collection));
            }
            _ => return unsupported(name.at, format!("the table function `{}`", name.text)),
        };
        self.parenthesized(|cursor| {
            cursor.parameter("DATA")?;
            let data = cursor.window_data()?;
            let mut partition = cursor.clause("PARTITION BY", Self::partition_columns)?.unwrap_or_default();
            cursor.expect_token(&Token::Comma)?;
            while !partition.is_empty() && cursor.peek(1) == &Token::Comma {
                partition.push(cursor.name()?);
                cursor.advance();
            }
            cursor.parameter("TIMECOL")?;
            cursor.expect("DESCRIPTOR")?;
            let time = cursor.parenthesized(Self::name)?;
            let mut intervals = Vec::new();
            while cursor.accept_token(&Token::Comma) {
                let position = match cursor.peek(1) {
                    Token::RArrow => cursor.named_parameter(parameters)?,
                    _ => intervals.len(),
                };
                intervals.push((position, cursor.expr()?));
            }
            intervals.sort_by_key(|(position, _)| *position);
            if intervals.iter().enumerate().any(|(expected, (position, _))| expected != *position) {
                return fail(name.at, format!("{function} takes each of {} once", parameters.join(", ")));
            }
            let intervals = intervals.into_iter().map(|(_, interval)| interval).collect();
            Ok(RelationKind::Window(Box::new(WindowFunction { function, data, partition, time, intervals })))
        })
    }

    fn partition_columns(&mut self) -> Result<Vec<Name>> {
        if self.peek(0) == &Token::LParen { self.names() } else { Ok(vec![self.name()?]) }
    }

    fn window_data(&mut self) -> Result<Relation> {
        let at = self.at();
        let is_table = self.accept("TABLE");
        let kind = match self.peek(0) {
            _ if self.sees_subquery() => RelationKind::Query(Box::new(self.parenthesized(Self::query)?)),
            Token::LParen if is_table => self.parenthesized(Self::table)?,
            _ if is_table => self.table()?,
            _ => return self.expected("TABLE and a table's name"),
        };
        Ok(Relation { kind, alias: None, as_of: None, at })
    }

    /// Skips `name =>` if the argument is named.
    fn parameter(&mut self, name: &str) -> Result<()> {
        if self.peek(1) == &Token::RArrow { self.named_parameter(&[name]).map(drop) } else { Ok(()) }
    }

    fn named_parameter(&mut self, names: &[&str]) -> Result<usize> {
        let found = self.word()?;
        self.advance();
        let position = names.iter().position(|name| name.eq_ignore_ascii_case(&found.text));
        position.map_or_else(|| fail(found.at, format!("expected the parameter {}", names.join(" or "))), Ok)
    }
}
