"""What unlabelled rows are worth: two moons with three labels each.

python examples/two_moons.py [FILE]     shows the figure, or saves it to FILE
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from twinview import TSVM, Classifier, LapTSVM, plot_planes

X, truth = make_moons(300, noise=0.07, random_state=0)
y = np.full(len(truth), np.nan)
for label in (0, 1):
    y[np.flatnonzero(truth == label)[:3]] = label
hidden = np.isnan(y)

models = {
    "TSVM sees 6 labels": Classifier(TSVM(ridge=0.01), kernel="rbf", gamma=4),
    "LapTSVM also sees 294 unlabelled rows": Classifier(
        LapTSVM(ridge=0.01, manifold=1), kernel="rbf", gamma=4, n_neighbors=7
    ),
}
figure, axes = plt.subplots(1, 2, figsize=(10.5, 4), sharey=True, layout="constrained")
for ax, (title, model) in zip(axes, models.items()):
    model.fit(X, y)
    plot_planes(model, X, y, ax=ax)
    ax.set_title(f"{title}: {model.score(X[hidden], truth[hidden]):.0%} right")
    print(f"{ax.get_title()}, duality gap {model.certificate_.gap:.0e}")

# One legend under both panels hides none of the data.
legend = axes[0].get_legend()
names = [text.get_text() for text in legend.get_texts()]
figure.legend(legend.legend_handles, names, loc="outside lower center", ncols=7, fontsize="small")
for ax in axes:
    ax.get_legend().remove()

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=110)
else:
    plt.show()
