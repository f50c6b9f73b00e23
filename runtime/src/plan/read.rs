//! A plan from its text.

use std::ops::Range;

use dyetrace_trace::{StreamId, names};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{
    AUTO, CHAIN, Edit, Engine, JOB_PREFIX, NO_TTL, PARALLELISM, Plan, PlanError, SLOT_SHARING_GROUP, Section, VERSION,
};
use crate::sql::parse_duration;

const KEYS: [&str; 6] = ["ttl", "ttl.left", "ttl.right", PARALLELISM, CHAIN, SLOT_SHARING_GROUP];

struct Reader<'a> {
    text: &'a str,
    plan: Plan,
}

impl Plan {
    /// `file` is what errors call it.
    pub fn read(file: &str, text: &str) -> Result<Self, PlanError> {
        let mut reader = Reader { text, plan: Self { file: file.into(), ..Self::default() } };
        if text.trim_start().starts_with('{') {
            return reader.fail(0..0, "this is JSON, and a plan is what `dyetrace plan` writes without --json");
        }
        let top = DeTable::parse(text).or_else(|error| reader.fail(error.span().unwrap_or(0..0), error.message()))?;
        reader.check_version(top.get_ref())?;
        for (key, value) in top.get_ref() {
            reader.read_entry(key.get_ref(), key.span(), value)?;
        }
        reader.plan.sections.sort_by_key(|section| section.line);
        Ok(reader.plan)
    }
}

impl Reader<'_> {
    fn line(&self, span: Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1
    }

    fn fail<T>(&self, span: Range<usize>, message: impl Into<String>) -> Result<T, PlanError> {
        self.plan.fail(self.line(span), message)
    }

    /// A value as it was written, without its quotes.
    fn text_of<'v>(&'v self, value: &'v Spanned<DeValue<'_>>) -> &'v str {
        value.get_ref().as_str().or(self.text.get(value.span())).unwrap_or_default().trim()
    }

    fn check_version(&self, top: &DeTable<'_>) -> Result<(), PlanError> {
        match top.iter().find(|(key, _)| key.get_ref() == "version").map(|(_, value)| value) {
            Some(version) if self.text_of(version) == VERSION.to_string() => Ok(()),
            Some(other) => {
                let version = self.text_of(other);
                self.fail(other.span(), format!("this dyetrace reads plans of version {VERSION}, not {version}"))
            }
            None => self.fail(0..0, format!("a plan begins with `version = {VERSION}`")),
        }
    }

    fn read_entry(&mut self, key: &str, span: Range<usize>, value: &Spanned<DeValue<'_>>) -> Result<(), PlanError> {
        let job = key.strip_prefix(JOB_PREFIX).and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        match (key, job) {
            ("version", _) => {}
            ("engine", _) => {
                let engines = [Engine::Embedded, Engine::Flink];
                let named = engines.into_iter().find(|it| it.name().eq_ignore_ascii_case(self.text_of(value)));
                self.plan.engine =
                    named.map_or_else(|| self.fail(span, "`engine` is embedded or flink"), |it| Ok(Some(it)))?;
            }
            (_, Some(job)) if value.get_ref().is_table() => {
                for (id, section) in value.get_ref().as_table().into_iter().flatten() {
                    self.read_section(job, id.get_ref(), id.span(), section)?;
                }
            }
            _ => self.read_section(0, key, span, value)?,
        }
        Ok(())
    }

    fn read_section(
        &mut self,
        job: usize,
        id: &str,
        span: Range<usize>,
        section: &Spanned<DeValue<'_>>,
    ) -> Result<(), PlanError> {
        let Some(table) = section.get_ref().as_table().filter(|_| !KEYS.contains(&id)) else {
            return self.fail(span, format!("`{id}` must stand under an operator's [section]"));
        };
        let mut settings = Vec::new();
        for (key, value) in table {
            match value.get_ref().as_table() {
                Some(sides) => settings.extend(sides.iter().map(|(side, value)| (format!("{key}.{side}"), value))),
                None => settings.push((key.to_string(), value)),
            }
        }
        let mut edits = Vec::new();
        for (key, value) in settings {
            let edit = edit(&key, self.text_of(value)).or_else(|message| self.fail(value.span(), message))?;
            edits.extend(edit.map(|edit| (self.line(value.span()), edit)));
        }
        let line = self.line(span);
        self.plan.sections.push(Section { job: Some(job), id: id.into(), line, edits });
        Ok(())
    }
}

fn edit(key: &str, text: &str) -> Result<Option<Edit>, String> {
    const DURATION: &str = "a whole number with a unit, such as \"90 min\" or \"7 d\", or \"none\"";
    let (word, most) = (text.to_lowercase(), u32::from(StreamId::MAX_SUBTASK) + 1);
    let ttl = |side| ttl(&word).map(|ttl_ms| Edit::Ttl { side, ttl_ms });
    let (edit, expected) = match key {
        _ if word == AUTO && KEYS.contains(&key) => return Ok(None),
        "ttl" => (ttl(None), DURATION.into()),
        "ttl.left" => (ttl(Some(0)), DURATION.into()),
        "ttl.right" => (ttl(Some(1)), DURATION.into()),
        PARALLELISM => (
            word.parse().ok().filter(|count| (1..=most).contains(count)).map(Edit::Parallelism),
            format!("a number from 1 to {most}, or \"{AUTO}\""),
        ),
        CHAIN => (word.parse().ok().map(Edit::Chain), "true or false".into()),
        SLOT_SHARING_GROUP => {
            ((!text.is_empty()).then(|| Edit::SlotSharingGroup(text.into())), format!("a name, or \"{AUTO}\""))
        }
        _ => {
            let known = names::nearest_first(key, KEYS);
            return Err(format!("unknown key `{key}`; did you mean `{}`? Others: {}", known[0], known[1..].join(", ")));
        }
    };
    edit.map(Some).ok_or_else(|| format!("`{key}` takes {expected}, not {text:?}"))
}

/// Flink reads a bare number as milliseconds, which is seldom what was meant. As there, zero is no TTL.
fn ttl(word: &str) -> Option<Option<u64>> {
    match word {
        NO_TTL | "0" => Some(None),
        _ if word.ends_with(|c: char| c.is_ascii_digit()) => None,
        _ => parse_duration(word).map(|millis| (millis > 0).then_some(millis)),
    }
}
