//! Setting and listing parameters by name.

use arrow_gbdt::{GradientBits, Objective, ParamValue, Parameter, Params};

#[test]
fn no_name_stands_for_two_parameters() {
    let mut names = Vec::from_iter(Parameter::all().flat_map(Parameter::names));
    names.sort_unstable();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn a_value_that_is_set_reaches_its_field_and_is_listed() {
    let mut params = Params::new("y");
    params.set("n_estimators", 100.0).unwrap();
    params.set("gradient_bits", 32).unwrap();
    params.set("exclude", "id").unwrap();
    params.set("positive_class", true).unwrap();
    params.set("objective", "survival:aft").unwrap();
    params.set("aft_loss_distribution_scale", 2).unwrap();
    params.seed = Some(u64::MAX);
    assert_eq!((params.rounds, params.gradient_bits), (Some(100), Some(GradientBits::ThirtyTwo)));
    assert!(matches!(params.objective, Some(Objective::Aft { scale: 2.0, .. })));
    let given = params.given().map(|(name, value)| format!("{name} {value}"));
    assert_eq!(
        Vec::from_iter(given).join("; "),
        "label 'y'; exclude ['id']; objective 'survival:aft'; positive_class 'true'; rounds 100; \
         gradient_bits '32'; seed 18446744073709551615; aft_loss_distribution_scale 2"
    );
}

#[test]
fn a_wrong_name_or_type_is_explained() {
    let cases: [(&str, ParamValue, &str); 6] = [
        ("max_dept", 3.into(), "did you mean 'max_depth'?"),
        ("max_depth", 2.5.into(), "max_depth must be a whole number, 0 or more, not 2.5"),
        ("max_depth", (-1).into(), "max_depth must be a whole number, 0 or more, not -1"),
        ("weight", vec!["w"].into(), "weight must be a string, not ['w']"),
        ("grow_policy", "lossguid".into(), "did you mean 'lossguide'?"),
        ("huber_slope", 2.into(), "huber_slope needs the objective 'reg:pseudohubererror'"),
    ];
    for (name, value, words) in cases {
        let error = Params::new("y").set(name, value).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
