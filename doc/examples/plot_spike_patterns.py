"""
Patterns that recur in spike trains
===================================

Convolutional dictionary learning finds short templates, and when they occur, from spike
counts alone. Here three templates recur in simulated signals that each sum 30 trials.
"""

# %%
# Templates and events
# --------------------

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone

from skneuro import (
    ConvolutionalDictionaryLearning,
    DictionaryDisplay,
    match_templates,
    time_rescaling_test,
)
from skneuro.datasets import make_spike_trains

data = make_spike_trains(300, random_state=0)
train, test = data.X[:200], data.X[200:]
model = ConvolutionalDictionaryLearning(3, 50, n_trials=30, random_state=0).fit(train)

print(model.events(test).head(6))
DictionaryDisplay.from_estimator(model, test)

# %%
# Why the likelihood matters
# --------------------------
# A rate saturates at 0 and 1. A Gaussian model of the same counts has to build that
# into its templates.

gaussian = clone(model).set_params(likelihood="gaussian").fit(train)

fig, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, truth in zip(axes, data.templates):
    ax.plot(truth, color="0.8", linewidth=5, label="truth")
for fitted in model, gaussian:
    matches = match_templates(data.templates, fitted.components_)
    for ax, index, shift, error in zip(axes, *matches):
        label = f"{fitted.likelihood}, error {error:.2f}"
        ax.plot(np.arange(50) - shift, fitted.components_[index], label=label)
        ax.set_xlabel("Lag (bins)")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=8)

# %%
# How many templates
# ------------------
# The held-out score rises until all patterns are found, and then stays level.

for n_components in range(1, 5):
    score = clone(model).set_params(n_components=n_components).fit(train).score(test)
    print(f"{n_components} templates: {score:.3f} nats per bin")

# %%
# Goodness of fit
# ---------------
# Rates must be tested on trials that they have not seen, so draw new ones for ten of
# the signals. A good model stays inside the gray band; a constant rate does not.

rates = model.reconstruct(test[:10])
spikes = np.random.default_rng(0).random((5, *rates.shape)) < data.rates[200:210]

fig, ax = plt.subplots(figsize=(4.5, 4.5), layout="constrained")
for name, rate in {"Dictionary": rates, "Constant": rates.mean()}.items():
    result = time_rescaling_test(spikes, rate, n_training_trials=30, random_state=0)
    result.plot(ax, name=name)
plt.show()
