//! Keeping the validation rows of a continued training apart from the rows that its model learned.

use super::input::TrainInput;
use super::plan::TrainPlan;
use crate::data::feature::Summary;
use crate::data::layout::QuantisedFeature;
use crate::error::{Result, bail};
use crate::labels::holdout::Draw;
use crate::params::{Params, record};

/// The draw of `fraction` of the rows, within the first training's if this one continues it.
pub(super) fn draw(plan: &TrainPlan, fraction: f64) -> Draw {
    let first = plan.init_model().map(|model| (record::read(model), model.record.validation_cut));
    let first = first.filter(|(first, _)| is_within(&plan.params, first));
    let earlier = first.and_then(|(first, cut)| Some((first.validation_fraction?, cut?)));
    Draw { fraction, seed: plan.params.seed(), earlier }
}

/// Whether `params` hold out some of the rows that `first` held out, and no others.
fn is_within(params: &Params, first: &Params) -> bool {
    let columns = |it: &Params| {
        [&it.validation_by, &it.order_by, &it.group].map(|name| Some(name.as_ref()?.to_lowercase()))
    };
    params.validation_fraction <= first.validation_fraction
        && (params.seed() == first.seed() || params.order_by.is_some())
        && columns(params) == columns(first)
}

/// Refuses a validation fraction that would hold out rows which the initial model learned from. The
/// input is taken for the first training's if it has as many rows, and each of its `features` has the
/// same range and the same share missing.
pub(super) fn refuse_learned_rows(input: &TrainInput, features: &[QuantisedFeature]) -> Result<()> {
    let params = &input.plan.params;
    let (Some(model), Some(_)) = (input.plan.init_model(), params.validation_fraction) else {
        return Ok(());
    };
    let first = record::read(model);
    if is_within(params, &first) && first.can_repeat_holdout(model) {
        return Ok(());
    }
    let rows = input.rows.targets.communicator.total(input.rows.input_rows)? as f64;
    // Groups and equal times keep a fraction from being met exactly.
    let (learned, leeway) = match first.validation_fraction {
        Some(fraction) => (rows * (1.0 - fraction), 1.0 + rows / 100.0),
        None => (rows, 0.0),
    };
    let bits = |it: Summary| [it.min, it.max, it.missing_fraction].map(|x| (x as f32).to_bits());
    let mut pairs = model.features.iter().zip(input.summaries(features));
    if (learned - model.record.rows as f64).abs() <= leeway
        && pairs.all(|(known, found)| known.summary.map(bits) == Some(bits(found)))
    {
        bail!(
            Data,
            "init_model was trained on these rows, so a validation fraction of them would score it \
             on rows that it has learned: leave validation out, give validation rows that it has not \
             seen, or train it again with the validation that you want"
        );
    }
    Ok(())
}
