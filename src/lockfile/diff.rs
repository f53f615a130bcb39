//! Says how the pins of two locks differ, and the questions behind them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lock, Owner, PackagePins, Sets, Source, User, VariantPins};
use crate::ecosystem::deb::Deb;
use crate::types::diff::{pairs, signed, updated};
use crate::types::error::list;
use crate::types::name::Name;

/// One line for each difference, with the variants that it is in. `new` may still lack answers.
///
/// `rebuilt` says why a package whose own pins are the same is built again, if it is.
pub fn changes(old: &Lock, new: &Lock, rebuilt: impl Fn(&User) -> Option<String>) -> Vec<String> {
    let variants = |lock| -> BTreeMap<_, _> {
        Lock::all_variants(lock).map(|(variant, platform, pins)| ((variant, platform), pins)).collect()
    };
    let (sides, before, after) = (Sides { old, new }, variants(old), variants(new));
    let mut lines = Vec::new();
    let mut found: BTreeMap<String, BTreeSet<&Name>> = BTreeMap::new();
    for (&(variant, platform), a, b) in pairs(&before, &after) {
        match (a, b) {
            (Some(a), Some(b)) => {
                let rebuilt =
                    |name: &Name| rebuilt(&User { variant: variant.clone(), platform, package: Some(name.clone()) });
                for change in sides.variant(a, b, rebuilt) {
                    found.entry(change).or_default().insert(variant);
                }
            }
            (None, _) => lines.push(format!("the variant {variant} ({platform}) is new")),
            (_, None) => lines.push(format!("the variant {variant} ({platform}) is gone")),
        }
    }
    for (change, variants) in found {
        let is_everywhere = variants.len() == new.variants.len();
        lines.push(if is_everywhere { change } else { format!("{change} (in {})", list(variants)) });
    }

    for owner in old.owners().union(&new.owners()).filter(|owner| owner.package().is_none()) {
        lines.extend(sides.sources(owner).map(|reason| format!("{owner}: {reason}")));
    }
    for (name, a, b) in pairs(&old.recipes, &new.recipes) {
        let uses = |lock: &Lock| lock.packages().any(|(used, _)| used == name);
        let now = match (a, b) {
            _ if a == b || !uses(old) || !uses(new) => continue,
            (_, None) => "the workspace's",
            (None, _) => "the built-in one",
            _ => "a newer one",
        };
        lines.push(format!("{name}: its recipe is now {now}"));
    }
    if old.seed.is_some() && old.seed != new.seed {
        lines.push("the seed is a newer one".to_owned());
    }
    let unknown: BTreeSet<String> = old.all_debs().filter(|deb| deb.source.is_none()).map(Deb::id).collect();
    let known = new.all_debs().filter(|deb| deb.source.is_some() && unknown.contains(&deb.id())).count();
    lines.extend((known > 0).then(|| format!("the source package is now known for {known} of the .deb packages")));
    if lines.is_empty() && new.grafts().any(|set| !old.grafts().any(|before| before.waves == set.waves)) {
        lines.push("the security fixes changed".to_owned());
    }
    if lines.is_empty() {
        let requests = |lock: &Lock| lock.deb_sets.values().flat_map(|set| set.question.requests.clone()).collect();
        lines.extend(signed(&requests(old), &requests(new)).map(|difference| format!("asks apt for {difference}")));
    }
    lines
}

/// For a difference that [`changes`] has no words for.
pub fn differing_tables(old: &Lock, new: &Lock) -> Option<String> {
    let tables = [
        ("seed", old.seed == new.seed),
        ("variants", old.variants == new.variants),
        ("sources", old.sources == new.sources),
        ("checkouts", old.checkouts == new.checkouts),
        ("wheel-sets", old.wheel_sets == new.wheel_sets),
        ("conda-sets", old.conda_sets == new.conda_sets),
        ("deb-sets", old.deb_sets == new.deb_sets),
        ("debs", old.debs == new.debs),
        ("bases", old.bases == new.bases),
        ("recipes", old.recipes == new.recipes),
    ];
    let differing: Vec<&str> = tables.into_iter().filter(|(_, same)| !same).map(|(name, _)| name).collect();
    (!differing.is_empty()).then(|| format!("these tables are not what `envgen lock` writes: {}", list(differing)))
}

struct Sides<'a> {
    old: &'a Lock,
    new: &'a Lock,
}

