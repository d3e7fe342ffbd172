"""
How early can a movement be decoded?
====================================

Decoding curves of a recurrent network and an SVM, the test between them, temporal
generalization, and a summary over recordings. The method follows Zhang et al.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skneuro import (
    EarliestDecodingScorer,
    LinearDecoder,
    RNNClassifier,
    SlidingWindowClassifier,
    compare_curves,
    decoding_curve,
    summarize_curves,
    temporal_generalization,
)
from skneuro.datasets import make_widefield

data = make_widefield(150, effect=1, random_state=0)
svm = make_pipeline(StandardScaler(), SVC())


def curve_of(decoder, data):
    return decoding_curve(
        decoder,
        data.X,
        data.y,
        times=data.times,
        window=15,
        event_time=0,
        random_state=0,
    )


# %%
# Two decoders on the same folds
# ------------------------------
# The classes part at -2 s, so the first window that can show it ends at -1.5 s.
curves = curve_of(RNNClassifier(max_epochs=30), data), curve_of(svm, data)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
curves[0].plot(left, name="RNN")
curves[1].plot(left, name="SVM")
compare_curves(*curves).plot(right, name="RNN minus SVM")

# %%
# Does the code last?
# -------------------
# A model from any time after the onset works at all others, so the matrix has a square.
matrix = temporal_generalization(
    LinearDecoder(), data.X, data.y, times=data.times, window=3
)
matrix.plot(event_time=0)

# %%
# Choosing the window for the earliest answer
# -------------------------------------------
search = GridSearchCV(
    SlidingWindowClassifier(LinearDecoder(), step=3),
    {"window": [3, 15, 30]},
    scoring=EarliestDecodingScorer(data.times, event_time=0),
    cv=3,
).fit(data.X, data.y)
print(search.best_params_, f"leads by {search.best_score_:.2f} s")

# %%
# Several animals
# ---------------
mice = [
    make_widefield(100, onset=-1 - i / 3, effect=1.2, random_state=i) for i in range(6)
]
summary = summarize_curves(
    {
        name: [curve_of(decoder, mouse) for mouse in mice]
        for name, decoder in {"SVM": svm, "linear": LinearDecoder()}.items()
    }
)
summary.plot()
print(summary.statistics().round(3).to_string())
