//! Takes passwords and keys out of a graph before it is recorded.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use dyetrace_trace::graph::{Graph, Sink, Source, Spec};
use regex::Regex;

const HIDDEN: &str = "******";
/// Flink's own list, and the names under which Kafka takes a private key.
const SECRET_NAME: &str = r"[\w.-]*(?:password|passwd|secret|token|credential|jaas|api[._-]?key|access[._-]?key|private[._-]?key|account\.key|service-key|auth-params|basic[._-]auth|user[._-]info|http-headers|keystore\.key|key\.pem)[\w.-]*";

struct Patterns {
    name: Regex,
    /// `'name' = 'value'`
    option: Regex,
    /// `SET name = value`
    setting: Regex,
    /// `scheme://user:password@`
    url: Regex,
    /// `?password=value`
    parameter: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern: &str| Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid");
    let gap = r"(?:\s|--[^\n]*\n|/\*(?s:.*?)\*/)*";
    Patterns {
        name: compile(&format!("^{SECRET_NAME}$")),
        option: compile(&format!(r"('{SECRET_NAME}'{gap}={gap})'(?:[^']|'')*'(?:\s+'(?:[^']|'')*')*")),
        setting: compile(&format!(r"(\bSET\s+{SECRET_NAME}\s*=\s*)(?:'(?:[^']|'')*'|[^;\n]*)")),
        url: compile(r"(://[^/\s:@']*:)[^/\s']*@"),
        parameter: compile(&format!(r"([?&;]{SECRET_NAME}=)[^&;\s']*")),
    }
});

pub fn without_secrets(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    graph.sql = clean_text(&graph.sql);
    clean_options(&mut graph.settings);
    for operator in &mut graph.operators {
        operator.description = clean_text(&operator.description);
        if let Spec::Source(Source { table, .. }) | Spec::Sink(Sink { table }) = &mut operator.spec {
            clean_options(&mut table.options);
        }
    }
    graph
}

fn clean_options(options: &mut BTreeMap<String, String>) {
    for (name, value) in options {
        *value = if PATTERNS.name.is_match(name) { HIDDEN.into() } else { clean_text(value) };
    }
}

fn clean_text(text: &str) -> String {
    let text = PATTERNS.option.replace_all(text, format!("${{1}}'{HIDDEN}'"));
    let text = PATTERNS.setting.replace_all(&text, format!("${{1}}'{HIDDEN}'"));
    let text = PATTERNS.url.replace_all(&text, format!("${{1}}{HIDDEN}@"));
    PATTERNS.parameter.replace_all(&text, format!("${{1}}{HIDDEN}")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        for (text, cleaned) in [
            (
                "'properties.sasl.jaas.config' = 'x password=''p'';', 'a' = 'b'",
                "'properties.sasl.jaas.config' = '******', 'a' = 'b'",
            ),
            ("-- 'Password'='old'", "-- 'Password'='******'"),
            ("'password' = -- rotated\n 'one'\n 'two')", "'password' = -- rotated\n '******')"),
            ("SET s3.secret-key = abc;", "SET s3.secret-key = '******';"),
            ("'url' = 'db://me:p@ss@host/d?password=p&x=1'", "'url' = 'db://me:******@host/d?password=******&x=1'"),
            ("WHERE token = 'abc' AND 'key.format' = 'json'", "WHERE token = 'abc' AND 'key.format' = 'json'"),
        ] {
            assert_eq!(clean_text(text), cleaned);
        }
    }
}
