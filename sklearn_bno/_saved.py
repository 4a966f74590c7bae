"""The saved form that every estimator and transformer shares."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator

import sklearn_bno

from ._params import Rules, check_params

FORMAT = 2


class SavedEstimator(BaseEstimator):
    """An estimator whose pickle is a format number, parameters and plain values."""

    _rules: ClassVar[Rules]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A pickle names a class by its module, and must outlive any private path.
        if cls.__module__.startswith("sklearn_bno.") and cls.__name__ in sklearn_bno.__all__:
            cls.__module__ = "sklearn_bno"

    def _check_params(self) -> None:
        check_params(type(self).__name__, self._rules, **self.get_params(deep=False))

    def _fitted_state(self) -> dict[str, Any]:
        """Return what ``fit`` learned, as built-in values and NumPy arrays."""
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _restore(self, state: dict[str, Any], number: int) -> None:
        """Take back the result of :meth:`_fitted_state`, as format ``number`` saved it."""
        for name, value in state.items():
            setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "params": self.get_params(deep=False),
            "fitted": self._fitted_state(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {state['format']}, and this "
                f"release reads formats up to {FORMAT}. Upgrade sklearn_bno to load it."
            )
        type(self).__init__(self, **state["params"])
        if state["fitted"]:
            self._restore(state["fitted"], state["format"])
