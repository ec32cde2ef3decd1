//! A file, folder or pattern as a user writes it, and the files that it means.

use std::path::{self, absolute};

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path;
use datafusion_cli::catalog::substitute_tilde;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use url::Url;

use super::table_formats;

/// A file, a folder with all that is below it, or a pattern.
#[derive(Clone, Debug)]
pub struct Location {
    /// The location as the user wrote it.
    pub text: String,
    /// The file or folder, or the folder in which the pattern starts.
    pub root: ListingTableUrl,
    pattern: Option<Pattern>,
}

impl Location {
    /// A path that exists is never a pattern, whatever characters it has.
    pub fn parse(text: &str) -> Result<Self> {
        let expanded =
            if text.starts_with("~/") { substitute_tilde(text.into()) } else { text.into() };
        let url = match path::Path::new(&expanded).exists() {
            true => ListingTableUrl::parse(literal_url(&expanded)?)?,
            false => ListingTableUrl::parse(&expanded)?,
        };
        let root = ListingTableUrl::try_new(url.get_url().clone(), None)?;
        Ok(Self { text: text.into(), root, pattern: url.get_glob().clone() })
    }

    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The location's files, in the order of their paths.
    pub async fn list(&self, session: &dyn Session) -> Result<Vec<ObjectMeta>> {
        let store = session.runtime_env().object_store(&self.root)?;
        let files = self.root.list_all_files(session, store.as_ref(), "").await?;
        let files: Vec<_> = files.try_collect().await?;
        let (mut files, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| self.contains(&file.location));
        table_formats::check(self, store.as_ref(), &files, &others).await?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The folders from the root down to the file at `path`, and then that file's name. For the
    /// root itself, there are none.
    pub fn steps_to<'a>(&'a self, path: &'a Path) -> Option<Vec<&'a str>> {
        Some(self.root.strip_prefix(path)?.collect())
    }

    /// Whether the location means the file at `path`.
    pub fn contains(&self, path: &Path) -> bool {
        let Some(steps) = self.steps_to(path) else { return false };
        let Some((name, folders)) = steps.split_last() else { return true };
        // Tools keep their own files in such places as `_temporary` and `.ipynb_checkpoints`.
        let is_hidden = |folder: &&str| {
            folder.starts_with(['.', '_']) && !folder.contains('=') && !self.spells_out(folder)
        };
        if name.starts_with('.') && !self.spells_out(name) || folders.iter().any(is_hidden) {
            return false;
        }
        let Some(pattern) = &self.pattern else { return true };
        // A pattern may match a folder above the file, and need not mention those like `year=2024`.
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |steps: &[&str]| {
            (1..=steps.len()).any(|count| pattern.matches_with(&steps[..count].join("/"), options))
        };
        let plain = folders.iter().copied().filter(|folder| !folder.contains('='));
        matches(&steps) || matches(&plain.chain([*name]).collect::<Vec<_>>())
    }

    fn spells_out(&self, step: &str) -> bool {
        self.pattern.as_ref().is_some_and(|it| it.as_str().split('/').any(|part| part == step))
    }
}

/// The URL of a local path, in which no character is a wildcard.
pub fn literal_url(text: &str) -> Result<String> {
    let path = absolute(text)?;
    let url = match path.is_dir() || text.ends_with(path::is_separator) {
        true => Url::from_directory_path(&path),
        false => Url::from_file_path(&path),
    };
    Ok(url.map_err(|()| plan_datafusion_err!("'{text}' is not a usable path"))?.into())
}
