//! What a CMake project needs. Its switches are found by trying them: one that brings CUDA in is the GPU's, whatever its name.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::{INIT, Need, Source, Survey, pattern};
use super::{downloads, switch};
use crate::ecosystem::cmake::{Call, Project, Trace, is_false};
use crate::manifest::libraries::Library;
use crate::types::version::Version;

/// Each try is a whole configuration.
const MAX_TRIES: usize = 150;

const ARCHITECTURES: &str = "CMAKE_CUDA_ARCHITECTURES";
/// Stands for the image's architectures, to see where they get to.
const MARK: &str = "4711";

type Defines = BTreeMap<String, String>;

/// How far a configuration uses CUDA.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Cuda {
    Off,
    Found,
    Compiled,
}

struct Configuration {
    trace: Trace,
    needs: Vec<Need>,
}

struct Configurer<'a> {
    project: Project<'a>,
    folder: &'a str,
    given: &'a Defines,
}

/// A command that looks for something, with the variables in which it says what it has found.
struct Search {
    need: Need,
    results: Vec<String>,
    is_required: bool,
}

fn searches(call: &Call) -> Vec<Search> {
    let (Some(first), is_required) = (call.words.first(), call.has("REQUIRED")) else { return Vec::new() };
    let found = vec![format!("{first}_FOUND"), format!("{}_FOUND", first.to_uppercase())];
    let search = |need: Need, results: &[String]| Search { need, results: results.to_vec(), is_required };
    match &*call.name {
        "find_package" => {
            let components = call.values("COMPONENTS").chain(call.values("REQUIRED")).map(str::to_owned).collect();
            let version = call.words.get(1).filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
            let oldest = version.and_then(|range| range.split("...").next()?.parse().ok());
            vec![search(Need { components, oldest, ..Need::of(first) }, &found)]
        }
        "find_library" | "find_program" => {
            let mut names = call.values("NAMES").chain(call.words.get(1).map(String::as_str));
            Vec::from_iter(names.next().map(|name| search(Need::linked(name), &call.words[..1])))
        }
        "pkg_check_modules" | "pkg_search_module" => {
            let modules = call.words[1..].iter().filter(|word| word.contains(char::is_lowercase));
            let names = modules.filter_map(|module| module.split(['<', '>', '=']).next());
            let count = if call.name == "pkg_search_module" { 1 } else { usize::MAX };
            names.take(count).map(|name| search(Need::of(name), &found)).collect()
        }
        _ => Vec::new(),
    }
}

impl Configurer<'_> {
    /// What the project asks about after looking for it is optional, unless it then gives up.
    fn configure(&self, defines: &Defines) -> Configuration {
        let cache: Defines =
            INIT.cmake_variables.clone().into_iter().chain(self.given.clone()).chain(defines.clone()).collect();
        let mut needed = BTreeSet::new();
        loop {
            let is_found = |search: &Search| {
                search.is_required
                    || needed.contains(&search.need.name)
                    || Library::named(&search.need.name)
                        .is_some_and(|(_, library)| library.always || library.in_toolkit)
            };
            let answer = |call: &Call| {
                let found = searches(call).into_iter().filter(is_found);
                found.flat_map(|search| search.results).map(|variable| (variable, "1".to_owned())).collect()
            };
            let trace = self.project.configure(self.folder, cache.clone(), &answer);
            let failures = trace.calls.iter().filter(|call| call.has("FATAL_ERROR") || call.has("SEND_ERROR"));
            let fatal: BTreeSet<&String> = failures.flat_map(|call| call.guards.iter()).collect();

            let (mut needs, mut more) = (Vec::new(), Vec::new());
            for search in trace.calls.iter().flat_map(searches) {
                let is_optional = !is_found(&search);
                let is_tested = search.results.iter().any(|result| trace.tested.contains(result));
                if is_optional && (!is_tested || search.results.iter().any(|result| fatal.contains(result))) {
                    more.push(search.need.name.clone());
                }
                needs.push(Need { only: is_optional.then(|| "CMake can do without it".to_owned()), ..search.need });
            }
            if more.is_empty() {
                needs.extend(trace.calls.iter().flat_map(named));
                return Configuration { trace, needs };
            }
            needed.extend(more);
        }
    }

    /// The first setting that makes the project use more of CUDA.
    fn gpu_switch(&self, defines: &Defines, now: &Configuration) -> Option<(String, String, Configuration)> {
        let (gpu, mut candidates) = (pattern("(?i)cuda|gpu|nvidia"), now.switches());
        let (cuda, uses) = (now.cuda(), now.uses());
        // Where CUDA is there already, any other setting would only add a part of the project.
        candidates.retain(|(name, value)| match cuda {
            _ if switch::wanted(name) == Some(*value != "OFF") => true,
            Cuda::Off => true,
            Cuda::Found => gpu.is_match(name) || gpu.is_match(value),
            Cuda::Compiled => false,
        });
        // What is declared comes before its deprecated name.
        let rank = |(name, value): &(&str, &str)| {
            let words = format!("{name} {value}").to_uppercase();
            (!words.contains("CUDA"), !gpu.is_match(&words), !now.trace.cache.contains_key(*name), name.len())
        };
        candidates.sort_by_key(rank);
        candidates.into_iter().take(MAX_TRIES).find_map(|(name, value)| {
            let tried = self.with(defines, name, value);
            let adds_kernels = switch::wanted(name).is_some() && tried.cuda() == cuda && tried.uses() > uses;
            (tried.cuda() > cuda || adds_kernels).then(|| (name.to_owned(), value.to_owned(), tried))
        })
    }

    fn with(&self, defines: &Defines, name: &str, value: &str) -> Configuration {
        self.configure(&defines.clone().into_iter().chain([(name.to_owned(), value.to_owned())]).collect())
    }
}

