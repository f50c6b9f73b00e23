//! Takes a worker's subtasks through backlog: holds their input, and releases it key by key.

use std::io;

use super::backlog::Standing;
use super::exchange::Address;
use super::flow::{Done, Flow};
use crate::hooks::Signal;
use crate::operators::Failure;
use crate::record::Element;
use crate::state::Domain;
use crate::visit::Visit;

/// Rows released between looks at the clock and the inbox.
const ROWS_PER_TURN: usize = 256;

fn disk_failure(error: io::Error) -> Failure {
    Failure::State(error.to_string())
}

impl Flow<'_> {
    /// Says whether the element has been dealt with.
    pub(super) fn deliver_in_backlog(&mut self, address: Address, element: &Element) -> Done<bool> {
        let Some(node) = &mut self.nodes[address.to] else { return Ok(false) };
        let sorts = node.backlog.as_ref().is_some_and(|backlog| backlog.held.is_some());
        let signal = match *element {
            Element::Record(ref record) => {
                node.services.hooks.backlog(true, node.services.moment());
                let key = node.key_of(address.side, &record.row);
                let pushed = node.held().map(|held| held.push(&key, record)).transpose();
                return pushed.map(|_| sorts).map_err(|error| self.blame(address.to, disk_failure(error)));
            }
            Element::Watermark(watermark) => Signal::Watermark(watermark),
            Element::Idle(idle) => Signal::Idle(idle),
            Element::CaughtUp | Element::Barrier | Element::End => return self.reconsider(address, element),
        };
        if sorts {
            let passed = node.combine(address, signal);
            node.held().into_iter().for_each(|held| held.pass(passed));
        }
        Ok(sorts)
    }

    /// Carries the release that is furthest downstream some way on, and says whether there is one.
    pub fn release_rows(&mut self) -> Done<bool> {
        let releases = |position: &usize| self.nodes[*position].as_ref().is_some_and(|node| node.release.is_some());
        let Some(position) = (0..self.nodes.len()).rfind(releases).filter(|_| !self.exchange.is_congested()) else {
            return Ok(false);
        };
        for _ in 0..ROWS_PER_TURN {
            let Some(release) = self.nodes[position].as_mut().and_then(|node| node.release.as_mut()) else { break };
            let (key, record) = match release.next() {
                Ok(next) => next.unzip(),
                Err(error) => return Err(self.blame(position, disk_failure(error))),
            };
            if key != release.key {
                let fired_until = release.passed.watermark.filter(|_| release.fires_by_key);
                if let Some(visited) = std::mem::replace(&mut release.key, key) {
                    fired_until.into_iter().try_for_each(|watermark| self.fire_ahead(position, watermark))?;
                    self.act(position, |node| node.services.settle_visit(&visited))?;
                }
            }
            match record {
                Some(record) => self.act(position, |node| node.on_record(0, &record, || 0))?,
                None => self.end_release(position)?,
            }
        }
        Ok(true)
    }

    /// What a subtask holds must be released before it leaves backlog, ends or takes part in a checkpoint. The element
    /// then comes again.
    fn reconsider(&mut self, address: Address, element: &Element) -> Done<bool> {
        let Some(node) = &mut self.nodes[address.to] else { return Ok(false) };
        let Some(backlog) = &mut node.backlog else { return Ok(false) };
        let is_news = matches!(element, Element::CaughtUp);
        if !matches!(element, Element::Barrier) {
            backlog.hear(address, if is_news { Standing::CaughtUp } else { Standing::Ended });
        }
        let has_caught_up = backlog.has_caught_up();
        let leaves = has_caught_up || matches!(element, Element::End) && node.open_channels == 1;
        let aligns = !is_news && node.barriers + 1 >= node.open_channels;
        let must_release = |has_rows, has_passed| (leaves || aligns) && has_rows || leaves && has_passed;
        if let Some(held) = backlog.held.as_mut().filter(|held| must_release(held.has_rows, held.passed.is_any())) {
            let mut release = held.release(&self.shared.backlog, leaves);
            // A timer from before may be of a key whose rows are still to come.
            let next_timer = node.services.timers.next_time(Domain::Event);
            release.fires_by_key = next_timer.is_none_or(|next| Some(next) > release.passed.watermark);
            node.release = Some(Box::new(release));
            node.services.visit = Some(Box::new(Visit::new(&self.shared.graph.operators[address.to])));
            node.waiting.push_front((address, element.clone()));
            return Ok(true);
        }
        if leaves {
            self.act(address.to, |node| {
                node.backlog = None;
                node.services.hooks.backlog(false, node.services.moment());
                node.services.out.extend(has_caught_up.then_some(Element::CaughtUp));
                Ok(())
            })?;
        }
        Ok(is_news)
    }

    /// Fires the visited key's timers under a watermark that the next key's rows are not yet judged by.
    fn fire_ahead(&mut self, position: usize, watermark: i64) -> Done {
        let Some(node) = &mut self.nodes[position] else { return Ok(()) };
        let before = node.services.watermark;
        node.services.watermark = before.max(watermark);
        self.fire_timers(position, Domain::Event, watermark)?;
        self.nodes[position].iter_mut().for_each(|node| node.services.watermark = before);
        Ok(())
    }

    fn end_release(&mut self, position: usize) -> Done {
        let Some(node) = &mut self.nodes[position] else { return Ok(()) };
        node.services.visit = None;
        let passed = node.release.take().map(|release| release.finish(&self.shared.backlog)).unwrap_or_default();
        self.apply(position, passed)?;
        self.deliver_waiting(position)
    }
}
