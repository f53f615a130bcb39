//! An image's files, as far as the loader cares, and how the loader searches them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::ecosystem::elf::Elf;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

pub enum Node {
    Link(String),
    Elf(Elf),
    Text(String),
    Other,
}

/// Every path is absolute.
#[derive(Default)]
pub struct Root {
    pub nodes: BTreeMap<String, Node>,
    /// The image's `LD_LIBRARY_PATH`.
    pub library_path: Vec<String>,
}

/// One `DT_NEEDED`, and where the search for it ends.
pub struct Load<'a> {
    pub by: &'a str,
    pub name: &'a str,
    pub found: Option<&'a str>,
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A wheel counts as a folder.
pub fn is_in_wheel(path: &str) -> bool {
    path.contains(".whl/")
}

impl Root {
    /// Whether the text of a file is needed.
    pub fn wants_text(path: &str) -> bool {
        path.starts_with("/etc/ld.so.conf") || path.starts_with("/var/lib/dpkg/info/") && path.ends_with(".list")
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Node)> {
        let nodes = self.nodes.range(prefix.to_owned()..).map(|(path, node)| (path.as_str(), node));
        nodes.take_while(move |(path, _)| path.starts_with(prefix))
    }

    fn lines_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let texts = self
            .under(prefix)
            .filter_map(|(path, node)| if let Node::Text(text) = node { Some((path, text)) } else { None });
        texts.flat_map(|(path, text)| text.lines().map(move |line| (path, line.trim())))
    }

    /// The folders that `ldconfig` reads, each with the file that names it.
    pub fn configured(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines_under("/etc/ld.so.conf").filter(|(_, line)| line.starts_with('/'))
    }

    /// The `.deb` package of each shared library, by its real path.
    pub fn owners(&self) -> BTreeMap<&str, &str> {
        const LISTS: &str = "/var/lib/dpkg/info/";
        let libraries = self.lines_under(LISTS).filter(|(_, line)| line.contains(".so"));
        let own = libraries.filter_map(|(list, line)| {
            let (real, _) = self.elf(line).filter(|(real, _)| real.rsplit('/').next() == line.rsplit('/').next())?;
            Some((real, list[LISTS.len()..].trim_end_matches(".list").split(':').next()?))
        });
        own.collect()
    }

    /// The path with every link followed. It need not exist.
    pub fn real(&self, path: &str) -> String {
        let (mut real, mut links) = (String::new(), 0);
        let mut left: Vec<&str> = path.rsplit('/').collect();
        while let Some(part) = left.pop() {
            let folder = real.len();
            match part {
                "" | "." => {}
                ".." => real.truncate(folder_of(&real).len()),
                _ => {
                    real.extend(["/", part]);
                    if let Some(Node::Link(target)) = self.nodes.get(&real)
                        && links < MAX_LINKS
                    {
                        real.truncate(if target.starts_with('/') { 0 } else { folder });
                        left.extend(target.rsplit('/'));
                        links += 1;
                    }
                }
            }
        }
        real
    }

    pub fn elf(&self, path: &str) -> Option<(&str, &Elf)> {
        match self.nodes.get_key_value(&self.real(path))? {
            (real, Node::Elf(elf)) => Some((real, elf)),
            _ => None,
        }
    }

    /// What the loader looks for when it is given this file, in its order. It would stop at a name that it has loaded
    /// before; here that search is made too, since it shows which copy each library was meant to get.
    pub fn loads<'a>(&'a self, file: &'a str, elf: &'a Elf) -> Vec<Load<'a>> {
        let system: Vec<String> =
            self.configured().map(|(_, folder)| folder).chain(["/lib", "/usr/lib"]).map(str::to_owned).collect();
        let (mut loads, mut loaded) = (Vec::new(), BTreeSet::new());
        let mut queue = VecDeque::from([(file, elf, Vec::new())]);
        while let Some((by, elf, mut inherited)) = queue.pop_front() {
            let own: Vec<String> = elf.run_path.iter().map(|folder| expand(folder, by)).collect();
            let folders = if elf.is_inherited {
                inherited.splice(..0, own);
                [&inherited[..], &self.library_path, &system].concat()
            } else {
                [&self.library_path[..], &own, &system].concat()
            };
            for name in &elf.needed {
                let paths: Vec<String> = match name.contains('/') {
                    true => vec![expand(name, by)],
                    false => folders.iter().map(|folder| format!("{folder}/{name}")).collect(),
                };
                // A relative path works from one folder only.
                let mut candidates =
                    paths.iter().filter(|path| path.starts_with('/')).filter_map(|path| self.elf(path));
                let found = candidates.find(|(_, other)| other.kind == elf.kind);
                loads.push(Load { by, name, found: found.map(|(path, _)| path) });
                if let Some((path, elf)) = found
                    && loaded.insert(name)
                {
                    queue.push_back((path, elf, inherited.clone()));
                }
            }
        }
        loads
    }
}

pub fn expand(folder: &str, file: &str) -> String {
    let folder = if folder.is_empty() { "." } else { folder };
    folder.replace("${ORIGIN}", folder_of(file)).replace("$ORIGIN", folder_of(file))
}