/// The languages that a command enables, and the toolkit's libraries that it links.
fn named(call: &Call) -> Vec<Need> {
    let words = call.words.iter().map(String::as_str);
    let library = |word: &str| match word.find("CUDA::") {
        // It may be inside a generator expression.
        Some(at) => Some(Need::of(word[at..].trim_end_matches('>'))),
        None => Some(Need::linked(word)).filter(|need| Library::named(&need.name).is_some_and(|(_, it)| it.in_toolkit)),
    };
    match &*call.name {
        "project" | "enable_language" => {
            words.filter(|word| ["CUDA", "Fortran", "ASM_NASM"].contains(word)).map(Need::of).collect()
        }
        "link_libraries" => words.filter_map(library).collect(),
        "target_link_libraries" => words.skip(1).filter_map(library).collect(),
        _ => Vec::new(),
    }
}

impl Configuration {
    fn cuda(&self) -> Cuda {
        let enables = |call: &Call| matches!(&*call.name, "project" | "enable_language") && call.has("CUDA");
        if self.trace.calls.iter().any(enables) {
            Cuda::Compiled
        } else if self.needs.iter().any(Need::is_cuda) {
            Cuda::Found
        } else {
            Cuda::Off
        }
    }

    /// How often it names a file of kernels, or a library of the toolkit.
    fn uses(&self) -> usize {
        let words = self.trace.calls.iter().flat_map(|call| &call.words);
        words.filter(|word| word.ends_with(".cu") || word.contains("CUDA::")).count()
    }

    fn has_tests(&self) -> bool {
        let adds_test = |call: &Call| call.name == "add_test" || call.name.ends_with("_tests");
        let enables = |call: &Call| call.name == "enable_testing" || call.name == "include" && call.has("CTest");
        self.trace.calls.iter().any(adds_test) && self.trace.calls.iter().any(enables)
    }

    /// The settings that a user could make, and that are not made.
    fn switches(&self) -> Vec<(&str, &str)> {
        let is_word =
            |text: &str| text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_cmakes = |name: &str| {
            name.starts_with("CMAKE_") || name.ends_with("_FOUND") || INIT.cmake_variables.contains_key(name)
        };
        let all = self.trace.settings.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        let all = all.map(|(name, value)| match switch::wanted(name) {
            Some(false) => (name.as_str(), "OFF"),
            _ => (name.as_str(), value.as_str()),
        });
        let is_open = |(name, value): &(&str, &str)| match self.trace.cache.get(*name) {
            Some(now) if *value == "ON" => is_false(now),
            Some(now) => now != *value,
            None => !["WIN32", "APPLE", "MSVC", "ANDROID", "MINGW", "CYGWIN"].contains(name),
        };
        all.filter(|(name, value)| is_word(name) && is_word(value) && !is_cmakes(name)).filter(is_open).collect()
    }

