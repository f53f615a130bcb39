//! What a Makefile needs, by the libraries that it names and the variables in the conditions around them.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::{INIT, Need, Source, Survey, join, pattern};
use super::switch;
use crate::manifest::build_system::BuildSystem;

/// An `ifdef`, an `ifeq`, or the opposite of one.
struct Condition {
    variable: String,
    value: String,
    is_negated: bool,
}

impl Condition {
    fn read(line: &str) -> Option<Self> {
        let (keyword, rest) = line.split_at(line.find([' ', '\t', '(']).unwrap_or(line.len()));
        let rest = rest.replace("$(strip", "");
        let mut words = rest.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)).filter(|word| !word.is_empty());
        let (variable, value) = match keyword {
            "ifdef" | "ifndef" => (words.next().unwrap_or_default(), "1"),
            "ifeq" | "ifneq" => match Vec::from_iter(words)[..] {
                ["$", variable] => (variable, ""),
                ["$", variable, value] | [value, "$", variable] => (variable, value),
                _ => ("a condition", ""),
            },
            _ => return None,
        };
        Some(Self { variable: variable.to_owned(), value: value.to_owned(), is_negated: keyword.starts_with("ifn") })
    }

    /// Whether it holds once the GPU code is on, if it is about that.
    fn holds_for_a_gpu(&self) -> Option<bool> {
        switch::wanted(&self.variable).map(|wanted| (wanted != switch::is_off(&self.value)) != self.is_negated)
    }
}

fn makefile(source: Source<'_>, folder: &str, make: &BuildSystem) -> String {
    make.markers.iter().find_map(|name| source.text(&join(folder, name))).unwrap_or_default()
}

pub fn compiles(source: Source<'_>, folder: &str, make: &BuildSystem) -> bool {
    pattern(&INIT.compiling).is_match(&makefile(source, folder, make))
}

/// Without comments, and with those of the files that it includes.
fn lines(source: Source<'_>, folder: &str, make: &BuildSystem) -> Vec<String> {
    let backwards = |text: String| {
        let text = text.replace("\\\n", " ");
        Vec::from_iter(text.lines().rev().filter_map(|line| Some(line.split('#').next()?.trim().to_owned())))
    };
    let (mut left, mut lines, mut seen) = (backwards(makefile(source, folder, make)), Vec::new(), BTreeSet::new());
    while let Some(line) = left.pop() {
        let names = line.trim_start_matches('-').strip_prefix("include ").unwrap_or_default().split_whitespace();
        let paths = names.rev().map(|name| join(folder, name.trim_start_matches("./")));
        left.extend(
            paths.filter(|path| seen.insert(path.clone())).filter_map(|path| source.text(&path)).flat_map(backwards),
        );
        lines.push(line);
    }
    lines
}

pub fn survey(source: Source<'_>, folder: &str, make: &BuildSystem) -> Survey {
    let (mut survey, lines) = (Survey::default(), lines(source, folder, make));
    let library = pattern(r"(?:^|[\s=])-l([\w+.-]+)|pkg-config(?:\s+--[\w-]+)+((?:\s+[a-zA-Z][\w+.-]*)+)|\b(nvcc)\b");
    let flag = "(-gencode|--generate-code|-arch|--gpu-architecture)[= ]";
    let only_architectures = pattern(&format!(r"^(\w+)\s*[:?]?=(\s*{flag}\S+)+\s*$"));
    let architecture = pattern(&format!(r"{flag}\S*(sm|compute)_\d"));
    let (tests, assignment) = (pattern(r"^(check|test)\s*:($|[^=])"), pattern(r"^(\w+)\s*[:?]?=\s*(\w+)$"));

    let words = lines.iter().flat_map(|line| line.split(|c: char| c.is_whitespace() || "/:=".contains(c)));
    let own: BTreeSet<&str> =
        words.filter_map(|word| word.strip_prefix("lib")?.split_once('.')).map(|(name, _)| name).collect();
    let (mut open, mut switches) = (Vec::<Condition>::new(), BTreeMap::new());
    let mut has_own_architectures = false;
    for line in &lines {
        survey.mention(line);
        let branch = line.strip_prefix("else").map(str::trim_start);
        match (Condition::read(branch.unwrap_or(line)), open.last_mut()) {
            (Some(condition), _) => {
                if switch::wanted(&condition.variable) == Some(true) {
                    switches.entry(condition.variable.clone()).or_insert_with(|| switch::on(&condition.value));
                }
                open.truncate(open.len().saturating_sub(usize::from(branch.is_some())));
                open.push(condition);
            }
            (_, Some(last)) if line == "else" => last.is_negated = !last.is_negated,
            _ if line == "endif" => _ = open.pop(),
            _ => {}
        }
        // To `ifdef`, only an empty value is off.
        if let Some(found) = assignment.captures(line).filter(|_| open.is_empty())
            && switch::wanted(&found[1]) == Some(false)
            && !switch::is_off(&found[2])
        {
            switches.insert(found[1].to_owned(), String::new());
        }

        let unmet = open.iter().find(|condition| condition.holds_for_a_gpu() != Some(true));
        let only = unmet.map(|condition| format!("depending on {}", condition.variable));
        for found in library.captures_iter(line) {
            let names = found.iter().skip(1).flatten().flat_map(|names| names.as_str().split_whitespace());
            let needs = names.filter(|name| !own.contains(name)).map(Need::linked);
            survey.needs.extend(needs.map(|need| Need { only: only.clone(), ..need }));
        }
        match only_architectures.captures(line) {
            Some(found) => _ = survey.defines.insert(found[1].to_owned(), "{{gpu.flags}}".into()),
            None => has_own_architectures |= only.is_none() && architecture.is_match(line),
        }
        survey.tests = tests.captures(line).map(|found| found[1].to_owned()).or(survey.tests);
    }
    if has_own_architectures {
        let step = "set their variable in `defines`, with {{gpu.flags}} in their place";
        survey.unplaced.push(format!("the Makefile names GPU architectures of its own; {step}"));
    }
    survey.needs.extend(source.has_kernels().then(|| Need::of("cuda")));
    survey.read_includes(source, survey.has_cuda());

    // Without the switches, make would build something else for the tests.
    survey.check = "make".to_owned();
    for (name, value) in switches {
        survey.note_switch(&name, &value);
        survey.check += &format!(" {name}={value}");
        survey.defines.insert(name, value.into());
    }
    survey.tests = survey.tests.map(|target| format!("{} {target}", survey.check));
    survey
}
