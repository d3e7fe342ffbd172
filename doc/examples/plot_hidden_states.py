"""
What an RNN holds before it answers
===================================

A recurrent network trained on its last step alone has no reason to answer early, even
when its hidden state already separates the classes. Trained on every step, it does.
This reproduces a finding of Zhang, Mitelut, Silasi, Bolanos, Swindale, Murphy and
Saxena, *Uncovering the effect of different brain regions on behavioral classification
using recurrent neural networks*.
"""

# %%
# A wave passes through ten regions in turn. Behavior trials (1) have every peak, and
# controls (0) miss each with probability 0.5, so most are known within a few peaks.
import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skneuro import HiddenStateDisplay, RNNClassifier
from skneuro.datasets import make_traveling_wave

data = make_traveling_wave(1500, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(
    data.X, data.y, test_size=500, stratify=data.y, random_state=0
)

# %%
# Two networks start from the usual uniform weights, and differ only in their loss.
settings = {"cell": "gru", "hidden_size": 32, "init": "uniform", "weight_decay": 0}
networks = {
    loss_at: RNNClassifier(loss_at=loss_at, random_state=0, **settings).fit(
        X_train, y_train
    )
    for loss_at in ["last", "every_step"]
}

# %%
# The state and the read-out
# --------------------------
# The curves follow each class along the direction that best separates them at each
# time point. That direction is fitted on half of the held-out trials, and the other
# half is shown. The strip above is the balanced accuracy of the network's own read-out.
#
# In both networks the classes separate at the first peak. The first read-out stays at
# chance until the last few peaks, while the second follows the evidence.
figure, axes = plt.subplots(2, figsize=(7, 6), layout="constrained")
for ax, (loss_at, rnn) in zip(axes, networks.items()):
    display = HiddenStateDisplay.from_estimator(
        rnn, X_test, y_test, method="lda", ax=ax
    )
    display.score_ax_.set_title(f'loss_at="{loss_at}"', loc="right")

# %%
# Principal components
# --------------------
# These use no labels, and are the same at every step. Each is marked with its share of
# the variance. Here they show a network with the default initialisation, which gives
# some units a long memory. It integrates the peaks, so its read-out is early too.
rnn = RNNClassifier(random_state=0).fit(X_train, y_train)
HiddenStateDisplay.from_estimator(rnn, X_test, y_test, n_components=2)
plt.show()
