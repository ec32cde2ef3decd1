//! The scan of CSV and JSON files, as it travels to a worker.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::from_proto::{
    parse_protobuf_file_scan_config, parse_table_schema_from_proto,
};
use datafusion_proto::physical_plan::to_proto::serialize_file_scan_config;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::FileScanExecConf;
use prost::Message;

use super::format::Plan;
use super::source::TextSource;

/// Writes the scan's configuration as DataFusion does, and then its decoder as JSON.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan = plan.downcast_ref::<DataSourceExec>();
        let Some((config, source)) =
            scan.and_then(|scan| scan.downcast_to_file_source::<TextSource>())
        else {
            return not_impl_err!("{} is no scan of text files", plan.name());
        };
        let config = serialize_file_scan_config(config, self, converter)?;
        config.encode_length_delimited(bytes).map_err(external)?;
        serde_json::to_writer(bytes, &*source.decoder).map_err(external)
    }

    fn try_decode(
        &self,
        mut bytes: &[u8],
        _: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let config = FileScanExecConf::decode_length_delimited(&mut bytes).map_err(external)?;
        let decoder = serde_json::from_slice(bytes).map_err(external)?;
        let source = Arc::new(TextSource::new(parse_table_schema_from_proto(&config)?, decoder));
        let context = PhysicalPlanDecodeContext::new(context, self);
        let config = parse_protobuf_file_scan_config(&config, &context, converter, source)?;
        Ok(DataSourceExec::from_data_source(config))
    }
}

fn external(why: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(why))
}
