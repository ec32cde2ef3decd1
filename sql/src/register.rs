//! The crate's entry point.

use std::fmt;
use std::sync::Arc;

use arrow_gbdt::{Model, Progress, Trainer};
use datafusion::catalog::TableFunction;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::prelude::SessionContext;

use crate::arguments::lookup;
use crate::as_trained::TextReader;
use crate::catalog::{Catalog, Dropping, ModelName, Origin};
use crate::plan::planner::Planner;
use crate::plan::rules::{
    BeginStatement, FinalizeNodes, KeepVolatileFilters, LiftScalars, MergeUsingKeys, PruneScoring,
    RereadArguments, RunSideEffectsFirst,
};
use crate::relations::TableFunctions;
use crate::scalar;
use crate::settings::{Registration, Settings};

/// The gbdt functions, and the catalog of models that they share.
///
/// Clones share the catalog, so several sessions can see the same models.
#[derive(Clone, Default)]
pub struct Gbdt {
    registration: Registration,
}

impl fmt::Debug for Gbdt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Gbdt")
            .field("read_only", &self.registration.read_only)
            .finish_non_exhaustive()
    }
}

impl Gbdt {
    /// Keeps models in memory, and starts with none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps models under `folder` in `store`, where other processes can see them. The store must
    /// support `PutMode::Create`. The methods that take a model's name then wait for it.
    pub fn in_store(store: Arc<dyn ObjectStore>, folder: Path) -> Self {
        let catalog = Catalog::in_store(store, folder);
        Self { registration: Registration { catalog, ..Registration::default() } }
    }

    /// Calls `start` with the model's name when a `gbdt_train` begins. What it returns is called
    /// after each round, and dropped when that training ends.
    #[must_use]
    pub fn watch_training<F>(mut self, start: impl Fn(&str) -> F + Send + Sync + 'static) -> Self
    where
        F: Fn(&Progress) + Send + Sync + 'static,
    {
        let watcher = move |name: &str, trainer: Trainer| trainer.on_round(start(name));
        self.registration.watcher = Some(Arc::new(watcher));
        self
    }

    /// Calls `handle` once with each warning of a training, cross-validation, import or export,
    /// whether or not the query selects a `warnings` column.
    #[must_use]
    pub fn on_warning(mut self, handle: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.registration.warning_handler = Some(Arc::new(handle));
        self
    }

    /// Lets a model have the application's text files read as its training file was.
    #[doc(hidden)]
    #[must_use]
    pub fn text_reader(mut self, reader: impl TextReader + 'static) -> Self {
        self.registration.text_reader = Some(Arc::new(reader));
        self
    }

    /// Makes SQL refuse `gbdt_train`, `gbdt_import`, `gbdt_export`, `gbdt_report`, `gbdt_alias`, `gbdt_drop` and
    /// `SET gbdt.model_store` in the sessions that this value is then registered on. No statement
    /// can undo it.
    ///
    /// DataFusion's `SQLOptions` cannot do this, since it takes those calls for plain queries.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.registration.read_only = true;
        self
    }

    /// Caps the host memory of all trainings together, in the sessions that this value or its
    /// clones are then registered on. What does not fit goes to disk. No statement can raise it.
    ///
    /// The session's own memory pool applies too, but `SET` and `RESET` can replace that.
    #[must_use]
    pub fn cap_host_memory(mut self, bytes: usize) -> Self {
        self.registration.caps.host = Some(Arc::new(GreedyMemoryPool::new(bytes)));
        self
    }

    /// Caps the memory that each training takes on a GPU. What does not fit is paged from the
    /// host. No statement can raise it.
    #[must_use]
    pub fn cap_gpu_memory(mut self, bytes: usize) -> Self {
        self.registration.caps.gpu = Some(bytes);
        self
    }

    /// Adds every function and setting to a session, before it prepares any statement.
    ///
    /// A query planner of your own keeps working, if it is installed first.
    pub fn register(&self, context: &SessionContext) {
        let state = context.state_ref();
        let mut state = state.write();
        let builder = SessionStateBuilder::new_from_existing(state.clone())
            .with_session_id(state.session_id().to_owned());
        *state = self.register_on_builder(builder).build();
    }

