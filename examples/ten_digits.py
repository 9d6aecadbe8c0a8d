"""MvLapTSVM on ten digits and six views, from 10 labelled and 20 unlabelled rows per digit."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twinview import Classifier, MvLapTSVM
from twinview.data import load_digits

if __name__ == "__main__":
    views, digit = load_digits(["fou", "fac", "kar", "pix", "zer", "mor"])
    edges = np.cumsum([0] + [view.shape[1] for view in views])
    columns = [range(start, stop) for start, stop in zip(edges, edges[1:])]
    X, place = np.hstack(views), np.arange(len(digit)) % 200
    train, y = place < 30, np.where(place < 10, digit, np.nan)
    model = Classifier(MvLapTSVM(), kernel="rbf", views=columns, solver="fast")
    pipeline = make_pipeline(StandardScaler(), model).fit(X[train], y[train])
    print(f"{len(model.planes_)} planes: {model.certificate_}")
    print(f"Test accuracy {pipeline.score(X[~train], digit[~train]):.1%}")
