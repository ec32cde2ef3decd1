//! Several labels in one model.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::{Device, EvalOptions, EvalRequest, Model, Params, ScoreColumn, ScoreOptions};

use super::shards::in_shards;
use super::support::*;

on_every_device!(each_target_is_the_model_of_its_label_alone);

fn of_labels(params: &mut Params, labels: &[&str]) {
    in_world(params, "");
    params.set("label", labels.to_vec()).unwrap();
}

/// [`world`], in which `positive` is NULL in every third row, with two yes-or-no labels.
fn gappy() -> RecordBatch {
    let data = world(600, 2);
    let gaps = column(&data, "positive").into_iter().zip(0..);
    let gaps = numbers(gaps.map(|(value, row)| if row % 3 == 0 { f64::NAN } else { value }));
    let answers = column(&data, "a").into_iter().map(|a| if a > 4.0 { "yes" } else { "no" });
    let flags = typed(data["flag"].clone(), DataType::Boolean);
    with(&with(&with(&data, "positive", gaps), "answer", texts(answers)), "flag", flags)
}

fn each_target_is_the_model_of_its_label_alone(device: Device) {
    let data = gappy();
    let settings: [Edit; 3] = [|_| {}, |p| p.subsample = Some(0.6), automatic];
    for (labels, edit) in [["y", "positive"], ["flag", "answer"]]
        .into_iter()
        .flat_map(|it| settings.map(|edit| (it, edit)))
    {
        let both = train(device, &data, |p| {
            of_labels(p, &labels);
            edit(p);
        });
        let model = Model::from_bytes(&both.model.to_bytes()).unwrap();
        assert_eq!(
            (model.output_names(), model.label_columns()),
            (labels.map(String::from).into(), labels.into())
        );
        let (results, metrics) = (
            model.predict(&data).unwrap(),
            model.evaluate([&data], EvalOptions::default()).unwrap(),
        );
        for label in labels {
            let alone = train(device, &data, |p| {
                in_world(p, label);
                edit(p);
            });
            let expected = alone.model.predict(&data).unwrap();
            for field in expected.schema().fields() {
                assert_eq!(&results[&format!("{}_{label}", field.name())], &expected[field.name()]);
            }
            let expected = alone.model.evaluate([&data], EvalOptions::default()).unwrap();
            let own =
                cells(&metrics, "output").into_iter().enumerate().filter(|(_, it)| it == label);
            let own = rows(&metrics, own.map(|(row, _)| row));
            assert_eq!((&own["rows"], &own["value"]), (&expected["rows"], &expected["value"]));
        }
    }
}

#[test]
fn no_label_is_a_feature_and_tables_say_whose_a_row_is() {
    let all = gappy();
    let kept = ["a", "b", "c", "y", "positive"].map(|name| all.schema().index_of(name).unwrap());
    let data = all.project(&kept).unwrap();
    let trained = train(Device::Cpu, &data, |p| {
        (p.label, p.labels) = (String::new(), vec!["y".into(), "POSITIVE".into()])
    });
    assert_eq!(names(&trained.model), ["a", "b", "c"]);
    assert_warned(
        &trained,
        "200 of 600 training rows were skipped, as the label column 'positive'",
    );
    assert_eq!(
        cells(&trained.model.history_table().unwrap(), "output"),
        [["y"; 5], ["positive"; 5]].concat()
    );

    let options = ScoreOptions::new([ScoreColumn::Baseline, ScoreColumn::Reasons]);
    assert_eq!(
        trained.model.scorer(data.schema(), options).unwrap().score(&data).unwrap().num_rows(),
        600
    );
    let unlabelled = with(&data, "y", numbers([f64::NAN; 600]));
    let metrics = trained.model.evaluate([&unlabelled], EvalOptions::default()).unwrap();
    assert_eq!(cells(&metrics, "output"), ["positive"; 4]);

    let model = train(Device::Cpu, &gappy(), |p| of_labels(p, &["flag", "answer"])).model;
    let mut options = EvalOptions::default();
    options.request = EvalRequest::Confusion;
    let matrix = model.evaluate([gappy()], options).unwrap();
    assert_eq!(cells(&matrix, "output"), [["flag"; 4], ["answer"; 4]].concat());
    assert_eq!(cells(&matrix, "actual")[3..5], ["true", "no"]);
}

#[test]
fn shards_train_the_same_targets() {
    let (data, trainer) = (gappy(), trainer(Device::Cpu, |p| of_labels(p, &["y", "positive"])));
    let sharded = in_shards(&trainer, &[data.slice(0, 250), data.slice(250, 350)], |_, it| it);
    assert!(sharded.unwrap().model.to_bytes() == trainer.train([&data]).unwrap().model.to_bytes());
}

#[test]
fn labels_that_cannot_share_a_model_are_refused() {
    let (data, many) = (gappy(), vec!["y"; 1001]);
    let cases: [(&[&str], Edit, &str); 7] = [
        (&["y", "flag"], |_| {}, "'flag' has classes and the label column 'y' has amounts"),
        (&["flag", "c"], |p| p.features = Some(vec!["a".into()]), "'c' has over two classes"),
        (&["y", "Y"], |_| {}, "label has 'y' twice"),
        (&["y", "a"], |_| {}, "'a' cannot also be a feature"),
        (&["y", "count"], |p| set_objective(p, "reg:quantileerror"), "takes one label"),
        (&["y", "count"], |p| p.label = "y".into(), "not both"),
        (&many, |_| {}, "the limit is 1000"),
    ];
    for (labels, edit, words) in cases {
        let trainer = trainer(Device::Cpu, |p| {
            of_labels(p, labels);
            edit(p);
        });
        assert_refused(&trainer, &data, words);
    }
    let first = train(Device::Cpu, &data, |p| of_labels(p, &["y", "count"])).model;
    let more = trainer(Device::Cpu, |p| in_world(p, "y")).init_model(first);
    assert_refused(&more, &data, "has several targets, and cannot be continued");
}
