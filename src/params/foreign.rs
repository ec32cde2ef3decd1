//! Other libraries' parameters that have no twin here.

/// Their names, and what to do instead.
pub const FOREIGN_PARAMETERS: &[(&[&str], &str)] = &[
    (&["num_class"], "the classes are counted in the label"),
    (&["enable_categorical"], "text columns are always categorical; see also `categorical`"),
    (&["booster", "boosting", "boosting_type", "tree_method"], "trees grow from histograms"),
    (&["base_margin", "init_score"], "`offset` names a column that adds to the fitted intercept"),
    (&["missing"], "make the value NULL"),
];
