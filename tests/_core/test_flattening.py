import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from mne.decoding import CSP, LinearModel, Scaler, Vectorizer
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from skneuro import (
    Flatten,
    LinearDecoder,
    LinearRegressor,
    RNNClassifier,
    decoding_curve,
)
from skneuro._core.meta import InputFormat, should_flatten
from tests.common.estimators import make_trials

X, Y = make_trials()
DECODER = LinearDecoder()
TIME_MEAN = FunctionTransformer(lambda trials: trials.mean(axis=-1))

TRIAL_MODELS = {
    "identity": make_pipeline(FunctionTransformer(), DECODER),
    "ufunc": make_pipeline("passthrough", FunctionTransformer(np.sqrt), DECODER),
    "feature function": make_pipeline(TIME_MEAN, SVC()),
    "function chain": make_pipeline(FunctionTransformer(np.sqrt), TIME_MEAN, SVC()),
    "function": make_pipeline(FunctionTransformer(lambda X: X / 2), DECODER),
    "union": make_pipeline(make_union(TIME_MEAN, Flatten()), SVC()),
    "search": GridSearchCV(OneVsRestClassifier(DECODER), {}, cv=2),
    "calibration": CalibratedClassifierCV(DECODER, cv=2),
    "threshold": FixedThresholdClassifier(DECODER),
    "voting": VotingClassifier([("first", DECODER), ("second", "drop")]),
    "stacking": StackingClassifier([("first", DECODER)], cv=2),
    "target transform": TransformedTargetRegressor(LinearRegressor()),
    "multi-output": MultiOutputRegressor(LinearRegressor()),
    "mne scaler": make_pipeline(Scaler(scalings="mean"), Vectorizer(), SVC()),
    "mne filter": make_pipeline(CSP(2), SVC()),
}
FLAT_MODELS = {
    "svm": SVC(),
    "scaler": make_pipeline(StandardScaler(), DECODER),
    "ufunc": make_pipeline(FunctionTransformer(np.sqrt), SVC()),
    "validating function": make_pipeline(FunctionTransformer(validate=True), DECODER),
    "sampler": make_sampling_pipeline(RandomUnderSampler(), DECODER),
    "calibration": CalibratedClassifierCV(SVC(), cv=2),
    "one-vs-one": OneVsOneClassifier(DECODER),
    "output codes": OutputCodeClassifier(DECODER, code_size=8, random_state=0),
    "bagging": BaggingClassifier(DECODER, n_estimators=2),
    "mixed voting": VotingClassifier([("first", DECODER), ("second", SVC())]),
    "passthrough": StackingClassifier([("first", DECODER)], cv=2, passthrough=True),
    "default regressor": TransformedTargetRegressor(),
    "mne linear model": LinearModel(),
}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        pytest.param(model, expected, id=f"{name}-{expected}")
        for models, expected in [(TRIAL_MODELS, False), (FLAT_MODELS, True)]
        for name, model in models.items()
    ],
)
def test_auto_selects_a_format_that_the_estimator_can_fit(model, expected):
    flatten = should_flatten(model, "auto", X.shape[1:])
    assert flatten == expected
    y = np.c_[Y, Y] if isinstance(model, MultiOutputRegressor) else Y
    X_formatted = InputFormat(flatten).format_input(X)
    assert clone(model).fit(X_formatted, y).score(X_formatted, y) > 0.9


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), RNNClassifier()),
        BaggingClassifier(RNNClassifier()),
        VotingClassifier([("rnn", RNNClassifier()), ("svm", SVC())]),
    ],
)
def test_auto_warns_if_a_recurrent_network_loses_its_time_axis(model):
    with pytest.warns(UserWarning, match="RNNClassifier then receives a single time"):
        assert should_flatten(model, "auto")


def test_function_receives_only_the_data_of_the_analysis():
    inputs = []

    def average_times(trials):
        inputs.append(trials.copy())
        return trials.mean(axis=-1)

    model = make_pipeline(FunctionTransformer(average_times), SVC())
    decoding_curve(model, X, Y, window=8, cv=2, test=None)
    assert inputs
    assert all(np.isin(trials, X).all() for trials in inputs)


def test_function_of_flat_samples_needs_flatten():
    model = make_pipeline(FunctionTransformer(lambda X: X / 2), SVC())
    options = {"window": 8, "cv": 2, "test": None, "random_state": 0}
    with pytest.raises(ValueError, match="dim 3"):
        decoding_curve(model, X, Y, **options)
    assert decoding_curve(model, X, Y, flatten=True, **options).scores.min() > 0.9
