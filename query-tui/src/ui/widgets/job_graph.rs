//! The job as `git log --graph` draws a history: an operator on each line, and its edges in lanes at the left.

use dyetrace_trace::OperatorId;
use dyetrace_trace::graph::{Graph, Operator, Spec};

fn inputs(operator: &Operator) -> impl Iterator<Item = OperatorId> {
    operator.inputs.iter().flat_map(|input| input.from.iter().copied())
}

/// Inputs first, and each chain unbroken.
fn in_reading_order(graph: &Graph) -> Vec<&Operator> {
    fn visit<'a>(graph: &'a Graph, operator: &'a Operator, seen: &mut Vec<OperatorId>, order: &mut Vec<&'a Operator>) {
        if !seen.contains(&operator.id) {
            seen.push(operator.id);
            inputs(operator).filter_map(|id| graph.operator(id)).for_each(|input| visit(graph, input, seen, order));
            order.push(operator);
        }
    }
    let (mut seen, mut order) = (Vec::new(), Vec::new());
    for end in graph.operators.iter().filter(|operator| graph.consumers(operator.id).next().is_none()) {
        visit(graph, end, &mut seen, &mut order);
    }
    order
}

/// Each operator with the drawing that goes before its name.
pub fn drawn_operators(graph: &Graph) -> Vec<(String, &Operator)> {
    let order = in_reading_order(graph);
    // For each lane, the operator whose output runs down it.
    let mut lanes: Vec<Option<OperatorId>> = Vec::new();
    let mut drawn = Vec::new();
    for (position, operator) in order.iter().enumerate() {
        let is_read_later = |id| order[position + 1..].iter().any(|later| inputs(later).any(|input| input == id));
        let feeds = |lane: &Option<OperatorId>| lane.is_some_and(|id| inputs(operator).any(|input| input == id));
        let feeding: Vec<_> = (0..lanes.len()).filter(|&lane| feeds(&lanes[lane])).collect();
        let ending = feeding.iter().copied().find(|&lane| !lanes[lane].is_some_and(is_read_later));
        let own = ending.or_else(|| lanes.iter().position(Option::is_none)).unwrap_or_else(|| {
            lanes.push(None);
            lanes.len() - 1
        });
        let (left, right) = feeding.iter().fold((own, own), |(left, right), &lane| (left.min(lane), right.max(lane)));
        let mut drawing = String::new();
        for (index, lane) in lanes.iter_mut().enumerate() {
            let goes_on = lane.is_some_and(is_read_later);
            drawing.push(match (feeding.contains(&index), goes_on) {
                _ if index == own => symbol(&operator.spec),
                (true, true) if index == left => '├',
                (true, true) if index == right => '┤',
                (true, true) => '┼',
                (true, false) if index == left => '╰',
                (true, false) if index == right => '╯',
                (true, false) => '┴',
                (false, true) => '│',
                (false, false) if (left..right).contains(&index) => '─',
                (false, false) => ' ',
            });
            drawing.push(if (left..right).contains(&index) { '─' } else { ' ' });
            *lane = lane.filter(|_| goes_on);
        }
        lanes[own] = Some(operator.id).filter(|&id| is_read_later(id));
        drawn.push((drawing.trim_end().to_owned(), *operator));
    }
    drawn
}

fn symbol(spec: &Spec) -> char {
    match spec {
        Spec::Source(_) | Spec::Values { .. } => '▼',
        Spec::Sink(_) => '■',
        _ if spec.is_stateful() => '●',
        _ => '○',
    }
}
