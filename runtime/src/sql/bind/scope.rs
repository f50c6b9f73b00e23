//! The names that an expression can see.

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Column, DataType};

use crate::sql::error::{Result, fail, unknown};
use crate::sql::scalar::{call, column, integer, renumber};
use crate::sql::syntax::{Location, Name, dotted};

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub items: Vec<Item>,
}

#[derive(Clone, Debug)]
pub struct Item {
    /// An alias, or a table's full name, of which any tail qualifies the column.
    pub qualifier: Vec<String>,
    pub name: String,
    pub value: Expr,
    /// A column that `USING` merged into another needs its qualifier.
    pub merged: bool,
}

impl Item {
    pub fn is_under(&self, qualifier: &[Name]) -> bool {
        let own = self.qualifier.iter().rev();
        match qualifier.len() {
            0 => !self.merged,
            length => length <= own.len() && own.zip(qualifier.iter().rev()).all(|(own, name)| *own == name.text),
        }
    }
}

impl Scope {
    pub fn of(columns: &[Column], qualifier: &[String]) -> Self {
        let items = columns.iter().enumerate().map(|(index, Column { name, .. })| Item {
            qualifier: qualifier.to_vec(),
            name: name.clone(),
            value: column(columns, index),
            merged: false,
        });
        Self { items: items.collect() }
    }

    pub fn shifted(mut self, by: usize) -> Self {
        self.items.iter_mut().for_each(|item| item.value = renumber(&item.value, |index| index + by));
        self
    }

    pub fn aliases(&self) -> impl Iterator<Item = &String> {
        self.items.iter().filter_map(|item| item.qualifier.last())
    }

    /// The position of the one item of this name.
    pub fn find(&self, qualifier: &[Name], name: &Name) -> Result<Option<usize>> {
        let mut found = self.items.iter().enumerate().filter(|(_, it)| it.name == name.text && it.is_under(qualifier));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => {
                fail(name.at, format!("the column `{}` is ambiguous: put its table before it", name.text))
            }
            (first, _) => Ok(first.map(|(index, _)| index)),
        }
    }

    /// Reads `path` as a qualifier, a column and fields within it. The longest qualifier wins.
    pub fn resolve(&self, path: &[Name]) -> Result<Option<Expr>> {
        for split in (0..path.len()).rev() {
            if let Some(index) = self.find(&path[..split], &path[split])? {
                return path[split + 1..].iter().try_fold(self.items[index].value.clone(), field).map(Some);
            }
        }
        Ok(None)
    }

    pub fn unresolved<T>(&self, path: &[Name]) -> Result<T> {
        let under = |split| self.items.iter().filter(move |item| item.is_under(&path[..split]));
        match (1..path.len()).rev().find(|split| under(*split).next().is_some()) {
            None if path.len() > 1 => {
                let rows = under(0).filter(|item| matches!(item.value.data_type(), DataType::Row { .. }));
                unknown(path[0].at, "table", &path[0].text, self.aliases().chain(rows.map(|item| &item.name)))
            }
            split => {
                let split = split.unwrap_or(0);
                unknown(path[split].at, "column", &path[split].text, under(split).map(|item| &item.name))
            }
        }
    }

    /// What `qualifier.*` stands for: a table's columns or a row's fields.
    pub fn star(&self, qualifier: &[Name], at: Location) -> Result<Vec<(String, Expr)>> {
        let items = self.items.iter().filter(|item| item.is_under(qualifier));
        let columns: Vec<_> = items.map(|item| (item.name.clone(), item.value.clone())).collect();
        if !columns.is_empty() {
            return Ok(columns);
        }
        if let Some(row) = self.resolve(qualifier)?
            && let DataType::Row { fields } = row.data_type()
        {
            let named = fields.iter().map(|it| Name { text: it.name.clone(), at });
            return named.map(|name| Ok((name.text.clone(), field(row.clone(), &name)?))).collect();
        }
        if qualifier.is_empty() {
            return fail(at, "`*` needs a FROM clause");
        }
        unknown(at, "table", &dotted(qualifier), self.aliases())
    }
}

pub fn field(row: Expr, name: &Name) -> Result<Expr> {
    let DataType::Row { fields } = row.data_type() else {
        return fail(name.at, format!("a value of type {} has no field `{}`", row.data_type(), name.text));
    };
    match fields.iter().position(|field| field.name == name.text) {
        Some(index) => call(name.at, "FIELD", vec![row, integer(index as i32)]),
        None => unknown(name.at, "field", &name.text, fields.iter().map(|field| &field.name)),
    }
}
