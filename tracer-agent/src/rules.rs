//! The live rules of each run, and the runs that are connected.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use dyetrace_trace::wire::{Rule, RuleSet, Run};
use tokio::sync::watch;

/// Beyond this many orders, the oldest is forgotten.
const MAX_ORDERS: usize = 50_000;

/// A change to a run's live rules: the value of a message on the rules topic, or of a control request.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    #[prost(string, tag = "1")]
    pub run_id: String,
    /// An order replaces the run's earlier one in the same slot. The empty slot replaces all of the run's orders.
    #[prost(string, tag = "2")]
    pub slot: String,
    #[prost(message, repeated, tag = "3")]
    pub rules: Vec<Rule>,
}

#[derive(Default)]
pub struct Rulebook {
    orders: watch::Sender<VecDeque<Order>>,
    /// Once per connection, oldest first.
    connected: watch::Sender<Vec<Run>>,
}

impl Rulebook {
    pub fn apply(&self, order: Order) {
        let now = now_ms();
        self.orders.send_modify(|orders| {
            orders.retain(|old| old.run_id != order.run_id || !(order.slot.is_empty() || old.slot == order.slot));
            orders.push_back(order);
            orders.retain(|order| order.rules.iter().any(|rule| is_live(rule, now)));
            if orders.len() > MAX_ORDERS {
                orders.pop_front();
            }
        });
    }

    pub fn connected(&self) -> Vec<Run> {
        self.connected.borrow().clone()
    }

    /// Lists the run as connected until the guard is dropped.
    pub(crate) fn enter(&self, run: Run) -> Presence<'_> {
        self.connected.send_modify(|runs| runs.push(run.clone()));
        Presence { rulebook: self, run }
    }

    pub(crate) fn subscribe(&self, run_id: &str) -> Subscription {
        Subscription { run_id: run_id.into(), orders: self.orders.subscribe(), last: None }
    }
}

pub(crate) struct Presence<'a> {
    rulebook: &'a Rulebook,
    run: Run,
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.rulebook.connected.send_modify(|runs| {
            if let Some(index) = runs.iter().rposition(|run| *run == self.run) {
                runs.remove(index);
            }
        });
    }
}

pub(crate) struct Subscription {
    run_id: String,
    orders: watch::Receiver<VecDeque<Order>>,
    last: Option<Vec<Rule>>,
}

impl Subscription {
    /// The run's rules: at first at once, then when one is added, removed or expires. Safe to cancel.
    pub async fn next(&mut self) -> RuleSet {
        loop {
            if let Some(last) = &self.last {
                let expiry = last.iter().map(|rule| rule.expires_at_ms).filter(|&at| at != 0).min();
                let wait = expiry.map_or(Duration::MAX, |at| Duration::from_millis((at - now_ms()).max(0) as u64));
                if let Ok(Err(_closed)) = tokio::time::timeout(wait, self.orders.changed()).await {
                    std::future::pending::<()>().await;
                }
            }
            let rules = self.current();
            if self.last.replace(rules.clone()).is_none_or(|last| last != rules) {
                return RuleSet { rules };
            }
        }
    }

    fn current(&mut self) -> Vec<Rule> {
        let (orders, now) = (self.orders.borrow_and_update(), now_ms());
        let rules = orders.iter().filter(|order| order.run_id == self.run_id).flat_map(|order| &order.rules);
        rules.filter(|rule| is_live(rule, now)).cloned().collect()
    }
}

fn is_live(rule: &Rule, now_ms: i64) -> bool {
    rule.expires_at_ms == 0 || rule.expires_at_ms > now_ms
}

/// The wall clock, against which rules expire.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(run_id: &str, slot: &str, text: &str, expires_at_ms: i64) -> Order {
        let rules = vec![Rule { text: text.into(), expires_at_ms, ..Rule::default() }];
        Order { run_id: run_id.into(), slot: slot.into(), rules }
    }

    async fn next(subscription: &mut Subscription) -> Vec<String> {
        subscription.next().await.rules.into_iter().map(|rule| rule.text).collect()
    }

    #[tokio::test]
    async fn orders_add_up_replace_and_expire_within_their_run() {
        let book = Rulebook::default();
        let mut rules = book.subscribe("a");
        assert!(next(&mut rules).await.is_empty());
        for order in [order("a", "x", "1%", 0), order("b", "x", "all", 0), order("a", "y", "t.f=1", 0)] {
            book.apply(order);
        }
        book.apply(order("a", "x", "2%", 0));
        assert_eq!(next(&mut rules).await, ["t.f=1", "2%"]);
        book.apply(order("a", "", "off", now_ms() + 1_000));
        assert_eq!(next(&mut rules).await, ["off"]);
        assert!(next(&mut rules).await.is_empty());
        assert_eq!(next(&mut book.subscribe("b")).await, ["all"]);
    }
}
