.. _accuracy:

Accuracy of the decoders
========================

The table gives the balanced accuracy of each decoder at its defaults, or R² for the two
positions (Track and CA1). ``python -m benchmarks.accuracy`` writes it; the peers need
``pyriemann`` and ``aeon``. All rows use the same five folds: ``GroupKFold`` where a
recording has groups, and shuffled stratified folds for Finger. Scores are computed from
the pooled out-of-fold predictions. The ± values are standard errors from a jackknife over
the groups, or over 20 sets of trials for Finger. The EEG recordings with groups have only
six, so their standard errors are rough.

.. csv-table:: Held-out scores on nine recordings
   :file: accuracy.csv
   :header-rows: 1
   :stub-columns: 1

Linear, Kernel and RNN each stand for a classifier and its regressor. Spectral is
:class:`SpectralDecoder` for classes and :class:`LinearRegressor` for positions. The last
row takes the best peer for each recording after the fact, which favors the peers. These
nine recordings also guided the design of skneuro's defaults, which favors skneuro; no
setting differs between them.

The peers get standardized features and balanced class weights. Ridge selects one of 19
penalties by leave-one-out. Shrinkage LDA is preceded by PCA if there are more than 2000
features. xDAWN is pyRiemann's covariances in tangent space with logistic regression, and
MiniRocket is aeon's transform with the same ridge. An empty cell is a classifier on a
continuous target.

.. csv-table:: The recordings
   :header-rows: 1

   Recording, Trials x channels x times, Target, Source
   Neuropixels, 300 x 328 x 40, Stimulus side, Steinmetz et al. 2019
   Whisker, 300 x 4 x 125, One of three stimuli, "Thalamic units from Demba Ba, in nSTAT"
   Widefield, 212 x 16 x 300, Lever pull or control, "The Saxena laboratory's TV_RNN"
   P300, 1160 x 4 x 58, Two stimulus classes, NeuroTechX's EEG notebooks
   N170, 1174 x 4 x 58, Two stimulus classes, NeuroTechX's EEG notebooks
   Finger, 416 x 28 x 50, Left or right movement, "BCI Competition II, set IV"
   SSVEP, 192 x 5 x 128, One of two flicker rates, NeuroTechX's EEG notebooks
   Track, 939 x 31 x 10, Position, nelpy's example data
   CA1, 508 x 452 x 20, Position, Rubin et al. 2019

On 20,000 bins of head-direction cells (Peyrache et al. 2015) with 40 classes and five
contiguous folds, :class:`LinearDecoder` has a mean confidence of 0.28 at a balanced
accuracy of 0.23. ``pytest tests/decoders/linear -k head_direction`` checks that gap.
