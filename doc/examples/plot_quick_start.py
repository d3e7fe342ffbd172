"""
Quick start
===========

What can be decoded from simulated widefield trials, when, and from where? The
classes part 2 s before the movement, in three regions of the left hemisphere.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import cross_val_score

from skneuro import (
    LinearDecoder,
    OcclusionDisplay,
    RegionTimeOccluder,
    RNNClassifier,
    decoding_curve,
)
from skneuro.datasets import make_widefield

data = make_widefield(random_state=0)  # X: (trials, regions, times)
rnn = RNNClassifier(max_epochs=20, random_state=0)

scores = cross_val_score(rnn, data.X, data.y)
print(f"What:  accuracy {scores.mean():.2f}")

curve = decoding_curve(
    LinearDecoder(),
    data.X,
    data.y,
    times=data.times,
    window=15,
    event_time=0,
    random_state=0,
)
print(f"When:  from the window that ends at {curve.earliest_time:g} s")

occluder = RegionTimeOccluder(
    rnn, window=15, regions=data.regions, times=data.times, random_state=0
)
occluder.fit(data.X, data.y)
print("Where:", ", ".join(occluder.region_names_[occluder.significant_.any(axis=1)]))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
curve.plot(left)
OcclusionDisplay.from_estimator(occluder, ax=right, event_time=0)
figure.savefig("quick_start.png")
print("Saved quick_start.png")
