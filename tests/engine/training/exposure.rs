//! An exposure is an offset of its logarithm.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, Model, Params, Unseen, Value};

use super::support::*;

on_every_device!(it_gives_the_model_of_its_logarithm);

fn policies() -> RecordBatch {
    let data = world(600, 1);
    let years = column(&data, "weight");
    with(&with(&data, "offset", numbers(years.iter().map(|it| it.ln()))), "years", numbers(years))
}

fn by_years(params: &mut Params) {
    for_objective(params, ("count:poisson", "count"));
    params.exposure = Some("years".into());
}

fn it_gives_the_model_of_its_logarithm(device: Device) {
    let data = policies();
    let by_offset = |p: &mut Params| {
        by_years(p);
        (p.exposure, p.offset) = (None, Some("offset".into()));
    };
    let [model, expected] = [by_years, by_offset].map(|edit: Edit| {
        let first = Model::from_bytes(&train(device, &data, edit).model.to_bytes()).unwrap();
        let more = trainer(device, |p| in_world(p, "count")).init_model(first);
        more.train([&data]).unwrap().model
    });
    assert_eq!((model.exposure_column(), expected.exposure_column()), (Some("years"), None));
    assert_close(&predict(&model, &data), &predict(&expected, &data), 1e-9);

    let mut scorer = model.row_scorer(Unseen::Missing).unwrap();
    let mut of = |years| {
        let row = [Value::Number(3.0), Value::Missing, Value::Text("kind 1"), Value::Number(years)];
        scorer.responses(&row).map(|scores| scores[0])
    };
    assert_close(&[of(6.0).unwrap()], &[4.0 * of(1.5).unwrap()], 1e-12);
    assert!(of(0.0).is_err());
}

#[test]
fn what_has_no_logarithm_or_no_log_link_is_refused() {
    let (data, of) = (policies(), |edit: Edit| {
        trainer(Device::Cpu, |p| {
            by_years(p);
            edit(p);
        })
    });
    assert_refused(
        &of(|p| p.objective = None),
        &data,
        "exposure needs an objective with a log link",
    );
    assert_refused(&of(|p| p.offset = Some("offset".into())), &data, "not both");
    let lapsed = with(&data, "years", numbers((0..600).map(|row| row % 9)));
    assert_refused(&of(|_| {}), &lapsed, "the exposure column 'years' holds 0");
    let error = of(|_| {}).train([&data]).unwrap().model.predict(&lapsed).unwrap_err();
    assert!(error.to_string().contains("must be above 0"), "{error}");
}
