"""
Predicting a reach from two-photon images
=========================================

Li et al. (2019) predicted where a mouse would reach, and whether it would succeed,
from the mean two-photon image of its motor cortex, without segmenting any cell. This
example repeats their analysis on simulated movies, where the informative cells are
known.
"""

# %%
# From movies to images
# ---------------------
# Each trial is a short movie from before the reach, with a rest period beside it.
# :class:`~skneuro.MeanImage` corrects the motion and averages the frames. It treats
# every trial on its own, so it is safe to run before splitting.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score

from skneuro import (
    ActivationMapDisplay,
    LinearDecoder,
    MeanImage,
    ResNet18Classifier,
    SessionBalancer,
    WithinSessionKFold,
)
from skneuro.datasets import make_two_photon

data = make_two_photon(
    360, n_classes=3, n_frames=4, signal=0.3, shift=1.5, class_ratio=2, random_state=0
)
images = MeanImage().fit_transform(data.X)
rest = MeanImage().fit_transform(data.rest)

# %%
# Labels from behavior
# ---------------------
# k-means groups the end points of the reaches. A reach succeeds if it ends within
# 2 mm of the target.

end_labels = KMeans(3, n_init=10, random_state=0).fit_predict(data.end_points)
success = np.linalg.norm(data.end_points, axis=1) < 2

fig, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
axes[0].imshow(data.X[0].mean(axis=0), cmap="gray")
axes[0].set_title("Unregistered mean of one trial")
axes[1].imshow(images[0], cmap="gray")
axes[1].set_title("After registration")
for label in range(3):
    axes[2].scatter(
        *data.end_points[end_labels == label].T, s=8, label=f"End point {label}"
    )
axes[2].set(title="Reach end points", xlabel="mm", ylabel="mm")
axes[2].axis("equal")
axes[2].legend()

# %%
# Outcome, and the control
# ------------------------
# Success is more frequent in the first session, and sessions look different. So every
# decoder is trained on classes that are balanced within each session.
# Rest images under the same labels are the control: they hold the session and the
# anatomy, but nothing of the reach.
#
# One split keeps the example short. For a result to report, use all folds.

train, test = next(
    WithinSessionKFold(3).split(images, end_labels, sessions=data.sessions)
)


def fit_balanced(decoder, X, y):
    balancer = SessionBalancer(decoder, random_state=0)
    return balancer.fit(X[train], y[train], sessions=data.sessions[train])


decoders = {"ResNet18": ResNet18Classifier(), "Linear": LinearDecoder()}
scores = {}
for name, decoder in decoders.items():
    for period, X in {"before the reach": images, "at rest": rest}.items():
        predicted = fit_balanced(decoder, X, success).predict(X[test])
        scores[name, period] = {
            "sensitivity": recall_score(success[test], predicted),
            "specificity": recall_score(~success[test], ~predicted),
            "F1": f1_score(success[test], predicted),
            "balanced accuracy": balanced_accuracy_score(success[test], predicted),
        }
print(pd.DataFrame(scores).T.round(2).to_string())

# %%
# Where the reach ends
# --------------------
# With three end points, chance is a third.

models = {
    name: fit_balanced(decoder, images, end_labels)
    for name, decoder in decoders.items()
}
for name, model in models.items():
    score = balanced_accuracy_score(end_labels[test], model.predict(images[test]))
    print(f"{name}: balanced accuracy {score:.2f}")

# %%
# Which part of the image decided
# -------------------------------
# Each panel averages the activation maps of held-out trials of one end point. The
# outline is the cluster of cells that the simulation made active for it. The other
# clusters count too: their silence is also evidence.

fig, axes = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained")
for label, ax in enumerate(axes):
    trials = test[end_labels[test] == label]
    ActivationMapDisplay.from_estimator(
        models["ResNet18"], images[trials], label, ax=ax
    )
    ax.contour(data.masks[data.y[trials[0]]], [0.5], colors="yellow", linewidths=1)
    ax.set_title(f"End point {label}")
plt.show()
