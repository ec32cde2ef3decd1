//! What a file keeps, and which models it may hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::cast;
use arrow::util::display::array_value_to_string;

use crate::data::feature::{ColumnPart, Feature, Sentinel, Summary};
use crate::model::label::Label;
use crate::model::tree::{Node, NodeKind, Rule, Split, Tree};
use crate::model::validate::{MAX_DEPTH, MAX_OUTPUTS};
use crate::model::{Curve, Ensemble, TrainingRecord};
use crate::objective::Objective;

fn leaf(value: f32) -> Node {
    Node { cover: 1.0, kind: NodeKind::Leaf(value) }
}

fn split(feature: u32, rule: Rule, left: u32, right: u32) -> Node {
    let split = Split { feature, rule, missing_left: feature == 0, left, right, gain: 5.0 };
    Node { cover: 2.0, kind: NodeKind::Split(split) }
}

fn model() -> Ensemble {
    let nodes = vec![
        split(0, Rule::Below(f64::NEG_INFINITY), 1, 2),
        leaf(0.5),
        split(1, Rule::In([0, 2].into_iter().collect()), 4, 3),
        leaf(1.5),
        leaf(2.5),
    ];
    let towns = ["a \"b\"", "c", "d"].map(str::to_owned).to_vec();
    Ensemble {
        features: vec![Feature::numeric("x"), Feature::categorical("town", towns)],
        label: Label { name: Some("y".to_owned()), classes: None },
        objective: Objective::SquaredError,
        offset: None,
        is_exposure: false,
        intercepts: vec![0.1],
        trees: vec![Tree { output: 0, nodes }],
        trees_per_round: 1,
        targets: Vec::new(),
        partition: None,
        record: TrainingRecord::default(),
    }
}

fn reload(model: &Ensemble) -> crate::Result<Ensemble> {
    super::read(&super::write(model))
}

#[test]
fn a_file_keeps_every_field_and_floats_that_are_not_finite() {
    let mut model = model();
    let (min, max) = (f64::NEG_INFINITY, f64::INFINITY);
    model.features[0].summary = Some(Summary { min, max, missing_fraction: 0.1 + 0.2 });
    model.features[0].missing = Some(Sentinel { low: -0.0, high: 5e-324 });
    let Feature { source, kind, .. } = Feature::numeric("m");
    let parts = [
        ColumnPart::Element(3),
        ColumnPart::IntegerKey(u64::MAX.into()),
        ColumnPart::TextKey("k\n".into()),
    ];
    model.features.extend(parts.map(|part| Feature::new(source.clone(), part, kind.clone())));
    let values = vec![f64::NAN, max, 1.0];
    model.record.history = vec![Curve { dataset: "train".into(), metric: "rmse".into(), values }];
    assert_eq!(format!("{:?}", reload(&model).unwrap()), format!("{model:?}"));
}

#[test]
fn classes_keep_their_type() {
    let types = "Boolean;Int8;UInt64;Float16;Float64;Decimal128(9, 2);Decimal256(50, 0);Date64;\
        Timestamp(ms, \"+01:00\");Utf8;LargeUtf8;Utf8View";
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![9, 0, 42]));
    for data_type in types.split(';') {
        let classes = Some(cast(&numbers, &data_type.parse().unwrap()).unwrap().slice(1, 2));
        let label = Label { name: None, classes };
        let model = Ensemble { label, objective: Objective::Logistic, ..model() };
        assert_eq!(reload(&model).unwrap(), model, "{data_type}");
    }
}

