//! Several sorted sequences as one.

use std::io;

use super::Sorted;

/// Among equal keys, the records of an earlier part come first.
pub struct Merge<'a> {
    parts: Vec<Box<dyn Sorted + 'a>>,
    /// The parts that stand at a record, with the current one last. `None` before the first record.
    order: Option<Vec<usize>>,
}

impl<'a> Merge<'a> {
    pub fn new(parts: Vec<Box<dyn Sorted + 'a>>) -> Self {
        Self { parts, order: None }
    }

    /// The part that the current record is from.
    pub fn part(&self) -> usize {
        self.order.as_ref().and_then(|order| order.last().copied()).unwrap_or(0)
    }

    fn advance_part(&mut self, part: usize) -> io::Result<()> {
        let order = self.order.get_or_insert_default();
        if self.parts[part].advance()? {
            let own = (self.parts[part].key(), part);
            let follows = |&other: &usize| (self.parts[other].key(), other) > own;
            let place = if order.last().is_none_or(follows) { order.len() } else { order.partition_point(follows) };
            order.insert(place, part);
        }
        Ok(())
    }
}

impl Sorted for Merge<'_> {
    fn advance(&mut self) -> io::Result<bool> {
        let moving = match &mut self.order {
            Some(order) => order.pop().map_or(0..0, |part| part..part + 1),
            None => 0..self.parts.len(),
        };
        moving.into_iter().try_for_each(|part| self.advance_part(part))?;
        Ok(self.order.as_ref().is_some_and(|order| !order.is_empty()))
    }

    fn key(&self) -> &[u8] {
        self.parts[self.part()].key()
    }

    fn value(&self) -> &[u8] {
        self.parts[self.part()].value()
    }
}

/// Of each key, only the last record.
pub struct Latest<'a> {
    merge: Merge<'a>,
    /// Whether the merge stands at a record that has not been given yet, once it has started.
    has_more: Option<bool>,
    key: Vec<u8>,
    value: Vec<u8>,
    /// The part of the merge that the current record is from.
    pub part: usize,
}

impl<'a> Latest<'a> {
    pub fn new(merge: Merge<'a>) -> Self {
        Self { merge, has_more: None, key: Vec::new(), value: Vec::new(), part: 0 }
    }
}

impl Sorted for Latest<'_> {
    fn advance(&mut self) -> io::Result<bool> {
        if !self.has_more.map_or_else(|| self.merge.advance(), Ok)? {
            return Ok(false);
        }
        self.merge.key().clone_into(&mut self.key);
        loop {
            self.merge.value().clone_into(&mut self.value);
            self.part = self.merge.part();
            if !*self.has_more.insert(self.merge.advance()?) || self.merge.key() != self.key {
                return Ok(true);
            }
        }
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn value(&self) -> &[u8] {
        &self.value
    }
}
