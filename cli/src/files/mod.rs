//! Files as tables: which files a path, folder or pattern means, and which reader they need.

mod arrow_types;
mod ending;
mod external;
mod format;
mod location;
mod quoted;
mod table;
mod table_formats;

use std::sync::Arc;

use datafusion::catalog::DynamicFileCatalog;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::prelude::SessionContext;
use datafusion_cli::catalog::DynamicObjectStoreCatalog;

pub use ending::format_named;
pub use location::literal_url;
pub use quoted::in_script;

/// Sets the options that the tables of this module rely on.
pub fn configure(options: &mut ConfigOptions) {
    // `Location` chooses among all the files below a folder.
    options.execution.listing_table_ignore_subdirectory = false;
    // In nanoseconds, Spark's and Hive's timestamps wrap around outside the years 1678 to 2262.
    options.execution.parquet.coerce_int96 = Some("us".into());
}

/// Lets a quoted path stand for a table, and takes over `CREATE EXTERNAL TABLE`. The session's
/// readers must be registered first.
pub fn register(context: &SessionContext) -> Result<()> {
    let paths = Arc::new(quoted::QuotedPaths::new(context));
    let catalogs = DynamicFileCatalog::new(Arc::clone(context.state().catalog_list()), paths);
    let catalogs = DynamicObjectStoreCatalog::new(Arc::new(catalogs), context.state_weak_ref());
    context.register_catalog_list(Arc::new(catalogs));

    let state = context.state_ref();
    let mut state = state.write();
    ending::register_aliases(&mut state)?;
    for (ending, _) in ending::ENDINGS {
        state
            .table_factories_mut()
            .insert(ending.to_uppercase(), Arc::new(external::ExternalTables));
    }
    Ok(())
}
