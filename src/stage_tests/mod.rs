//! The training stages of every back end, each held against its plain definition.

mod cuts;
mod growth;
mod histograms;
mod matrices;
mod paging;
mod sampling;

use std::sync::Arc;

use crate::Device;
use crate::backend::train::{Budget, TrainBackend, TrainingData};
use crate::collective::Communicator;
use crate::data::column::Column;
use crate::data::feature::Feature;
use crate::data::table::{FeatureTable, SparseRows};
use crate::job::Cancel;
use crate::memory::Memory;
use crate::model::tree::Tree;
use crate::objective::rows::GradientPair;
use crate::params::tree::TreeSettings;
use crate::train::grow::Grower;

/// Rows with their gradients.
#[derive(Clone)]
struct TestRows {
    /// Each feature's values, with NaN for missing.
    columns: Vec<Vec<f64>>,
    features: Vec<Feature>,
    /// The features from this one on are given as sparse rows.
    first_sparse: usize,
    gradients: Vec<GradientPair>,
    weights: Option<Vec<f32>>,
    max_bin: usize,
    budget: Budget,
}

impl TestRows {
    fn numeric(columns: Vec<Vec<f64>>) -> Self {
        Self {
            features: (0..columns.len()).map(|id| Feature::numeric(format!("f{id}"))).collect(),
            first_sparse: usize::MAX,
            gradients: vec![GradientPair::default(); columns[0].len()],
            weights: None,
            max_bin: 256,
            budget: Budget::default(),
            columns,
        }
    }

    /// Continuous, few-valued and categorical features in turn, most with missing values. Every hessian
    /// is 1, and the gradients are multiples of 1/64, so that rounding loses nothing.
    fn mixed(rows: usize, features: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let categories = |id: usize| [None, None, Some(3), None, Some(7), Some(90)][id % 6];
        let mut value = |id: usize| match categories(id) {
            _ if !id.is_multiple_of(4) && random.f32() < 0.2 => f64::NAN,
            Some(count) => random.usize(..count) as f64,
            None if id % 6 == 1 => random.usize(..5) as f64,
            None => 4.0 * random.f64() - 2.0,
        };
        let mut sample =
            Self::numeric((0..features).map(|id| (0..rows).map(|_| value(id)).collect()).collect());
        for (id, count) in (0..features).filter_map(|id| Some((id, categories(id)?))) {
            sample.features[id] = Feature::categorical(
                format!("f{id}"),
                (0..count).map(|code| format!("{code:03}")).collect(),
            );
        }
        for (row, pair) in sample.gradients.iter_mut().enumerate() {
            let effect = |(id, column): (usize, &Vec<f64>)| {
                (column[row] * 2.0 + (id as u64 + seed) as f64).sin().max(-0.7)
            };
            let g = sample.columns.iter().enumerate().map(effect).sum::<f64>() + random.f64();
            *pair = GradientPair { g: (g as f32 * 64.0).round() / 64.0, h: 1.0 };
        }
        sample
    }

    fn rows(&self) -> usize {
        self.gradients.len()
    }

    fn backend(&self, device: Device) -> Box<dyn TrainBackend> {
        let is_dense = |id: usize| id < self.first_sparse;
        let dense =
            self.columns.iter().enumerate().map(|(id, values)| {
                is_dense(id).then(|| Column::from_values(values.clone().into()))
            });
        let mut sparse = SparseRows { offsets: vec![0], ..SparseRows::default() };
        for row in 0..self.rows() {
            for (id, column) in self
                .columns
                .iter()
                .enumerate()
                .filter(|(id, column)| !is_dense(*id) && !column[row].is_nan())
            {
                sparse.features.push(id as u32);
                sparse.values.push(column[row]);
            }
            sparse.offsets.push(sparse.values.len());
        }
        let sparse = (self.first_sparse < self.columns.len()).then_some(sparse);
        let data = TrainingData {
            uppers: None,
            features: &self.features,
            table: &FeatureTable {
                rows: self.rows(),
                dense: dense.collect(),
                sparse: sparse.map(Arc::new),
            },
            sketched_rows: self.rows(),
            labels: &Column::from_values(
                Vec::from_iter(self.gradients.iter().map(|pair| pair.g)).into(),
            ),
            weights: self.weights.as_deref(),
            outputs: 1,
            max_bin: self.max_bin,
            subsample: 0.4,
            budget: self.budget,
            memory: &Memory::new(self.budget.host_limit(true), None, None),
            cancel: &Cancel::new(),
            communicator: Communicator::LOCAL,
        };
        let quantised = device.place(0.0, 0.0, &mut Vec::new()).unwrap().quantise(&data).unwrap();
        let mut backend = quantised.start(1, data.cancel).unwrap();
        backend.assign_keys(None).unwrap();
        backend.set_margins(&[0.0], None).unwrap();
        backend.set_gradients(&self.gradients).unwrap();
        backend
    }

    /// `count` trees of the same gradients, and the margins after them.
    fn grow(&self, device: Device, settings: &TreeSettings, count: usize) -> (Vec<Tree>, Vec<f64>) {
        let mut backend = self.backend(device);
        let grower = Grower::new(&mut *backend, settings, &Cancel::new()).unwrap();
        let pending: Vec<_> =
            (0..count).map(|index| grower.grow(&mut *backend, 0, index).unwrap()).collect();
        (
            pending.into_iter().map(|tree| tree.wait().unwrap()).collect(),
            backend.margins().unwrap().to_vec(),
        )
    }

    fn shuffled(&self, seed: u64) -> Self {
        let mut order: Vec<_> = (0..self.rows()).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        Self {
            columns: self
                .columns
                .iter()
                .map(|column| order.iter().map(|&row| column[row]).collect())
                .collect(),
            gradients: order.iter().map(|&row| self.gradients[row]).collect(),
            weights: self
                .weights
                .as_ref()
                .map(|weights| order.iter().map(|&row| weights[row]).collect()),
            ..self.clone()
        }
    }

    /// By node: the rows that reach it.
    fn rows_by_node(&self, tree: &Tree) -> Vec<Vec<usize>> {
        let mut rows = vec![Vec::new(); tree.nodes.len()];
        rows[0] = (0..self.rows()).collect();
        for (id, split) in
            tree.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.split()?)))
        {
            let column = &self.columns[split.feature as usize];
            (rows[split.left as usize], rows[split.right as usize]) =
                rows[id].iter().partition(|&&row| split.goes_left(column[row]));
        }
        rows
    }
}

fn depth(depth: usize) -> TreeSettings {
    TreeSettings { max_depth: Some(depth), ..TreeSettings::default() }
}
