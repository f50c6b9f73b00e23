//! Lays a plan over a job's graph.

use dyetrace_trace::graph::{Changelog, Graph, Operator};
use dyetrace_trace::names;

use super::{Edit, Engine, Plan, PlanError, Section};

impl Plan {
    /// Edits each of a script's jobs.
    pub fn apply<'g>(&self, jobs: impl IntoIterator<Item = &'g mut Graph>, engine: Engine) -> Result<(), PlanError> {
        let mut count = 0;
        for graph in jobs {
            self.apply_to_job(count, graph, engine)?;
            count += 1;
        }
        self.check_job_count(count)
    }

    /// Refuses a plan with sections for more jobs than its script has.
    pub fn check_job_count(&self, count: usize) -> Result<(), PlanError> {
        match self.sections.iter().find_map(|section| Some((section.line, section.job.filter(|job| *job >= count)?))) {
            Some((line, job)) => self.fail(line, format!("the script has no job {}", job + 1)),
            None => Ok(()),
        }
    }

    /// Edits one of a script's jobs, which count from 0.
    pub fn apply_to_job(&self, job: usize, graph: &mut Graph, engine: Engine) -> Result<(), PlanError> {
        let (ids, planned) = (graph.plan_ids(), graph.clone());
        if let Some(stray) = self.sections_of(job).find(|section| section.job.is_some() && !ids.contains(&section.id)) {
            return self.refuse_stray(stray, &ids, engine);
        }
        // For each operator, the line that set its parallelism, or that of the operator that it follows.
        let mut scaled_in: Vec<Option<usize>> = Vec::new();
        for (position, id) in ids.iter().enumerate() {
            let (earlier, operator) = graph.operators.split_at_mut(position);
            let (operator, mut scaled) = (&mut operator[0], None);
            let feeders = feeders(operator, earlier);
            let was_level =
                |&feeder: &usize| planned.operators[feeder].parallelism == planned.operators[position].parallelism;
            let direct = Vec::from_iter(feeders.iter().copied().filter(was_level).filter(|_| !operator.is_shuffled()));
            let level = shared(direct.iter().map(|&feeder| earlier[feeder].parallelism));
            if let Some(parallelism) = level.filter(|_| direct.len() == feeders.len()) {
                (operator.parallelism, scaled) = (parallelism, scaled_in[direct[0]]);
            }
            let group = shared(feeders.iter().map(|&feeder| &earlier[feeder].slot_sharing_group));
            operator.slot_sharing_group = group.cloned().flatten();
            for (line, edit) in self.edits(job, id) {
                edit.apply(operator, engine).or_else(|problem| self.fail(*line, format!("{id} {problem}")))?;
                scaled = if let Edit::Parallelism(_) = edit { Some(*line) } else { scaled };
            }
            // The embedded engine deals such changes out by their key. Flink would deal them out in turn.
            let is_reordered = |&&feeder: &&usize| {
                earlier[feeder].changelog != Changelog::Append && earlier[feeder].parallelism != operator.parallelism
            };
            if let Some(&feeder) =
                direct.iter().find(is_reordered).filter(|_| engine == Engine::Flink && operator.parallelism > 1)
            {
                let message = format!(
                    "{id} gets updates from {}, which Flink would reorder between two parallelisms; give both the same",
                    ids[feeder]
                );
                return self.fail(scaled.or(scaled_in[feeder]).unwrap_or_default(), message);
            }
            scaled_in.push(scaled);
        }
        Ok(())
    }

    fn refuse_stray(&self, section: &Section, ids: &[String], engine: Engine) -> Result<(), PlanError> {
        let nearest = names::meant(&section.id, ids.iter().map(String::as_str));
        let nearest = nearest.map(|id| format!("; the nearest is {id}")).unwrap_or_default();
        let cause = match self.engine.filter(|own| *own != engine) {
            Some(own) => format!("The plan was written for --engine {}", own.name()),
            None => "If the script has changed, the plan no longer fits it".into(),
        };
        let advice = "delete this section, or write the plan anew with `dyetrace plan`";
        self.fail(section.line, format!("the job has no operator {}{nearest}. {cause}: {advice}", section.id))
    }
}

/// The positions of the operators that feed one.
fn feeders(operator: &Operator, earlier: &[Operator]) -> Vec<usize> {
    let feeds = |at: &usize| operator.inputs.iter().any(|input| input.from.contains(&earlier[*at].id));
    (0..earlier.len()).filter(feeds).collect()
}

/// The one value that all have.
fn shared<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|other| other == *first))
}

impl Edit {
    /// The error is what follows the operator's id in a sentence.
    fn apply(&self, operator: &mut Operator, engine: Engine) -> Result<(), &'static str> {
        match self {
            Self::Ttl { .. } if operator.ttl_keys().is_empty() => return Err("has no state that a TTL applies to"),
            Self::Ttl { side: Some(_), .. } if operator.inputs.len() == 1 => return Err("has one input: write `ttl`"),
            Self::Ttl { side, ttl_ms } => {
                let named =
                    operator.inputs.iter_mut().enumerate().filter(|(at, _)| side.is_none_or(|side| side == *at));
                for (_, input) in named.filter(|(_, input)| input.ttl_ms != *ttl_ms) {
                    (input.ttl_ms, input.ttl_edited) = (*ttl_ms, true);
                }
            }
            Self::Parallelism(2..) if operator.is_singular() => return Err("has no key, so it runs as one subtask"),
            Self::Parallelism(count) => operator.parallelism = *count,
            Self::Chain(_) if operator.inputs.is_empty() => return Err("has no input to be chained to"),
            Self::Chain(chained) => operator.unchained = !chained,
            Self::SlotSharingGroup(_) if engine == Engine::Embedded => {
                return Err("cannot have a slot-sharing group: the embedded engine has no slots");
            }
            Self::SlotSharingGroup(name) => operator.slot_sharing_group = Some(name.clone()),
        }
        Ok(())
    }
}
