.. _validation-dictionary:

Dictionary learning
===================

Error rates
-----------

``python -m benchmarks.calibration dictionary`` writes this table. Noise is 40 signals of 500
bins, fitted with one template of 20 bins. Independent neurons are 30 channels whose rates
differ by up to a factor of ten; the sequence that is added for power has 12 neurons and 40
events in 4000 bins. Fitted rates are tested on 20 other trials of 1000 bins.

.. csv-table::
   :file: calibration_dictionary.csv
   :header-rows: 1

Single-channel templates
------------------------

Each row is ten seeds of :func:`~skneuro.datasets.make_spike_trains`, with three templates
of 50 bins and otherwise default settings. The error is that of a seed's worst template. F1
is for events in new signals, within 2 bins. ``pytest -s -m slow tests/dictionary`` prints
these figures.

.. csv-table::
   :header-rows: 1

   Templates, Solver, Median error, Largest error, Lowest F1
   "Step, V and cosine (default)", BCOMP, 0.010, 0.012, 0.99
   , DCEA, 0.024, 0.029, 0.99
   Two bumps and a dip, BCOMP, 0.028, 0.043, 0.90
   , DCEA, 0.056, 0.078, 0.89
   "Sine, ramp and chirp", BCOMP, 0.011, 0.030, 0.98
   , DCEA, 0.045, 0.063, 0.98
   Smoothed noise, BCOMP, 0.011, 0.019, 0.99
   , DCEA, 0.035, 0.114, 0.99

Broad templates without edges, such as the bumps, are harder to place to the bin. On the
default simulation the Gaussian likelihood has errors of 0.34 to 0.39. The held-out score for
one to five templates is −2.65, −2.24, −2.04, −2.04 and −2.04.

Sequences
---------

``python -m benchmarks.recording_sequences`` prints these figures. Fits use
``n_components="auto"``, and F1 counts events within 3 bins of the truth.

.. csv-table:: Ten seeds of :func:`~skneuro.datasets.make_sequences`; by default three sequences in 80 neurons
   :header-rows: 1

   Simulation, Templates found, F1 of the worst sequence
   "Background of 0.005 spikes per bin", 3, 0.95 to 0.99
   Background of 0.02, 3, 0.93 to 0.98
   Background of 0.04, 2 to 3, "0 in one seed, else 0.85 to 0.93"
   Background of 0.06, 1 to 3, "0.83 and 0.87 in two seeds, else at most 0.13"
   "30 neurons, 10 in each sequence", 3, 0.86 to 0.95
   "200 neurons, six sequences, background of 0.01", 6, 0.92 to 0.96
   "40 trials of 200 bins", 3, 0.94 to 0.99
   "Sequences of 80 bins, jitter of 2 bins", 3, 0.92 to 0.96
   "12 events of each sequence, not 40", 3 to 4, 0.76 to 1
   "8 events of each sequence", 0 to 3, "0.71 and 0.93 in two seeds, else 0"
   "All sequences use the same 20 neurons", 2 to 3, "0 in five seeds, else 0.90 to 0.94"

Recovery ends between backgrounds of 0.04 and 0.06. It also needs about a dozen events, and
sequences that differ in some of their neurons.

In 452 CA1 cells on a linear track (Rubin et al., 2019), 11 sequences are significant. In
the largest one for each running direction, with 89 and 98 cells, the latencies follow the
order of the place fields with Spearman correlations of 0.67 and 0.90.

On the first 499 frames of songbird HVC (Mackevicius et al., 2019), with the Gaussian
likelihood and templates of 20 frames, each of ten seeds finds two to five significant
sequences. The table gives the fraction of the power of the remaining 167 frames that fixed
templates explain, as a mean over the seeds with a standard error of at most 0.8 points.

.. csv-table::
   :header-rows: 1

   Method, Templates, Events in the test frames, Explained power
   skneuro, 2 to 5, 10 to 17, 14.5%
   "with ``partial_events=True``", 2 to 5, 11 to 18, 18.5%
   "also with ``n_components=3, threshold=1``", 3, 56 to 84, 21.9%
   "also with ``n_components=10, threshold=1``", 10, 160 to 208, 31.8%
   "seqnmf, 3 components", 3, 116 to 131, 28.4%
   "seqnmf, 10 components", 6 to 10, 190 to 260, 32.1%

Each event's amplitude is fitted to the test frames, so the power grows with their number. For
seqnmf, activations above 1% of the largest count as events. skneuro's default keeps only
significant templates and events, and explains less. Without these tests it is level with
seqnmf at ten components, and behind at three.

Whisker deflections
-------------------

For each of four thalamic units, one template of 125 ms is learned from 30 trials of whisker
deflection at 8 Hz, and tested on the other 20.
With ``n_events=16``, the events found in test trials follow the 125 ms period. The table
compares rates fitted to the training trials with those of a logistic GLM on the last 125 ms
of whisker velocity. ``python -m benchmarks.recording_whisker`` prints it.

.. csv-table:: Test trials; the GLM's figure is in parentheses
   :header-rows: 1

   Unit, Median gap (ms), Gaps within 5 ms of the period, Log-likelihood per trial, KS statistic
   0, 127, 10 of 15, −274.9 (−278.0), 0.070 (0.063)
   1, 125, 14 of 15, −220.6 (−228.9), 0.101 (0.106)
   2, 125, 15 of 15, −467.5 (−511.6), 0.040 (0.063)
   3, 126, 14 of 15, −229.4 (−231.4), 0.075 (0.084)
   All, , , , 0.028 (0.044)

The dictionary has the higher likelihood for every unit, and the lower KS statistic for
three. Neither model stays inside the KS band; neither knows a neuron's refractory
period or bursts.

