//! What goes into a segment: the sorted records of `state::layout`, in the file format of `sorted`.
//!
//! A record replaces the one with its key in earlier segments. Of the timers' heaps only the last segment's count.

use std::io;
use std::vec::IntoIter;

use crate::sorted::{Latest, Merge, Sorted};
use crate::state::{Change, Frozen, Shelf, Stored};

/// What the workers handed in and what the disk held at that moment, as one sequence.
pub fn records<'a>(mut shelves: Vec<(Shelf, Vec<Change>)>, disk: Option<Frozen<'a>>) -> Latest<'a> {
    shelves.sort_unstable_by_key(|(shelf, _)| *shelf);
    let handed_in = HandedIn { shelves: shelves.into_iter(), current: None, key: Vec::new(), value: Vec::new() };
    let mut parts: Vec<Box<dyn Sorted + 'a>> = vec![Box::new(handed_in)];
    match disk {
        Some(Frozen::Whole(scan)) => parts.push(Box::new(scan)),
        Some(Frozen::Changes(changes)) => parts.push(Box::new(changes.into_sorted())),
        None => {}
    }
    Latest::new(Merge::new(parts))
}

struct HandedIn {
    shelves: IntoIter<(Shelf, Vec<Change>)>,
    current: Option<(Shelf, IntoIter<Change>)>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Sorted for HandedIn {
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            if let Some((shelf, changes)) = &mut self.current
                && let Some((address, entry, stored)) = changes.next()
            {
                self.key = shelf.key(address.lookup(), &entry);
                self.value = stored.as_ref().map(Stored::encode).unwrap_or_default();
                return Ok(true);
            }
            let Some((shelf, mut changes)) = self.shelves.next() else { return Ok(false) };
            // An entry that is there was put after any removal of it.
            changes.sort_unstable_by(|a, b| (&a.0, &a.1, a.2.is_some()).cmp(&(&b.0, &b.1, b.2.is_some())));
            self.current = Some((shelf, changes.into_iter()));
        }
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn value(&self) -> &[u8] {
        &self.value
    }
}
