//! A derivation is one stage: a parent, and a list of operations. Its hash is its key.
//!
//! These types are hashed as serde sees them. So a field is in the key unless it is marked `skip`, and only what cannot
//! change the stage's files may be marked so.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::lockfile::Download;
use crate::manifest::selector::FileRules;
use crate::types::digest::Digest;
use crate::types::platform::Platform;
use crate::types::reference::Reference;

/// The time of every file in an image: 1980-01-01, the earliest that a zip file can hold.
pub const SOURCE_DATE_EPOCH: u64 = 315_532_800;

/// Where a stage of files has them.
pub const FILES: &str = "/steps";
/// Where a stage that fetches has its downloads, each under its digest.
pub const DOWNLOADS: &str = "/downloads";

#[derive(Serialize)]
pub struct Derivation {
    #[serde(skip)]
    pub name: String,
    /// For the reader of the Dockerfile.
    #[serde(skip)]
    pub comment: String,
    pub parent: Parent,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Serialize)]
pub enum Parent {
    /// No files. The platform is for an image that will be run.
    Scratch(Option<Platform>),
    Stage(StageId),
    /// Somebody else's image, under whatever name.
    Image {
        #[serde(skip)]
        name: Box<Reference>,
        manifest: Digest,
        platform: Platform,
    },
    /// busybox, from wherever the Dockerfile takes it.
    Seed,
    /// A stage that downloads or unpacks pinned files. None of its own bytes reaches an image.
    Tool(#[serde(skip)] StageId),
}

#[derive(Clone, Serialize)]
pub enum Operation {
    /// Without a network.
    Run {
        command: Vec<String>,
        mounts: Vec<Mount>,
        #[serde(skip)]
        accelerators: Accelerators,
    },
    /// With `link`, the layer does not depend on those under it.
    Copy {
        from: StageId,
        source: String,
        target: String,
        link: bool,
    },
    /// Puts a file into a folder.
    Write {
        folder: String,
        file: File,
    },
    /// Fills [`DOWNLOADS`], and notes the order and the groups there.
    Fetch(Vec<Vec<Fetched>>),
    /// Puts the project's files into `/project`. No key has them this way, but through [`Self::Files`].
    Project,
    /// The same for a folder that is a source, which counts as its tree hash.
    Folder(#[serde(skip)] Box<FileRules>, Digest),
    /// Copies a folder of the build context to the root. Only a stage that is never stored may.
    Context(&'static str),
    /// Copies a part of the project's files from the stage that sorts them. It counts as the tree hash of that part,
    /// and as the scripts that sort.
    Files {
        #[serde(skip)]
        from: StageId,
        source: String,
        target: String,
        tree: Option<Digest>,
        scripts: StageId,
    },
    Env(String, String),
    Label(String, String),
    User(String),
    Workdir(String),
    Entrypoint(Vec<String>),
    Cmd(Vec<String>),
}

#[derive(Clone, Serialize)]
pub enum Mount {
    /// Read-only.
    Bind { from: StageId, source: String, target: String },
    /// How many jobs a build may start. The count itself is a secret, which no engine has in its cache key.
    Jobs,
}

/// What only makes a command faster. It leaves no trace in an image, and so is in no key.
#[derive(Clone, Default)]
pub struct Accelerators {
    pub mounts: Vec<Mount>,
    /// The folders that the engine keeps between builds, each with its ID.
    pub caches: Vec<(String, &'static str)>,
}

/// A download counts as its digest alone.
#[derive(Clone)]
pub struct Fetched {
    /// The package that it is, if it is no source.
    pub name: Option<String>,
    pub download: Download,
}

impl Serialize for Fetched {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.download.sha256.serialize(serializer)
    }
}

#[derive(Clone, Serialize)]
pub struct File {
    pub name: String,
    pub is_executable: bool,
    pub(super) digest: Digest,
    #[serde(skip)]
    pub pieces: Arc<[Piece]>,
}

/// A part of a file, with what `plan` says when it changes.
pub struct Piece {
    pub topic: Topic,
    pub bytes: Arc<[u8]>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Shown with its old and its new value.
    Setting { name: String, value: String },
    /// What completes "... changed".
    Part(String),
    /// Many of these follow from a stage's packages.
    Variable(String),
    /// It only repeats other inputs.
    Derived,
}

impl Topic {
    pub fn part(text: impl Into<String>) -> Self {
        Self::Part(text.into())
    }
}

impl File {
    pub fn new(name: impl Into<String>, topic: Topic, bytes: impl AsRef<[u8]>) -> Self {
        Self::of_pieces(name, vec![Piece { topic, bytes: bytes.as_ref().into() }])
    }

    pub fn of_pieces(name: impl Into<String>, pieces: Vec<Piece>) -> Self {
        let digest = Digest::of_pieces(pieces.iter().map(|piece| &*piece.bytes));
        Self { name: name.into(), is_executable: false, digest, pieces: pieces.into() }
    }

    pub fn executable(self) -> Self {
        Self { is_executable: true, ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.pieces.iter().map(|piece| &*piece.bytes).collect::<Vec<_>>().concat()
    }
}

/// A derivation in a [`Graph`]. To those that use it, it counts as its key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StageId {
    index: usize,
    pub key: Digest,
}

impl Serialize for StageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.key.serialize(serializer)
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

impl Operation {
    pub fn run(command: &[&str], mounts: impl IntoIterator<Item = Mount>) -> Self {
        Self::run_with(command, mounts, Accelerators::default())
    }

    pub fn run_with(command: &[&str], mounts: impl IntoIterator<Item = Mount>, accelerators: Accelerators) -> Self {
        Self::Run { command: words(command), mounts: mounts.into_iter().collect(), accelerators }
    }

    pub fn copy(from: StageId, source: &str, target: &str) -> Self {
        Self::Copy { from, source: source.to_owned(), target: target.to_owned(), link: false }
    }

    pub fn write(folder: &str, file: File) -> Self {
        Self::Write { folder: folder.to_owned(), file }
    }

    pub fn file(&self) -> Option<&File> {
        if let Self::Write { file, .. } = self { Some(file) } else { None }
    }

    pub fn cmd(command: &[&str]) -> Self {
        Self::Cmd(words(command))
    }
}

impl Mount {
    pub fn bind(from: StageId, source: &str, target: &str) -> Self {
        Self::Bind { from, source: source.to_owned(), target: target.to_owned() }
    }

    pub fn stage(&self) -> Option<StageId> {
        if let Self::Bind { from, .. } = self { Some(*from) } else { None }
    }
}

impl Derivation {
    pub fn new(name: impl Into<String>, parent: Parent, operations: impl IntoIterator<Item = Operation>) -> Self {
        Self { name: name.into(), comment: String::new(), parent, operations: operations.into_iter().collect() }
    }

    /// A stage that holds these under [`FILES`], and nothing else.
    pub fn of_files(name: impl Into<String>, files: impl IntoIterator<Item = File>) -> Self {
        Self::new(name, Parent::Scratch(None), files.into_iter().map(|file| Operation::write(FILES, file)))
    }

    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self { comment: comment.into(), ..self }
    }

    pub fn key(&self) -> Digest {
        Digest::of_document(&(SOURCE_DATE_EPOCH, self))
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.operations.iter().filter_map(Operation::file)
    }

    pub fn reads_workspace(&self) -> bool {
        self.operations.iter().any(|operation| matches!(operation, Operation::Project | Operation::Folder(..)))
    }

    /// The groups of what it fetches.
    pub fn fetched(&self) -> &[Vec<Fetched>] {
        let groups = self.operations.iter().find_map(|operation| match operation {
            Operation::Fetch(groups) => Some(&groups[..]),
            _ => None,
        });
        groups.unwrap_or_default()
    }

    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.operations.iter().flat_map(|operation| match operation {
            Operation::Run { mounts, .. } => &mounts[..],
            _ => &[],
        })
    }

