//! JSON documents, and paths into them such as `lax $.items[0].name`.

use std::fmt;

use dyetrace_trace::Value;

use crate::error::{EvalError, Outcome};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Json {
    Null,
    /// Text that is JSON already, such as a number in Java's spelling.
    Bare(String),
    Text(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl From<serde_json::Value> for Json {
    fn from(tree: serde_json::Value) -> Self {
        match tree {
            serde_json::Value::Null => Self::Null,
            serde_json::Value::String(text) => Self::Text(text),
            serde_json::Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            serde_json::Value::Object(members) => {
                Self::Object(members.into_iter().map(|(name, value)| (name, value.into())).collect())
            }
            bare => Self::Bare(match bare.as_f64().filter(|_| bare.is_f64()) {
                Some(number) => Value::Double(number).to_string(),
                None => bare.to_string(),
            }),
        }
    }
}

impl Json {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<serde_json::Value>(text).ok().map(Self::from)
    }

    /// An object as Flink builds one: in the order of its names, of which the last duplicate counts.
    pub fn sorted_object(members: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Object(std::collections::BTreeMap::from_iter(members).into_iter().collect())
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Array(items) => items.iter().collect(),
            Self::Object(members) => members.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    fn with_descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children().into_iter().flat_map(Self::with_descendants)).collect()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Null => f.write_str("null"),
            Self::Bare(text) => f.write_str(text),
            Self::Text(text) => quoted(text).fmt(f),
            Self::Array(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
            Self::Object(members) => {
                let members = members.iter().map(|(name, value)| format!("{}:{value}", quoted(name)));
                write!(f, "{{{}}}", members.collect::<Vec<_>>().join(","))
            }
        }
    }
}

enum Step {
    Member(String),
    /// Negative from the end.
    Index(isize),
    Every,
    Descend,
}

pub(crate) struct JsonPath {
    /// Whether a missing value is nothing, and not an error.
    pub lax: bool,
    steps: Vec<Step>,
}

impl JsonPath {
    pub fn new(path: &str) -> Outcome<Self> {
        let (mode, rest) = path.trim().split_once(' ').unwrap_or_default();
        let lax = mode.eq_ignore_ascii_case("lax");
        let rest = if lax || mode.eq_ignore_ascii_case("strict") { rest } else { path }.trim();
        let steps = rest.strip_prefix('$').map_or_else(|| steps(&format!(".{rest}")), steps);
        let unsupported = || EvalError::UnknownFunction(format!("for the JSON path {path:?}"));
        Ok(Self { lax, steps: steps.ok_or_else(unsupported)? })
    }

    /// A path that can match several values gives an array of them.
    pub fn select(&self, document: &Json) -> Option<Json> {
        let (mut found, mut several) = (vec![document], false);
        for step in &self.steps {
            if found.is_empty() && !several {
                return None;
            }
            several |= matches!(step, Step::Every | Step::Descend);
            found = found.into_iter().flat_map(|value| step.apply(value)).collect();
        }
        if several {
            return Some(Json::Array(found.into_iter().cloned().collect()));
        }
        found.pop().cloned()
    }
}

impl Step {
    fn apply<'a>(&self, value: &'a Json) -> Vec<&'a Json> {
        match (self, value) {
            (Self::Member(name), Json::Object(members)) => {
                members.iter().filter(|(key, _)| key == name).map(|(_, value)| value).collect()
            }
            (Self::Index(index), Json::Array(items)) => {
                let base = if *index < 0 { items.len() } else { 0 };
                base.checked_add_signed(*index).and_then(|index| items.get(index)).into_iter().collect()
            }
            (Self::Every, _) => value.children(),
            (Self::Descend, _) => value.with_descendants(),
            _ => Vec::new(),
        }
    }
}

fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        if rest.starts_with("..") {
            steps.push(Step::Descend);
        }
        rest = rest.trim_start_matches('.');
        let (selector, after) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']')?,
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        steps.push(match selector.trim() {
            "*" => Step::Every,
            name if !rest.starts_with('[') => Step::Member(Some(name).filter(|name| !name.contains('('))?.into()),
            quoted if quoted.starts_with(['\'', '"']) => Step::Member(quoted.trim_matches(['\'', '"']).into()),
            index => Step::Index(index.parse().ok()?),
        });
        rest = after;
    }
    Some(steps)
}
