//! A table's `WITH` options. Reading one makes it known, so whatever was never read is refused.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct OptionError {
    /// The option at fault, if it is one that the table has.
    pub key: Option<String>,
    pub message: String,
}

impl OptionError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { key: None, message: message.into() }
    }
}

pub(crate) type Checked<T> = Result<T, OptionError>;

#[derive(Clone)]
pub(crate) struct Options<'a> {
    all: &'a BTreeMap<String, String>,
    prefix: String,
    known: Rc<RefCell<BTreeSet<String>>>,
}

impl<'a> Options<'a> {
    pub fn new(all: &'a BTreeMap<String, String>) -> Self {
        Self { all, prefix: String::new(), known: Rc::default() }
    }

    /// The options whose keys begin with `scope` and a dot.
    pub fn within(&self, scope: &str) -> Self {
        Self { prefix: format!("{}{scope}.", self.prefix), ..self.clone() }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    fn full(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        let key = self.full(key);
        let value = self.all.get(&key).map(String::as_str);
        self.known.borrow_mut().insert(key);
        value
    }

    /// Allows options that tune Flink without changing a result.
    pub fn tolerate(&self, keys: &[&str]) {
        self.known.borrow_mut().extend(keys.iter().map(|key| self.full(key)));
    }

    /// Every option within the scope, by the rest of its key.
    pub fn take_all(&self) -> BTreeMap<&'a str, &'a str> {
        let keys = self.all.keys().filter_map(|key| key.strip_prefix(&self.prefix));
        keys.filter_map(|key| Some((key, self.text(key)?))).collect()
    }

    pub fn required(&self, key: &str) -> Checked<&'a str> {
        self.text(key).ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> OptionError {
        let (key, known) = (self.full(key), self.known.borrow());
        match nearest(&key, self.all.keys().filter(|given| !known.contains(*given)).map(String::as_str)) {
            Some(given) => OptionError {
                key: Some(given.into()),
                message: format!("the option '{key}' is missing; is '{given}' meant to be it?"),
            },
            None => OptionError::new(format!("the option '{key}' is missing")),
        }
    }

    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> OptionError {
        let key = self.full(key);
        OptionError { message: format!("the option '{key}' {problem}"), key: Some(key) }
    }

    pub fn parsed<T>(&self, key: &str, expected: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Checked<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        parse(text).map(Some).ok_or_else(|| self.error(key, format!("must be {expected}, and is '{text}'")))
    }

    pub fn flag(&self, key: &str, default: bool) -> Checked<bool> {
        Ok(self.choice(key, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub fn count<T: FromStr>(&self, key: &str) -> Checked<Option<T>> {
        self.parsed(key, "a whole number that is not negative", |text| text.trim().parse().ok())
    }

    pub fn duration(&self, key: &str) -> Checked<Option<Duration>> {
        self.parsed(key, "a duration such as '10 s'", |text| {
            crate::sql::parse_duration(text).map(Duration::from_millis)
        })
    }

    /// A pattern that must match the whole of a text.
    pub fn pattern(&self, key: &str) -> Checked<Option<regex::Regex>> {
        self.parsed(key, "a regular expression", |text| regex::Regex::new(&format!("^(?:{text})$")).ok())
    }

    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Checked<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
        self.parsed(key, &format!("one of {}", names.join(", ")), |text| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|(_, value)| value.clone())
        })
    }

    pub fn refuse_unknown(&self) -> Checked<()> {
        let known = self.known.borrow();
        let Some(key) = self.all.keys().find(|key| !known.contains(*key)) else { return Ok(()) };
        let hint = nearest(key, known.iter().map(String::as_str)).map(|near| format!("; did you mean '{near}'?"));
        let message = format!("the option '{key}' is not supported for this table{}", hint.unwrap_or_default());
        Err(OptionError { key: Some(key.clone()), message })
    }
}

pub(crate) fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let lacks_prefix = candidate.strip_suffix(&word).is_some_and(|prefix| prefix.ends_with('.'));
        if lacks_prefix { 0.9 } else { strsim::normalized_damerau_levenshtein(&word, candidate) }
    };
    let scored = candidates.map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}
