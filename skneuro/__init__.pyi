from . import datasets as datasets
from ._core.circular import mean_angular_error as mean_angular_error
from ._core.circular import mean_cosine_score as mean_cosine_score
from ._inference.nulls.base import NoValidTestError as NoValidTestError
from ._results.storage import load_result as load_result
from ._results.storage import save_result as save_result
from .controls._balancer import SessionBalancer as SessionBalancer
from .controls._shuffle import intra_class_shuffle as intra_class_shuffle
from .controls._shuffle_result import ShuffleTestResult as ShuffleTestResult
from .controls._shuffle_test import shuffle_test as shuffle_test
from .controls._shuffler import IntraClassShuffler as IntraClassShuffler
from .controls._split import WithinSessionKFold as WithinSessionKFold
from .decoders._circular import CircularRegressor as CircularRegressor
from .decoders.linear._display import PatternDisplay as PatternDisplay
from .decoders.linear._estimators import LinearDecoder as LinearDecoder
from .decoders.linear._estimators import LinearRegressor as LinearRegressor
from .decoders.linear._nonlinear_estimators import KernelDecoder as KernelDecoder
from .decoders.linear._nonlinear_estimators import KernelRegressor as KernelRegressor
from .decoders.linear._nonlinear_estimators import SpectralDecoder as SpectralDecoder
from .decoders.poisson._display import TuningCurveDisplay as TuningCurveDisplay
from .decoders.poisson._estimator import PoissonDecoder as PoissonDecoder
from .decoders.resnet._classifier import ResNet18Classifier as ResNet18Classifier
from .decoders.rnn._estimators import RNNClassifier as RNNClassifier
from .decoders.rnn._estimators import RNNRegressor as RNNRegressor
from .dictionary._display import DictionaryDisplay as DictionaryDisplay
from .dictionary._estimator import (
    ConvolutionalDictionaryLearning as ConvolutionalDictionaryLearning,
)
from .dictionary._matching import match_templates as match_templates
from .dictionary._matching import template_error as template_error
from .dictionary._rescaling import TimeRescalingResult as TimeRescalingResult
from .dictionary._rescaling import time_rescaling_test as time_rescaling_test
from .inspection._activation_display import ActivationMapDisplay as ActivationMapDisplay
from .inspection.hidden_states._temporal_score import temporal_score as temporal_score
from .inspection.hidden_states._trajectories import (
    HiddenStateDisplay as HiddenStateDisplay,
)
from .inspection.hidden_states._trajectories import (
    HiddenTrajectories as HiddenTrajectories,
)
from .inspection.hidden_states._trajectories import (
    hidden_trajectories as hidden_trajectories,
)
from .inspection.occlusion._display import OcclusionDisplay as OcclusionDisplay
from .inspection.occlusion._occluder import RegionTimeOccluder as RegionTimeOccluder
from .inspection.occlusion._result import OcclusionMap as OcclusionMap
from .inspection.occlusion._time_sweep import TimeSweep as TimeSweep
from .inspection.occlusion._time_sweep import time_sweep as time_sweep
from .population._aggregate import AggregateCurve as AggregateCurve
from .population._aggregate import aggregate_curves as aggregate_curves
from .population._conditions import score_cross_condition as score_cross_condition
from .population._conditions_result import CrossConditionScores as CrossConditionScores
from .population._latency import LatencyComparison as LatencyComparison
from .population._latency import compare_latencies as compare_latencies
from .population._neuron_counts import NeuronCountCurve as NeuronCountCurve
from .population._neuron_counts import score_neuron_counts as score_neuron_counts
from .population._pseudo import decode_pseudo_population as decode_pseudo_population
from .preprocessing._epochs import make_epochs as make_epochs
from .preprocessing._events import bin_events as bin_events
from .preprocessing._flatten import Flatten as Flatten
from .preprocessing._lags import make_lagged_frames as make_lagged_frames
from .preprocessing._mean_image import MeanImage as MeanImage
from .preprocessing._position import bin_by_position as bin_by_position
from .preprocessing._scaler import ChannelScaler as ChannelScaler
from .preprocessing._spikes import bin_spikes as bin_spikes
from .preprocessing._track import TrackBinner as TrackBinner
from .timing._comparison import CurveComparison as CurveComparison
from .timing._comparison import compare_curves as compare_curves
from .timing._curve import decoding_curve as decoding_curve
from .timing._curve_result import DecodingCurve as DecodingCurve
from .timing._generalization import TemporalGeneralization as TemporalGeneralization
from .timing._generalization import temporal_generalization as temporal_generalization
from .timing._scorer import EarliestDecodingScorer as EarliestDecodingScorer
from .timing._sliding import SlidingWindowClassifier as SlidingWindowClassifier
from .timing._summary import CurveSummary as CurveSummary
from .timing._summary import summarize_curves as summarize_curves

__version__: str
