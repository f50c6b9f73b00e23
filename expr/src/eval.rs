//! The evaluation of a compiled expression on one row.

use std::ops::Range;

use dyetrace_trace::{RowBuilder, Value, field};

use crate::Context;
use crate::compile::{Call, Comparison, Node, Operand, Ordinal, Place};
use crate::error::{EvalError, Outcome, failed};
use crate::function::Args;
use crate::inspect::{self, Loss};

pub(crate) enum Fields<'a> {
    Decoded(&'a [Value]),
    /// The bytes of a row, or of a join's two, of which only what is read is decoded.
    Encoded {
        rows: [&'a [u8]; 2],
        /// By column, as if the second row followed the first.
        spans: &'a [Range<usize>],
    },
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn raw(&self, Place { column, members }: &Place) -> Option<&'a [u8]> {
        let &Self::Encoded { rows: [first, second], spans } = self else { return None };
        let span = spans.get(*column)?;
        let in_second = || second.get(span.start.checked_sub(first.len())?..span.end - first.len());
        let column = first.get(span.clone()).or_else(in_second)?;
        match members[..] {
            [] => Some(column),
            [member] => field::member(column, member),
            _ => members.iter().try_fold(column, |row, &member| field::member(row, member)),
        }
    }

    #[inline(always)]
    fn get(&self, place: &Place) -> Option<Value> {
        match self {
            Self::Encoded { .. } => Some(field::decode(self.raw(place)?).unwrap_or_default()),
            Self::Decoded(values) => decoded(values, place),
        }
    }
}

fn decoded(values: &[Value], Place { column, members }: &Place) -> Option<Value> {
    members.iter().try_fold(values.get(*column)?.clone(), |row, &member| match row {
        Value::Row(members) => Some(members.get(member).cloned().unwrap_or_default()),
        Value::Null => Some(Value::Null),
        _ => None,
    })
}

/// One row's evaluation.
pub(crate) struct Frame<'a> {
    pub fields: Fields<'a>,
    pub cache: &'a mut [Option<Value>],
    /// The arguments of all calls.
    pub registers: &'a mut [Value],
    pub context: &'a mut Context,
    /// Set when inspecting a recorded row, which alone can hold unreadable values.
    pub losses: Option<&'a mut Vec<Loss>>,
}

