//! What a Makefile needs, by the libraries that it names and the variables in the conditions around them.

use super::survey::{INIT, Need, Source, Survey, join, pattern};

pub fn survey(source: Source<'_>, folder: &str) -> Survey {
    let (mut survey, gpu_switch) = (Survey::default(), pattern(&INIT.gpu_switch));
    let text = source.text(&join(folder, "Makefile")).unwrap_or_default().replace("\\\n", " ");
    let condition = pattern(r"^(?:else\s+)?if(n?)(?:def\s+(\w+)|eq\s*\(\s*\$[({](\w+)[)}]\s*,\s*(\w*)|eq)");
    let library = pattern(r"(?:^|[\s=])-l([\w+.-]+)|pkg-config(?:\s+--[\w-]+)+\s+([\w+.-]+)|\b(nvcc)\b");
    let architectures = pattern(r"^(\w+)\s*[:?]?=(\s*(-gencode|--generate-code|-arch|--gpu-architecture)[= ]\S+)+\s*$");

    // For each open condition, its variable, and whether this branch is the one for a GPU.
    let mut open: Vec<(String, Option<bool>)> = Vec::new();
    let own: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || "/:=".contains(c))
        .filter_map(|word| word.strip_prefix("lib"))
        .collect();
    for line in text.lines().filter_map(|line| line.split('#').next()).map(str::trim) {
        survey.mention(line);
        if line.starts_with("else") && line != "else" || line == "endif" {
            open.pop();
        }
        if let Some(found) = condition.captures(line) {
            let name = found.get(2).or(found.get(3)).map_or("", |name| name.as_str());
            let value = found.get(4).map_or("1", |value| value.as_str());
            let means_off = ["", "0", "no", "off", "false"].contains(&&*value.to_lowercase());
            let is_switch = gpu_switch.is_match(name);
            if is_switch && !survey.defines.contains_key(name) {
                let value = if means_off { "1" } else { value };
                survey.chosen.push(format!("{name}={value} turns its GPU code on"));
                survey.defines.insert(name.to_owned(), value.into());
            }
            open.push((name.to_owned(), is_switch.then_some(found[1].is_empty() != means_off)));
        } else if let Some((_, is_taken)) = open.last_mut().filter(|_| line == "else") {
            *is_taken = is_taken.map(|is_taken| !is_taken);
        }

        let only =
            open.iter().find(|(_, is_taken)| *is_taken != Some(true)).map(|(name, _)| format!("depending on {name}"));
        for found in library.captures_iter(line) {
            let name = found.iter().skip(1).flatten().next().map_or("", |name| name.as_str());
            if !own.iter().any(|file| file.split('.').next() == Some(name)) {
                survey
                    .needs
                    .push(Need { only: only.clone(), ..Need::of(if name == "cuda" { "cuda_driver" } else { name }) });
            }
        }
        if let Some(found) = architectures.captures(line) {
            survey.defines.insert(found[1].to_owned(), "{{gpu.flags}}".into());
        }
        if let Some(target) = ["check", "test"]
            .into_iter()
            .find(|target| line.split_once(':').is_some_and(|rule| rule.0.trim() == *target))
        {
            survey.tests = Some(target.to_owned());
        }
    }
    if source.has_kernels() {
        survey.needs.push(Need::of("cuda"));
    }
    survey.read_includes(source, survey.has_cuda());

    // Without the switches, make would build something else for the tests.
    let switches = survey.defines.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    let switches: String = switches
        .filter(|(name, _)| gpu_switch.is_match(name))
        .map(|(name, value)| format!(" {name}={value}"))
        .collect();
    survey.tests = survey.tests.map(|target| format!("make{switches} {target}"));
    survey.check = format!("make{switches}");
    survey
}
