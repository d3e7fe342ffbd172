"""
Finding a switch of strategy
============================

The rule of a maze changes in the middle of a day. We train decoders of the strategy on
the days before and after, and apply them to each trial and position of that day. The
analysis follows Hazon and Kruzhilin, *Search for informative coding in neural activity
correlations*.
"""

# %%
# Train on the days around the switch
# -----------------------------------
# One decoder is fitted to each position along the route.
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from skneuro import LinearDecoder, SlidingWindowClassifier, bin_by_position
from skneuro.datasets import make_plus_maze

maze = make_plus_maze(n_strategy_cells=12, random_state=0)
edges = np.linspace(-1, 1, 11)
X = bin_by_position(maze.X, maze.progress, maze.groups, bins=edges).X
test = maze.day == maze.day[maze.switch_trial]

decoder = SlidingWindowClassifier(LinearDecoder()).fit(X[~test], maze.strategy[~test])
predicted = decoder.predict_over_time(X[test])
errors = predicted != maze.strategy[test, np.newaxis]

# %%
# Map the switch day
# ------------------
# The simulated strategy cells fire around the turn, and their events last into the end
# arm. Far from the turn, the decoders do little better than guess.
#
# In training, strategy and day are confounded, so a decoder could learn drift between
# the days. Its change of mind within the switch day is what points to the strategy.
fig, axes = plt.subplots(1, 2, figsize=(9, 4.5), sharey=True, layout="constrained")
rows = np.flatnonzero(test)[0] + np.arange(test.sum() + 1) - 0.5
panels = [
    ("Decoded strategy", predicted, ["tab:blue", "tab:orange"], ["old", "new"]),
    ("Errors", errors, ["white", "tab:red"], ["right", "wrong"]),
]
for ax, (title, values, colors, labels) in zip(axes, panels):
    mesh = ax.pcolormesh(
        edges, rows, values, cmap=ListedColormap(colors), vmin=0, vmax=1
    )
    ax.axhline(maze.switch_trial - 0.5, color="black")
    ax.set(title=title, xlabel="Position (arm lengths from the turn)")
    fig.colorbar(mesh).set_ticks([0.25, 0.75], labels=labels)
axes[0].set_ylabel("Trial (the line marks the switch)")
print("Errors by position:", errors.mean(axis=0).round(2))
plt.show()
