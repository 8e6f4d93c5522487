//! Checks that no modules import each other in a circle.
//!
//! A module and its own children may use each other's items, but siblings must depend one way. An
//! import counts against the file that defines the item, whatever re-exports lie between, and a
//! folder depends on everything that its files depend on. Code under `#[cfg(test)]` is ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A path such as `a::b::C`, as its segments. The path of the crate's root is empty.
type Segments = Vec<String>;

/// Splits source text into words, `::` and single symbols. Comments and literals are dropped.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let after = |text: &str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let (mut found, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())];
        let hashes = rest[word.len()..].bytes().take_while(|&byte| byte == b'#').count();
        let length = if rest.starts_with("//") {
            after(rest, "\n")
        } else if rest.starts_with("/*") {
            after(rest, "*/")
        } else if matches!(word, "r" | "br") && rest[word.len() + hashes..].starts_with('"') {
            let start = word.len() + hashes + 1;
            start + after(&rest[start..], &format!("\"{}", "#".repeat(hashes)))
        } else if first == '"' || rest.starts_with("'\\") || is_plain_character(rest) {
            quoted_length(rest)
        } else {
            let length = if rest.starts_with("::") { 2 } else { word.len().max(first.len_utf8()) };
            found.push(&rest[..length]);
            length
        };
        rest = rest[length..].trim_start();
    }
    found
}

/// Tells the literal `'a'` from the lifetime `'a`.
fn is_plain_character(text: &str) -> bool {
    text.starts_with('\'') && text.chars().nth(2) == Some('\'')
}

fn quoted_length(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    at + 1
}

/// How many tokens the first item takes, or the first field or variant.
fn item_length(tokens: &[&str]) -> usize {
    let (mut depth, mut has_keyword) = (0, false);
    for (at, token) in tokens.iter().enumerate() {
        match *token {
            "fn" | "impl" | "struct" | "enum" | "type" | "const" | "static" => has_keyword = true,
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" if depth == 0 => return at,
            "}" if depth == 1 => return at + 1,
            "}" | ")" | "]" => depth -= 1,
            ";" if depth == 0 => return at + 1,
            "," if depth == 0 && !has_keyword => return at + 1,
            _ => {}
        }
    }
    tokens.len()
}

/// Expands the tree of a `use` declaration into its paths, each with the name that it binds.
fn expand_use(tree: &[&str]) -> Vec<(String, Segments)> {
    let (mut found, mut path, mut groups) = (Vec::new(), Segments::new(), Vec::new());
    for (at, &token) in tree.iter().enumerate() {
        match token {
            "{" => groups.push(path.len()),
            "}" => drop(groups.pop()),
            "," => path.truncate(groups.last().copied().unwrap_or(0)),
            "::" | "as" => {}
            _ if at > 0 && tree[at - 1] == "as" => {}
            _ => {
                if token != "self" || path.is_empty() {
                    path.push(token.into());
                }
                match tree[at + 1..] {
                    ["::", ..] => {}
                    ["as", name, ..] => found.push((name.into(), path.clone())),
                    _ => found.push((path[path.len() - 1].clone(), path.clone())),
                }
            }
        }
    }
    found
}

#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    /// The names that `use` binds, with their paths as written. A glob has the name `*`.
    imports: Vec<(String, Segments)>,
    /// The paths that are written outside `use` declarations.
    inline_paths: Vec<Segments>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
    test_modules: Vec<Segments>,
}

impl Crate {
    /// Each file is its path below `src/` and its text.
    fn parse(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut parsed = Self::default();
        for (file, text) in files {
            let stem = file.as_ref().trim_end_matches(".rs");
            let names = stem.split('/').filter(|&name| name != "mod" && stem != "lib");
            parsed.add(names.map(Into::into).collect(), file.as_ref(), &tokens(text.as_ref()));
        }
        let tests = &parsed.test_modules;
        parsed.modules.retain(|path, _| !tests.iter().any(|test| path.starts_with(test)));
        parsed
    }

