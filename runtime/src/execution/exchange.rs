//! Batches of elements between workers.
//!
//! Workers send to one another in both directions, so a send that waited could deadlock. The queues are bounded
//! another way: while too many batches are under way, no source is polled.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::record::Element;

const BATCH_ELEMENTS: usize = 512;
const BATCHES_PER_WORKER: usize = 8;

/// One channel of one input of an operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    /// The operator's position in the graph.
    pub to: usize,
    pub side: usize,
    pub channel: usize,
}

pub type Batch = Vec<(Address, Element)>;

/// One worker's end.
pub struct Exchange {
    pub worker: usize,
    peers: Vec<(Sender<Batch>, Batch)>,
    inbox: Receiver<Batch>,
    under_way: Arc<AtomicUsize>,
}

impl Exchange {
    pub fn mesh(workers: usize) -> Vec<Self> {
        let (senders, inboxes): (Vec<_>, Vec<_>) = (0..workers).map(|_| mpsc::channel()).unzip();
        let under_way = Arc::<AtomicUsize>::default();
        let end = |(worker, inbox)| {
            let peers = senders.iter().map(|sender| (sender.clone(), Batch::new())).collect();
            Self { worker, peers, inbox, under_way: under_way.clone() }
        };
        inboxes.into_iter().enumerate().map(end).collect()
    }

    pub fn send(&mut self, worker: usize, address: Address, element: Element) {
        let batch = &mut self.peers[worker].1;
        batch.push((address, element));
        if batch.len() >= BATCH_ELEMENTS {
            self.flush_to(worker);
        }
    }

    pub fn flush(&mut self) {
        (0..self.peers.len()).for_each(|worker| self.flush_to(worker));
    }

    pub fn is_congested(&self) -> bool {
        self.under_way.load(Ordering::Relaxed) >= BATCHES_PER_WORKER * self.peers.len()
    }

    pub fn receive(&mut self, patience: Duration) -> Option<Batch> {
        let batch =
            if patience.is_zero() { self.inbox.try_recv().ok() } else { self.inbox.recv_timeout(patience).ok() };
        batch.inspect(|_| _ = self.under_way.fetch_sub(1, Ordering::Relaxed))
    }

    fn flush_to(&mut self, worker: usize) {
        let (sender, batch) = &mut self.peers[worker];
        if !batch.is_empty() {
            self.under_way.fetch_add(1, Ordering::Relaxed);
            // Only a worker that has failed is gone while others still send to it, and then the job is ending.
            _ = sender.send(std::mem::replace(batch, Batch::with_capacity(batch.len())));
        }
    }
}
