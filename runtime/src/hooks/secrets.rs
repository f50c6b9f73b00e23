//! Takes passwords and keys out of a graph before it is recorded.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use dyetrace_trace::graph::{Graph, Sink, Source, Spec};
use regex::Regex;

const HIDDEN: &str = "******";
/// Flink's own list, and the names under which Kafka takes a private key.
const SECRET_WORD: &str = r"(?i-u:password|passwd|secret|token|credential|jaas|api[._-]?key|access[._-]?key|private[._-]?key|account\.key|service-key|auth-params|basic[._-]auth|user[._-]info|http-headers|keystore\.key|key\.pem)";

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static WORD: LazyLock<Regex> = LazyLock::new(|| compile(SECRET_WORD));
/// `scheme://user:password@`
static URL: LazyLock<Regex> = LazyLock::new(|| compile(r"(://[^/\s:@']*:)[^/\s']*@"));

/// The ways to give a secret's name a value, each with what replaces it. They take long to compile, and few jobs have
/// a secret.
static ASSIGNMENTS: LazyLock<[(Regex, String); 3]> = LazyLock::new(|| {
    let (name, gap) = (format!(r"[\w.-]*{SECRET_WORD}[\w.-]*"), r"(?:\s|--[^\n]*\n|/\*(?s:.*?)\*/)*");
    let option = format!(r"('{name}'{gap}={gap})'(?:[^']|'')*'(?:\s+'(?:[^']|'')*')*");
    let setting = format!(r"(\b(?i:SET)\s+{name}\s*=\s*)(?:'(?:[^']|'')*'|[^;\n]*)");
    let parameter = format!(r"([?&;]{name}=)[^&;\s']*");
    [(option, "'"), (setting, "'"), (parameter, "")]
        .map(|(pattern, quote)| (compile(&pattern), format!("${{1}}{quote}{HIDDEN}{quote}")))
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
        *value = if WORD.is_match(name) { HIDDEN.into() } else { clean_text(value) };
    }
}

fn clean_text(text: &str) -> String {
    let text = URL.replace_all(text, format!("${{1}}{HIDDEN}@")).into_owned();
    if !WORD.is_match(&text) {
        return text;
    }
    ASSIGNMENTS.iter().fold(text, |text, (pattern, hidden)| pattern.replace_all(&text, hidden).into_owned())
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
