//! A worker's side of checkpoints.

use super::flow::Flow;
use crate::JobError;
use crate::checkpoint::{Coordinator, Part};

/// Where one worker stands in the round of checkpoints.
pub struct Participant<'a> {
    coordinator: &'a Coordinator<'a>,
    /// The checkpoint that it handed in last, until its sinks have heard that it is complete.
    uncommitted: Option<u64>,
    has_ended: bool,
}

impl<'a> Participant<'a> {
    pub fn new(coordinator: &'a Coordinator<'a>) -> Self {
        Self { coordinator, uncommitted: None, has_ended: false }
    }

    /// Whether the last checkpoint is complete.
    pub fn is_done(&self) -> bool {
        self.coordinator.is_done()
    }

    /// Does what can be done now for the checkpoint in progress.
    pub fn advance(&mut self, flow: &mut Flow<'_>) -> Result<(), JobError> {
        // Read first: a new request implies that the checkpoint before it is complete.
        let requested = self.coordinator.requested();
        if self.uncommitted.take_if(|id| *id <= self.coordinator.completed()).is_some() {
            flow.for_each_operator(|operator| operator.commit())?;
        }
        if flow.has_ended() && !std::mem::replace(&mut self.has_ended, true) {
            self.coordinator.worker_ended();
        }
        let Some(id) = requested else { return Ok(()) };
        flow.halt_scans(|scan| scan.send_barrier())?;
        flow.exchange.flush();
        if flow.scans.iter().all(|scan| !scan.is_active()) && flow.nodes.iter().flatten().all(|node| node.is_aligned())
        {
            let part = self.save(flow, id)?;
            flow.share_time();
            self.coordinator.hand_in(flow.shared, id, flow.exchange.worker, part);
            self.uncommitted = Some(id);
        }
        Ok(())
    }

    fn save(&self, flow: &mut Flow<'_>, id: u64) -> Result<Part, JobError> {
        let (operators, is_full, mut part) = (&flow.shared.graph.operators, self.coordinator.wants_full(), Part::new());
        flow.services().for_each(|(_, services)| services.hooks.checkpoint(id, services.moment()));
        part.extend(flow.scans.iter_mut().map(|scan| (operators[scan.position].id, scan.save())));
        for (operator, node) in operators.iter().zip(&mut flow.nodes) {
            if let Some(node) = node {
                let saved = node.save(is_full).map_err(|failure| JobError::from_failure(&operator.name, failure))?;
                part.push((operator.id, saved));
            }
        }
        Ok(part)
    }
}
