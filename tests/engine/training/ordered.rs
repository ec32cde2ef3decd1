//! Ordered categories under a monotone constraint.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{DictionaryArray, Int8Array, RecordBatch};
use arrow_gbdt::arrow::datatypes::{Field, Schema};
use arrow_gbdt::{Device, Model, Params};

use super::support::*;

/// A row of each size, whose labels rise but for a dip at the third.
fn sizes(order: [&str; 4], is_ordered: bool) -> RecordBatch {
    let sizes = DictionaryArray::new(Int8Array::from(vec![0, 1, 2, 3]), texts(order));
    let data = batch([("size", Arc::new(sizes)), ("y", numbers([0, 6, 4, 9]))]);
    let size = data.schema().field(0).clone().with_dict_is_ordered(is_ordered);
    let fields: Vec<Field> = vec![size, data.schema().field(1).clone()];
    RecordBatch::try_new(Arc::new(Schema::new(fields)), data.columns().to_vec()).unwrap()
}

fn rising(params: &mut Params) {
    exact_fit(params);
    params.monotone_constraints = vec![("size".into(), 1)];
}

#[test]
fn the_score_follows_the_dictionarys_order() {
    let trained = train(Device::Cpu, &sizes(["S", "M", "L", "XL"], true), rising);
    let model = Model::from_bytes(&trained.model.to_bytes()).unwrap();
    let scores = predict(&model, &batch([("size", texts(["XL", "L", "M", "S"]))]));
    assert_close(&scores, &[9.0, 5.0, 5.0, 0.0], 1e-3);
}

#[test]
fn categories_without_one_order_are_refused() {
    let trainer = trainer(Device::Cpu, rising);
    assert_refused(&trainer, &sizes(["S", "M", "L", "XL"], false), "so it has no order");
    let batches = [["S", "M", "L", "XL"], ["M", "S", "L", "XL"]].map(|order| sizes(order, true));
    let error = trainer.train(batches).unwrap_err().to_string();
    assert!(error.contains("column 'size' has no one order"), "{error}");
}
