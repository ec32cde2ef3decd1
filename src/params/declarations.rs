//! The one declaration of each training parameter. The fields of [`Params`], their defaults and range
//! checks, SQL's arguments, a model's record and the tables of docs/parameters.md all come from here.

use serde::{Deserialize, Serialize};

use super::effort::Effort;
use super::parameter::{
    Access, Options, Parameter, Section, declare_fields, declare_objective_fields,
};
use super::range::Range::{AtLeast, Between, NotNegative, Positive, Share, Within};
use super::tree::{GradientBits, GrowPolicy, SamplingMethod};
use super::value::ParamType;
use crate::metric::Metric;
use crate::objective::ranking::PairMethod;
use crate::objective::{AftDistribution, Objective};

const COLUMNS: Options = Options::new(Section::Columns).shapes_input();
const OBJECTIVE: Options = Options::new(Section::Objective);
const RANKING: Options = Options::new(Section::Ranking);
const TREES: Options = Options::new(Section::Trees);
const BINS: Options = Options::new(Section::Bins);
const CONSTRAINTS: Options = Options::new(Section::Constraints);
const SAMPLING: Options = Options::new(Section::Sampling);
const VALIDATION: Options = Options::new(Section::Validation);

declare_fields! {
    /// What to learn, from which columns, and how. The names and defaults are XGBoost's.
    ///
    /// A field that is `None` or empty was not given. Without `rounds`, training chooses its value by
    /// validation. With `rounds` it takes its default or, when a model is continued, the value that
    /// the model was trained with. A column's name matches exactly, or else by the only match that
    /// ignores case.
    ///
    /// ```
    /// let mut params = arrow_gbdt::Params::new("is_late");
    /// params.exclude = vec!["flight_id".into()];
    /// params.max_depth = Some(8);
    /// params.set("learning_rate", 0.1)?;
    /// assert_eq!(params.eta, Some(0.1));
    /// # Ok::<(), arrow_gbdt::Error>(())
    /// ```
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct Params {
        /// The column to predict: a number, a boolean or text. Rows where it is NULL or NaN are
        /// skipped, with a warning.
        label: String, COLUMNS.not_recorded();
        /// Several columns to predict, in place of `label`, which may also be given as this list. All are
        /// numbers, or all have two classes. A NULL skips its row for that target alone.
        labels: Vec<String>, COLUMNS.not_recorded();
        /// Trains a model for each value of these columns, and keeps them as one.
        partition_by: Vec<String>, COLUMNS.not_recorded();
        /// The columns to learn from. By default, those that have no other role in this table.
        features: Option<Vec<String>>, COLUMNS.not_recorded();
        /// Columns not to learn from. Give this or `features`, not both.
        exclude: Vec<String>, COLUMNS.not_recorded().aliases(&["exclude_columns"]);
        /// Integer features that are codes of categories, not amounts, and text that is categories
        /// whatever it looks like.
        categorical: Vec<String>, COLUMNS.not_recorded().aliases(&["categorical_feature"]);
        /// Whether dates and timestamps also give their weekday, day, month, day of the year and hour,
        /// and text that is all ISO dates counts as dates. By default they do, unless `rounds` is given.
        calendar: Option<bool>, COLUMNS.not_recorded();
        /// The columns of free text, whose words become features. By default they are found, unless
        /// `rounds` is given.
        text_features: Option<Vec<String>>, COLUMNS.not_recorded();
        /// The most words, and pairs of words, that a column gives. The commonest are kept.
        max_words: Option<usize> = 10_000, COLUMNS.not_recorded().range(Within(1, 1_000_000));
        /// The column of row weights, which may not be NULL or negative. A row of weight 2 counts as
        /// two rows. Rows of weight 0 are dropped before anything else reads them.
        weight: Option<String>, COLUMNS.not_recorded().aliases(&["weight_column", "sample_weight"]);
        /// A column that is added to the raw score. The intercept is fitted given it, and
        /// scoring needs the column too.
        offset: Option<String>, COLUMNS.not_recorded().aliases(&["offset_column"]);
        /// For an objective with a log link, a column above 0 by which the prediction is multiplied,
        /// such as years insured. It is an offset of its logarithm.
        exposure: Option<String>, COLUMNS.not_recorded();
        /// For ranking, the column that says which rows compete. A group's rows need not be adjacent.
        group: Option<String>, COLUMNS.not_recorded().aliases(&["group_column", "qid"]);
        /// For survival, the column that is true where the time in `label` was observed, and false
        /// where it is censored.
        event: Option<String>, COLUMNS;
        /// For `survival:aft`, the column of upper bounds: the time is between `label` and this. NULL
        /// is open-ended, at either end.
        label_upper: Option<String>, COLUMNS;

        /// The loss that training minimises. By default, a label that is boolean, text, or all 0 or 1
        /// is classified, and any other is regressed with squared error.
        objective: Option<Objective>, OBJECTIVE;
        /// Of two classes, the one whose probability the model gives. By default `true`, `1` or `yes`.
        positive_class: Option<String>, OBJECTIVE.shapes_input().not_recorded().spelled();
        /// Of two classes, the least probability that predicts the positive one. It is stored as the default
        /// of scoring and evaluation, and changes no tree. Without it, that is any probability over a half.
        threshold: Option<f64>, OBJECTIVE;
        /// The prediction before any tree, in the prediction's own units, such as a probability. By
        /// default it is fitted to the labels.
        base_score: Option<f64>, OBJECTIVE.not_inherited();
        /// For the logistic objectives, a factor on the weight of the positive rows.
        scale_pos_weight: Option<f64> = 1.0, OBJECTIVE.range(Positive);

        /// How the rows of a group are paired. `topk` pairs each of the best-scored rows with every
        /// row below it, and `mean` draws partners at random.
        lambdarank_pair_method: Option<PairMethod> = PairMethod::Topk, RANKING;
        /// For `topk`, the number of best-scored rows. For `mean`, the partners of each row, and then
        /// the default is 1.
        lambdarank_num_pair_per_sample: Option<usize> = 32, RANKING.range(Within(1, 1_000_000));
        /// Whether NDCG's gain is 2^label - 1, rather than the label. If false, labels may exceed 31.
        ndcg_exp_gain: Option<bool> = true, RANKING;

        /// The rounds of boosting. Each adds a tree for each of the model's outputs. Leave it out of a
        /// new model, and training chooses it, and every other parameter that is not given.
        rounds: Option<usize> = 100, TREES.range(AtLeast(1)).not_inherited()
            .aliases(&["n_estimators", "num_boost_round", "num_round", "num_iterations"]);
        /// How hard training looks for the parameters that it chooses: `low`, `normal` or `high`.
        effort: Option<Effort> = Effort::Normal, TREES.not_recorded();
        /// The learning rate, by which each tree's leaves are multiplied.
        eta: Option<f64> = 0.3, TREES.range(Positive).aliases(&["learning_rate"]);
        /// The most splits from the root to a leaf; 0 for no limit. With `max_leaves`, the default is 0.
        max_depth: Option<usize> = 6, TREES;
        /// The most leaves in a tree; 0 for no limit.
        max_leaves: Option<usize> = 0, TREES.aliases(&["num_leaves", "max_leaf_nodes"]);
        /// Which leaves are split when `max_leaves` does not allow them all. `depthwise` takes those
        /// nearest the root, and `lossguide` those with the most gain.
        grow_policy: Option<GrowPolicy> = GrowPolicy::Depthwise, TREES;
        /// The least sum of hessians on each side of a split. With squared error and no weights, that
        /// is a number of rows. The default shrinks with small weights and labels.
        min_child_weight: Option<f64> = 1.0,
            TREES.range(NotNegative).aliases(&["min_sum_hessian_in_leaf"]);
        /// The fewest rows on each side of a split. As in LightGBM, a side's rows are estimated from its
        /// hessians, which is exact for squared error without weights.
        min_child_samples: Option<usize> = 0, TREES.aliases(&["min_data_in_leaf", "min_samples_leaf"]);
        /// The L2 penalty on the values of leaves. The default shrinks with small weights and labels.
        lambda: Option<f64> = 1.0,
            TREES.range(NotNegative).aliases(&["reg_lambda", "lambda_l2", "l2_regularization"]);
        /// The L1 penalty on the values of leaves.
        alpha: Option<f64> = 0.0, TREES.range(NotNegative).aliases(&["reg_alpha", "lambda_l1"]);
        /// The least gain of a split.
        gamma: Option<f64> = 0.0,
            TREES.range(NotNegative).aliases(&["min_split_loss", "min_split_gain", "min_gain_to_split"]);
        /// The largest value of a leaf, before `eta`; 0 for no limit. For `count:poisson`, the default
        /// is 0.7.
        max_delta_step: Option<f64> = 0.0, TREES.range(NotNegative);
        /// The trees that a round averages, for each output. With sampling, one round and an `eta` of
        /// 1, they are a random forest.
        num_parallel_tree: Option<usize> = 1, TREES.range(Within(1, 100_000));

        /// The most bins that a numeric feature's values are sorted into. Splits fall between bins.
        /// 256 means 255, so that a bin fits in a byte.
        max_bin: Option<usize> = 256,
            BINS.range(Within(2, 65_536)).shapes_input().aliases(&["max_bins"]);
        /// The most categories of a feature that are told apart. The rarer ones share a bin.
        max_categories: Option<usize> = 4096, BINS.shapes_input();
        /// A feature with fewer categories than this splits one category from the rest. With more,
        /// they are sorted by their gradients, and the list is cut in two.
        max_cat_to_onehot: Option<usize> = 4, BINS.range(AtLeast(1));
        /// The most categories on one side of a split.
        max_cat_threshold: Option<usize> = 64, BINS.range(AtLeast(1));
        /// A split of sorted categories is charged this many times what it could gain by chance, and
        /// is made only if it gains more. With 0, categories split as in XGBoost.
        cat_penalty: Option<f64> = 2.0, BINS.range(NotNegative);
        /// Whether a feature of eight or more categories is split by each category's mean label, and by
        /// its number of rows. A row's own label is kept out of its mean.
        target_statistics: Option<bool> = false, BINS.shapes_input();
        /// The bits that histograms keep of each gradient: `16`, `32` or `auto`. For each tree, `auto`
        /// takes 16 unless outliers or wide weights would round most rows away.
        gradient_bits: Option<GradientBits> = GradientBits::Auto, BINS;

        /// Numeric features, or ordered categories, that the raw score may only rise (1) or only fall
        /// (-1) with.
        monotone_constraints: Vec<(String, i8)>, CONSTRAINTS.aliases(&["monotonic_cst"]);
        /// Up to 256 lists of the features that may share a path from the root to a leaf. A feature
        /// in no list shares a path with no other.
        interaction_constraints: Vec<Vec<String>>, CONSTRAINTS;

        /// The share of the rows that each tree sees.
        subsample: Option<f64> = 1.0, SAMPLING.range(Share).aliases(&["bagging_fraction"]);
        /// How `subsample` draws rows. `uniform` gives all the same chance. `gradient_based` favours
        /// rows with large gradients, and weights them down to match.
        sampling_method: Option<SamplingMethod> = SamplingMethod::Uniform, SAMPLING;
        /// The share of the features that each tree sees.
        colsample_bytree: Option<f64> = 1.0, SAMPLING.range(Share).aliases(&["feature_fraction"]);
        /// The share of the tree's features that each level sees.
        colsample_bylevel: Option<f64> = 1.0, SAMPLING.range(Share);
        /// The share of the level's features that each node sees.
        colsample_bynode: Option<f64> = 1.0,
            SAMPLING.range(Share).aliases(&["feature_fraction_bynode"]);
        /// Whether a node tries each numeric feature at one random place, and not at all of them.
        extra_trees: Option<bool> = false, SAMPLING;
        /// Chooses every random draw: rows, features, the validation fraction and ranking's pairs.
        seed: Option<u64> = 0, SAMPLING.aliases(&["random_state"]);

        /// The fraction of the rows that is held out of training, to measure the model on.
        validation_fraction: Option<f64>,
            VALIDATION.named("validation").range(Between(0.0, 1.0)).aliases(&["validation_fraction"]);
        /// Rows with the same value in this column are held out together, and are in one of the search's
        /// folds.
        validation_by: Option<String>, VALIDATION.shapes_input();
        /// The rows held out are the latest by this column: a number, a date or a time. Equal values
        /// stay together, and a group is as late as its last row. The search's folds roll forward along it.
        order_by: Option<String>, VALIDATION.shapes_input();
        /// The metrics that are recorded after each round, on the training and the validation rows.
        /// By default, the objective's usual one.
        eval_metric: Vec<Metric>, VALIDATION.aliases(&["metric"]);
        /// Stops training when the last metric has not improved on the validation rows for this many
        /// rounds. The model ends at the best round, and its history has them all.
        early_stopping_rounds: Option<usize>,
            VALIDATION.range(AtLeast(1)).aliases(&["early_stopping_round", "n_iter_no_change"]);
    }
}

declare_objective_fields! {
    /// For `reg:pseudohubererror`, the size of error at which the loss turns from squared to absolute.
    huber_slope: f64 = PseudoHuber.slope, OBJECTIVE.owned_by("reg:pseudohubererror").range(Positive);
    /// For `reg:quantileerror`, up to 32 levels. The model has an output for each.
    quantile_alpha: Vec<f64> = Quantile.levels,
        OBJECTIVE.owned_by("reg:quantileerror").range(Between(0.0, 1.0)).shapes_input();
    /// For `reg:tweedie`, the power of the mean that the variance follows, between Poisson's 1 and the
    /// gamma distribution's 2.
    tweedie_variance_power: f64 = Tweedie.variance_power,
        OBJECTIVE.owned_by("reg:tweedie").range(Between(1.0, 2.0));
    /// For `survival:aft`, the distribution of the noise in the logarithm of the time: `normal`,
    /// `logistic` or `extreme`.
    aft_loss_distribution: AftDistribution = Aft.distribution, OBJECTIVE.owned_by("survival:aft");
    /// For `survival:aft`, the scale of the noise in the logarithm of the time.
    aft_loss_distribution_scale: f64 = Aft.scale, OBJECTIVE.owned_by("survival:aft").range(Positive);
}
