//! What the name of a setting says about the GPU code, where the build files do not show what it does.

use std::sync::LazyLock;

use regex::Regex;

use super::survey::{INIT, pattern};

static GPU: LazyLock<Regex> = LazyLock::new(|| pattern(&INIT.switches.gpu));
static CPU: LazyLock<Regex> = LazyLock::new(|| pattern(&INIT.switches.cpu));

/// Whether it must be on for the GPU code to be built, or off. `None` for a setting about something else.
pub fn wanted(name: &str) -> Option<bool> {
    if CPU.is_match(name) { Some(false) } else { GPU.is_match(name).then_some(true) }
}

pub fn is_off(value: &str) -> bool {
    value.is_empty() || INIT.switches.off_and_on.contains_key(&value.to_lowercase())
}

/// The word for on, as a project that compares a setting to this value would spell it.
pub fn on(value: &str) -> String {
    match INIT.switches.off_and_on.get(&value.to_lowercase()) {
        Some(on) if !value.contains(char::is_lowercase) => on.to_uppercase(),
        Some(on) if value.starts_with(char::is_uppercase) => on[..1].to_uppercase() + &on[1..],
        Some(on) => on.clone(),
        None if value.is_empty() => "1".to_owned(),
        None => value.to_owned(),
    }
}