    /// The stages whose keys are in its own.
    pub fn inputs(&self) -> impl Iterator<Item = StageId> {
        let parent = if let Parent::Stage(parent) = self.parent { Some(parent) } else { None };
        let copied = self.operations.iter().filter_map(|operation| match operation {
            Operation::Copy { from, .. } | Operation::Files { scripts: from, .. } => Some(*from),
            _ => None,
        });
        parent.into_iter().chain(copied).chain(self.mounts().filter_map(Mount::stage))
    }

    /// The stages that an engine needs for it, and whose keys are not in its own.
    fn tools(&self) -> impl Iterator<Item = StageId> {
        let parent = if let Parent::Tool(tool) = self.parent { Some(tool) } else { None };
        parent.into_iter().chain(self.operations.iter().flat_map(|operation| match operation {
            Operation::Files { from, .. } => vec![*from],
            Operation::Run { accelerators, .. } => accelerators.mounts.iter().filter_map(Mount::stage).collect(),
            _ => Vec::new(),
        }))
    }
}

/// Derivations under distinct names, each after those that it uses.
#[derive(Clone, Default)]
pub struct Graph {
    derivations: Vec<Arc<Derivation>>,
    ids: BTreeMap<String, StageId>,
}

impl Graph {
    pub fn add(&mut self, derivation: Derivation) -> StageId {
        self.add_as(derivation.key(), derivation)
    }

    /// For a stage that holds its own key, and was hashed with a placeholder for that.
    pub(super) fn add_as(&mut self, key: Digest, derivation: Derivation) -> StageId {
        let id = StageId { index: self.derivations.len(), key };
        self.ids.insert(derivation.name.clone(), id);
        self.derivations.push(derivation.into());
        id
    }

    /// Derives a stage that many use, unless it is there.
    pub(super) fn shared(&mut self, name: &str, derive: impl FnOnce(&mut Self) -> Derivation) -> StageId {
        self.find(name).unwrap_or_else(|| {
            let derivation = derive(self);
            self.add(derivation)
        })
    }

    /// The key of what `derive` returns. Nothing that it adds stays.
    pub(super) fn key_of(&mut self, derive: impl FnOnce(&mut Self) -> Derivation) -> Digest {
        let length = self.derivations.len();
        let key = derive(self).key();
        for derivation in self.derivations.drain(length..) {
            self.ids.remove(&derivation.name);
        }
        key
    }

    pub fn find(&self, name: &str) -> Option<StageId> {
        self.ids.get(name).copied()
    }

    /// The stages that an engine needs for these, in order. What `is_at_hand` needs no other.
    pub fn needed(
        &self,
        goals: impl IntoIterator<Item = StageId>,
        is_at_hand: impl Fn(StageId) -> bool,
    ) -> BTreeSet<StageId> {
        let (mut needed, mut next) = (BTreeSet::new(), Vec::from_iter(goals));
        while let Some(id) = next.pop() {
            if needed.insert(id) && !is_at_hand(id) {
                next.extend(self[id].inputs().chain(self[id].tools()));
            }
        }
        needed
    }
}

impl Index<StageId> for Graph {
    type Output = Derivation;

    fn index(&self, id: StageId) -> &Derivation {
        &self.derivations[id.index]
    }
}
