use std::fmt;

/// The Java agent's options. `Display` writes them as they follow `-javaagent:JAR=`.
#[derive(Clone, Default)]
pub struct AgentOptions(Vec<(&'static str, String)>);

impl AgentOptions {
    pub fn new(collector: impl ToString) -> Self {
        Self::default().with("collector", collector)
    }

    /// Adds one option; `trace`, `operators` and `mask` may repeat.
    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.0.push((key, value.to_string()));
        self
    }

    pub fn with_each(self, key: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        values.into_iter().fold(self, |options, value| options.with(key, value))
    }
}

impl fmt::Display for AgentOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |value: &str| {
            value.replace('%', "%25").replace(',', "%2C").replace(' ', "%20").replace('\n', "%0A").replace('\r', "%0D")
        };
        let pairs: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={}", escape(value))).collect();
        f.write_str(&pairs.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_add_an_option() {
        let options = AgentOptions::new("host:1").with_each("trace", ["5%", "t.name=a, mask=b"]);
        assert_eq!(options.to_string(), "collector=host:1,trace=5%25,trace=t.name=a%2C%20mask=b");
    }
}