#[test]
fn an_unsound_model_does_not_load() {
    let refused = |words: &str, change: &dyn Fn(&mut Ensemble)| {
        let mut model = model();
        change(&mut model);
        let message = reload(&model).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    let below = || Rule::Below(1.0);
    for (words, node) in [
        ("absent node 5", split(0, below(), 3, 5)),
        ("node 0 twice", split(0, below(), 3, 0)),
        ("node 1 twice", split(0, below(), 3, 1)),
        ("never reaches node 3", leaf(0.0)),
        ("absent feature 2", split(2, below(), 3, 4)),
        ("categorical feature 'town'", split(1, below(), 3, 4)),
        ("numeric feature 'x'", split(0, Rule::In(Default::default()), 3, 4)),
        ("'town' does not have", split(1, Rule::In([3].into_iter().collect()), 3, 4)),
        ("threshold NaN", split(0, Rule::Below(f64::NAN), 3, 4)),
        ("leaf value inf", leaf(f32::INFINITY)),
        ("cover -1", Node { cover: -1.0, ..leaf(0.0) }),
    ] {
        refused(words, &|model| model.trees[0].nodes[2] = node.clone());
    }
    refused("absent node 0", &|model| model.trees[0].nodes.clear());
    refused("absent output 1", &|model| model.trees[0].output = 1);
    refused("rounds of 0", &|model| model.trees_per_round = 0);
    refused("rounds of 2", &|model| model.trees_per_round = 2);
    refused("2 outputs", &|model| model.intercepts.push(0.0));
    refused("intercept", &|model| model.intercepts[0] = f64::NAN);
    refused("needs 2 classes", &|model| model.objective = Objective::Logistic);
    refused("named 'x'", &|model| model.features.push(Feature::numeric("x")));
    refused("limit is 10000", &|model| model.intercepts = vec![0.0; MAX_OUTPUTS + 1]);
}

#[test]
fn a_tree_may_be_as_deep_as_the_limit() {
    let chain = |depth: u32| {
        let level = |at| [split(0, Rule::Below(1.0), 2 * at + 1, 2 * at + 2), leaf(0.0)];
        let nodes = (0..depth).flat_map(level).chain([leaf(0.0)]).collect();
        Ensemble { trees: vec![Tree { output: 0, nodes }], ..model() }
    };
    assert!(reload(&chain(MAX_DEPTH as u32)).is_ok());
    assert!(
        reload(&chain(MAX_DEPTH as u32 + 1)).unwrap_err().to_string().contains("limit is 4096")
    );
}

#[test]
fn a_file_with_too_many_nodes_or_bytes_of_names_does_not_load() {
    // No trees, a kind for each node, and seven more arrays that are empty.
    let mut file = super::FileWriter(vec![0; 8]);
    file.array(&vec![0_u8; 200_000_001]);
    file.0.extend([0; 7 * 8]);
    let message = super::nodes::read(&mut super::FileReader(&file.0)).unwrap_err().to_string();
    assert!(message.contains("200000001 nodes, and the limit is 200000000"), "{message}");

    // A file names a column once, however many features it has.
    let source = Feature::numeric("x".repeat(1 << 20)).source;
    let features = vec![Feature { source, ..Feature::numeric("x") }; 513];
    let message = reload(&Ensemble { features, ..model() }).unwrap_err().to_string();
    assert!(message.contains("bytes of feature names, and the limit is 536870912"), "{message}");
}

#[test]
fn the_table_of_trees_has_a_row_for_each_node() {
    let table = model().trees_table().unwrap();
    let row = |row| {
        let cells =
            table.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
        cells.collect::<Vec<_>>().join("|")
    };
    assert_eq!(row(0), "0|y|0|0|x|-inf||1|2|1|5.0|2.0||");
    assert_eq!(row(2), r#"0|y|2|1|town||["a \"b\"","d"]|4|3|3|5.0|2.0||"#);
    assert_eq!(row(4), "0|y|4|2||||||||1.0|2.5|");
}

/// Files hold these spellings, so a variant or field that is renamed must keep its old one.
#[test]
fn every_objective_of_format_1_is_still_read() {
    let stored = r#"["SquaredError", "SquaredLogError", {"PseudoHuber": {"slope": 1.0}},
        "AbsoluteError", {"Quantile": {"levels": [0.5]}}, "Logistic", "LogisticRegression", "Softmax",
        "Poisson", "Gamma", {"Tweedie": {"variance_power": 1.5}}, "Cox", "RankPairwise", "RankNdcg",
        "RankMap", "Custom", {"Aft": {"distribution": "Normal", "scale": 1.0}},
        {"Aft": {"distribution": "Logistic", "scale": 1.0}},
        {"Aft": {"distribution": "Extreme", "scale": 1.0}}]"#;
    assert_eq!(serde_json::from_str::<Vec<Objective>>(stored).unwrap().len(), 19);
}
