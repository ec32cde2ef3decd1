//! Stand-ins, for a matrix that only says that it is on a GPU.

use arrow::array::{BooleanArray, FixedSizeListArray, Int32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Int32Type, Schema};

use super::*;
use crate::data::device::{DeviceMatrix, MatrixColumn, NamedMatrix, RowNumbers, gpu_of};
use crate::memory::Memory;
use crate::numeric::random::mix;
use crate::{CrossValidation, Device, EvalOptions, Folds, Params, Trainer};

const GPU: usize = 3;

/// Its value in a row and a column is ten times the one plus the other.
#[derive(Debug)]
struct Counting;

impl DeviceMatrix for Counting {
    fn ordinal(&self) -> usize {
        GPU
    }

    fn width(&self) -> usize {
        2
    }

    fn value_type(&self) -> &DataType {
        &DataType::Int32
    }

    fn fetch(&self, rows: &RowNumbers, position: usize) -> Result<Column> {
        let rows: Vec<usize> = match rows {
            RowNumbers::Range(range) => range.clone().collect(),
            RowNumbers::List(list) => list.iter().map(|&row| row as usize).collect(),
        };
        Ok(Column::from_values(
            Vec::from_iter(rows.iter().map(|row| (10 * row + position) as f64)).into(),
        ))
    }

    fn hashes(
        &self,
        rows: &RowNumbers,
        columns: &[MatrixColumn],
        keys: &[u64],
    ) -> Result<Vec<u64>> {
        let mut hashes = vec![0_u64; rows.len()];
        for (column, key) in columns.iter().zip(keys) {
            for (hash, value) in hashes.iter_mut().zip(values(&self.fetch(rows, column.position)?))
            {
                *hash = hash.wrapping_add(mix(value.unwrap().to_bits() ^ key));
            }
        }
        Ok(hashes)
    }
}

fn matrix() -> Arc<NamedMatrix> {
    NamedMatrix::new(Arc::new(Counting), (0..6).collect())
}

fn stand_ins(matrix: &NamedMatrix, columns: &[(&str, Option<usize>)]) -> RecordBatch {
    let fields = Vec::from_iter(columns.iter().map(|&(name, at)| matrix.field(name, at)));
    RecordBatch::try_new(Arc::new(Schema::new(fields)), vec![matrix.array(); columns.len()])
        .unwrap()
}

fn of_rows<const N: usize>(rows: [u8; N]) -> [[Option<f64>; N]; 2] {
    [0, 1].map(|column| rows.map(|row| Some(f64::from(10 * row + column))))
}

#[test]
fn rows_that_are_sliced_filtered_and_taken_stay_on_the_gpu() {
    let matrix = matrix();
    for columns in [&[("f", None)][..], &[("f[0]", Some(0)), ("f[1]", Some(1))]] {
        let whole = stand_ins(&matrix, columns);
        let odd = BooleanArray::from_iter((0..6).map(|row| Some(row % 2 == 1)));
        let batches = [whole.slice(2, 2), filter_record_batch(&whole, &odd).unwrap().slice(1, 2)];
        let (features, memory) = (discover(&batches), Memory::default());
        assert_eq!(names(&features), ["f[0]", "f[1]"]);
        assert_eq!(features[0].source.data_type.as_deref(), Some("Int32"));
        assert_eq!(read_grid(&features, &batches), of_rows([2, 3, 3, 5]));

        let binding = Binding::of_discovered(&features, whole.schema_ref()).unwrap();
        let table = binding.read_within(&batches, &memory).unwrap();
        assert_eq!(table.dense[1].as_ref().unwrap().sample(&[1, 3]).unwrap(), [31.0, 51.0]);
        let taken = crate::parallel::install(|| table.take(&[0, 3], &memory)).unwrap();
        let taken = taken.readable_on(Some(GPU)).unwrap();
        assert_eq!(taken.device_parts().unwrap().len(), 2);
        assert_eq!(grid(&taken.readable_on(Some(GPU + 1)).unwrap()), of_rows([2, 5]));
    }
}

#[test]
fn a_table_that_is_partly_on_the_host_is_read_there() {
    let matrix = matrix();
    let on_gpu = [stand_ins(&matrix, &[("f", None)]).slice(4, 1)];
    let features = discover(&on_gpu);
    let binding = Binding::of_discovered(&features, on_gpu[0].schema_ref()).unwrap();
    let table = binding.read_within(&on_gpu, &Memory::default()).unwrap();
    let both = table.concat(read(&features, &on_gpu).unwrap());
    assert_eq!(grid(&both.readable_on(Some(GPU)).unwrap()), of_rows([4, 4]));
}

#[test]
fn row_numbers_are_never_taken_for_values() {
    let (matrix, other) = (matrix(), matrix());
    let batches = [&matrix, &other].map(|it| stand_ins(it, &[("a", Some(1))]));
    assert_error(discover_with(&batches[..1], &["a"], 10), &["'a' is on a GPU"]);
    assert_error(read(&discover(&batches), &batches), &["'a' must be the same"]);
    assert_eq!(gpu_of(batches[0].schema_ref()), Some(GPU));
    drop(matrix);
    assert_error(read(&discover(&batches), &batches[..1]), &["'a'", "no longer exists"]);
}

/// The rows of `matrix` with labels: as its stand-in, and as lists on the host.
fn labelled(matrix: &NamedMatrix) -> [RecordBatch; 2] {
    let labels = || array(Int32Array::from_iter_values([1, 2, 4, 8, 16, 32]));
    let fields = vec![matrix.field("f", None), Field::new("y", DataType::Int32, true)];
    let on_gpu =
        RecordBatch::try_new(Arc::new(Schema::new(fields)), vec![matrix.array(), labels()]);
    let rows = (0..6).map(|row| Some([Some(10 * row), Some(10 * row + 1)]));
    let lists = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(rows, 2);
    [on_gpu.unwrap(), batch([("f", array(lists)), ("y", labels())])]
}

#[test]
fn folds_are_those_of_the_same_rows_on_the_host() {
    let (matrix, params) = (matrix(), Params { rounds: Some(3), ..Params::new("y") });
    let [on_gpu, on_host] = labelled(&matrix).map(|rows| {
        let all =
            CrossValidation::new(vec![params.clone()], Folds::new(3), &rows.schema()).unwrap();
        let mut options = EvalOptions::default();
        options.scoring.device = Device::Cpu;
        let trainer = Trainer::new(params.clone()).device(Device::Cpu);
        let metrics = trainer
            .cross_validate(&all, [rows], |fold| fold.model.evaluate(&fold.rows, options.clone()));
        metrics.unwrap().folds
    });
    assert_eq!(on_gpu, on_host);
}

#[test]
fn a_dataset_outlives_its_matrix() {
    let (matrix, params) = (matrix(), Params { rounds: Some(3), ..Params::new("y") });
    let [on_gpu, on_host] = labelled(&matrix);
    let trainer = Trainer::new(params.clone()).device(Device::Cpu);
    let expected = trainer.train([on_host]).unwrap().model;

    let (dataset, alive) = (trainer.dataset([on_gpu]).unwrap(), Arc::downgrade(&matrix));
    drop(matrix);
    assert!(alive.upgrade().is_none());
    let model = dataset.booster(params).unwrap().finish().unwrap().model;
    assert_eq!(model.checksum(), expected.checksum());
}