    /// Adds every function and setting to a session that is being built. Call it last: most of
    /// the builder's `with_` methods replace what was there.
    #[must_use]
    pub fn register_on_builder(&self, mut builder: SessionStateBuilder) -> SessionStateBuilder {
        let stores =
            Arc::clone(&builder.runtime_env().get_or_insert_default().object_store_registry);
        let config = builder.config().get_or_insert_default();
        config.options_mut().extensions.insert(Settings::new(&self.registration, stores));
        // Spans tell `t.key` from `*` in a join with USING.
        config.options_mut().sql_parser.collect_spans = true;
        builder.relation_planners().get_or_insert_default().insert(0, Arc::new(TableFunctions));
        let lookup = TableFunction::new(lookup::NAME.into(), Arc::new(lookup::TableLookup));
        let table_functions = builder.table_functions().get_or_insert_default();
        table_functions.insert(lookup::NAME.into(), Arc::new(lookup));
        builder
            .scalar_functions()
            .get_or_insert_default()
            .extend(scalar::functions(&self.registration.catalog));
        let rules = &mut builder.analyzer().get_or_insert_default().rules;
        rules.insert(0, Arc::new(RereadArguments));
        rules.insert(0, Arc::new(BeginStatement));
        rules.insert(0, Arc::new(MergeUsingKeys));
        // Arguments are bound by name, so this must see them before any rule renames them.
        let rules = &mut builder.optimizer().get_or_insert_default().rules;
        rules.insert(0, Arc::new(LiftScalars));
        rules.insert(0, Arc::new(RunSideEffectsFirst));
        rules.insert(0, Arc::new(FinalizeNodes));
        rules.insert(0, Arc::new(MergeUsingKeys));
        KeepVolatileFilters::install(rules);
        let planner = Planner::around(builder.query_planner().take());
        builder.with_optimizer_rule(Arc::new(PruneScoring)).with_query_planner(Arc::new(planner))
    }

    /// The one whose catalog is that of `context` now, even after `SET gbdt.model_store`.
    #[doc(hidden)]
    pub fn of_session(context: &SessionContext) -> Result<Self> {
        let config = context.copied_config();
        let Settings { registration, catalog, .. } = Settings::of(config.options())?.clone();
        Ok(Self { registration: Registration { catalog, ..registration } })
    }

    /// Makes `model` the current version of `name`, and returns that version's number.
    pub fn put_model(&self, name: &str, model: Model) -> Result<u64> {
        let entry = self.registration.catalog.put(
            &ModelName::parse(name)?,
            model,
            Origin::default(),
            true,
        )?;
        Ok(entry.version)
    }

    /// The current version of `name`, or the one that it pins, as `"late@2"` and `"late@prod"` do.
    pub fn get_model(&self, name: &str) -> Result<Model> {
        Ok(self.registration.catalog.get(&ModelName::parse(name)?)?.model().clone())
    }

    /// Points `alias` at the version that `name` means, and returns the one that it had, if any.
    pub fn set_alias(&self, name: &str, alias: &str) -> Result<Option<u64>> {
        Ok(self.registration.catalog.set_alias(&ModelName::parse(name)?, alias)?.1)
    }

    /// Deletes an alias of the model `name`, and returns the version that it had.
    pub fn remove_alias(&self, name: &str, alias: &str) -> Result<u64> {
        self.registration.catalog.remove_alias(name, alias)
    }

    /// The name of each model, followed by that with each of its aliases, such as `late@prod`.
    pub fn model_names(&self) -> Result<Vec<String>> {
        let (catalog, mut all) = (&self.registration.catalog, Vec::new());
        for name in catalog.names()? {
            all.push(name.clone());
            all.extend(catalog.aliases(&name)?.keys().map(|alias| format!("{name}@{alias}")));
        }
        Ok(all)
    }

    /// Removes every version of `name`, or the one that it pins. One that has an alias is refused.
    pub fn drop_model(&self, name: &str) -> Result<()> {
        self.registration.catalog.remove(&ModelName::parse(name)?, Dropping::default()).map(drop)
    }
}
