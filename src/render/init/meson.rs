//! What a Meson project needs, by the calls in its files and the options that stand in the conditions around them.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::{INIT, Need, Source, Survey, join, pattern};
use super::switch;
use crate::manifest::libraries::Library;
use crate::types::version::Version;

/// What a condition asks of an option.
#[derive(Clone)]
struct Guard {
    option: String,
    /// Else it asks whether the option is on.
    choice: Option<String>,
    wanted: bool,
}

impl Guard {
    fn on(option: String) -> Self {
        Self { option, choice: None, wanted: true }
    }

    /// `values` are those of the options.
    fn is_met(&self, values: &BTreeMap<String, String>) -> bool {
        let holds = |value: &String| match &self.choice {
            Some(choice) => value == choice,
            None => ["true", "enabled"].contains(&value.as_str()),
        };
        values.get(&self.option).is_some_and(holds) == self.wanted
    }

    /// The value that meets it, for an option that has this one now.
    fn value(&self, now: &str) -> Option<&str> {
        match (&self.choice, now, self.wanted) {
            (Some(choice), _, wanted) => wanted.then_some(choice),
            (_, "true" | "false", wanted) => Some(if wanted { "true" } else { "false" }),
            (_, "enabled" | "disabled" | "auto", wanted) => Some(if wanted { "enabled" } else { "disabled" }),
            _ => None,
        }
    }

    fn reason(&self) -> String {
        let choice = self.choice.as_ref().map(|choice| format!("={choice}")).unwrap_or_default();
        format!("{} {}{choice}", if self.wanted { "with" } else { "without" }, self.option)
    }
}

/// One statement, with what decides whether it is reached.
struct Statement {
    text: String,
    guards: Vec<Guard>,
}

#[derive(Default)]
struct Reader {
    statements: Vec<Statement>,
    /// The variables that have an option's value.
    aliases: BTreeMap<String, String>,
    seen: BTreeSet<String>,
}

/// Each on one line, without comments.
fn statements(text: &str) -> Vec<String> {
    let (mut statements, mut depth) = (vec![String::new()], 0usize);
    for token in
        pattern(r"(?s)'''.*?'''|'(?:[^'\\\n]|\\.)*'|#[^\n]*|\\\n|.").find_iter(text).map(|token| token.as_str())
    {
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            "\n" if depth == 0 => statements.push(String::new()),
            _ => {}
        }
        if let Some(last) = statements.last_mut().filter(|_| !token.starts_with(['#', '\\'])) {
            *last += &token.replace('\n', " ");
        }
    }
    statements
}

fn strings(text: &str) -> impl Iterator<Item = String> {
    text.split('\'').skip(1).step_by(2).map(str::to_owned)
}

/// The value of a keyword argument.
fn keyword<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let rest = text
        .match_indices(name)
        .find_map(|(at, _)| text[at + name.len()..].trim_start().strip_prefix(':'))?
        .trim_start();
    let end = if rest.starts_with('[') { rest.find(']') } else { rest.find([',', ')']) };
    Some(&rest[..end.unwrap_or(rest.len())])
}

impl Reader {
    /// The first option that an expression reads.
    fn option(&self, text: &str) -> Option<String> {
        let asked = text.split_once("get_option").and_then(|(_, rest)| strings(rest).next());
        let mut words =
            text.split('\'').step_by(2).flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
        asked.or_else(|| words.find_map(|word| self.aliases.get(word).cloned()))
    }

    fn read(&mut self, source: Source<'_>, folder: &str, outer: &[Guard]) {
        let path = join(folder, "meson.build");
        let Some(text) = source.text(&path).filter(|_| self.seen.insert(path)) else { return };
        let mut open: Vec<Option<Guard>> = Vec::new();
        let comparison = pattern(r"(get_option\([^)]*\)|\w+)\s*([=!]=)\s*'([^']*)'");
        for statement in statements(&text) {
            let text = statement.trim();
            let (word, rest) =
                text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
            let is_negated = rest.trim_start().starts_with("not ") != rest.contains(".disabled()");
            let is_foreign = ["== 'windows'", "== 'darwin'"].iter().any(|system| rest.contains(system));
            let guard = match self.option(rest) {
                _ if is_foreign && !rest.contains(" or ") && !is_negated => {
                    Some(Guard::on("another system".to_owned()))
                }
                Some(option) => {
                    let compared =
                        comparison.captures(rest).filter(|found| self.option(&found[1]).as_ref() == Some(&option));
                    let wanted = is_negated == compared.as_ref().is_some_and(|found| &found[2] == "!=");
                    Some(Guard { option, choice: compared.map(|found| found[3].to_owned()), wanted })
                }
                None => None,
            };
            match (word, open.last_mut()) {
                ("if", _) => open.push(guard),
                ("elif", Some(last)) => *last = guard,
                ("else", Some(Some(last))) => last.wanted = !last.wanted,
                ("endif", _) => _ = open.pop(),
                _ if rest.trim_start().starts_with('=') => {
                    self.aliases.extend(self.option(rest).map(|option| (word.to_owned(), option)))
                }
                _ => {}
            }
            let around = &open[..open.len().saturating_sub(usize::from(matches!(word, "if" | "elif")))];
            let guards: Vec<_> = outer.iter().chain(around.iter().flatten()).cloned().collect();
            if let Some(inner) = strings(rest).next().filter(|inner| word == "subdir" && !inner.contains('.')) {
                self.read(source, &join(folder, &inner), &guards);
            }
            self.statements.push(Statement { text: text.to_owned(), guards });
        }
    }

