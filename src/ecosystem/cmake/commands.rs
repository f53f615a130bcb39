//! The commands that set variables, or that run other commands.

use super::{Call, Flow, Function, Interpreter, SOURCE, absolute, is_false};

impl Interpreter<'_> {
    pub(super) fn call(&mut self, call: Call) -> Flow {
        for (variable, value) in (self.answer)(&call) {
            self.variables.set(&variable, value);
        }
        let (name, words) = (call.name.clone(), call.words.clone());
        self.steps += words.iter().map(|word| word.len() / 256 + 1).sum::<usize>() / 16;
        self.trace.calls.push(call);
        if let Some(function) = self.functions.get(&name).cloned() {
            return self.invoke(&function, &words);
        }
        let here = self.variables.get("CMAKE_CURRENT_SOURCE_DIR").unwrap_or(SOURCE).to_owned();
        match (&*name, &Vec::from_iter(words.iter().map(String::as_str))[..]) {
            ("add_subdirectory", [folder, ..]) => self.add_subdirectory(&absolute(&here, folder)),
            ("include", [file, ..]) => self.include(&here, file),
            ("project", [name, ..]) => {
                let is_top = self.variables.get("CMAKE_SOURCE_DIR") == Some(&here);
                self.variables.cache.entry("CMAKE_PROJECT_NAME".to_owned()).or_insert_with(|| (*name).to_owned());
                self.variables.cache.insert(format!("{name}_SOURCE_DIR"), here.clone());
                self.variables.set("PROJECT_NAME", *name);
                self.variables.set("PROJECT_SOURCE_DIR", here);
                for variable in ["PROJECT_IS_TOP_LEVEL", &format!("{name}_IS_TOP_LEVEL")] {
                    self.variables.set(variable, if is_top { "ON" } else { "OFF" });
                }
            }
            ("add_library" | "add_executable" | "add_custom_target", [name, ..]) => {
                self.targets.insert((*name).to_owned());
            }
            ("option", [name, _, value @ ..]) => self.default(name, value.first().unwrap_or(&"OFF")),
            ("cmake_dependent_option", [name, _, value, conditions, forced]) => {
                let holds = |condition: &str| match condition.trim().split_once(' ') {
                    Some(("NOT", name)) => self.variables.get(name).is_none_or(is_false),
                    Some(_) => true,
                    None => !self.variables.get(condition).is_none_or(is_false),
                };
                if conditions.split(';').all(holds) {
                    self.default(name, value)
                } else {
                    self.variables.set(name, *forced)
                }
            }
            ("set", [name, values @ ..]) => self.set(name, values),
            ("unset", [name, ..]) => self.variables.assign(name, None, 0),
            ("list", ["APPEND" | "PREPEND", name, items @ ..] | ["INSERT", name, _, items @ ..]) => {
                let old = self.variables.get(name).filter(|old| !old.is_empty());
                self.variables.set(name, Vec::from_iter(old.into_iter().chain(items.iter().copied())).join(";"));
            }
            ("string", ["APPEND", name, parts @ ..]) => {
                self.variables.set(name, self.variables.get(name).unwrap_or_default().to_owned() + &parts.concat());
            }
            ("string", ["TOLOWER", text, name]) => self.variables.set(name, text.to_lowercase()),
            ("string", ["TOUPPER", text, name]) => self.variables.set(name, text.to_uppercase()),
            ("string", ["REPLACE", from, to, name, parts @ ..]) if !from.is_empty() && to.len() < 256 => {
                self.variables.set(name, parts.concat().replace(from, to));
            }
            // Only kernels matter here, and their patterns stand in for the files.
            ("file", ["GLOB" | "GLOB_RECURSE", name, patterns @ ..]) => {
                let patterns = patterns.iter().filter(|word| word.ends_with(".cu"));
                self.variables.set(name, Vec::from_iter(patterns.copied()).join(";"));
            }
            ("get_filename_component", [name, path, "ABSOLUTE" | "REALPATH", ..]) => {
                self.variables.set(name, absolute(&here, path));
            }
            ("get_filename_component", [name, path, "DIRECTORY" | "PATH", ..]) => {
                self.variables.set(name, absolute(path, ".."));
            }
            _ => {}
        }
        Flow::Next
    }

    fn default(&mut self, name: &str, value: &str) {
        self.variables.cache.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }

    fn set(&mut self, name: &str, values: &[&str]) {
        match (values, values.iter().position(|word| *word == "CACHE")) {
            ([.., "FORCE"] | [.., "INTERNAL", _], Some(end)) => {
                self.variables.cache.insert(name.to_owned(), values[..end].join(";"));
            }
            (_, Some(end)) => self.default(name, &values[..end].join(";")),
            ([values @ .., "PARENT_SCOPE"], _) => self.variables.assign(name, Some(values.join(";")), 1),
            _ => self.variables.assign(name, (!values.is_empty()).then(|| values.join(";")), 0),
        }
    }

    fn invoke(&mut self, Function { parameters, body, is_macro }: &Function, words: &[String]) -> Flow {
        if !is_macro {
            self.variables.enter();
        }
        let numbered = (0..words.len()).map(|index| format!("ARGV{index}"));
        for (name, word) in parameters.iter().cloned().zip(words).chain(numbered.zip(words)) {
            self.variables.set(&name, word);
        }
        self.variables.set("ARGV", words.join(";"));
        self.variables.set("ARGN", words.get(parameters.len()..).unwrap_or_default().join(";"));
        let flow = self.run(body, body.range.clone());
        if *is_macro {
            return flow;
        }
        self.variables.leave();
        Flow::Next
    }

    pub(super) fn add_subdirectory(&mut self, folder: &str) {
        self.variables.enter();
        self.variables.set("CMAKE_CURRENT_SOURCE_DIR", folder);
        self.read(&format!("{folder}/CMakeLists.txt"));
        self.variables.leave();
    }

    fn include(&mut self, here: &str, name: &str) {
        let folders = self.variables.get("CMAKE_MODULE_PATH").unwrap_or_default().split(';');
        let modules = folders.map(|folder| absolute(&absolute(here, folder), &format!("{name}.cmake")));
        let found = modules.chain([absolute(here, name)]).find(|path| self.project.open(path).is_some());
        match found {
            Some(path) => self.read(&path),
            None if name == "CTest" => self.default("BUILD_TESTING", "ON"),
            None => {}
        }
    }

    fn read(&mut self, path: &str) {
        let Some(block) = self.project.open(path) else { return };
        let outer = self.variables.get("CMAKE_CURRENT_LIST_DIR").map(str::to_owned);
        self.variables.set("CMAKE_CURRENT_LIST_DIR", absolute(path, ".."));
        self.run(&block, block.range.clone());
        self.variables.assign("CMAKE_CURRENT_LIST_DIR", outer, 0);
    }
}
