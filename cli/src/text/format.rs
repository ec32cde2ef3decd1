//! What DataFusion sees of CSV and JSON: a file format that profiles each file, once in a session.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, GetExt, Result, Statistics, plan_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_gbdt::warn;

use super::bytes::{self, Text};
use super::options::TextOptions;
use super::source::columns_read;
use super::typing::{KEPT, origin_of};

pub type Plan = Arc<dyn ExecutionPlan>;

/// CSV or JSON, with the options of one table. An error that is a `String` is a sentence for users.
#[async_trait]
pub trait Syntax: Clone + PartialEq + Send + Sync + 'static {
    type Profile: Profile;

    /// The same syntax with DataFusion's options in `given`, and with `text`.
    fn with_options(
        &self,
        session: &dyn Session,
        given: &HashMap<String, String>,
        text: TextOptions,
    ) -> Result<Self>;

    fn text_options(&self) -> &TextOptions;

    /// DataFusion's own format, with these options.
    fn stock(&self) -> Arc<dyn FileFormat>;

    fn profile(&self, file: &ObjectMeta, text: Text) -> Result<Self::Profile, String>;

    async fn scan(
        &self,
        session: &dyn Session,
        config: FileScanConfig,
        profile: &Self::Profile,
    ) -> Result<Plan>;

    async fn write(
        &self,
        input: Plan,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        self.stock().create_writer_physical_plan(input, session, config, order).await
    }
}

/// What a pass over one or more files has found. The default is that of no file.
pub trait Profile: Clone + Default + Send + Sync + 'static {
    /// Takes in another file of the same table.
    fn merge(&mut self, other: &Self) -> Result<(), String>;

    fn fields(&self) -> Vec<Field>;

    /// For each column that looks like numbers or dates and yet is text: its name, and why.
    fn warnings(&self) -> HashMap<&str, String>;
}

#[derive(Clone)]
pub struct TextFormat<S: Syntax> {
    extension: &'static str,
    syntax: S,
    cache: Arc<Mutex<Cache<S>>>,
}

/// What a session remembers of the files of one format.
struct Cache<S: Syntax> {
    /// Each file's profile, by path. It holds for as long as the file and the options do.
    profiles: HashMap<String, (ObjectMeta, S, Arc<S::Profile>)>,
    warned: HashSet<String>,
}

impl<S: Syntax> TextFormat<S> {
    pub fn new(extension: &'static str, syntax: S) -> Self {
        let cache = Cache { profiles: HashMap::new(), warned: HashSet::new() };
        Self { extension, syntax, cache: Arc::new(Mutex::new(cache)) }
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, Cache<S>> {
        self.cache.lock().expect("no holder panics")
    }

    async fn profile_all(
        &self,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<S::Profile> {
        let mut table = S::Profile::default();
        for file in files {
            let (profile, name) = (self.profile(store, file).await?, file.location.filename());
            table.merge(&profile).map_err(|why| {
                plan_datafusion_err!("cannot read '{}': {why}", name.unwrap_or_default())
            })?;
        }
        Ok(table)
    }

    async fn profile(
        &self,
        store: &Arc<dyn ObjectStore>,
        file: &ObjectMeta,
    ) -> Result<Arc<S::Profile>> {
        let path = file.location.to_string();
        if let Some((then, syntax, profile)) = self.cache().profiles.get(&path)
            && (then, syntax) == (file, &self.syntax)
        {
            return Ok(Arc::clone(profile));
        }
        let (syntax, meta, whole) = (self.syntax.clone(), file.clone(), file.clone().into());
        let pass = move |text| syntax.profile(&meta, text);
        let profile =
            bytes::parse(Arc::clone(store), &whole, self.syntax.text_options(), pass).await?;
        let profile = Arc::new(profile.map_err(DataFusionError::Plan)?);
        let entry = (file.clone(), self.syntax.clone(), Arc::clone(&profile));
        self.cache().profiles.insert(path, entry);
        Ok(profile)
    }

    /// Warns, once, of each doubtful column that a scan reads as text without being asked to.
    fn warn(&self, session: &dyn Session, config: &FileScanConfig, profile: &S::Profile) {
        let (mut warnings, schema) = (profile.warnings(), config.file_schema());
        for field in columns_read(config).into_iter().map(|column| schema.field(column)) {
            if *field.data_type() == DataType::Utf8
                && origin_of(field) != Some(KEPT)
                && let Some(warning) = warnings.remove(field.name().as_str())
                && self.cache().warned.insert(warning.clone())
            {
                warn(session.config_options(), &warning);
            }
        }
    }
}

impl<S: Syntax> fmt::Debug for TextFormat<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.extension)
    }
}

impl<S: Syntax> GetExt for TextFormat<S> {
    fn get_ext(&self) -> String {
        self.extension.into()
    }
}

impl<S: Syntax> FileFormatFactory for TextFormat<S> {
    fn create(
        &self,
        session: &dyn Session,
        given: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let mut given = given.clone();
        let text = TextOptions::take(&mut given)?;
        let syntax = self.syntax.with_options(session, &given, text)?;
        Ok(Arc::new(Self { syntax, ..self.clone() }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl<S: Syntax> FileFormat for TextFormat<S> {
    fn get_ext(&self) -> String {
        self.extension.into()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        Ok(format!("{}{}", self.extension, compression.get_ext()))
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.syntax.stock().compression_type()
    }

    async fn infer_schema(
        &self,
        _: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(self.profile_all(store, files).await?.fields())))
    }

    async fn infer_stats(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        _: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(Statistics::new_unknown(&schema))
    }

    async fn create_physical_plan(
        &self,
        session: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Plan> {
        let store = session.runtime_env().object_store(&config.object_store_url)?;
        let files = config.file_groups.iter().flat_map(|group| group.files());
        let files: Vec<_> = files.map(|file| file.object_meta.clone()).collect();
        let profile = self.profile_all(&store, &files).await?;
        self.warn(session, &config, &profile);
        self.syntax.scan(session, config, &profile).await
    }

    async fn create_writer_physical_plan(
        &self,
        input: Plan,
        session: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        let text = self.syntax.text_options();
        if text.encoding()?.is_some() || text.skip_footer.is_some_and(|rows| rows > 0) {
            return Err(plan_datafusion_err!(
                "files are written as UTF-8 and without a footer, so a table with \
                 format.encoding or format.skip_footer can only be read"
            ));
        }
        self.syntax.write(input, session, config, order).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.syntax.stock().file_source(schema)
    }
}
