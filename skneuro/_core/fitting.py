"""The decorator of every ``fit``."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from .constraints import check_parameters, skip_nested_validation
from .typing import Estimator


class _ValidatedMethod:
    """Becomes ``method`` in its class, and gives that class ``_validate_params``.

    The method of that name in ``BaseEstimator`` knows only scikit-learn's constraints.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __set_name__(self, owner: Any, name: str) -> None:
        setattr(owner, name, self.method)
        owner._validate_params = check_parameters


def wrap_fit(*, prefer_skip_nested_validation: bool) -> Callable[..., Any]:
    """Validate the parameters first, and restore the attributes if ``fit`` fails.

    It must be the outermost decorator. The method must assign new attribute values,
    and not modify earlier ones in place.
    """

    def decorate_fit(fit: Callable[..., Any]) -> _ValidatedMethod:
        @wraps(fit)
        def fit_with_rollback(self: Estimator, *args: Any, **kwargs: Any) -> Any:
            check_parameters(self)
            previous_state = vars(self).copy()
            try:
                with skip_nested_validation(prefer_skip_nested_validation):
                    return fit(self, *args, **kwargs)
            except BaseException:
                self.__dict__ = previous_state
                raise

        return _ValidatedMethod(fit_with_rollback)

    return decorate_fit