impl Frame<'_> {
    pub fn eval(&mut self, node: &Node) -> Outcome {
        match node {
            Node::Field(place) => self.fields.get(place).ok_or_else(unreadable),
            Node::Constant(value) => Ok(value.clone()),
            Node::Cached(slot, node) => self.cached(*slot, node),
            Node::Junction { .. } | Node::Comparison(_) => Ok(self.truth(node)?.map_or(Value::Null, Value::Boolean)),
            Node::Case(parts) => self.branch(parts)?.map_or(Ok(Value::Null), |branch| self.eval(branch)),
            Node::Coalesce(choices) => self.coalesce(choices),
            Node::Call(call) => self.call(call),
            Node::Invalid(error) => Err(error.clone()),
        }
    }

    /// Appends the node's value, without decoding it where it is a field's.
    #[inline(always)]
    pub fn write(&mut self, mut node: &Node, row: &mut RowBuilder) -> Outcome<()> {
        while let Node::Case(parts) = node {
            let Some(branch) = self.branch(parts)? else {
                row.push_null();
                return Ok(());
            };
            node = branch;
        }
        match node {
            Node::Field(place) if let Some(field @ [_, ..]) = self.fields.raw(place) => row.push_raw(field),
            Node::Junction { .. } | Node::Comparison(_) => row.push_truth(self.truth(node)?),
            Node::Constant(value) => row.push(value),
            // A move of the value just after it was written would stall.
            _ => match &self.eval(node) {
                Ok(value) => row.push(value),
                Err(error) => return Err(error.clone()),
            },
        }
        Ok(())
    }

    /// The milliseconds of a timestamp.
    #[inline(always)]
    pub fn millis(&mut self, node: &Node) -> Outcome<Option<i64>> {
        match node {
            Node::Field(place) if let Some(raw) = self.fields.raw(place) => {
                Ok(field::timestamp(raw).map(|time| time.millis))
            }
            _ => Ok(self.eval(node)?.as_millis()),
        }
    }

    #[inline(always)]
    pub fn truth(&mut self, node: &Node) -> Outcome<Option<bool>> {
        match node {
            Node::Comparison(comparison) => match self.compare(comparison) {
                Some(truth) => Ok(Some(truth)),
                None => self.truth_of_value(&comparison.general),
            },
            Node::Junction { decided_by, terms } => self.junction(*decided_by, terms),
            _ => self.truth_of_value(node),
        }
    }

    fn compare(&self, Comparison { holds, operands: [first, second], of_times, .. }: &Comparison) -> Option<bool> {
        let order = self.ordinal(first, *of_times)?.cmp(&self.ordinal(second, *of_times)?);
        Some(holds[(order as isize + 1) as usize])
    }

    #[inline(always)]
    fn ordinal(&self, operand: &Operand, is_time: bool) -> Option<Ordinal> {
        match operand {
            Operand::Constant(constant) => Some(*constant),
            Operand::Field(place) => match self.fields.raw(place)? {
                time if is_time => field::timestamp(time).map(|time| (time.millis, time.nanos)),
                number => Some((field::integer(number)?, 0)),
            },
        }
    }

    fn truth_of_value(&mut self, node: &Node) -> Outcome<Option<bool>> {
        match self.eval(node) {
            Ok(Value::Boolean(truth)) => Ok(Some(truth)),
            Ok(Value::Null) => Ok(None),
            Ok(Value::Masked(_) | Value::Opaque(_)) => Err(EvalError::Unreadable),
            Ok(other) => failed(format!("{other} is no condition")),
            Err(error) => Err(error),
        }
    }

    #[inline(never)]
    fn cached(&mut self, slot: usize, node: &Node) -> Outcome {
        if let Some(value) = &self.cache[slot] {
            return Ok(value.clone());
        }
        let value = self.eval(node)?;
        self.cache[slot] = Some(value.clone());
        Ok(value)
    }

    /// A term that cannot be evaluated on a recorded row does not matter if a later one decides.
    fn junction(&mut self, decided_by: bool, terms: &[Node]) -> Outcome<Option<bool>> {
        let (mut undecided, mut unknown) = (Some(!decided_by), None);
        for term in terms {
            match self.truth(term) {
                Ok(Some(truth)) if truth == decided_by => return Ok(Some(truth)),
                Ok(Some(_)) => {}
                Ok(None) => undecided = None,
                Err(error @ EvalError::Failed(_)) => return Err(error),
                Err(error) => unknown = Some(error),
            }
        }
        unknown.map_or(Ok(undecided), Err)
    }

    /// The branch of a CASE that is taken.
    #[inline]
    fn branch<'n>(&mut self, parts: &'n [Node]) -> Outcome<Option<&'n Node>> {
        let (branches, otherwise) = parts.as_chunks();
        for [condition, value] in branches {
            if self.truth(condition)? == Some(true) {
                return Ok(Some(value));
            }
        }
        Ok(otherwise.first())
    }

    #[inline(never)]
    fn coalesce(&mut self, choices: &[Node]) -> Outcome {
        let mut values = choices.iter().map(|choice| self.eval(choice));
        values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
    }

    #[inline(never)]
    fn call(&mut self, Call { run, strict, registers, variables, site }: &Call) -> Outcome {
        for (register, node) in variables {
            match node {
                Node::Field(place) => self.registers[*register] = self.fields.get(place).ok_or_else(unreadable)?,
                Node::Cached(slot, _) if let Some(value) = &self.cache[*slot] => {
                    self.registers[*register] = value.clone()
                }
                _ => self.registers[*register] = self.eval(node)?,
            }
        }
        let values = &self.registers[registers.clone()];
        if *strict && values.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let mut args = Args { values, site, context: self.context };
        match &mut self.losses {
            None => run(&mut args),
            Some(losses) => inspect::observe(*run, &mut args, losses),
        }
    }
}

#[cold]
fn unreadable() -> EvalError {
    EvalError::Unreadable
}
