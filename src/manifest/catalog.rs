//! The recipes that an image can ask for: the workspace's, then the lock's copies, then the built-in ones.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use include_dir::{Dir, DirEntry, include_dir};

use crate::manifest::recipe::{FILE_NAME, Folder, Recipe};
use crate::manifest::selector::FileRules;
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, RelativePath};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/recipes");

/// The files of a workspace.
pub trait Tree {
    fn recipe_names(&self) -> Result<Vec<Name>>;
    fn recipe(&self, name: &Name) -> Result<Option<Folder>>;
    /// `None` if it is not there.
    fn file(&self, path: &str) -> Result<Option<Vec<u8>>>;
    /// The tree hash of a folder's files. `None` if it has none.
    fn hash(&self, rules: &FileRules) -> Result<Option<Digest>>;
    /// The git tags of the commit that it is, unchanged.
    fn tags(&self) -> Result<Vec<String>>;

    fn read(&self, path: &RelativePath) -> Result<Vec<u8>> {
        self.file(path)?.ok_or_else(|| Error::invalid(format!("there is no file {path}")))
    }
}

/// Reads a recipe when it is first asked for.
pub struct Catalog<'a> {
    pub tree: &'a dyn Tree,
    embedded: BTreeMap<Name, Folder>,
    virtual_names: BTreeSet<Name>,
    read: RefCell<BTreeMap<Name, Option<Rc<Recipe>>>>,
    all: OnceCell<Result<Vec<Rc<Recipe>>>>,
    providers: OnceCell<Result<Vec<Rc<Recipe>>>>,
    hashes: RefCell<BTreeMap<FileRules, Result<Option<Digest>>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(tree: &'a dyn Tree, embedded: BTreeMap<Name, Folder>) -> Self {
        let (virtual_names, read, all, providers, hashes) = Default::default();
        Self { tree, embedded, virtual_names, read, all, providers, hashes }
    }

    /// [`Tree::hash`], which reads a folder once for all variants.
    pub fn hash(&self, rules: &FileRules) -> Result<Option<Digest>> {
        self.hashes.borrow_mut().entry(rules.clone()).or_insert_with(|| self.tree.hash(rules)).clone()
    }

    /// Hides the built-in recipes of these names, which a newer envgen may have gained.
    pub fn keeping_virtual(self, virtual_names: BTreeSet<Name>) -> Self {
        Self { virtual_names, ..self }
    }

    pub fn get(&self, name: &Name) -> Result<Option<Rc<Recipe>>> {
        if let Some(recipe) = self.read.borrow().get(name) {
            return Ok(recipe.clone());
        }
        let recipe =
            self.folder(name)?.map(|(folder, built_in)| Recipe::parse(name.clone(), folder, built_in).map(Rc::new));
        let recipe = recipe.transpose()?;
        self.read.borrow_mut().insert(name.clone(), recipe.clone());
        Ok(recipe)
    }

    /// With whether it is built in.
    fn folder(&self, name: &Name) -> Result<Option<(Folder, bool)>> {
        Ok(match self.tree.recipe(name)? {
            Some(folder) => Some((folder, false)),
            None if self.virtual_names.contains(name) => None,
            None => self.embedded.get(name).cloned().or_else(|| built_in(name)).map(|folder| (folder, true)),
        })
    }

    /// Whether the lock's copy of a built-in recipe hides a different one.
    pub fn has_newer(&self, recipe: &Recipe) -> bool {
        recipe.built_in && built_in(&recipe.name).is_some_and(|folder| folder != recipe.folder)
    }

    fn recipes(&self, is_wanted: impl Fn(&Name) -> bool) -> Result<Vec<Rc<Recipe>>> {
        let mut names: BTreeSet<Name> = self.tree.recipe_names()?.into_iter().collect();
        names.extend(self.embedded.keys().cloned());
        names.extend(BUILT_IN.dirs().filter_map(|dir| dir.path().to_str()?.parse().ok()));
        names.iter().filter(|name| is_wanted(name)).filter_map(|name| self.get(name).transpose()).collect()
    }

    pub fn all(&self) -> Result<&[Rc<Recipe>]> {
        self.all.get_or_init(|| self.recipes(|_| true)).as_deref().map_err(Clone::clone)
    }

    /// A recipe that does not have the word is not parsed, and the files beside it are not read.
    fn providers(&self) -> Result<&[Rc<Recipe>]> {
        let text = |name: &Name| {
            let own = self.tree.read(&format!("recipes/{name}/{FILE_NAME}").parse().ok()?);
            own.ok().or_else(|| self.folder(name).ok()??.0.remove(FILE_NAME))
        };
        let may_provide = |name: &Name| {
            self.read.borrow().contains_key(name)
                || text(name).is_none_or(|text| memchr::memmem::find(&text, b"provides").is_some())
        };
        self.providers.get_or_init(|| self.recipes(may_provide)).as_deref().map_err(Clone::clone)
    }

    /// The recipes that a name can mean: the one of that name, or else those that provide it, the workspace's first.
    pub fn meanings(&self, name: &Name) -> Result<Vec<Rc<Recipe>>> {
        if let Some(recipe) = self.get(name)? {
            return Ok(vec![recipe]);
        }
        let mut providers: Vec<Rc<Recipe>> =
            self.providers()?.iter().filter(|recipe| recipe.provides(name)).cloned().collect();
        providers.sort_by_key(|recipe| recipe.built_in);
        Ok(providers)
    }

    /// For a name that has no meaning.
    pub fn unknown(&self, name: &Name, origin: &Origin) -> Error {
        let error = origin.invalid(format!("unknown package `{name}`")).note(format!(
            "a recipe of your own goes into recipes/{name}/recipe.toml; `envgen init --recipe {name} URL` starts one"
        ));
        self.names().map_or_else(|error| error, |names| error.suggest(name, names))
    }

    /// Every name that can be asked for.
    pub fn names(&self) -> Result<BTreeSet<&Name>> {
        Ok(self.all()?.iter().flat_map(|recipe| recipe.common.provides.iter().chain([&recipe.name])).collect())
    }
}

fn built_in(name: &Name) -> Option<Folder> {
    let root = BUILT_IN.get_dir(&**name)?;
    let mut files = Folder::new();
    let mut entries: Vec<&DirEntry<'_>> = root.entries().iter().collect();
    while let Some(entry) = entries.pop() {
        entries.extend(entry.children());
        if let (Some(file), Ok(path)) = (entry.as_file(), entry.path().strip_prefix(root.path())) {
            files.insert(path.display().to_string(), file.contents().to_vec());
        }
    }
    Some(files)
}

/// A workspace that has only these recipes, each by its name and text.
#[cfg(any(test, fuzzing))]
pub struct Recipes(pub BTreeMap<String, String>);

#[cfg(any(test, fuzzing))]
impl Tree for Recipes {
    fn recipe_names(&self) -> Result<Vec<Name>> {
        Ok(self.0.keys().map(|name| name.parse().unwrap()).collect())
    }

    fn recipe(&self, name: &Name) -> Result<Option<Folder>> {
        Ok(self.0.get(&**name).map(|text| Folder::from([(FILE_NAME.to_owned(), text.clone().into_bytes())])))
    }

    fn file(&self, _: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn hash(&self, _: &FileRules) -> Result<Option<Digest>> {
        Ok(None)
    }

    fn tags(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