    /// Each with the options that it depends on, and with whether the build says that it can do without.
    fn needs(&self) -> Vec<(Need, Vec<Guard>, bool)> {
        let call = pattern(r"\b(dependency|find_library|find_program|add_languages|project)\s*\(\s*'([^']*)'");
        let mut needs = Vec::new();
        for Statement { text, guards } in &self.statements {
            for found in call.captures_iter(text) {
                let (rest, mut guards) = (&text[found.get_match().start()..], guards.clone());
                let required = keyword(rest, "required");
                let option = required.and_then(|value| self.option(value));
                let is_optional = required.is_some_and(|value| value != "true") && option.is_none();
                guards.extend(option.map(Guard::on));
                let modules: Vec<String> = keyword(rest, "modules").into_iter().flat_map(strings).collect();
                let names = match (&found[1], &found[2]) {
                    ("project" | "add_languages", _) => {
                        let positional = strings(rest.split(':').next().unwrap_or_default())
                            .skip(usize::from(&found[1] == "project"));
                        positional.filter(|language| ["cuda", "fortran", "nasm"].contains(&&**language)).collect()
                    }
                    ("dependency", "cuda") => {
                        modules.iter().map(|name| format!("CUDA::{name}")).chain(["cuda".into()]).collect()
                    }
                    ("find_library", name) => vec![Library::linked(name).to_owned()],
                    ("find_program", path) if path.contains(['/', '.']) => Vec::new(),
                    (_, "") => Vec::new(),
                    (_, name) => vec![name.to_owned()],
                };
                let need = |name: String| Need { name, components: modules.clone(), ..Need::default() };
                needs.extend(names.into_iter().map(|name| (need(name), guards.clone(), is_optional)));
            }
        }
        needs
    }
}

pub fn survey(source: Source<'_>, folder: &str) -> Survey {
    let (mut reader, mut survey) = (Reader::default(), Survey::default());
    reader.read(source, folder, &[]);

    let mut values: BTreeMap<String, String> = BTreeMap::new();
    let files = ["meson.options", "meson_options.txt"].into_iter().filter_map(|name| source.text(&join(folder, name)));
    for text in files.flat_map(|text| statements(&text)) {
        let value = |key: &str| keyword(&text, key).map(|value| value.trim().trim_matches('\'').to_owned());
        let default = match value("type").as_deref() {
            Some("boolean") => "true".to_owned(),
            Some("feature") => "auto".to_owned(),
            _ => keyword(&text, "choices").and_then(|choices| strings(choices).next()).unwrap_or_default(),
        };
        values.extend(strings(&text).next().map(|name| (name, value("value").unwrap_or(default))));
    }

    let needs = reader.needs();
    let of_cuda = needs.iter().filter(|(need, ..)| need.is_cuda()).map(|(_, guards, _)| guards);
    let of_kernels = reader.statements.iter().filter(|one| one.text.contains(".cu'")).map(|one| &one.guards);
    let has_switch = |guards: &&Vec<Guard>| guards.iter().any(|guard| values.contains_key(&guard.option));
    let is_named =
        |guards: &&Vec<Guard>| guards.iter().all(|guard| switch::wanted(&guard.option) == Some(guard.wanted));
    for guard in of_cuda.chain(of_kernels.filter(is_named)).find(has_switch).into_iter().flatten() {
        if let Some(value) =
            values.get(&guard.option).filter(|_| !guard.is_met(&values)).and_then(|now| guard.value(now))
        {
            survey.note_switch(&guard.option, value);
            survey.defines.insert(guard.option.clone(), value.parse().map_or(value.into(), toml::Value::Boolean));
            values.insert(guard.option.clone(), value.to_owned());
        }
    }
    let unmet = |guards: &[Guard]| guards.iter().find(|guard| !guard.is_met(&values)).map(Guard::reason);
    for (need, guards, is_optional) in needs {
        let only = unmet(&guards).or((is_optional && !need.is_cuda()).then(|| "Meson can do without it".to_owned()));
        survey.needs.push(Need { only, ..need });
    }

    for Statement { text, guards } in &reader.statements {
        survey.mention(text);
        if text.starts_with("test(") && unmet(guards).is_none() {
            survey.tests = Some("meson test --no-rebuild --print-errorlogs".to_owned());
        }
        let minimum =
            keyword(text, "meson_version").and_then(|value| value.trim_matches(['\'', '>', '=', ' ']).parse().ok());
        survey.conda.extend(minimum.filter(|own: &Version| *own > INIT.meson).map(|own| format!("meson>={own}")));
    }
    survey.check = "meson install --no-rebuild".to_owned();
    survey
}