    /// A command that names architectures of its own.
    fn own_architectures(&self) -> Option<&Call> {
        let flag = pattern(r"(arch[= ]|code=)(sm|compute)_\d");
        self.trace.calls.iter().rfind(|call| {
            let is_set = matches!(&*call.name, "set" | "list")
                && call.has(ARCHITECTURES)
                && call.has("CACHE") == call.has("FORCE");
            let value = call.value("CUDA_ARCHITECTURES").or_else(|| call.value(ARCHITECTURES).filter(|_| is_set));
            let is_own = value.is_some_and(|value| !is_false(value))
                || call.name != "message" && call.words.iter().any(|word| flag.is_match(word));
            is_own && !call.words.iter().any(|word| word.contains(MARK))
        })
    }
}

/// `given` are the variables that whatever starts CMake sets.
pub fn survey(source: Source<'_>, folder: &str, given: &Defines) -> Survey {
    let configurer = Configurer { project: Project::new(source.files, source.read), folder, given };
    let (mut survey, mut defines) = (Survey::default(), Defines::from([(ARCHITECTURES.to_owned(), MARK.to_owned())]));
    defines.insert(downloads::CPM_CACHE.to_owned(), downloads::folder());
    let mut now = configurer.configure(&defines);
    while let Some((name, value, better)) = configurer.gpu_switch(&defines, &now) {
        survey.note_switch(&name, &value);
        let is_flag = ["ON", "OFF"].contains(&value.as_str());
        survey.defines.insert(name.clone(), if is_flag { (value == "ON").into() } else { value.as_str().into() });
        defines.insert(name, value);
        now = better;
    }

    if now.cuda() != Cuda::Off {
        architectures(&configurer, &defines, &now, &mut survey);
        // CMake's old module has no targets that would name the libraries.
        if now.needs.iter().any(|need| need.name == "CUDA") && now.cuda() == Cuda::Found {
            survey.read_includes(source, true);
        }
    }
    extras(&configurer, &defines, &now, &mut survey);
    survey.tests = now.has_tests().then(|| "ctest --output-on-failure --no-tests=error".to_owned());
    survey.check = "cmake --install .".to_owned();

    let minimums = now.trace.calls.iter().filter(|call| call.name == "cmake_minimum_required");
    let minimum = minimums.filter_map(|call| call.value("VERSION")?.split("...").next()?.parse::<Version>().ok()).max();
    // A new major release drops what old projects use.
    survey.cmake = minimum.filter(|own| *own > INIT.cmake).map(|own| format!(">={own}, <{}", own.number(0) + 1));
    downloads::pin(&now.trace.calls, &mut survey);
    now.trace.calls.iter().flat_map(|call| &call.words).for_each(|word| survey.mention(word));
    survey.needs.extend(now.needs);
    survey
}

/// CMake takes `$CUDAARCHS` only where the project has no default of its own, so they are passed as a define.
fn architectures(configurer: &Configurer<'_>, defines: &Defines, now: &Configuration, survey: &mut Survey) {
    let mut variable = ARCHITECTURES;
    if let Some(call) = now.own_architectures() {
        let named = now.trace.cache.keys().chain(now.trace.settings.keys());
        let mut candidates = named.filter(|name| name.to_uppercase().contains("ARCH")).take(MAX_TRIES);
        match candidates.find(|name| configurer.with(defines, name, MARK).own_architectures().is_none()) {
            Some(name) => variable = name,
            None => survey.unplaced.push(format!(
                "{} names GPU architectures of its own; make it use {ARCHITECTURES}, if need be in `prepare`",
                call.place()
            )),
        }
    }
    survey.defines.insert(variable.to_owned(), "{{gpu.architectures}}".into());
}

/// What each option that is off would need.
fn extras(configurer: &Configurer<'_>, defines: &Defines, now: &Configuration, survey: &mut Survey) {
    let declared =
        now.switches().into_iter().filter(|(name, value)| *value == "ON" && now.trace.cache.contains_key(*name));
    let (mut known, mut has_tests) =
        (BTreeSet::from_iter(now.needs.iter().map(|need| need.name.clone())), now.has_tests());
    for (name, value) in declared.take(MAX_TRIES) {
        let tried = configurer.with(defines, name, value);
        if !has_tests && tried.has_tests() {
            survey.chosen.push(format!("its tests stay off; {name}={value} builds them"));
            has_tests = true;
        }
        let new = tried
            .needs
            .into_iter()
            .filter(|need| Library::named(&need.name).is_some() && known.insert(need.name.clone()));
        survey.needs.extend(new.map(|need| Need { only: Some(format!("with {name}={value}")), ..need }));
    }
}
