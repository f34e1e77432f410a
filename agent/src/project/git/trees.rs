//! Whole trees, which is what a real service is built from.

use std::path::{Path, PathBuf};

use git2::{Index, IndexAddOption, ObjectType, Oid, Repository, TreeWalkMode, TreeWalkResult};
use tailbench_frontend::Problem;
use tailbench_frontend::project::TEAM_FOLDER;

use tailbench_ladder::plan::Patterns;

use super::{Named, Repo, explain};

impl Repo {
    /// From the top of the git repository to the service's folder.
    pub fn service_prefix(&self) -> &Path {
        let beside = self
            .prefix
            .parent()
            .filter(|_| self.prefix.ends_with(TEAM_FOLDER));
        beside.unwrap_or(&self.prefix)
    }

    /// Whether the service's folder has the file `name`, and git ignores it.
    pub fn has_ignored(&self, name: &str) -> bool {
        let path = self.service_prefix().join(name);
        let is_there = self
            .git
            .workdir()
            .is_some_and(|top| top.join(&path).exists());
        is_there && self.git.is_path_ignored(&path).unwrap_or(false)
    }

    /// `path`, which counts from the top of the git repository, as seen from the service's folder.
    pub(super) fn in_service(&self, path: &Path) -> PathBuf {
        let mut above = self.service_prefix().ancestors().enumerate();
        let found = above.find_map(|(steps, folder)| {
            Some(Path::new(&"../".repeat(steps)).join(path.strip_prefix(folder).ok()?))
        });
        found.unwrap_or(path.into())
    }

    pub fn tree_id(&self, commit: &Named) -> Result<Oid, Problem> {
        Ok(self.tree(commit)?.id())
    }

    /// The working tree as a tree: every file that `head` or the index has, as it is now, and those untracked ones
    /// that are `editable`. The user's own index is not written.
    pub fn snapshot(&self, head: &Named, editable: &[String]) -> Result<Oid, Problem> {
        let patterns = Patterns::new(editable).expect("the rules have checked them");
        let is_wanted = |path: &Path| editable.is_empty() || patterns.cover(path);
        let take = || {
            let git = Repository::open(self.git.path())?;
            let mut index = Index::new()?;
            let own = git.index()?;
            git.set_index(&mut index)?;
            if own.has_conflicts() || own.is_empty() {
                index.read_tree(&git.find_commit(head.id)?.tree()?)?;
            } else {
                own.iter().try_for_each(|entry| index.add(&entry))?;
            }
            // A file that a sparse checkout leaves out has not been deleted.
            let mut skip_absent = |path: &Path, _: &[u8]| {
                let flags = own
                    .get_path(path, 0)
                    .map_or(0, |entry| entry.flags_extended);
                i32::from(flags & git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits() != 0)
            };
            index.update_all(["*"], Some(&mut skip_absent))?;
            let mut skip = |path: &Path, _: &[u8]| {
                let is_own_repository = path.as_os_str().as_encoded_bytes().ends_with(b"/");
                let is_tracked = own.get_path(path, 0).is_some();
                i32::from(
                    is_own_repository
                        || is_tracked
                        || path.starts_with(&self.prefix) && self.prefix != self.service_prefix()
                        || !is_wanted(&self.in_service(path)),
                )
            };
            index.add_all(["*"], IndexAddOption::DEFAULT, Some(&mut skip))?;
            index.write_tree()
        };
        take().map_err(explain)
    }

    /// The files of `tree` that `is_wanted`, by their paths from the service's folder.
    pub fn files_in(
        &self,
        tree: Oid,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, Problem> {
        let mut found = Vec::new();
        let tree = self.git.find_tree(tree).map_err(explain)?;
        let walked = tree.walk(TreeWalkMode::PreOrder, |folder, entry| {
            let name = String::from_utf8_lossy(entry.name_bytes());
            let path = self.in_service(&Path::new(folder).join(&*name));
            found.extend(
                (entry.kind() == Some(ObjectType::Blob) && is_wanted(&path))
                    .then(|| (path, entry.id())),
            );
            TreeWalkResult::Ok
        });
        walked.map_err(explain)?;
        let read = |(path, id)| {
            Ok((
                path,
                self.git.find_blob(id).map_err(explain)?.content().into(),
            ))
        };
        found.into_iter().map(read).collect()
    }

    /// What turns the tree `from` into `to`, as a patch.
    pub fn patch(&self, from: Oid, to: Oid) -> Result<Vec<u8>, Problem> {
        let make = || {
            let (from, to) = (self.git.find_tree(from)?, self.git.find_tree(to)?);
            let diff = self.git.diff_tree_to_tree(
                Some(&from),
                Some(&to),
                Some(git2::DiffOptions::new().show_binary(true)),
            )?;
            let mut text = Vec::new();
            for index in 0..diff.deltas().len() {
                if let Some(mut patch) = git2::Patch::from_diff(&diff, index)? {
                    text.extend(&*patch.to_buf()?);
                }
            }
            Ok(text)
        };
        make().map_err(explain)
    }

    /// The tree of `commit`, with `patch` applied.
    pub fn patched(&self, commit: &Named, patch: &[u8]) -> Result<Oid, Problem> {
        let tree = self.tree(commit)?;
        let apply = || {
            self.git
                .apply_to_tree(&tree, &git2::Diff::from_buffer(patch)?, None)?
                .write_tree_to(&self.git)
        };
        apply().map_err(explain)
    }

    /// Every path in which two trees differ, from the service's folder.
    pub fn differences(&self, from: Oid, to: Oid) -> Result<Vec<PathBuf>, Problem> {
        let list = || {
            let (from, to) = (self.git.find_tree(from)?, self.git.find_tree(to)?);
            let diff = self.git.diff_tree_to_tree(Some(&from), Some(&to), None)?;
            let paths = diff
                .deltas()
                .filter_map(|delta| Some(self.in_service(delta.new_file().path()?)));
            Ok(paths.collect())
        };
        list().map_err(explain)
    }
}