    fn add(&mut self, path: Segments, file: &str, mut rest: &[&str]) {
        let child = |name: &str| [&path[..], &[name.into()]].concat();
        let mut module = Module { file: file.into(), ..Module::default() };
        while !rest.is_empty() {
            let length = match *rest {
                ["#", "[", "cfg", "(", "test", ")", "]", ..] => {
                    let length = 7 + item_length(&rest[7..]);
                    if let [.., "mod", name, ";"] = rest[..length] {
                        self.test_modules.push(child(name));
                    }
                    length
                }
                ["mod", name, "{", ..] => {
                    let length = item_length(rest);
                    self.add(child(name), file, &rest[3..length - 1]);
                    length
                }
                ["use", next, ..] if next != "<" => {
                    let length = rest.iter().position(|&token| token == ";").unwrap();
                    module.imports.extend(expand_use(&rest[1..length]));
                    length
                }
                // This is a visibility, which imports nothing.
                ["pub", "(", "in", ..] => rest.iter().position(|&token| token == ")").unwrap(),
                ["fn" | "struct" | "enum" | "trait" | "type" | "const" | "static", name, ..] => {
                    module.defined.insert(name.into());
                    1
                }
                [_, "::", ..] => {
                    let joints = rest[1..].iter().step_by(2).take_while(|&&it| it == "::").count();
                    let segments = rest.iter().step_by(2).take(joints + 1);
                    module.inline_paths.push(segments.map(|&it| it.into()).collect());
                    2 * joints
                }
                _ => 1,
            };
            rest = &rest[length..];
        }
        self.modules.insert(path, module);
    }

    /// The module that a path written in `from` names, or that defines the item it names. None for
    /// another crate's. `hops` bounds the search, because globs may refer to each other.
    fn resolve(&self, from: &[String], path: &[String], hops: u8) -> Option<Segments> {
        let [name, rest @ ..] = path else { return Some(from.into()) };
        let (module, hops) = (self.modules.get(from)?, hops.checked_sub(1)?);
        let child = [from, &path[..1]].concat();
        match name.as_str() {
            "crate" => return self.resolve(&[], rest, hops),
            "super" => return self.resolve(from.split_last()?.1, rest, hops),
            "self" | "*" => return self.resolve(from, rest, hops),
            _ => {}
        }
        let is_child = self.modules.contains_key(&child);
        if is_child && !rest.is_empty() {
            // An item that a macro defines is not listed, so the module itself is the fallback.
            return self.resolve(&child, rest, hops).or(Some(child));
        }
        if let Some((_, target)) = module.imports.iter().find(|(bound, _)| bound == name) {
            return self.resolve(from, &[target, rest].concat(), hops);
        }
        if is_child || module.defined.contains(name) {
            return Some(if is_child { child } else { from.into() });
        }
        module
            .imports
            .iter()
            .filter(|(bound, _)| bound == "*")
            .find_map(|(_, glob)| self.resolve(&self.resolve(from, glob, hops)?, path, hops.min(4)))
    }

