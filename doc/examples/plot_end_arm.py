"""
Predicting the end arm before the turn
======================================

How far along the start arm of a plus maze can we tell which way the animal will turn,
and from which cells? Trials differ in speed, so we align them by position instead of
time. The analysis follows Hazon and Kruzhilin, *Search for informative coding in neural
activity correlations*.
"""

# %%
# Trials along the start arm
# --------------------------
# ``progress`` is -1 at the start and 0 at the turn. We keep one start arm, as place
# cells tell the two apart.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skneuro import SlidingWindowClassifier, bin_by_position, decoding_curve
from skneuro.datasets import make_plus_maze

maze = make_plus_maze(random_state=0)
edges = np.linspace(-1, 0, 11)
trials = bin_by_position(maze.X, maze.progress, maze.groups, bins=edges)
from_south = maze.start_arm == "south"
X, y = trials.X[from_south], maze.end_arm[from_south]

# %%
# A decoding curve over position
# ------------------------------
# The L1 penalty makes the SVM rely on few cells. Balanced class weights matter with
# leave-one-out folds, where the class of the test trial is always one short.
svm = make_pipeline(
    StandardScaler(),
    LinearSVC(penalty="l1", C=0.05, class_weight="balanced", random_state=0),
)
curve = decoding_curve(
    svm, X, y, times=trials.positions, cv=LeaveOneOut(), event_time=0
)
ax = curve.plot(name="L1 SVM")
ax.axvline(maze.choice_onset, color="tab:green", label="choice cells start")
ax.legend()
ax.set_xlabel("Position (arm lengths from the turn)")
print(f"The end arm is decodable from position {curve.earliest_time:.1f}")

# %%
# The cells that it selects
# -------------------------
# We fit one SVM per position to all trials, and show the weights that are not zero.
# The choice cells stand out near the turn. Many others get a weight by chance, even
# where nothing can be decoded, so read this map only where the curve is significant.
models = SlidingWindowClassifier(svm).fit(X, y).estimators_
weights = np.column_stack([model[-1].coef_[0] for model in models])
selected = np.flatnonzero(weights.any(axis=1))

fig, ax = plt.subplots(figsize=(6, 7.5), layout="constrained")
limit = np.abs(weights).max()
rows = np.arange(len(selected) + 1) - 0.5
mesh = ax.pcolormesh(
    edges, rows, weights[selected], cmap="RdBu", vmin=-limit, vmax=limit
)
ax.set_yticks(range(len(selected)), [f"{maze.cell_type[i]} cell {i}" for i in selected])
ax.set_xlabel("Position (arm lengths from the turn)")
fig.colorbar(mesh, label="Weight (east to west)")
plt.show()
