Position and direction
======================

``python -m benchmarks.recording_counts`` writes this table of held-out errors. Classifiers predict
the center of a bin. The standard error is over five consecutive parts of the recording.

- *Head direction* has 62 units in frames of 0.1 s (Peyrache et al. 2015, through
  github.com/zivlab/island). There are 40 bins, and five contiguous folds.
- The *linear track* has 31 tetrode units (github.com/nelpy/example-data). Each sample holds the
  last five frames of 0.1 s, at speeds over 20. There are 20 bins, and five folds that keep
  traversals together.

.. csv-table::
   :file: counts.csv
   :header-rows: 1
   :class: small

On recordings this long, smoothing and the prior change the error by less than its standard error.
:class:`PoissonDecoder`'s rule for choosing the smoothing, and its shrinkage of single time points,
were selected with these two recordings among others, so they are not independent tests of it.
