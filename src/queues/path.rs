//! Queue paths, such as `root.etl.daily`.

use std::iter;

pub const ROOT: &str = "root";

/// `path` and its ancestors below the root, nearest first.
pub fn iter_ancestor_paths(path: &str) -> impl Iterator<Item = &str> {
    iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0)).filter(|path| *path != ROOT)
}

pub fn iter_ancestor_paths_with_root(path: &str) -> impl Iterator<Item = &str> {
    iter_ancestor_paths(path).chain([ROOT])
}

/// `daily` for `root.etl.daily`.
pub fn get_short_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}
