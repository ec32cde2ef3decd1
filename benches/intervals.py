"""Compares 90% intervals and sets with split conformal around LightGBM, in a Markdown table.

    python intervals.py [--tables NAME...] [--splits 3] [--coverage 0.9]

The tables and splits are untuned.py's, and gbdt has no parameter set. LightGBM has its defaults,
and calibrates on a quarter of the training rows. A set's width is the number of its classes.
"""

import argparse
import warnings

import arrow_gbdt as gbdt
import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from untuned import SOURCES, load


def run_gbdt(train: pd.DataFrame, test: pd.DataFrame, classes: bool, asked: float) -> list[float]:
    """The coverage, the mean width, and the mean error of the wider half over the narrower's."""
    objective = "multi:softprob" if classes and train["y"].nunique() > 2 else None
    scores = gbdt.train(train, label="y", objective=objective).predict(test, coverage=asked)
    if classes:
        covered = [y in own for y, own in zip(test["y"], scores["prediction_set"], strict=True)]
        return [float(np.mean(covered)), scores["prediction_set"].map(len).mean(), np.nan]
    lower, upper = scores["prediction_lower"], scores["prediction_upper"]
    width, error = upper - lower, (test["y"] - scores["prediction"]).abs()
    is_wide = width.rank(method="first", pct=True) > 0.5
    ratio = error[is_wide].mean() / error[~is_wide].mean()
    return [test["y"].between(lower, upper).mean(), width.mean(), ratio]


def run_peer(train: pd.DataFrame, test: pd.DataFrame, classes: bool, asked: float) -> list[float]:
    both = pd.concat([train, test])
    x = both.drop(columns="y").set_axis(range(both.shape[1] - 1), axis=1)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
    y, rows = both["y"].to_numpy(), np.arange(len(train))
    strata = train["y"] if classes else None
    learned, held = train_test_split(rows, test_size=0.25, random_state=0, stratify=strata)
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(verbose=-1).fit(x.iloc[learned], y[learned])
    if classes:
        every = 1 - model.predict_proba(x)
        errors = every[np.arange(len(y)), y.astype(int)]
    else:
        errors = np.abs(y - model.predict(x))
    bound = np.sort(errors[held])[int(np.ceil((len(held) + 1) * asked)) - 1]
    width = (every[len(train) :] <= bound).sum(axis=1).mean() if classes else 2 * bound
    return [float(np.mean(errors[len(train) :] <= bound)), width]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--coverage", type=float, default=0.9)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| table | coverage | LightGBM's | width, of LightGBM's | errors, wide over narrow |")
    print("|---|--:|--:|--:|--:|")
    lines = []
    for name in args.tables:
        frame, classes, figures = load(name), SOURCES[name].task == "classes", []
        for split in range(args.splits):
            strata = frame["y"] if classes else None
            train, test = train_test_split(
                frame, test_size=0.3, random_state=split, stratify=strata
            )
            ours, theirs = (
                run(train, test, classes, args.coverage) for run in (run_gbdt, run_peer)
            )
            figures.append([ours[0], theirs[0], ours[1] / theirs[1], ours[2]])
        lines.append(np.mean(figures, axis=0))
        print(f"| {name} |", *(f"{it:.3f} |".replace("nan ", "") for it in lines[-1]), flush=True)
    print("| mean |", *(f"{it:.3f} |" for it in np.nanmean(lines, axis=0)))


if __name__ == "__main__":
    main()
