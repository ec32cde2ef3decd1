//! Evaluating a model from Rust. The SQL crate holds every metric to scikit-learn's figures.

use arrow_gbdt::{Device, EvalOptions, EvalRequest, EvalWeight};

use super::support::*;

#[test]
fn evaluation_takes_the_models_weights_unless_it_is_told_otherwise() {
    let (data, unseen) = (world(300, 1), world(200, 2));
    let trained = train(Device::Cpu, &data, |p| {
        in_world(p, "y");
        p.weight = Some("weight".into());
    });
    let errors = predict(&trained.model, &unseen).into_iter().zip(column(&unseen, "y"));
    let errors: Vec<f64> = errors.map(|(prediction, label)| (prediction - label).abs()).collect();
    let weights = column(&unseen, "weight");
    let weighted = mean(errors.iter().zip(&weights).map(|(e, w)| e * w)) / mean(weights.clone());
    for (weight, expected) in [(EvalWeight::AsTrained, weighted), (EvalWeight::Equal, mean(errors))]
    {
        let mut options = EvalOptions::default();
        options.request = EvalRequest::Metrics(vec!["mae".parse().unwrap()]);
        options.label_columns.weight = weight;
        let table = trained.model.evaluate([unseen.slice(0, 70), unseen.slice(70, 130)], options);
        assert_close(&column(&table.unwrap(), "value"), &[expected], 1e-6);
    }

    let error = |batches| trained.model.evaluate(batches, EvalOptions::default()).unwrap_err();
    assert_eq!(error(vec![]).to_string(), "the input has no rows");
    let moved = with(&unseen, "y", unseen["y"].clone());
    assert!(error(vec![unseen, moved]).to_string().contains("all must have one schema"));
}
