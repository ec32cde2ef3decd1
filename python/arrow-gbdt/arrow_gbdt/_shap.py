"""Contributions as shap's `Explanation`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def explanation(reasons: pa.Table, features: list[str], outputs: list[str]) -> Any:
    """`reasons` has a row for each input row, each of `outputs` and each of `features`."""
    import shap

    count = len(reasons) // (len(features) * len(outputs))
    row = reasons["input_row"].to_numpy()
    feature = pc.index_in(reasons["feature"], pa.array(features)).to_numpy()
    output = pc.index_in(reasons["output"], pa.array(outputs)).to_numpy()
    values = np.zeros((count, len(features), len(outputs)))
    values[row, feature, output] = reasons["contribution"].to_numpy()
    baselines = np.zeros((count, len(outputs)))
    baselines[row, output] = reasons["baseline"].to_numpy()

    numbers = reasons["feature_number"].to_numpy()
    is_category = np.isnan(numbers) & reasons["feature_value"].is_valid().to_numpy()
    is_category &= pc.fill_null(pc.not_equal(reasons["feature_value"], "NaN"), False).to_numpy()
    data = np.full((count, len(features)), np.nan)
    data[row, feature] = numbers
    shown = None
    if is_category.any():
        # The plots place a category by a number, and label it with its text.
        texts = reasons["feature_value"].filter(is_category).to_numpy()
        places = (row[is_category], feature[is_category])
        shown = data.astype(object)
        shown[places] = texts
        for column in np.unique(places[1]):
            own = places[1] == column
            data[places[0][own], column] = np.unique(texts[own], return_inverse=True)[1]

    several = len(outputs) > 1
    return shap.Explanation(
        values if several else values[..., 0],
        baselines if several else baselines[:, 0],
        data,
        display_data=shown,
        feature_names=features,
        output_names=outputs if several else None,
    )
