//! A path in quotes, standing for a table.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{TableProvider, UrlTableFactory};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::object_store::ObjectMeta;
use datafusion::prelude::SessionContext;
use datafusion_gbdt::warn;

use super::ending::{ENDINGS, format_of};
use super::format::FileSelection;
use super::location::Location;
use super::table::{FileSet, file_name, some_names};

tokio::task_local! {
    /// The text of the statements that are being run.
    static SCRIPT: String;
}

/// Runs `work`, in which a name is a path only if it looks like one or `script` has it in quotes.
///
/// DataFusion looks up every name in a statement alike, even that of a table to be created, and a
/// folder may well share that.
pub async fn in_script<T>(script: String, work: impl Future<Output = T>) -> T {
    SCRIPT.scope(script, work).await
}

/// Opens the files that a name means, when no table has that name.
pub struct QuotedPaths {
    /// Gives the session as it is at the time, without keeping it alive.
    session: Box<dyn Fn() -> Option<SessionState> + Send + Sync>,
}

impl QuotedPaths {
    pub fn new(context: &SessionContext) -> Self {
        let state = context.state_weak_ref();
        Self { session: Box::new(move || state.upgrade().map(|state| state.read().clone())) }
    }
}

impl fmt::Debug for QuotedPaths {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("QuotedPaths").finish_non_exhaustive()
    }
}

#[async_trait]
impl UrlTableFactory for QuotedPaths {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let quoted = format!("'{}'", name.replace('\'', "''"));
        let is_quoted = SCRIPT.try_with(|script| script.contains(&quoted)).unwrap_or(true);
        let looks_like_path = name.contains(['/', '\\', '.', '*']);
        if !is_quoted && !looks_like_path {
            return Ok(None);
        }
        let state =
            (self.session)().ok_or_else(|| internal_datafusion_err!("the session has ended"))?;

        let location = Location::parse(name)?;
        let files = location.list(&state).await?;
        if files.is_empty() {
            return match location.root.is_collection() {
                _ if !(is_quoted && looks_like_path) => Ok(None),
                true if location.is_pattern() => plan_err!("no such file: none matches '{name}'"),
                true => plan_err!("no such file: there is none in the folder '{name}'"),
                false => plan_err!("no such file: '{name}'"),
            };
        }
        let format = common_format(&location, &files)?;
        let selection = FileSelection { locations: vec![location], only_format: Some(format) };
        let files = FileSet::new(&state, selection, files, format, HashMap::new()).await?;
        let table = files.into_inferred_table(&state).await?;
        if table.schema().fields().is_empty() {
            warn(state.config_options(), &format!("'{name}' is empty, so it has no columns"));
        }
        Ok(Some(Arc::new(table)))
    }
}

/// The format of all the files that may hold rows. If they differ, the error names the odd ones.
fn common_format(location: &Location, files: &[ObjectMeta]) -> Result<&'static str> {
    let mut data: Vec<_> = files.iter().filter(|file| !is_incidental(file)).collect();
    if data.is_empty() {
        data.extend(files);
    }
    let formats: Vec<_> = data.iter().filter_map(|file| format_of(file_name(file))).collect();
    let count = |format: &&str| formats.iter().filter(|other| *other == format).count();
    let known = ENDINGS.map(|(_, format)| format);
    let text = &location.text;
    let Some(format) = known.into_iter().rev().filter(|it| count(it) > 0).max_by_key(count) else {
        let endings = ENDINGS.map(|(ending, _)| format!(".{ending}")).join(" ");
        return plan_err!(
            "cannot tell the format of {}: the endings that are known are {endings}. \
             CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{text}' reads any name as that format",
            some_names(&data)
        );
    };
    data.retain(|file| format_of(file_name(file)) != Some(format));
    if !data.is_empty() {
        return plan_err!(
            "'{text}' has {format} files, and also {}, which cannot be read with them. \
             Choose files with a pattern, such as 'folder/**/*.{format}'",
            some_names(&data)
        );
    }
    Ok(format)
}

/// Whether a file is one that accompanies data, such as `_SUCCESS` or `README.md`.
fn is_incidental(file: &ObjectMeta) -> bool {
    let name = file_name(file).to_lowercase();
    file.size == 0
        || name.ends_with(".md")
        || ["_", "readme.", "license."].iter().any(|start| format!("{name}.").starts_with(start))
}