impl Sides<'_> {
    fn variant(&self, a: &VariantPins, b: &VariantPins, rebuilt: impl Fn(&Name) -> Option<String>) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, before, after) in pairs(&a.packages, &b.packages) {
            match (before, after) {
                (Some(a), Some(b)) if a.version != b.version => {
                    changes.push(format!("{name} {} -> {}", a.version, b.version));
                }
                (Some(a), Some(b)) => {
                    let reasons = self.package(name, a, b);
                    let reasons = if reasons.is_empty() { rebuilt(name) } else { Some(reasons.join("; ")) };
                    changes.extend(reasons.map(|reasons| format!("{name}: {reasons}")));
                }
                (None, Some(b)) => changes.push(format!("{name} {} is added", b.version)),
                (_, None) => changes.push(format!("{name} is removed")),
            }
        }
        changes.extend(self.sets(&a.dev, &b.dev).map(|reason| format!("dev: {reason}")));
        changes.extend(
            pairs(&a.conda, &b.conda).filter_map(|(role, a, b)| Some(format!("conda {role}: {}", self.conda(a, b)?))),
        );
        if changes.is_empty() && a.providers != b.providers {
            let names = pairs(&a.providers, &b.providers).filter(|(_, a, b)| a != b).map(|(name, ..)| name);
            changes.push(format!("what is asked for as {} changed", list(names)));
        }
        changes
    }

    fn package(&self, name: &Name, old: &PackagePins, new: &PackagePins) -> Vec<String> {
        let mut reasons: Vec<String> = self.sets(&old.sets, &new.sets).collect();
        for (name, a, b) in pairs(&old.options, &new.options).filter(|(_, a, b)| a != b) {
            let [a, b] = [a, b].map(|value| value.map_or_else(|| "unset".to_owned(), ToString::to_string));
            reasons.push(format!("option {name} {a} -> {b}"));
        }
        reasons.extend(self.sources(&Owner::Package(name.clone(), new.version.clone())).map(str::to_owned));
        reasons
    }

    fn sources(&self, owner: &Owner) -> Option<&'static str> {
        let [a, b] = [self.old, self.new].map(|lock| lock.sources.get(owner).into_iter().flatten());
        let digests = |source: &Source| source.sha256;
        if self.old.checkouts.get(owner) != self.new.checkouts.get(owner)
            || a.clone().map(digests).collect::<BTreeSet<_>>() != b.clone().map(digests).collect()
        {
            Some("its sources changed")
        } else if a.clone().map(|source| &source.urls).ne(b.clone().map(|source| &source.urls)) {
            Some("a source has other locations")
        } else {
            a.ne(b).then_some("a source has gained or lost its sha256")
        }
    }

    fn sets(&self, old: &Sets, new: &Sets) -> impl Iterator<Item = String> {
        self.debs(&old.debs, &new.debs).into_iter().chain(self.wheels(old.wheels.as_ref(), new.wheels.as_ref()))
    }

    fn wheels(&self, old: Option<&String>, new: Option<&String>) -> Option<String> {
        let (a, b) = (self.old.wheel_set(old), self.new.wheel_set(new));
        if new.is_some() && b.is_none() {
            return None;
        }
        let [before, after] = [a, b].map(|set| set.iter().flat_map(|set| &set.requirements.requests).collect());
        if let Some(difference) = signed(&before, &after) {
            return Some(format!("asks PyPI for {difference}"));
        }
        let (a, b) = match (a, b) {
            (Some(a), Some(b)) if a.requirements == b.requirements && a.interpreter == b.interpreter => (a, b),
            (None, None) => return None,
            _ => return Some("its Python, index or constraints changed".to_owned()),
        };
        b.checksum.as_ref()?;
        let [a, b] = [a, b].map(|set| set.wheels.iter().map(|wheel| (&wheel.name, wheel.sha256)).collect());
        updated(pairs(&a, &b).filter(|(_, a, b)| a != b).map(|(name, ..)| name))
    }

    fn conda(&self, old: Option<&String>, new: Option<&String>) -> Option<String> {
        let (a, b) = (old.and_then(|id| self.old.conda_sets.get(id)), new.and_then(|id| self.new.conda_sets.get(id)));
        let [before, after] = [a, b].map(|set| set.iter().flat_map(|set| set.question.specs()).collect());
        if let Some(difference) = signed(&before, &after) {
            return Some(format!("asks conda-forge for {difference}"));
        }
        let (a, b) = a.zip(b)?;
        if a.question != b.question {
            return Some("its glibc, CUDA or constraints changed".to_owned());
        }
        b.checksum.as_ref()?;
        let [a, b] = [a, b].map(|set| set.packages.iter().chain(&set.installer));
        let [a, b] = [a, b].map(|files| files.map(|package| (&package.name, package.sha256)).collect());
        updated(pairs(&a, &b).filter(|(_, a, b)| a != b).map(|(name, ..)| name))
    }

    fn debs(&self, old: &String, new: &String) -> Option<String> {
        let (a, b) = (self.old.deb_sets.get(old)?, self.new.deb_sets.get(new)?);
        let image = |lock: &Lock, id| lock.base_image(id).map(|(name, image)| (name.to_string(), image.manifest));
        let [before, after] = [a, b].map(|set| set.question.system.to_string());
        match (image(self.old, old), image(self.new, new)) {
            (Some(a), Some(b)) if a.0 == b.0 && a.1 != b.1 => return Some(format!("{} updated", a.0)),
            (a, b) if a == b && before == after => {}
            (a, b) => return Some(format!("{} -> {}", a.map_or(before, |a| a.0), b.map_or(after, |b| b.0))),
        }
        let requests = |lock, id| Lock::chain(lock, id).flat_map(|(_, set)| &set.question.requests).collect();
        if let Some(difference) = signed(&requests(self.old, old), &requests(self.new, new)) {
            return Some(format!("asks apt for {difference}"));
        }
        let (before, after) = (self.old.installed(old), self.new.installed(new));
        let pin = |deb: &&Deb| Deb { source: None, ..(*deb).clone() };
        let moved = pairs(&before, &after).filter(|(_, a, b)| a.map(pin) != b.map(pin)).map(|(name, ..)| name);
        let asked = &self.old.deb_sets.get(self.old.ungrafted(old))?.question;
        let asks = &self.new.deb_sets.get(self.new.ungrafted(new))?.question;
        let has_other_archives = (&asked.system.components, &asked.repositories, &asked.flavour)
            != (&asks.system.components, &asks.repositories, &asks.flavour);
        b.checksum
            .as_ref()
            .and_then(|_| updated(moved))
            .or_else(|| has_other_archives.then(|| "its apt repositories, components or CUDA changed".to_owned()))
    }
}
