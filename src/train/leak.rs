//! Finding a feature that alone predicts the label almost perfectly.
//!
//! A sample of the rows shows it whatever the parameters are. The trained model shows it where a
//! sample cannot: if a class is rare, or the feature is a map's.

use rayon::prelude::*;

use super::report::Score;
use crate::data::column::Column;
use crate::data::feature::Feature;
use crate::data::sketch::ordered_key;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::metric::Metric;
use crate::model::tree::Tree;
use crate::numeric::random::mix;

/// About the values that a sample reads, and its fewest and most rows.
const SAMPLE_VALUES: usize = 1 << 17;
const SAMPLE_ROWS: [usize; 2] = [100, 1000];

/// A feature that leaves this share of the labels' spread gives them away.
const NO_SPREAD: f64 = 0.04;

/// A feature with this share of the gain does all the work.
const ALL_THE_GAIN: f64 = 0.99;

/// A loss that falls to this share of a constant's is as good as gone.
const NO_LOSS: f64 = 0.02;

pub(super) fn warning(features: &[Feature], suspect: Option<usize>) -> Option<String> {
    let name = &features[suspect.filter(|_| features.len() > 1)?].name;
    Some(format!(
        "feature '{name}' alone predicts the label almost perfectly: exclude it if it is not known \
         when predictions are made"
    ))
}

/// A feature in whose order neighbouring rows have nearly equal labels, which may be `classes`.
pub(super) fn in_sample(
    table: &FeatureTable,
    labels: &Column,
    classes: bool,
) -> Result<Option<usize>> {
    let [fewest, most] = SAMPLE_ROWS;
    let count = (SAMPLE_VALUES / table.dense.len()).clamp(fewest, most).min(table.rows);
    if count < fewest {
        return Ok(None);
    }
    let rows: Vec<_> = (0..count).map(|place| place * table.rows / count).collect();
    // Shuffled, so that the order of the input says nothing among equal values.
    let mut places = Vec::from_iter(0..count);
    places.sort_unstable_by_key(|&place| mix(rows[place] as u64));
    let sample = |column: &Column| -> Result<Vec<f64>> {
        column.sample(&rows).map(|values| places.iter().map(|&place| values[place]).collect())
    };
    let labels = sample(labels)?;
    let spread = |order: &[(u64, usize)]| -> f64 {
        let steps = order.windows(2).map(|pair| labels[pair[0].1] - labels[pair[1].1]);
        steps.map(|step| if classes { f64::from(step != 0.0) } else { step * step }).sum()
    };
    let by_chance = spread(&Vec::from_iter((0..count).map(|place| (0, place))));
    let leaks = table.dense.par_iter().map(|column| {
        let Some(column) = column else { return Ok(false) };
        let mut order: Vec<_> = sample(column)?.into_iter().map(ordered_key).zip(0..).collect();
        order.sort_unstable();
        Ok(spread(&order) < NO_SPREAD * by_chance)
    });
    Ok(leaks.collect::<Result<Vec<_>>>()?.iter().position(|&leaks| leaks))
}

/// A feature that alone takes the training loss from `before` to nearly nothing.
pub(super) fn in_model(
    features: usize,
    trees: &[Tree],
    before: &[Score],
    after: &[Score],
) -> Option<usize> {
    use Metric::*;
    let vanished = before.iter().zip(after).any(|(before, after)| match before.metric {
        Rmse | Rmsle | Mae | Mphe | LogLoss | Error(_) | MultiLogLoss | MultiError
        | GammaDeviance => after.train < NO_LOSS * before.train,
        Auc | AucPr => 1.0 - after.train < NO_LOSS * NO_LOSS,
        _ => false,
    });
    let mut gains = vanished.then(|| vec![0.0; features])?;
    trees
        .iter()
        .flat_map(Tree::splits)
        .for_each(|split| gains[split.feature as usize] += split.gain);
    let total: f64 = gains.iter().sum();
    gains.iter().position(|&gain| gain > ALL_THE_GAIN * total)
}
