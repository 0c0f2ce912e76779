//! The shape of the source: imports point one way, and the rules do no I/O.

use std::fs;

use regex::Regex;

fn sources(module: &str) -> Vec<(String, String)> {
    let root = env!("CARGO_MANIFEST_DIR");
    let paths = [format!("{root}/src/{module}.rs"), format!("{root}/src/{module}/**/*.rs")];
    let paths = paths.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).map(Result::unwrap);
    let sources: Vec<_> = paths.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect();
    assert!(!sources.is_empty(), "{module} has no source");
    sources
}

/// The top-level modules that some source names through `crate::`.
fn imported(source: &str) -> Vec<String> {
    let mut names = Vec::new();
    for path in source.split("crate::").skip(1) {
        let first_word =
            |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        names.push(first_word(path));
        let mut depth = 0;
        for (at, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_word(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn modules_import_only_from_those_listed_before_them() {
    assert_eq!(imported("use crate::{a::{b, c}, d};\ncrate::e::f()"), ["", "a", "d", "e"]);
    let modules: Vec<_> = include_str!("../src/lib.rs")
        .lines()
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    assert_eq!((modules.first(), modules.last()), (Some(&"domain"), Some(&"cli")));
    for (index, module) in modules.iter().enumerate() {
        for (path, source) in sources(module) {
            let upward = imported(&source).into_iter().find(|name| modules[index + 1..].contains(&name.as_str()));
            assert_eq!(upward, None, "{path} imports from above");
        }
    }
}

#[test]
fn the_rules_do_no_io_and_read_no_clock() {
    let forbidden = Regex::new(r"async fn|\.await\b|tokio::|std::(fs|net|env)|::now\(\)|reqwest|tracing::").unwrap();
    for (path, source) in sources("domain").into_iter().chain(sources("n8n/rules")) {
        assert_eq!(forbidden.find(&source).map(|found| found.as_str()), None, "in {path}");
    }
}
