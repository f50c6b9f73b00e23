//! What an editable plan needs to know of a graph: lasting names for its operators, and what can be set on each.

use super::{Graph, JoinTiming, Operator, Phase, Rank, Spec};
use crate::OperatorId;

/// More of a key's columns would only make an id long.
const KEY_COLUMNS_NAMED: usize = 3;

impl Graph {
    /// By position: ids such as `join-on-tailnum`. They come from what an operator does, so they outlast changes
    /// elsewhere in the script, and the numbers that Flink deals out anew for each statement.
    pub fn plan_ids(&self) -> Vec<String> {
        let own = numbered(self.operators.iter().map(|operator| self.own_id(operator)).collect());
        let mut anchors: Vec<&str> = Vec::new();
        for (operator, own) in self.operators.iter().zip(&own) {
            let feeder = operator.inputs.first().and_then(|input| input.from.first());
            let inherited = self.operators.iter().zip(&anchors).find(|(earlier, _)| Some(&earlier.id) == feeder);
            anchors.push(own.as_deref().or(inherited.map(|(_, anchor)| *anchor)).unwrap_or_default());
        }
        let ids = self.operators.iter().zip(&own).zip(anchors).map(|((operator, own), anchor)| {
            let after = || format!("{}-after-{}", operator.spec.kind_name(), anchor.trim_start_matches("source-"));
            Some(own.clone().unwrap_or_else(after))
        });
        numbered(ids.collect()).into_iter().flatten().collect()
    }

    /// `None` for an operator that goes by the table or state before it.
    fn own_id(&self, operator: &Operator) -> Option<String> {
        let kind = operator.spec.kind_name();
        let link = match operator.spec {
            Spec::Source(_) | Spec::Sink(_) => return Some(format!("{kind}-{}", word(&operator.name))),
            Spec::Join(_) => "on",
            _ if operator.spec.is_stateful() || operator.inputs.is_empty() => "by",
            _ => return None,
        };
        let columns = self.input_columns(operator, 0);
        let key = operator.inputs.first().and_then(|input| input.key.as_deref()).unwrap_or_default();
        let names = key.iter().filter_map(|&index| columns.get(index)).map(|column| word(&column.name));
        let names = Vec::from_iter(names.take(KEY_COLUMNS_NAMED)).join("-and-");
        let half = if operator.spec.phase() == Some(Phase::Local) { "local-" } else { "" };
        Some(if names.is_empty() { format!("{half}{kind}") } else { format!("{half}{kind}-{link}-{names}") })
    }

    /// The source tables that one input's rows come from, each once.
    pub fn tables_behind(&self, operator: &Operator, side: usize) -> Vec<&str> {
        let mut reached = operator.inputs.get(side).map(|input| input.from.clone()).unwrap_or_default();
        let mut tables = Vec::new();
        for earlier in self.operators.iter().rev() {
            if reached.contains(&earlier.id) {
                reached.extend(earlier.inputs.iter().flat_map(|input| &input.from));
                tables.extend(earlier.inputs.is_empty().then_some(earlier.name.as_str()));
            }
        }
        tables.sort_unstable();
        tables.dedup();
        tables
    }
}

/// Ids that occur twice are all numbered, so that a plan for one of them never passes for a new namesake.
fn numbered(ids: Vec<Option<String>>) -> Vec<Option<String>> {
    let number = |(at, id): (usize, &Option<String>)| {
        let count = |ids: &[Option<String>]| ids.iter().filter(|other| *other == id).count();
        id.as_ref().map(|id| if count(&ids) == 1 { id.clone() } else { format!("{id}-{}", count(&ids[..=at])) })
    };
    ids.iter().enumerate().map(number).collect()
}

fn word(name: &str) -> String {
    Vec::from_iter(name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|part| !part.is_empty())).join("_")
}

impl Operator {
    /// The plan's key for the TTL of each input; none where no TTL applies.
    pub fn ttl_keys(&self) -> &'static [&'static str] {
        match self.inputs[..] {
            [_, _] if self.spec.needs_ttl() => &["ttl.left", "ttl.right"],
            [ref only] if self.spec.needs_ttl() || self.spec == Spec::Unknown && only.ttl_ms.is_some() => &["ttl"],
            _ => &[],
        }
    }

    /// Whether its rows are dealt out by key before they reach it.
    pub fn is_shuffled(&self) -> bool {
        let is_keyed = self.inputs.iter().any(|input| input.key.is_some());
        (is_keyed || self.spec.is_stateful() && self.spec != Spec::Unknown) && self.spec.phase() != Some(Phase::Local)
    }

    /// Whether one subtask gets all its rows, however many there are.
    pub fn is_singular(&self) -> bool {
        let has_no_key = self.inputs.iter().all(|input| input.key.as_ref().is_none_or(Vec::is_empty));
        matches!(self.spec, Spec::Values { .. }) || self.is_shuffled() && has_no_key
    }

    /// The one operator that can hand it rows with no shuffle between them.
    pub fn direct_feeder(&self) -> Option<OperatorId> {
        match &self.inputs[..] {
            [only] if only.from.len() == 1 && !self.is_shuffled() => only.from.first().copied(),
            _ => None,
        }
    }
}

impl Spec {
    /// The word that operators of this kind are named by.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Sink(_) => "sink",
            Self::Values { .. } => "values",
            Self::Watermark(_) => "watermark",
            Self::Calc { .. } => "calc",
            Self::Unnest { .. } => "unnest",
            Self::Expand { .. } => "expand",
            Self::WindowAssign { .. } => "window-assign",
            Self::GroupAggregate(_) => "group-aggregate",
            Self::WindowAggregate(_) => "window-aggregate",
            Self::OverAggregate(_) => "over-aggregate",
            Self::Join(_) => "join",
            Self::Rank(Rank { keep: Some(_), .. }) => "deduplicate",
            Self::Rank(_) => "rank",
            Self::Normalize => "normalize",
            Self::Materialize => "materialize",
            Self::Sort { .. } => "sort",
            Self::Stateless | Self::Unknown => "operator",
        }
    }

    /// Whether only a TTL bounds the operator's state. The others clear theirs as time passes.
    pub fn needs_ttl(&self) -> bool {
        match self {
            Self::GroupAggregate(aggregate) => aggregate.phase != Phase::Local,
            Self::Normalize | Self::Materialize => true,
            Self::Join(join) => join.timing == JoinTiming::Regular,
            Self::Rank(rank) => rank.window.is_none(),
            Self::OverAggregate(over) => !over.range || over.preceding.is_none(),
            _ => false,
        }
    }

    pub fn phase(&self) -> Option<Phase> {
        match self {
            Self::GroupAggregate(aggregate) => Some(aggregate.phase),
            Self::WindowAggregate(aggregate) => Some(aggregate.phase),
            _ => None,
        }
    }
}
