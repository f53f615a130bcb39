//! Finds out what configuring a CMake project would ask for, without CMake.
//!
//! It follows variables, conditions, loops, functions, `include` and `add_subdirectory` as they would go on Linux. Any other
//! command is only noted, so a variable that such a command would set stays unset.

mod commands;
mod condition;
mod syntax;
mod variables;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use self::condition::Facts;
pub use self::condition::is_false;
use self::syntax::{Command, next_in_block};
use self::variables::Variables;

/// Where the project's files are taken to be.
pub const SOURCE: &str = "/src";

/// A project that takes more has an endless recursion, or has shown enough.
const MAX_STEPS: usize = 200_000;
const MAX_DEPTH: usize = 64;

pub struct Project<'a> {
    /// Their paths under [`SOURCE`].
    files: &'a BTreeSet<String>,
    read: &'a dyn Fn(&str) -> String,
    parsed: RefCell<BTreeMap<String, Rc<[Command]>>>,
}

/// A command that was reached, with its arguments expanded.
pub struct Call {
    pub name: String,
    pub words: Vec<String>,
    pub file: Rc<str>,
    pub line: usize,
    /// The variables that the conditions around it have read.
    pub guards: Rc<[String]>,
}

#[derive(Default)]
pub struct Trace {
    pub calls: Vec<Call>,
    /// The variables that conditions have read while only a user could have set them, each with the values worth trying.
    pub settings: BTreeMap<String, BTreeSet<String>>,
    /// All that conditions have read.
    pub tested: BTreeSet<String>,
    pub cache: BTreeMap<String, String>,
}

impl Call {
    /// The words after a keyword, up to the next word in capitals.
    pub fn values(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let after = self.words.iter().skip_while(move |word| *word != keyword).skip(1).map(String::as_str);
        after.take_while(|word| word.len() < 3 || !word.bytes().all(|b| b.is_ascii_uppercase() || b == b'_'))
    }