    /// For each pair of siblings where the first depends on the second, the imports that cause it.
    fn dependencies(&self) -> BTreeMap<(Segments, Segments), BTreeSet<String>> {
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, module) in &self.modules {
            for path in module.imports.iter().map(|(_, path)| path).chain(&module.inline_paths) {
                let Some(to) = self.resolve(from, path, 32) else { continue };
                let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) else { continue };
                let target = &self.modules[&to].file;
                if *target != module.file {
                    let siblings = (from[..=fork].to_vec(), to[..=fork].to_vec());
                    found
                        .entry(siblings)
                        .or_default()
                        .insert(format!("{} -> {target}", module.file));
                }
            }
        }
        found
    }

    /// Describes each largest set of siblings that all reach each other.
    fn circles(&self) -> Vec<String> {
        let dependencies = self.dependencies();
        let mut reach = BTreeMap::<_, BTreeSet<_>>::new();
        for start in self.modules.keys() {
            let (reached, mut pending) = (reach.entry(start).or_default(), vec![start]);
            while let Some(next) = pending.pop() {
                let targets = dependencies.keys().filter(|(from, _)| from == next);
                pending.extend(targets.map(|(_, to)| to).filter(|&to| reached.insert(to)));
            }
        }
        let circles: BTreeSet<Vec<_>> = (reach.iter())
            .map(|(start, reached)| {
                reached.iter().filter(|&it| reach[it].contains(start)).collect()
            })
            .collect();
        let describe = |circle: Vec<&&Segments>| {
            let names: Vec<_> = circle.iter().map(|path| path.join("::")).collect();
            let imports = (dependencies.iter())
                .filter(|((from, to), _)| circle.contains(&&from) && circle.contains(&&to))
                .flat_map(|(_, imports)| imports);
            imports.fold(names.join(", "), |text, import| text + "\n  " + import)
        };
        circles.into_iter().filter(|circle| !circle.is_empty()).map(describe).collect()
    }
}

fn read_sources(root: &Path, folder: &Path, files: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            read_sources(root, &path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            files.push((name.into(), fs::read_to_string(&path).unwrap()));
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let members = fs::read_dir(project.join("crates")).into_iter().flatten();
    let members = members.map(|member| member.unwrap().path().join("src")).filter(|it| it.is_dir());
    let mut circles = Vec::new();
    for root in members.chain([project.join("src")]) {
        let mut files = Vec::new();
        read_sources(&root, &root, &mut files);
        assert!(!files.is_empty(), "{} has no sources", root.display());
        let found = Crate::parse(&files).circles();
        circles.extend(found.iter().map(|circle| format!("In {}: {circle}", root.display())));
    }
    assert!(circles.is_empty(), "these modules form circles:\n\n{}", circles.join("\n\n"));
}

/// The circles of a small crate in which `a` uses `b`, and `b/inner.rs` has the given text.
fn circles_with(inner: &str) -> Vec<String> {
    let files = [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A as Renamed; pub use c::*; struct Root;"),
        ("a.rs", "use crate::{Root, b::{self, B}}; pub struct A;"),
        ("b/mod.rs", "mod inner; #[cfg(test)] mod tests; use inner::Inner; pub struct B;"),
        ("b/inner.rs", inner),
        ("b/tests.rs", "use crate::a::A;"),
        ("c.rs", "pub fn helper() -> super::a::A {}"),
    ];
    Crate::parse(&files).circles()
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    for inner in [
        "use crate::a::A;",
        "use super::super::{Root, Renamed};",
        "use crate::a::*;",
        "fn f<'a>(x: &'a str) { g('\"', crate::Renamed::new()) }",
        "#[cfg(test)] use std::{fs, io}; mod nested { use crate::a; }",
    ] {
        assert_eq!(
            circles_with(inner),
            ["a, b\n  a.rs -> b/mod.rs\n  b/inner.rs -> a.rs"],
            "{inner}"
        );
    }
    let through_glob = "a, b, c\n  a.rs -> b/mod.rs\n  b/inner.rs -> c.rs\n  c.rs -> a.rs";
    assert_eq!(circles_with("use crate::helper;"), [through_glob]);
}

#[test]
fn parents_tests_comments_and_strings_make_no_circle() {
    for inner in [
        "use super::B; use crate::Root; pub struct Inner;",
        "#[cfg(test)] mod tests { fn f() {} use crate::a::A; }",
        "// crate::a::A\nconst TEXT: [&str; 2] = [\"\\\" crate::a::A\", r#\"\" crate::a::A\"#];",
    ] {
        assert_eq!(circles_with(inner), [""; 0], "{inner}");
    }
}
