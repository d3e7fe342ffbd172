"""Convolutional dictionary learning as a scikit-learn estimator."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._core.fitting import wrap_fit
from .._core.memory import check_memory_limit
from .._core.progress import open_progress_bar
from .._core.sklearn_private import Interval, StrOptions
from .._core.typing import Array, Data, Seed
from .._core.validation import (
    as_array,
    check_data,
    check_input,
    check_times,
    get_axis_labels,
    match_fitted_labels,
)
from .._core.warning import warn_caller
from ._base import Solver
from ._edges import convert_bins_to_times, encode_with_edges
from ._learning import SOLVERS, DictionaryLearner, LearnedDictionary
from ._problem import (
    SparseCode,
    SparseCodingProblem,
    TemplatePrior,
    convolve_codes,
    estimate_noise_std,
)
from ._scoring import compute_held_out_score
from ._validation import (
    check_baseline,
    check_counts,
    check_onsets,
    check_templates,
    get_axis_names,
)
from .bcomp._coding import check_pursuit_memory, find_events
from .likelihoods import LIKELIHOODS, Likelihood
from .sequences._search import SIGNIFICANCE_LEVEL

if TYPE_CHECKING:
    from pandas import DataFrame

# The Newton step on the templates factorizes a square matrix of this order.
_MAX_LAGS = 4096
# The most sequences that n_components="auto" searches for.
_MAX_AUTO_COMPONENTS = 32


class ConvolutionalDictionaryLearning(TransformerMixin, BaseEstimator):
    """Learn the short patterns that recur in spike trains, and when they occur.

    Signal j has ``eta_j = a_j + sum_c h_c * x_jc``: a baseline, plus templates ``h_c``
    of unit norm convolved with sparse, non-negative codes ``x_jc``. Its rate is
    ``sigmoid(eta)``, ``exp(eta)`` or ``eta``, depending on ``likelihood``. With
    ``multichannel=True`` a template spans all channels, which share one code, so it
    describes a sequence across neurons.

    Read more in the :ref:`user guide <patterns>`.

    Parameters
    ----------
    n_components : int or "auto", default=1
        Number of templates. "auto" requires several channels and ``multichannel=True``,
        and keeps the significant templates, from none up to 32.
    kernel_size : int, default=20
        Length of a template, in bins. ``n_components * kernel_size`` is at most 4096.
    multichannel : bool, default=False
        If True, ``X`` is (n_trials, n_channels, n_times), and each trial is one signal
        with several channels. If False, each channel is a separate signal.
    likelihood : {"binomial", "poisson", "gaussian"}, default="binomial"
        The distribution of a bin. "binomial" allows one spike per trial and bin,
        "poisson" any number, and "gaussian" any real value.
    n_trials : int, default=1
        Number of trials that each entry of ``X`` sums.
    solver : {"bcomp", "dcea"}, default="bcomp"
        "bcomp" codes by greedy pursuit and updates templates by Newton's method. "dcea"
        codes with an l1 penalty, as an auto-encoder in torch trained by
        backpropagation. Both start from the same search on a sample of the data.
    n_events : int, default=None
        Events that pursuit finds in a signal, or fewer if no more improve the fit. By
        default ``threshold`` decides.
    threshold : float or "auto", default="auto"
        Pursuit keeps events that stand this many standard deviations above the noise:
        they raise the log-likelihood by ``threshold**2 / 2``. "auto" is
        ``sqrt(2 * log(20 * n_components * kernel_size))``, about 4, and also gives no
        events to a learned template whose p-value exceeds 0.05. For several Gaussian
        channels it rises with the autocorrelation and skewness of their noise.
    partial_events : bool, default=False
        Whether new data can have events of which up to half lies outside the signal.
        Onsets then start at ``-(kernel_size // 2)``, and codes have that many more
        entries at each end. Templates are learned from whole events in either case.
    alpha : float, default=4.0
        The l1 penalty of "dcea", in standard deviations of the noise at the signal's
        mean rate, so that it does not depend on units or on ``n_trials``.
    smoothness : float or "auto", default="auto"
        Templates are smoothed over about this many bins; 0 turns that off. "auto" lets
        the marginal likelihood choose for each template, which keeps sharp edges
        that the data support.
    positive : bool, default=False
        Whether templates must be non-negative.
    baseline : float or array-like, default=None
        The baseline on the scale of eta: one value, or one for each signal or channel.
        By default it is fitted to each signal, in ``fit`` and in new data alike.
        With several channels, ``fit`` estimates one for each channel, which then
        applies to all trials and to new data.
    pooling : {"max", "sum"}, int or None, default="max"
        How ``transform`` reduces each code over time: to its largest amplitude, to
        their sum, to the largest in each run of so many onsets, or not at all.
    init : array-like, default=None
        Templates to start from instead of the search, with the shape of
        ``components_``. With ``max_iter=0`` they are only scaled to unit norm.
    n_init : int, default=1
        Number of searches for single-channel templates; the best one is refined.
    max_iter : int, default=50
        Most iterations after the search: passes over the data for "bcomp", runs of 8
        mini-batches for "dcea".
    tol : float, default=2e-3
        Learning stops when an iteration moves no template further than this. "bcomp"
        also stops when five iterations have not improved the fit or, with several
        channels, when one improves it by less than 0.1 nats per event.
    n_steps : int, default=200
        Proximal gradient steps in the encoder of "dcea".
    debias : bool, default=True
        Whether "dcea" keeps only the peaks of its codes for the last quarter of its
        steps, and fits them without penalty. Otherwise templates are distorted to
        compensate for codes that are too small and spread over several onsets.
    batch_size : int, default=32
        Signals in a mini-batch of "dcea".
    learning_rate : float, default=0.01
        The norm of the first template updates of "dcea". It decays with each iteration.
    device : str or torch.device, default="auto"
        Where "dcea" computes; "auto" is a CUDA device if there is one.
    n_jobs : int, default=None
        Workers for the searches and for pursuit. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seed of the search and of the mini-batches.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, kernel_size) or \
            (n_components, n_channels, kernel_size)
        The templates, of unit norm. Those from a search are sorted by their events'
        sum of squared amplitudes, largest first. A multichannel template is zero on
        the channels outside its sequence, and everywhere if there was no candidate.
    n_components_ : int
        Number of templates.
    pvalues_ : ndarray of shape (n_components,)
        The p-value of each template, adjusted for the number of tests. With several
        channels, it tests on a held-out quarter of the data whether the template's
        channels are coactive at its lags, against independent channels with the same
        rates and autocorrelations; after a search, it is at least 0.005. With one
        channel, it is an upper bound for the null hypothesis of a constant rate.
    baseline_ : ndarray of shape (n_signals,) or (n_trials, n_channels)
        The baseline of each training signal, on the scale of eta.
    event_counts_ : ndarray of shape (n_components,)
        How often pursuit finds each template, whole, in the training data.
    noise_std_ : float or ndarray of shape (n_channels,)
        Standard deviation of the noise in ``X / n_trials`` under the Gaussian
        likelihood, shared by all signals that are not constant. Each of several
        channels has its own, which is at least their median. It is 1 for counts.
    n_iter_ : int
        Iterations run after the search.
    n_features_in_ : int
        Length of the second axis of ``X`` in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them in ``fit``.
    input_shape_ : tuple of int
        Shape of one sample in ``fit``.

    See Also
    --------
    DictionaryDisplay : Plot templates, spikes, rate and events.
    time_rescaling_test : Test fitted rates against spikes.

    References
    ----------
    Tolooshams, Song, Temereanca and Ba (2020). Convolutional dictionary learning based
    auto-encoders for natural exponential-family distributions. ICML.

    Examples
    --------
    >>> from skneuro import ConvolutionalDictionaryLearning, template_error
    >>> from skneuro.datasets import make_spike_trains
    >>> data = make_spike_trains(100, random_state=0)
    >>> model = ConvolutionalDictionaryLearning(3, 50, n_trials=30, random_state=0)
    >>> model.fit(data.X).components_.shape
    (3, 50)
    >>> template_error(data.templates, model.components_) < 0.05
    array([ True,  True,  True])
    >>> model.encode(data.X).shape, model.transform(data.X).shape
    ((100, 3, 451), (100, 3))

    Sequences across neurons:

    >>> from skneuro.datasets import make_sequences
    >>> X = make_sequences(random_state=0).X
    >>> model = ConvolutionalDictionaryLearning(
    ...     "auto", 40, multichannel=True, likelihood="poisson", random_state=0
    ... )
    >>> model.fit(X).components_.shape
    (3, 80, 40)
    """

    _parameter_constraints: dict[str, list[Any]] = {
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            StrOptions({"auto"}),
        ],
        "kernel_size": [Interval(Integral, 1, None, closed="left")],
        "multichannel": ["boolean"],
        "likelihood": [StrOptions(set(LIKELIHOODS))],
        "n_trials": [Interval(Integral, 1, None, closed="left")],
        "solver": [StrOptions(set(SOLVERS))],
        "n_events": [Interval(Integral, 1, None, closed="left"), None],
        "threshold": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "partial_events": ["boolean"],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "smoothness": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "positive": ["boolean"],
        "baseline": [Interval(Real, None, None, closed="neither"), "array-like", None],
        "pooling": [
            StrOptions({"max", "sum"}),
            Interval(Integral, 1, None, closed="left"),
            None,
        ],
        "init": ["array-like", None],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_steps": [Interval(Integral, 1, None, closed="left")],
        "debias": ["boolean"],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "device": "no_validation",  # type: ignore[dict-item]
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: int | str = 1,
        kernel_size: int = 20,
        *,
        multichannel: bool = False,
        likelihood: str = "binomial",
        n_trials: int = 1,
        solver: str = "bcomp",
        n_events: int | None = None,
        threshold: float | str = "auto",
        partial_events: bool = False,
        alpha: float = 4.0,
        smoothness: float | str = "auto",
        positive: bool = False,
        baseline: Data = None,
        pooling: str | int | None = "max",
        init: Data = None,
        n_init: int = 1,
        max_iter: int = 50,
        tol: float = 2e-3,
        n_steps: int = 200,
        debias: bool = True,
        batch_size: int = 32,
        learning_rate: float = 0.01,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        self.n_components = n_components
        self.kernel_size = kernel_size
        self.multichannel = multichannel
        self.likelihood = likelihood
        self.n_trials = n_trials
        self.solver = solver
        self.n_events = n_events
        self.threshold = threshold
        self.partial_events = partial_events
        self.alpha = alpha
        self.smoothness = smoothness
        self.positive = positive
        self.baseline = baseline
        self.pooling = pooling
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_steps = n_steps
        self.debias = debias
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data = None, *, onsets: Data = None) -> Self:
        """Learn the templates.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts, summed over ``n_trials``. Each channel of each of n trials is a
            signal, unless ``multichannel=True``.
        y : None
            Ignored.
        onsets : array-like of shape (n_events,), DataFrame or dict, default=None
            The bins at which events are known to start; only their amplitudes are
            then fitted. A table has the column ``onset`` and may have ``template``,
            ``signal``, ``trial`` and ``channel``, as :meth:`events` returns them. An
            onset holds for all values of a column that is left out.

        Returns
        -------
        self : ConvolutionalDictionaryLearning
            The fitted estimator.
        """
        counts = check_input(
            self, X, reset=True, axes=get_axis_names(X), dtype="numeric"
        )
        kernel_size = int(self.kernel_size)
        n_components = self._check_n_components(counts.shape, onsets)
        likelihood = LIKELIHOODS[self.likelihood](self.n_trials)
        problem = self._make_problem(
            counts, n_components, kernel_size, likelihood, onsets
        )
        shape = (n_components, problem.n_channels, kernel_size)
        is_auto = self.n_components == "auto"
        # Any of these settings asserts that there are events, so no test overrules it.
        are_events_assumed = (
            not self._is_threshold_automatic()
            or onsets is not None
            or (self.init is not None and self.max_iter == 0)
        )
        with open_progress_bar(
            self.max_iter, "Learning templates", self.verbose
        ) as advance_progress:
            learner = DictionaryLearner(
                self._make_solver(),
                TemplatePrior(self.smoothness, self.positive),
                kernel_size,
                self._check_init(shape),
                self.n_init,
                requires_significance=is_auto or not are_events_assumed,
                adapts_penalty=is_auto and not are_events_assumed,
                is_penalty_automatic=self._is_threshold_automatic() and onsets is None,
                advance_progress=advance_progress,
            )
            learned = learner.learn_dictionary(problem, n_components)

        templates, code, self.n_iter_, _ = learned.solution
        order = np.arange(n_components)
        if self.init is None and onsets is None:
            powers = np.bincount(code.template, code.amplitude**2, n_components)
            order = np.argsort(-powers, kind="stable")
        if is_auto:
            order = order[learned.is_active[order]]
        self.components_ = (
            templates[order] if self.multichannel else templates[order, 0]
        )
        self.n_components_ = len(order)
        self.pvalues_ = learned.pvalues[order]
        self.event_counts_ = np.bincount(code.template, minlength=n_components)[order]
        self.baseline_ = code.baseline.reshape(counts.shape[:-1])
        noise_std = estimate_noise_std(problem, learned.solution).likelihood.noise_std
        self.noise_std_ = noise_std[:, 0] if np.ndim(noise_std) else noise_std
        self._is_active = learned.is_active[order]
        self._penalty_factor = learned.penalty_factor
        self._n_trials_fit = self.n_trials
        self._warn_about_fit(learned)
        return self

    def _is_threshold_automatic(self) -> bool:
        return self.threshold == "auto" and self.n_events is None

    def _check_n_components(self, shape: tuple[int, ...], onsets: Data) -> int:
        """Return the number of templates to search for."""
        if not isinstance(self.n_components, str):
            n_components = int(self.n_components)
        elif not self.multichannel or (len(shape) == 3 and shape[1] == 1):
            raise ValueError(
                "n_components='auto' requires multichannel=True and several channels. "
                "For one channel, compare the score of several n_components."
            )
        elif self.init is not None or onsets is not None:
            raise ValueError(
                "n_components='auto' searches for templates, so it cannot be combined "
                "with init or onsets. Set n_components to their number of templates."
            )
        else:
            max_components = _MAX_LAGS // self.kernel_size
            n_components = int(np.clip(max_components, 1, _MAX_AUTO_COMPONENTS))
        if n_components * self.kernel_size > _MAX_LAGS:
            raise ValueError(
                f"n_components * kernel_size is {n_components * self.kernel_size}, "
                f"over the limit of {_MAX_LAGS}. Use wider bins or fewer templates."
            )
        return n_components

    def _check_init(self, shape: tuple[int, int, int]) -> Array | None:
        """Return ``init`` as templates of ``shape``, or None."""
        if self.init is None:
            return None
        templates = check_templates(self.init, "init")
        if templates.shape != shape:
            expected_shape = shape if self.multichannel else shape[::2]
            raise ValueError(
                f"init has shape {np.shape(as_array(self.init))}, but n_components, "
                f"kernel_size and X require {expected_shape}."
            )
        if self.positive and templates.min() < 0:
            raise ValueError("init has negative values, but positive=True.")
        return templates

    def _warn_about_fit(self, learned: LearnedDictionary) -> None:
        """Warn about templates without events, or else about a lack of convergence."""
        if not self.max_iter:
            return
        n_empty = np.count_nonzero(self.event_counts_ == 0)
        if n_empty:
            warn_caller(
                f"{n_empty} of {self.n_components_} templates have no event above the "
                f"noise at the level {SIGNIFICANCE_LEVEL}; see pvalues_ and "
                "event_counts_. Decrease n_components, use more data, or set n_events."
            )
        elif not learned.solution.has_converged:
            warn_caller(
                f"solver={self.solver!r} did not converge to tol={self.tol} in "
                f"max_iter={self.max_iter} iterations. Increase max_iter or tol, or "
                "decrease n_components.",
                ConvergenceWarning,
            )

    def _make_solver(self) -> Solver:
        return SOLVERS[self.solver].from_estimator(self)

    def _make_likelihood(self, n_trials: int | None = None) -> Likelihood:
        """Return the fitted likelihood for a sum of ``n_trials`` trials."""
        n_trials = self.n_trials if n_trials is None else n_trials
        check_scalar(n_trials, "n_trials", Integral, min_val=1)
        likelihood = LIKELIHOODS[self.likelihood](n_trials)
        if likelihood.is_count:
            return likelihood
        noise_std = self.noise_std_ * np.sqrt(self._n_trials_fit / n_trials)
        if np.ndim(noise_std):
            noise_std = noise_std[:, np.newaxis]
        return replace(likelihood, noise_std=noise_std)

    def _get_active_templates(self) -> Array:
        """Return the templates in 3-D, with zeros for the inactive ones."""
        templates = self.components_
        if templates.ndim == 2:
            templates = templates[:, np.newaxis]
        return templates * self._is_active[:, np.newaxis, np.newaxis]

    def _get_onset_range(self, n_times: int, kernel_size: int) -> range:
        margin = kernel_size // 2 if self.partial_events else 0
        return range(-margin, n_times - kernel_size + 1 + margin)

    def _make_problem(
        self,
        X: Array,
        n_components: int,
        kernel_size: int,
        likelihood: Likelihood,
        onsets: Data,
    ) -> SparseCodingProblem:
        """Check ``X`` against the parameters, and return the problem of coding it."""
        if self.multichannel and X.ndim != 3:
            raise ValueError(
                "multichannel=True requires X of shape (n_trials, n_channels, "
                f"n_times), but X has shape {X.shape}. For one recording of shape "
                "(n_channels, n_times), pass X[np.newaxis]; for frames of shape "
                "(n_times, n_channels), pass X.T[np.newaxis]."
            )
        n_times = X.shape[-1]
        if kernel_size > n_times:
            raise ValueError(
                f"kernel_size={kernel_size} is longer than the signals: X has shape "
                f"{X.shape}, and time is its last axis (n_features={n_times})."
            )
        signals = X if self.multichannel else X.reshape(-1, 1, n_times)
        if self.n_events is not None:
            penalty = 0.0
        elif isinstance(self.threshold, str):
            # A Bonferroni bound at 5% for all templates over one template length.
            penalty = np.log(n_components * kernel_size / SIGNIFICANCE_LEVEL)
        else:
            penalty = self.threshold**2 / 2
        is_observed = np.ones(n_times, dtype=bool)
        onset_range = self._get_onset_range(n_times, kernel_size)
        problem = SparseCodingProblem(
            signals,
            likelihood,
            is_observed,
            float(penalty),
            self.n_events,
            onset_margin=-onset_range.start,
        )
        check_pursuit_memory(problem, n_components, kernel_size)
        check_counts(X, likelihood)
        if self.baseline is not None:
            baseline = check_baseline(self.baseline, X.shape[:-1])
            problem = replace(problem, baseline=baseline.reshape(signals.shape[:2]))
        if onsets is not None:
            if not SOLVERS[self.solver].supports_known_events:
                raise ValueError(
                    f"solver={self.solver!r} does not support onsets; use 'bcomp'."
                )
            signal_shape = (len(X), 1) if self.multichannel else X.shape[:-1]
            known_events = check_onsets(onsets, signal_shape, onset_range, n_components)
            problem = replace(problem, known_events=known_events)
        return problem

    def _make_fitted_problem(
        self,
        X: Data,
        n_trials: int | None = None,
        onsets: Data = None,
        *,
        requires_fitted_shape: bool = False,
    ) -> tuple[SparseCodingProblem, tuple[int, ...]]:
        """Return the problem of coding new data, and the shape of ``X``."""
        check_is_fitted(self)
        axes = get_axis_names(X)
        if requires_fitted_shape:
            counts = check_input(self, X, reset=False, axes=axes, dtype="numeric")
        else:
            counts = check_data(X, axes=axes, dtype="numeric")
            if self.multichannel and counts.ndim == 3:
                if counts.shape[1] != self.n_features_in_:
                    raise ValueError(
                        f"X has shape {counts.shape}, with {counts.shape[1]} "
                        f"channels, but the templates have {self.n_features_in_}."
                    )
                counts = match_fitted_labels(self, X, counts)
        problem = self._make_problem(
            counts,
            max(self.n_components_, 1),
            self.components_.shape[-1],
            self._make_likelihood(n_trials),
            onsets,
        )
        if self._is_threshold_automatic():
            problem = replace(problem, penalty=problem.penalty * self._penalty_factor)
        if problem.n_channels > 1 and problem.baseline is None:
            baseline = np.tile(self.baseline_[0], (len(counts), 1))
            problem = replace(problem, baseline=baseline)
        if problem.known_events is not None:
            active = np.flatnonzero(self._is_active)
            events = problem.known_events
            events = events.select_events(np.isin(events.template, active))
            problem = replace(problem, known_events=events)
        return problem, counts.shape

    def _encode_problem(self, problem: SparseCodingProblem) -> SparseCode:
        encode_signals = self._make_solver().encode_signals
        return encode_with_edges(encode_signals, problem, self._get_active_templates())

    def _find_events(self, problem: SparseCodingProblem) -> SparseCode:
        run_pursuit = partial(find_events, n_jobs=self.n_jobs, verbose=self.verbose)
        return encode_with_edges(run_pursuit, problem, self._get_active_templates())

    def encode(
        self,
        X: Data,
        *,
        n_trials: int | None = None,
        onsets: Data = None,
        return_baseline: bool = False,
    ) -> Any:
        """Return the amplitude of each template at each onset.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts. The signals may differ in number and length from those in ``fit``.
        n_trials : int, default=None
            Number of trials that ``X`` sums, if it is not the estimator's.
        onsets : array-like, DataFrame or dict, default=None
            Known onsets, as in :meth:`fit`.
        return_baseline : bool, default=False
            Whether to return the baselines too.

        Returns
        -------
        codes : ndarray of shape (..., n_components, n_times - kernel_size + 1)
            The leading axes are those of ``X``, without channels if ``multichannel``.
            The last axis is longer with ``partial_events``.
        baseline : ndarray of shape X.shape[:-1]
            Only with ``return_baseline``.
        """
        problem, input_shape = self._make_fitted_problem(X, n_trials, onsets)
        onset_range = self._get_onset_range(problem.n_times, self.components_.shape[-1])
        code_shape = (self.n_components_, len(onset_range))
        codes = _allocate_output((len(problem.X), *code_shape), "codes")
        code = self._encode_problem(problem).shift_onsets(problem.onset_margin)
        codes[code.signal, code.template, code.onset] = code.amplitude
        signal_shape = input_shape[: 1 if self.multichannel else -1]
        codes = codes.reshape(*signal_shape, *code_shape)
        if return_baseline:
            return codes, code.baseline.reshape(input_shape[:-1])
        return codes

    def events(
        self,
        X: Data,
        *,
        times: Data = None,
        n_trials: int | None = None,
        onsets: Data = None,
    ) -> "DataFrame":
        """Return a table of the events in ``X``.

        Events come from pursuit under either solver, because it locates overlapping
        events more exactly than an l1 code does.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts. The signals may differ in number and length from those in ``fit``.
        times : array-like of shape (n_times,), default=None
            The time of each bin; by default the times that ``X`` carries, if any.
        n_trials : int, default=None
            Number of trials that ``X`` sums, if it is not the estimator's.
        onsets : array-like, DataFrame or dict, default=None
            Known onsets, as in :meth:`fit`. Those with no response are left out.

        Returns
        -------
        events : DataFrame
            Sorted by signal and onset, with the columns ``signal``, ``template``,
            ``onset``, ``amplitude`` and ``peak``. ``onset`` is the template's first
            bin, which may precede the response. ``peak`` is the bin in which the
            template is largest in magnitude; with several channels, the median of
            their peaks. With times, ``onset_time`` and ``peak_time`` are added, and
            for 3-D ``X`` the ``trial`` and, unless ``multichannel``, the ``channel``.
        """
        problem, input_shape = self._make_fitted_problem(X, n_trials, onsets)
        if times is None and len(input_shape) == 3:
            times = get_axis_labels(X)[0]
        if times is not None:
            times = check_times(times, problem.X.shape)
        code = self._find_events(problem)
        table = code.to_frame(self._get_active_templates())
        if times is not None:
            table["onset_time"] = convert_bins_to_times(table["onset"], times)
            table["peak_time"] = convert_bins_to_times(table["peak"], times)
        if self.multichannel:
            table["trial"] = code.signal
        elif len(input_shape) == 3:
            table["trial"], table["channel"] = np.divmod(code.signal, input_shape[1])
        return table

    def reconstruct(
        self, X: Data, *, n_trials: int | None = None, onsets: Data = None
    ) -> Array:
        """Return the rates fitted to ``X``.

        These rates are fitted to ``X``, so evaluate them on other trials.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts. The signals may differ in number and length from those in ``fit``.
        n_trials : int, default=None
            Number of trials that ``X`` sums, if it is not the estimator's.
        onsets : array-like, DataFrame or dict, default=None
            Known onsets, as in :meth:`fit`.

        Returns
        -------
        rates : ndarray of the shape of X
            The expected value of one trial in each bin.
        """
        problem, input_shape = self._make_fitted_problem(X, n_trials, onsets)
        _check_output_memory((2, *input_shape), "rates and their predictor")
        code = self._encode_problem(problem)
        eta = code.compute_eta(self._get_active_templates(), problem.n_times)
        return problem.likelihood.compute_mean(eta).reshape(input_shape)

    def inverse_transform(self, X: Data, *, baseline: Data = None) -> Array:
        """Return the rates that codes represent.

        Parameters
        ----------
        X : array-like of shape (..., n_components, n_onsets)
            Codes from :meth:`encode`, or 2-D from :meth:`transform` with
            ``pooling=None``.
        baseline : float or array-like, default=None
            Each signal's baseline, from ``encode(X, return_baseline=True)``. By default
            the estimator's ``baseline`` if set, else the mean of ``baseline_`` (by
            channel, for trials). That is refused if ``baseline_`` has a standard
            deviation over 0.1 (over ``noise_std_ / 4`` for Gaussian data).

        Returns
        -------
        rates : ndarray of shape (..., n_times)
            The expected value of one trial in each bin, and each channel if
            ``multichannel``.
        """
        check_is_fitted(self)
        codes = self._check_codes(X)
        templates = self.components_
        if templates.ndim == 2:
            templates = templates[:, np.newaxis]
        n_times = codes.shape[-1] + templates.shape[2] - 1
        leading_shape = codes.shape[:-2] + self.components_.shape[1:-1]
        _check_output_memory((2, *leading_shape, n_times), "rates and their predictor")
        if baseline is None:
            baseline = self._get_default_baseline()
        baseline = check_baseline(baseline, leading_shape).reshape(
            -1, templates.shape[1]
        )
        eta = convolve_codes(codes.reshape(len(baseline), *codes.shape[-2:]), templates)
        eta += baseline[..., np.newaxis]
        rates = LIKELIHOODS[self.likelihood](self.n_trials).compute_mean(eta)
        margin = -self._get_onset_range(n_times, templates.shape[2]).start
        return rates.reshape(*leading_shape, n_times)[..., margin : n_times - margin]

    def _check_codes(self, X: Data) -> Array:
        """Return codes of shape (..., n_components, n_onsets)."""
        X = as_array(X)
        signal_axes = get_axis_names(X)[:-1]
        axes = (*signal_axes, "template", "onset")[-max(np.ndim(X), 2) :]
        codes = check_data(X, axes=axes, dtype=np.float64, name="codes")
        if codes.ndim == 2:
            channel_shape = () if self.multichannel else self.input_shape_[:-1]
            shape = (*channel_shape, self.n_components_, len(self._get_pool_starts()))
            if self.pooling not in (None, 1) or codes.shape[1] != np.prod(shape):
                raise ValueError(
                    "Only codes that keep their onsets can be inverted. Pass the "
                    "result of encode, or that of transform with pooling=None."
                )
            codes = codes.reshape(-1, *shape)
        if codes.shape[-2] != self.n_components_:
            raise ValueError(
                f"Codes of shape {codes.shape} must have the {self.n_components_} "
                "templates along their second last axis."
            )
        return codes

    def _get_default_baseline(self) -> Data:
        """Return the baseline for codes that come without one."""
        if self.baseline is not None:
            return self.baseline
        # About 10% of a low rate, or a small part of the Gaussian noise.
        is_count = LIKELIHOODS[self.likelihood].is_count
        max_std = 0.1 if is_count else np.min(self.noise_std_) / 4
        std = self.baseline_.std(axis=0).max()
        if std > max_std:
            raise ValueError(
                f"Codes contain no baseline, and baseline_ has a standard deviation of "
                f"{std:.2g} > {max_std:.2g} over signals. Pass baseline= from "
                "encode(X, return_baseline=True), or call reconstruct(X)."
            )
        return self.baseline_.mean(axis=0)

    def _get_pool_starts(self) -> range:
        """Return the first onset of each run that ``transform`` reduces to a value."""
        onsets = self._get_onset_range(
            self.input_shape_[-1], self.components_.shape[-1]
        )
        return onsets[:: len(onsets) if isinstance(self.pooling, str) else self.pooling]

    def transform(self, X: Data) -> Array:
        """Return the codes as features, reduced over time by ``pooling``.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts, with the trailing axes of those in ``fit``.

        Returns
        -------
        features : ndarray of shape (len(X), n_features_out)
            Ordered by channel (unless ``multichannel``), then template, then time.
        """
        problem, input_shape = self._make_fitted_problem(X, requires_fitted_shape=True)
        starts = self._get_pool_starts()
        shape = (len(problem.X), self.n_components_, len(starts))
        features = _allocate_output(shape, "features")
        code = self._encode_problem(problem)
        indices = code.signal, code.template, (code.onset - starts.start) // starts.step
        reduction = np.add if self.pooling == "sum" else np.maximum
        reduction.at(features, indices, code.amplitude)
        return features.reshape(input_shape[0], features.size // input_shape[0])

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Name the columns of :meth:`transform`, as in ``channel0_template1_onset50``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in ``fit``.

        Returns
        -------
        names : ndarray of str objects
            One for each column.
        """
        # The mixin checks that the estimator is fitted, and validates input_features.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [f"template{c}" for c in range(self.n_components_)]
        if len(self.input_shape_) == 2 and not self.multichannel:
            channels = range(self.input_shape_[0])
            names = [f"channel{i}_{name}" for i in channels for name in names]
        if not isinstance(self.pooling, str):
            starts = self._get_pool_starts()
            names = [f"{name}_onset{t}" for name in names for t in starts]
        return np.array(names, dtype=object)

    def score(
        self,
        X: Data,
        y: Data = None,
        *,
        n_trials: int | None = None,
        onsets: Data = None,
    ) -> float:
        """Return the mean log-likelihood of bins that are held out from coding.

        The bins are split into five interleaved folds, and each fold is predicted by
        codes and baselines fitted to the other four. So events that only fit noise
        lower the score. An onset may be one bin off, so the prediction is a mixture
        that gives 1% to the rate of each neighbor. It assumes that bins are
        independent, given their rates.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts that were not used in ``fit``, with the same trailing axes.
        y : None
            Ignored.
        n_trials : int, default=None
            Number of trials that ``X`` sums, if it is not the estimator's.
        onsets : array-like, DataFrame or dict, default=None
            Known onsets, as in :meth:`fit`.

        Returns
        -------
        score : float
            In nats per bin; higher is better. Gaussian scores are densities of
            ``X / n_trials``, and are not comparable with the others.
        """
        problem, _ = self._make_fitted_problem(
            X, n_trials, onsets, requires_fitted_shape=not self.multichannel
        )
        if problem.n_times < 2:
            raise ValueError("score holds out bins, so signals need at least two.")
        templates = self._get_active_templates()
        return compute_held_out_score(problem, templates, self._make_solver())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        likelihood = LIKELIHOODS.get(str(self.likelihood), Likelihood)
        tags.input_tags.positive_only = likelihood.is_count
        return tags


def _check_output_memory(shape: tuple[int, ...], name: str) -> None:
    check_memory_limit(
        8 * np.prod(shape, dtype=float),
        f"The {name}, of shape {shape},",
        "Pass fewer signals at a time, or call events(X), which returns a table.",
    )


def _allocate_output(shape: tuple[int, ...], name: str) -> Array:
    _check_output_memory(shape, name)
    return np.zeros(shape)