    pub fn value(&self, keyword: &str) -> Option<&str> {
        self.words.iter().skip_while(|word| *word != keyword).nth(1).map(String::as_str)
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

/// Some of a file's commands.
#[derive(Clone)]
struct Block {
    file: Rc<str>,
    commands: Rc<[Command]>,
    range: Range<usize>,
}

#[derive(Clone)]
struct Function {
    parameters: Vec<String>,
    body: Block,
    is_macro: bool,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

struct Interpreter<'a> {
    project: &'a Project<'a>,
    /// Gives the variables that a command which looks for something sets.
    answer: &'a dyn Fn(&Call) -> Vec<(String, String)>,
    variables: Variables,
    functions: BTreeMap<String, Function>,
    targets: BTreeSet<String>,
    guards: Vec<String>,
    trace: Trace,
    steps: usize,
    depth: usize,
}

impl<'a> Project<'a> {
    pub fn new(files: &'a BTreeSet<String>, read: &'a dyn Fn(&str) -> String) -> Self {
        Self { files, read, parsed: RefCell::default() }
    }

    /// `cache` has what CMake itself and `-D` set.
    pub fn configure(
        &self,
        folder: &str,
        cache: BTreeMap<String, String>,
        answer: &dyn Fn(&Call) -> Vec<(String, String)>,
    ) -> Trace {
        let (variables, functions, targets, guards, trace) = Default::default();
        let mut run =
            Interpreter { project: self, answer, variables, functions, targets, guards, trace, steps: 0, depth: 0 };
        let top = absolute(SOURCE, folder);
        run.variables.cache = cache;
        run.variables.cache.insert("CMAKE_SOURCE_DIR".to_owned(), top.clone());
        run.add_subdirectory(&top);
        Trace { cache: run.variables.cache, ..run.trace }
    }

    fn relative(path: &str) -> Option<&str> {
        path.strip_prefix(SOURCE)?.strip_prefix('/')
    }

    fn has(&self, path: &str) -> bool {
        let path = absolute(SOURCE, path);
        let Some(path) = Self::relative(&path) else { return path == SOURCE };
        let folder = format!("{path}/");
        self.files.contains(path)
            || self.files.range(folder.clone()..).next().is_some_and(|file| file.starts_with(&folder))
    }

    fn open(&self, path: &str) -> Option<Block> {
        let path = Self::relative(path).filter(|path| self.files.contains(*path))?;
        let mut parsed = self.parsed.borrow_mut();
        let commands =
            parsed.entry(path.to_owned()).or_insert_with(|| syntax::parse(&(self.read)(path)).into()).clone();
        Some(Block { file: path.into(), range: 0..commands.len(), commands })
    }
}

fn absolute(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').filter(|_| !path.starts_with('/')).chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

impl Interpreter<'_> {
    fn run(&mut self, block: &Block, range: Range<usize>) -> Flow {
        self.depth += 1;
        let (commands, mut at, mut flow) = (&block.commands[..range.end], range.start, Flow::Next);
        while at < commands.len() && flow == Flow::Next && self.steps < MAX_STEPS && self.depth < MAX_DEPTH {
            self.steps += 1;
            let command = &commands[at];
            let is_block = matches!(&*command.name, "if" | "foreach" | "while" | "function" | "macro");
            let end = if is_block { next_in_block(commands, at, &command.name, &[]) } else { at };
            let words =
                || self.variables.expand(&command.arguments).into_iter().map(|word| word.text).collect::<Vec<_>>();
            match &*command.name {
                "if" => flow = self.branch(block, at..end),
                "foreach" => flow = self.repeat(&words(), block, at + 1..end),
                "function" | "macro" if let [name, parameters @ ..] = &words()[..] => {
                    let body = Block { range: at + 1..end, ..block.clone() };
                    let function =
                        Function { parameters: parameters.to_vec(), body, is_macro: command.name == "macro" };
                    self.functions.insert(name.to_lowercase(), function);
                }
                "break" => flow = Flow::Break,
                "continue" => flow = Flow::Continue,
                "return" => flow = Flow::Return,
                _ => {
                    let (name, file, guards) = (command.name.clone(), block.file.clone(), self.guards[..].into());
                    flow = self.call(Call { name, words: words(), file, line: command.line, guards });
                }
            }
            at = end + 1;
        }
        self.depth -= 1;
        flow
    }

    /// The range goes from an `if` to its `endif`.
    fn branch(&mut self, block: &Block, Range { start: mut at, end }: Range<usize>) -> Flow {
        let (commands, outer, mut flow) = (&block.commands[..end], self.guards.len(), Flow::Next);
        while let Some(command) = commands.get(at) {
            let next = next_in_block(commands, at, "if", &["elseif", "else"]);
            self.note_settings(command);
            if command.name == "else" || condition::holds(&self.variables.expand(&command.arguments), self) {
                flow = self.run(block, at + 1..next);
                break;
            }
            at = next;
        }
        self.guards.truncate(outer);
        flow
    }

    /// Notes the variables of a condition that `-D` could change, with what it compares them to.
    fn note_settings(&mut self, command: &Command) {
        for (index, argument) in command.arguments.iter().enumerate() {
            let name =
                argument.text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(&argument.text);
            self.trace.tested.insert(name.to_owned());
            let value = match &command.arguments[index + 1..] {
                [operator, other, ..] if matches!(&*operator.text, "STREQUAL" | "MATCHES") => &other.text,
                _ => "ON",
            };
            self.note_setting(name, value);
        }
    }

    fn note_setting(&mut self, name: &str, value: &str) {
        if self.variables.get(name) == self.variables.cache.get(name).map(String::as_str) {
            self.trace.settings.entry(name.to_owned()).or_default().insert(value.to_owned());
        }
    }

    fn repeat(&mut self, words: &[String], block: &Block, body: Range<usize>) -> Flow {
        let (name, items) = match words {
            [name, keyword, lists, names @ ..] if keyword == "IN" && lists == "LISTS" => {
                let values = names.iter().filter_map(|name| self.variables.get(name));
                (name, values.flat_map(|value| value.split_terminator(';')).map(str::to_owned).collect())
            }
            [name, keyword, _, items @ ..] if keyword == "IN" => (name, items.to_vec()),
            [name, items @ ..] if items.first().is_some_and(|word| word != "RANGE") => (name, items.to_vec()),
            _ => return Flow::Next,
        };
        for item in items {
            self.steps += 1;
            self.variables.set(name, item);
            match self.run(block, body.clone()) {
                Flow::Next | Flow::Continue => {}
                Flow::Break => break,
                Flow::Return => return Flow::Return,
            }
        }
        Flow::Next
    }
}

impl Facts for Interpreter<'_> {
    fn variable(&mut self, name: &str) -> Option<String> {
        self.guards.push(name.to_owned());
        self.trace.tested.insert(name.to_owned());
        // An option may be read under a name that a function has put together.
        if self.variables.cache.contains_key(name) {
            self.note_setting(name, "ON");
        }
        self.variables.get(name).map(str::to_owned)
    }

    fn has(&mut self, kind: &str, name: &str) -> bool {
        match kind {
            "COMMAND" => self.functions.contains_key(&name.to_lowercase()),
            "DEFINED" => self.variables.get(name).is_some(),
            "EXISTS" | "IS_DIRECTORY" => self.project.has(name),
            "IS_ABSOLUTE" => name.starts_with('/'),
            "TARGET" => self.targets.contains(name),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What `message` is called with.
    fn said(files: &[(&str, &str)]) -> String {
        let paths = files.iter().map(|(path, _)| (*path).to_owned()).collect();
        let read = |path: &str| files.iter().find(|file| file.0 == path).unwrap().1.to_owned();
        let trace = Project::new(&paths, &read).configure(".", BTreeMap::new(), &|_| Vec::new());
        let messages = trace.calls.iter().filter(|call| call.name == "message");
        Vec::from_iter(messages.map(|call| call.words.join(","))).join(" ")
    }

    #[test]
    fn it_goes_where_cmake_would() {
        let top = r#"
            #[=[ message(no) ]] ]=] option(A "(" ON) # message(no)
            set(NAME A)
            IF(NOT (${${NAME}} AND "3.10" VERSION_GREATER 3.9) OR UNSET)
              message(no)
            elseif(NAME MATCHES "^A$")
              if(EXISTS ${CMAKE_SOURCE_DIR}/nothing)
              else()
                message(a -DX="b c" [[d;e]])
              endif()
            else()
              message(no)
            endif()
            list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_SOURCE_DIR}/cmake)
            include(Helpers)
            foreach(item IN ITEMS x y z)
              if(item STREQUAL y)
                continue()
              endif()
              shout(loud ${item} more)
              message(${loud})
            endforeach()
            add_subdirectory(sub)
            message("${NAME}${own}")"#;
        let helpers = "function(shout out word)\nstring(TOUPPER ${word} own)\nset(${out} ${own} ${ARGN} PARENT_SCOPE)\nendfunction()";
        let sub = "set(NAME B)\nmessage(${CMAKE_CURRENT_LIST_DIR})\nreturn()\nmessage(no)";
        let files = [("CMakeLists.txt", top), ("cmake/Helpers.cmake", helpers), ("sub/CMakeLists.txt", sub)];
        assert_eq!(said(&files), r#"a,-DX="b c",d;e X,more Z,more /src/sub A"#);
    }

    #[test]
    fn what_never_ends_is_cut_short() {
        let text = "set(a x)\nmacro(f)\nset(a ${a}${a})\nf()\nf()\nendmacro()\nmessage(before)\nf()";
        assert_eq!(said(&[("CMakeLists.txt", text)]), "before");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn broken_files_end_without_a_panic(words in prop::collection::vec(prop::sample::select(&[
            "if(", "else()", "endif()", "foreach(", "endforeach()", "macro(", "endmacro()", "set(", "list(", "string(", "a(",
            ")", "(", "\"", "${", "$ENV{", "}", "a", "é", "NOT", "APPEND", "CACHE", "[[", "]]", "#", "\n", "\\", " ", " ",
        ][..]), 0..60)) {
            prop_assert_eq!(said(&[("CMakeLists.txt", &format!("message(a)\n{}", words.concat()))]), "a");
        }
    }
}
