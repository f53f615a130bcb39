//! The layers of `src`: what each may import, which are pure, and which one prints.
//!
//! The source is parsed, and each path is followed through its module's `use` lines. Code under `#[cfg(test)]` is
//! not the product's, and is passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ExprMethodCall, ImplItemFn, Item, ItemExternCrate, ItemUse, Macro, UseTree, Visibility};

use crate::support::repository;

/// Each imports only from those before it.
const LAYERS: &str = "types ecosystem manifest lockfile resolve derivation plan render inspect host net build ops cli";
const FIRST_IMPURE: &str = "host";
const PRINTER: &str = "cli";

/// The ways to a file, the network, a process, the clock and the environment.
const EFFECTS: &str = "
    std::fs std::os fs_err tempfile walkdir std::path::absolute std::io::stdin std::io::pipe
    std::net reqwest rustls docker_credential
    std::process std::thread rustix signal_hook
    std::time::Instant std::time::SystemTime std::time::UNIX_EPOCH
    jiff::Timestamp::now jiff::Zoned::now jiff::tz::TimeZone::system
    std::env log";
/// Methods that look at the machine.
const PROBES: &str = "exists try_exists metadata symlink_metadata canonicalize read_dir read_link is_terminal";
/// The same, in a module that uses `std::path`. An archive's entries have harmless methods of these names.
const PATH_PROBES: &str = "is_file is_dir is_symlink";
const PRINTING: &str = "
    print! println! eprint! eprintln! dbg! std::print! std::println! std::eprint! std::eprintln! std::dbg!
    std::io::stdout std::io::stderr anstream indicatif";

type Path = Vec<String>;

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

fn rank(layer: &str) -> Option<usize> {
    LAYERS.split(' ').position(|name| name == layer)
}

/// Whether it names one of the list or something inside one, or is a glob that may.
fn reaches(path: &Path, list: &str) -> bool {
    list.split_whitespace().any(|item| {
        let shared = path.iter().zip(item.split("::")).take_while(|(own, other)| own == other).count();
        shared == item.split("::").count() || shared > 0 && path.get(shared).is_some_and(|next| next == "*")
    })
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// What one module mentions. A macro's name ends in `!`.
#[derive(Default)]
struct Mentions<'a> {
    paths: Vec<Path>,
    methods: BTreeSet<String>,
    imports: BTreeMap<String, Path>,
    modules: Vec<&'a syn::ItemMod>,
}

impl Mentions<'_> {
    fn import(&mut self, mut path: Path, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => return self.import([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(path.clone(), tree)),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), Some(rename.rename.to_string())),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        if name != "self" {
            path.push(name);
        }
        self.imports.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
        self.paths.push(path);
    }

    /// A macro's arguments have no grammar, so paths and method calls are picked out of their tokens.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let is = |at: Option<usize>, mark: char| matches!(at.and_then(|at| tokens.get(at)), Some(TokenTree::Punct(punct)) if punct.as_char() == mark);
        let is_group = |at: usize| matches!(tokens.get(at), Some(TokenTree::Group(_)));
        let is_call = |at: usize| matches!(tokens.get(at), Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
        let mut path = Path::new();
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(name) if is(at.checked_sub(1), '.') && is_call(at + 1) => {
                    self.methods.insert(name.to_string());
                }
                TokenTree::Ident(name) => {
                    let is_macro = is(Some(at + 1), '!') && is_group(at + 2);
                    path.push(if is_macro { format!("{name}!") } else { name.to_string() });
                    if !(is(Some(at + 1), ':') && is(Some(at + 2), ':')) {
                        self.mention(std::mem::take(&mut path));
                    }
                }
                TokenTree::Punct(punct) if punct.as_char() == ':' => {}
                _ => self.mention(std::mem::take(&mut path)),
            }
        }
    }

    /// A single word is a variable, or else has been imported.
    fn mention(&mut self, path: Path) {
        if path.len() > 1 || path.first().is_some_and(|name| name.ends_with('!')) {
            self.paths.push(path);
        }
    }

    /// From the root of its crate.
    fn resolve(&self, path: &Path, module: &[String]) -> Path {
        let mut path = match self.imports.get(&path[0]) {
            Some(import) if path[0] != "*" => [import, &path[1..]].concat(),
            _ => path.clone(),
        };
        if path[0] == "self" || path[0] == "super" {
            let mut start = [&["crate".to_owned()], module].concat();
            for name in path {
                match name.as_str() {
                    "self" => {}
                    "super" => drop(start.pop()),
                    _ => start.push(name),
                }
            }
            path = start;
        }
        path
    }
}

