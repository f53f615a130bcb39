//! What NVIDIA's container runtime requires of a machine before it starts an image there.
//!
//! This follows `GetRequirements` in nvidia-container-toolkit, and `dsl_evaluate` in libnvidia-container.

use std::collections::BTreeMap;

use super::NVIDIA;
use crate::types::version::{Operator, Version};

/// The brands of data-centre, workstation and consumer cards.
pub const BRANDS: [&str; 5] = ["nvidia", "tesla", "quadro", "geforce", "titan"];

pub const DISABLE: &str = "NVIDIA_DISABLE_REQUIRE";

pub struct Machine<'a> {
    pub driver: &'a Version,
    pub brand: &'a str,
    /// As 75 for sm_75.
    pub architecture: Option<u64>,
}

/// The constraints of an image with these variables, each with the variable that it comes from.
pub fn constraints<'a>(env: &BTreeMap<&'a str, &str>) -> Vec<(&'a str, String)> {
    if matches!(env.get(DISABLE), Some(&("1" | "t" | "T" | "true" | "True" | "TRUE"))) {
        return Vec::new();
    }
    let mut constraints = Vec::new();
    for (name, value) in env {
        if name.starts_with("NVIDIA_REQUIRE_") && !name.starts_with("NVIDIA_REQUIRE_JETPACK") {
            constraints.push((*name, (*value).to_owned()));
        }
    }
    if env.get("NVIDIA_REQUIRE_CUDA").is_none_or(|value| value.is_empty())
        && let Some(Ok(cuda)) = env.get("CUDA_VERSION").map(|value| value.parse::<Version>())
    {
        constraints.push(("CUDA_VERSION", format!("cuda>={}", cuda.series(2))));
    }
    constraints
}

/// Each branch of the driver with its CUDA, from old to new.
fn branches() -> impl DoubleEndedIterator<Item = (u64, Version)> {
    NVIDIA.driver.branches.iter().cloned()
}

/// The first branch after this driver that meets a constraint on every brand of card.
pub fn next_driver(constraint: &str, after: &Version) -> Option<u64> {
    let meets = |driver: Version| {
        BRANDS.iter().all(|brand| Machine { driver: &driver, brand, architecture: None }.meets(constraint) == Ok(true))
    };
    let mut newer = branches().map(|(branch, _)| branch).filter(|branch| *branch > after.number(0));
    newer.find(|branch| branch.to_string().parse().is_ok_and(meets))
}

/// The CUDA that a driver reports, unless it is newer than all that are known.
pub fn cuda_of(driver: &Version) -> Option<Version> {
    if branches().all(|(branch, _)| branch < driver.number(0)) {
        return None;
    }
    branches().rfind(|(branch, _)| *branch <= driver.number(0)).map(|(_, cuda)| cuda)
}

impl Machine<'_> {
    /// Spaces part the alternatives, and commas the conditions of one. The error is a condition that means nothing.
    pub fn meets<'a>(&self, constraint: &'a str) -> Result<bool, &'a str> {
        let mut holds = true;
        for alternative in constraint.split(' ').filter(|alternative| !alternative.is_empty()) {
            for condition in alternative.split(',').filter(|condition| !condition.is_empty()) {
                holds = self.has(condition).ok_or(condition)?;
                if !holds {
                    break;
                }
            }
            if holds {
                break;
            }
        }
        Ok(holds)
    }

    /// What is not known of the machine is taken to fit.
    fn has(&self, condition: &str) -> Option<bool> {
        let (name, rest) = condition.split_at(condition.find(['<', '>', '=', '!'])?);
        let (operator, value) = Operator::split(rest);
        let actual = match (name.to_lowercase().as_str(), operator) {
            ("brand", Operator::Exactly) => return Some(value.eq_ignore_ascii_case(self.brand)),
            ("brand", Operator::NotSeries) => return Some(!value.eq_ignore_ascii_case(self.brand)),
            ("cuda", _) => cuda_of(self.driver),
            ("driver", _) => Some(self.driver.clone()),
            ("arch", _) => self.architecture.and_then(|number| format!("{}.{}", number / 10, number % 10).parse().ok()),
            _ => return None,
        };
        let bound: Version = value.parse().ok()?;
        Some(actual.is_none_or(|actual| match operator {
            Operator::NotSeries => !Operator::Exactly.holds(&actual, &bound),
            _ => operator.holds(&actual, &bound),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_alternative_must_hold_in_full() {
        let machine = Machine { driver: &"535.104.05".parse().unwrap(), brand: "tesla", architecture: Some(75) };
        for (constraint, expected) in [
            ("", Ok(true)),
            ("cuda>=12.2", Ok(true)),
            ("cuda>=12.3", Ok(false)),
            ("cuda>=12.8  brand=Tesla,driver>=535,driver<536 unread", Ok(true)),
            ("cuda>=12.8 brand=tesla,driver>=470,driver<471 brand=geforce,driver>=535", Ok(false)),
            ("brand!=titan,arch>=7.5,driver!=535", Ok(true)),
            ("arch>=8.0", Ok(false)),
            ("cuda >= 12", Err("cuda")),
            ("cuda>=12.8 gpu=1", Err("gpu=1")),
        ] {
            assert_eq!(machine.meets(constraint), expected, "{constraint}");
        }
        assert_eq!(Machine { driver: &"900".parse().unwrap(), ..machine }.meets("cuda>=15"), Ok(true));
    }
}
