"""The torch modules behind the estimators."""

from ._koopman import Koopman

__all__ = ["Koopman"]
