//! The base, and the stages that install `.deb` files on it.

use super::fetch::Downloader;
use super::model::{DOWNLOADS, Derivation, Fetched, Graph, Operation, Parent, StageId};
use super::scripts;
use crate::ecosystem::base_image::BaseImage;
use crate::lockfile::{DebSet, Lock, PinnedFile, System, shared_stage};
use crate::resolve::LockedVariant;
use crate::types::error::list;
use crate::types::reference::Reference;

const INSTALL: [&str; 2] = ["/bin/bash", "/run/envgen/scripts/install.sh"];
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn waves(lock: &Lock, set: &DebSet) -> Vec<Vec<Fetched>> {
    let fetched = |digest| Fetched::of(PinnedFile::Deb(lock.debs.get(digest)?));
    set.waves.iter().map(|wave| wave.iter().filter_map(fetched).collect()).collect()
}

/// From nothing to the base, and to the downloader of every later stage.
pub fn bootstrap(graph: &mut Graph, variant: LockedVariant<'_>, from_cache: bool) -> (StageId, Downloader) {
    let seed = Derivation::new("seed", Parent::Seed, []);
    let seed =
        graph.add(seed.comment("busybox fetches and unpacks the first .deb files. None of it reaches an image."));
    let wget = Downloader::on(graph, "fetch-with-seed", seed);
    let base = match variant.base_image() {
        Some(image) => adopt(graph, "base", image, variant.system()),
        None => unpack(graph, variant, seed, wget).comment(format!("{}: the Essential packages.", variant.system())),
    };
    let base = graph.add(base);
    if from_cache {
        return (base, wget);
    }
    let curl = install(graph, variant.lock, wget, &variant.environment.downloader, "downloader");
    (base, Downloader::on(graph, "fetch-with-curl", curl))
}

fn adopt(graph: &mut Graph, stage: &str, (name, image): (&Reference, &BaseImage), system: &System) -> Derivation {
    let parent = Parent::Image { name: name.clone().into(), manifest: image.manifest, platform: system.platform };
    let run =
        Operation::run(&["/bin/bash", "/run/envgen/scripts/adopt.sh"], [scripts::mount(graph, "image", scripts::OWN)]);
    let (user, folder) = (Operation::User("0".to_owned()), Operation::Workdir("/".to_owned()));
    let operations = [user, folder, run, Operation::Entrypoint(Vec::new()), Operation::cmd(&["/bin/bash"])];
    Derivation::new(stage, parent, operations).comment(format!("{name}, which is {system}."))
}

fn unpack(graph: &mut Graph, variant: LockedVariant<'_>, seed: StageId, wget: Downloader) -> Derivation {
    let lock = variant.lock;
    let downloads = wget.mount(graph, "base", waves(lock, &lock.deb_sets[variant.base()]));
    let mounts = [scripts::mount(graph, "debs", scripts::OWN), downloads];
    let (tool, run) = match &variant.environment.unpacker {
        None => (seed, Operation::run(&["sh", "/run/envgen/scripts/unpack.sh"], mounts.clone())),
        Some(id) => {
            let zstd = wget.fetch(graph, "unpacker", waves(lock, &lock.deb_sets[id]));
            let tool =
                Derivation::new("unpacker", Parent::Stage(seed), [Operation::copy(zstd, DOWNLOADS, "/unpacker")]);
            let mounts = mounts.iter().cloned().chain([scripts::mount(graph, "ubuntu", "/run/envgen/ubuntu")]);
            (graph.add(tool), Operation::run(&["sh", "/run/envgen/ubuntu/unpack.sh"], mounts))
        }
    };
    let unpacked = Derivation::new("unpack-base", Parent::Tool(tool), [run]);
    let unpacked = graph.add(unpacked.comment("busybox unpacks the base, and then its own dpkg installs it."));
    let operations = [Operation::copy(unpacked, "/rootfs/", "/"), Operation::run(&INSTALL, mounts)];
    let installed = graph.add(Derivation::new("bootstrap", Parent::Scratch(None), operations));
    // One layer, without the files that dpkg has replaced.
    system("base", variant, installed, "/")
}

/// An image of one layer, which is a folder of another stage.
pub fn system(name: &str, variant: LockedVariant<'_>, from: StageId, folder: &str) -> Derivation {
    let path = Operation::Env("PATH".to_owned(), SYSTEM_PATH.to_owned());
    let operations = [Operation::copy(from, folder, "/"), path, Operation::cmd(&["/bin/bash"])];
    Derivation::new(name, Parent::Scratch(Some(variant.platform)), operations)
}

/// Installs the sets of `dev` in the finished `sdk`, whose variables must not reach the packages' scripts.
pub fn add_to_sdk(graph: &mut Graph, variant: LockedVariant<'_>, downloader: Downloader) -> Option<Operation> {
    let LockedVariant { lock, environment, .. } = variant;
    let sets = Vec::from_iter(lock.chain(&environment.dev).take_while(|(id, _)| **id != environment.sdk));
    let waves: Vec<_> = sets.into_iter().rev().flat_map(|(_, set)| waves(lock, set)).collect();
    if waves.is_empty() {
        return None;
    }
    let mounts = [scripts::mount(graph, "debs", scripts::OWN), downloader.mount(graph, "dev", waves)];
    Some(Operation::run(&[["/usr/bin/env", "--ignore-environment"], INSTALL].concat(), mounts))
}

/// The stage in which a deb set is installed. `own` names it, unless the set is a shared one.
pub fn install(graph: &mut Graph, lock: &Lock, downloader: Downloader, id: &str, own: &str) -> StageId {
    let set = &lock.deb_sets[id];
    let name = shared_stage(id).unwrap_or(own);
    let Some(parent) = &set.question.parent else {
        return graph.shared(name, |graph| {
            let image = lock.base_image(id).expect("a base that is no image is derived first");
            adopt(graph, name, image, &set.question.system)
        });
    };
    let parent = install(graph, lock, downloader, parent, own);
    if set.waves.is_empty() {
        return parent;
    }
    graph.shared(name, |graph| {
        let mounts = [scripts::mount(graph, "debs", scripts::OWN), downloader.mount(graph, name, waves(lock, set))];
        let comment = match set.question.graft {
            true => format!("Security fixes: {}.", list(lock.debs_of(set).map(|deb| &deb.name))),
            false => format!("Adds {}.", list(&set.question.requests)),
        };
        Derivation::new(name, Parent::Stage(parent), [Operation::run(&INSTALL, mounts)]).comment(comment)
    })
}