impl<'a> Visit<'a> for Mentions<'a> {
    fn visit_item(&mut self, item: &'a Item) {
        let attributes = match item {
            Item::Const(item) => &item.attrs[..],
            Item::Enum(item) => &item.attrs,
            Item::Fn(item) => &item.attrs,
            Item::Impl(item) => &item.attrs,
            Item::Macro(item) => &item.attrs,
            Item::Mod(item) => &item.attrs,
            Item::Static(item) => &item.attrs,
            Item::Struct(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => &[],
        };
        match item {
            _ if is_test(attributes) => {}
            Item::Mod(module) => self.modules.push(module),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &'a ImplItemFn) {
        if !is_test(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &'a ItemUse) {
        self.import(Path::new(), &item.tree);
    }

    fn visit_item_extern_crate(&mut self, item: &'a ItemExternCrate) {
        self.paths.push(vec![item.ident.to_string()]);
    }

    /// `pub(in crate::build)` imports nothing.
    fn visit_visibility(&mut self, _: &'a Visibility) {}

    fn visit_path(&mut self, path: &'a syn::Path) {
        self.mention(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'a Macro) {
        let mut path: Path = call.path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        path.last_mut().unwrap().push('!');
        self.mention(path);
        self.scan(call.tokens.clone());
    }

    fn visit_expr_method_call(&mut self, call: &'a ExprMethodCall) {
        self.methods.insert(call.method.to_string());
        // `stdout().is_terminal()` prints nothing.
        if call.method != "is_terminal" {
            visit::visit_expr_method_call(self, call);
        }
    }
}

/// Walks the modules of one layer. `read` gives a file by its path under `src`.
struct Checker<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    findings: BTreeSet<String>,
}

impl Checker<'_> {
    fn file(&mut self, module: &[String]) {
        let names = [format!("{}.rs", module.join("/")), format!("{}/mod.rs", module.join("/"))];
        match names.iter().find_map(|name| (self.read)(name)) {
            Some(text) => self.module(module, &syn::parse_file(&text).unwrap().items),
            None => drop(self.findings.insert(format!("{} has no file", module.join("::")))),
        }
    }

    fn module(&mut self, module: &[String], items: &[Item]) {
        let mut mentions = Mentions::default();
        items.iter().for_each(|item| mentions.visit_item(item));
        let paths: Vec<Path> = mentions.paths.iter().map(|path| mentions.resolve(path, module)).collect();
        let (layer, name) = (module[0].as_str(), module.join("::"));
        let is_pure = rank(layer) < rank(FIRST_IMPURE);
        let mut report = |what: &str, path: &str| self.findings.insert(format!("{name} {what}: {path}"));

        for path in &paths {
            let target = path.get(1).and_then(|target| rank(target));
            if path[0] == "crate" && (target.is_none() || target > rank(layer)) {
                report("imports from a later layer", &path.join("::"));
            }
            if is_pure && reaches(path, EFFECTS) {
                report("is not pure", &path.join("::"));
            }
            if layer != PRINTER && reaches(path, PRINTING) {
                report("prints", &path.join("::"));
            }
        }
        let on_paths = paths.iter().filter(|path| reaches(path, "std::path"));
        let uses_paths = on_paths.clone().next().is_some();
        for method in mentions.methods.iter().chain(on_paths.filter_map(|path| path.last())) {
            if is_pure && (has(PROBES, method) || uses_paths && has(PATH_PROBES, method)) {
                report("is not pure", &format!(".{method}()"));
            }
        }

        for child in mentions.modules {
            let module = [module, &[child.ident.to_string()]].concat();
            match &child.content {
                Some((_, items)) => self.module(&module, items),
                None => self.file(&module),
            }
        }
    }
}

fn findings(layer: &str, read: &dyn Fn(&str) -> Option<String>) -> Vec<String> {
    let mut checker = Checker { read, findings: BTreeSet::new() };
    checker.file(&[layer.to_owned()]);
    Vec::from_iter(checker.findings)
}

#[test]
fn src_holds_the_layers_and_nothing_else() {
    let entries = fs::read_dir(repository().join("src")).unwrap();
    let found: BTreeSet<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(found, LAYERS.split(' ').chain(["lib.rs", "main.rs"]).map(str::to_owned).collect());
}

#[test]
fn each_layer_keeps_to_its_rules() {
    let read = |path: &str| fs::read_to_string(repository().join("src").join(path)).ok();
    let found: Vec<String> = LAYERS.split(' ').flat_map(|layer| findings(layer, &read)).collect();
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

/// Of a layer whose one inner module has this source.
fn findings_in(layer: &str, source: &str) -> String {
    let files = BTreeMap::from([(format!("{layer}/mod.rs"), "mod inner;"), (format!("{layer}/inner.rs"), source)]);
    findings(layer, &|path| files.get(path).map(|text| text.to_string())).join("\n")
}

#[test]
fn each_kind_of_breach_is_caught() {
    let later = [
        "use crate::render::Stage;",
        "use crate::{types::Name, render::{self as printer}};",
        "use crate::*;",
        "use super::super::render;",
        "mod deeper { fn f(_: Vec<super::super::super::render::Stage>) {} }",
        "fn f() { format!(\"{}\", crate::render::NAME); }",
        "macro_rules! m { () => { $crate::render::f() } }",
    ];
    let impure = [
        "use std::{fmt, fs};",
        "use std::*;",
        "use fs_err as disk;",
        "use reqwest::Url;",
        "fn f() { ::std::env::var(\"A\"); }",
        "fn f() { vec![std::process::id()]; }",
        "use std::time; fn f() { time::Instant::now(); }",
        "use jiff::Timestamp as Time; fn f() { Time::now(); }",
        "fn f(path: P) { assert!(path.exists()); }",
        "fn f(path: &std::path::Path) { path.is_dir(); }",
        "use std::path::Path; fn f() { paths.filter(Path::exists); }",
        "#[cfg(not(test))] use std::net::TcpStream;",
    ];
    let printing = ["fn f() { eprintln!(); }", "use std::io; fn f() { writeln!(io::stdout()); }", "use indicatif::X;"];
    for (layer, finding, sources) in
        [("plan", "a later layer", &later[..]), ("inspect", "is not pure", &impure), ("ops", "prints", &printing)]
    {
        for source in sources {
            assert!(findings_in(layer, source).contains(finding), "{source}");
        }
    }
    assert_eq!(findings_in("plan", "mod lost;"), "plan::inner::lost has no file");
}

#[test]
fn what_is_allowed_is_not_caught() {
    for (layer, source) in [
        ("plan", "use crate::{plan::A, types::B}; use super::C; use super::super::lockfile; pub(crate) fn f() {}"),
        ("plan", "#[cfg(test)] mod tests; #[cfg(test)] use std::fs; impl A { #[cfg(test)] fn f() { dbg!(); } }"),
        (
            "plan",
            "/// crate::cli\nfn f(log: Entry) { log.is_dir(); g(\"std::fs\", env!(\"A\"), std::time::Duration::ZERO); }",
        ),
        ("host", "use std::{fs, io}; fn f() { io::stdout().is_terminal(); }"),
        ("cli", "fn f() { println!(\"{}\", crate::ops::f()); }"),
    ] {
        assert_eq!(findings_in(layer, source), "", "{source}");
    }
}
