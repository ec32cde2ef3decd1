"""Times partial dependence beside scikit-learn's brute force, and prints a Markdown table.

    python dependence.py [--rows 20000] [--rounds 300]

XGBoost trains each model, which gbdt imports. Both vary its strongest features over one grid.
"""

import argparse
import tempfile
import time

import arrow_gbdt as gbdt
import numpy as np
import xgboost as xgb
from sklearn.inspection import partial_dependence

FEATURES = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    x = random.standard_normal((args.rows, FEATURES), dtype=np.float32)
    y = x @ 0.8 ** np.arange(FEATURES) + x[:, 0] * x[:, 1] + random.standard_normal(args.rows)
    print("| model | features | points | gbdt, s | scikit-learn, s | times as fast | difference |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, kind, labels in (
        ("regression", xgb.XGBRegressor, y),
        ("classifier", xgb.XGBClassifier, y > 0),
    ):
        peer = kind(n_estimators=args.rounds, learning_rate=0.1).fit(x, labels)
        with tempfile.TemporaryDirectory() as folder:
            peer.save_model(file := f"{folder}/m.json")
            model = gbdt.load(file, features=[f"f[{at}]" for at in range(FEATURES)])
        model.predict(x[:1000])
        for features in ([0], [0, 1]):
            start = time.perf_counter()
            ours = model.dependence(x, features)
            middle = time.perf_counter()
            columns = zip(features, ("feature_number", "other_feature_number"), strict=False)
            grid = {at: np.unique(ours[column]) for at, column in columns}
            theirs = partial_dependence(peer, x, features, method="brute", custom_values=grid)
            own, other = middle - start, time.perf_counter() - middle
            gap = np.abs(ours["prediction"] - theirs["average"].ravel()).max()
            cells = f"{own:.3f} | {other:.2f} | {other / own:.0f} | {gap:.0e}"
            print(f"| {name} | {len(features)} | {len(ours)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
