//! State that a call keeps beside its accumulator, with an entry per value.

use dyetrace_trace::{Row, Value};

use crate::operators::{Setup, number_in, numbers};
use crate::state::{Entries, Field, Span, State, ordered};
use crate::step::Step;

/// A call's arguments, and how often they occur.
pub type Weighted = (Vec<Value>, i64);

/// Declares the views of one call.
pub struct Maker<'a, 'b> {
    pub setup: &'a mut Setup<'b>,
    pub label: &'a str,
    pub args: &'a [Field],
    /// The call's result.
    pub owner: &'a Field,
    pub ttl_ms: Option<i64>,
}

impl Maker<'_, '_> {
    pub fn counts(&mut self, name: &str) -> Counts {
        let count = Field { origins: self.owner.origins.clone(), ..Field::number("count") };
        Counts(self.state(name, [&[count], self.args].concat()))
    }

    pub fn list(&mut self, retracts: bool) -> List {
        let index = retracts.then(|| self.state("index", vec![Field::number("position")]));
        List { values: self.state("values", self.args.to_vec()), index }
    }

    fn state(&mut self, name: &str, value: Vec<Field>) -> State {
        let state = self.setup.state(format!("{}-{name}", self.label), self.ttl_ms, Entries::Ordered, value);
        let role = format!("{} {name}", self.owner.role);
        self.setup.states[state.index].owner = Some(Field { role, ..self.owner.clone() });
        state
    }
}

/// How often each value occurs, in the order of the values.
pub struct Counts(State);

impl Counts {
    /// Gives the count that results.
    pub fn add(&self, step: &mut Step<'_>, window: Option<i64>, args: &[Value], weight: i64) -> i64 {
        let (state, entry) = (self.0.within(window), ordered::values(args));
        let count = step.get(state, &entry).map_or(0, |stored| number_in(&stored, 0)) + weight;
        if count == 0 {
            step.remove(state, &entry);
        } else {
            step.put(state, entry, Row::new([&Value::Bigint(count)].into_iter().chain(args)));
        }
        count
    }

    pub fn all(&self, step: &mut Step<'_>, window: Option<i64>) -> Vec<Weighted> {
        let stored = step.scan(self.0.within(window), Span::ALL);
        stored.iter().map(|(_, row)| (row.iter().skip(1).collect(), number_in(row, 0))).collect()
    }

    /// The lowest or highest value, or NULL.
    pub fn extreme(&self, step: &mut Step<'_>, window: Option<i64>, highest: bool) -> Value {
        let span = if highest { Span::ALL.last(1) } else { Span::ALL.first(1) };
        step.scan(self.0.within(window), span).first().map(|(_, row)| row.get(1)).unwrap_or_default()
    }

    pub fn clear(&self, step: &mut Step<'_>, window: Option<i64>) {
        step.clear(self.0.within(window));
    }
}

/// Values in the order of their arrival.
pub struct List {
    values: State,
    /// The positions of each value, where values are retracted.
    index: Option<State>,
}

impl List {
    /// A retraction removes the earliest equal value.
    pub fn add(&self, step: &mut Step<'_>, window: Option<i64>, args: &[Value], weight: i64) {
        let (values, index) = (self.values.within(window), self.index.map(|index| index.within(window)));
        if weight > 0 {
            let position = ordered::time_of(&step.append(values, &[], Row::new(args)));
            index.into_iter().for_each(|index| _ = step.append(index, &ordered::values(args), numbers([position])));
        } else if let Some(index) = index {
            let prefix = ordered::values(args);
            for (_, position) in step.drain(index, Span::between(&prefix, &ordered::past(&prefix)).first(1)) {
                step.remove(values, &ordered::time(number_in(&position, 0)));
            }
        }
    }

    pub fn rows(&self, step: &mut Step<'_>, window: Option<i64>, span: Span<'_>) -> impl Iterator<Item = Row> + use<> {
        step.scan(self.values.within(window), span).into_iter().map(|(_, row)| row)
    }

    pub fn clear(&self, step: &mut Step<'_>, window: Option<i64>) {
        [self.values].iter().chain(&self.index).for_each(|state| step.clear(state.within(window)));
    }
}
