//! The file of a model for each group: their keys, and then each one's own file.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::values::StoredValues;
use super::{FileReader, FileWriter, TextFormats, damaged, read_single, write_single};
use crate::error::Result;
use crate::model::partition::Partition;
use crate::parallel::try_map;

/// How the JSON of such a file begins.
pub(super) const START: &[u8] = br#"{"partition_by":"#;

#[derive(Serialize, Deserialize)]
struct Metadata {
    partition_by: Vec<(String, StoredValues)>,
    /// By group: why it has no model.
    errors: Vec<Option<String>>,
    classes: Option<StoredValues>,
    text_formats: BTreeMap<String, String>,
    expressions: Vec<String>,
}

/// `expressions` are those of the whole model's record.
pub(super) fn write(
    partition: &Partition,
    expressions: &[String],
    formats: TextFormats,
) -> Vec<u8> {
    let Partition { keys, models, classes, text_formats } = partition;
    let metadata = Metadata {
        partition_by: keys.iter().map(|(name, it)| (name.clone(), StoredValues::of(it))).collect(),
        errors: models.iter().map(|model| model.as_ref().err().cloned()).collect(),
        classes: classes.as_ref().map(StoredValues::of),
        text_formats: if formats == TextFormats::Kept { text_formats.clone() } else { [].into() },
        expressions: expressions.to_vec(),
    };
    let mut file = FileWriter::new(2, &metadata);
    models.iter().flatten().for_each(|model| file.array(&write_single(model, formats)));
    file.finish()
}

/// The groups and the expressions, from the `json` of a file and the arrays that follow it.
pub(super) fn read(json: &[u8], mut file: FileReader) -> Result<(Partition, Vec<String>)> {
    let Metadata { partition_by, errors, classes, text_formats, expressions } =
        serde_json::from_slice(json).map_err(damaged)?;
    let own_file =
        |error: Option<String>| error.map_or_else(|| file.bytes().map(Ok), |it| Ok(Err(it)));
    let files = errors.into_iter().map(own_file).collect::<Result<Vec<_>>>()?;
    file.end()?;
    let models = try_map(files, true, |file| match file {
        Ok(bytes) => {
            let (json, arrays) = FileReader::open(bytes)?;
            Ok(Ok(Arc::new(read_single(json, arrays)?)))
        }
        Err(why) => Ok(Err(why)),
    })?;
    let keys = partition_by.into_iter().map(|(name, values)| Ok((name, values.into_array()?)));
    let (keys, classes) = (keys.collect::<Result<_>>()?, classes.map(StoredValues::into_array));
    Ok((Partition { keys, models, classes: classes.transpose()?, text_formats }, expressions))
}
