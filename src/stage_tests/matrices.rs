//! A row-major matrix, which a GPU takes apart itself, gives what its columns give.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};

use crate::testing::on_every_device;
use crate::{Device, Params, ScoreOptions, Trainer};

on_every_device!(lists_train_and_score_as_columns_do);

fn lists_train_and_score_as_columns_do(device: Device) {
    const ROWS: usize = 20_000;
    const WIDTH: usize = 35;
    let mut random = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..ROWS * WIDTH).map(|_| random.f32() * 100.0));
    let labels = values.chunks(WIDTH).map(|row| row.iter().sum::<f32>());
    let label: (String, ArrayRef) = ("y".into(), Arc::new(Float32Array::from_iter_values(labels)));
    let mut params = Params::new("y");
    params.rounds = Some(3);
    for data_type in [DataType::Float32, DataType::Float64, DataType::Int16] {
        let typed = |values: Vec<f32>| cast(&Float32Array::from(values), &data_type).unwrap();
        let item = Arc::new(Field::new_list_field(data_type.clone(), true));
        let lists = FixedSizeListArray::new(item, WIDTH as i32, typed(values.clone()), None);
        let lists = [("f".into(), Arc::new(lists) as ArrayRef), label.clone()];
        let column = |at| typed(values.chunks(WIDTH).map(|row| row[at]).collect());
        let columns = (0..WIDTH).map(|at| (format!("f[{at}]"), column(at))).chain([label.clone()]);
        let [lists, columns] =
            [RecordBatch::try_from_iter(lists), RecordBatch::try_from_iter(columns)]
                .map(Result::unwrap);

        let run = |data: RecordBatch, device| {
            let batches = [data.slice(7, 9000), data.slice(9007, ROWS - 9007)];
            let model = Trainer::new(params.clone()).device(device).train(&batches).unwrap().model;
            let options = ScoreOptions { device, ..ScoreOptions::default() };
            let scorer = model.scorer(data.schema(), options).unwrap();
            (model.trees_table().unwrap(), scorer.score(&data.slice(3, ROWS - 3)).unwrap())
        };
        assert!(run(lists, device) == run(columns, Device::Cpu), "{data_type}");
    }
}
